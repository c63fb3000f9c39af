"""Short kernels in IR text, which can hold virtual registers, with `|` between lines."""

import stofu
from stofu.dialects.code import code_in
from stofu.dialects.instructions import GfxOp
from stofu.isa.syntax import format_ir
from tests.support.snippets import lines

STORE = "global_store_b32 v0, {}, s[0:1]"


def code(body, header="kernel @k"):
    return "\n".join([f"gfx.{header} {{", *(f"gfx.{line}" for line in lines(body)), "}\n"])


def module_of(body, **options):
    """Line numbers count the pieces from 2."""
    return stofu.loads(code(f"{body} | s_endpgm"), name="k.mlir", **options)


def body_of(module, position=0):
    ops = (op for op in code_in(module)[position].body.ops if isinstance(op, GfxOp))
    return [op.instruction.name + format_ir(op.instruction) for op in ops]


def rewritten(passes, body, **options):
    """The instructions after some passes, without the final `s_endpgm`."""
    module = module_of(body, **options)
    stofu.run_passes(module, passes)
    return body_of(module)[:-1]


def as_written(body, **options):
    return body_of(module_of(body, **options))[:-1]
