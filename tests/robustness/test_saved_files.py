"""A file gives the same result however an editor saved it."""

import re

import pytest

import stofu
from tests.robustness import samples

NOTE = "// größer als 名前 🙂\n"
WAYS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    # YAML forbids tabs in the metadata's indentation.
    "tabs": lambda text: re.sub(r"(?m)^ +(?=[a-z])|(?<=,) ", "\t", text),
    "trailing space": lambda text: text.replace("\n", " \t\n"),
    "non-ASCII comments": lambda text: NOTE + text + NOTE,
}


def saved(tmp_path, name, text):
    path = tmp_path / "My Kernels (é)" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def built(module):
    return stofu.to_code_object(samples.lowered(module))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [("asm", "A k.S", samples.ASSEMBLY), ("mlir", "A k.MLIR", samples.IR)],
    ids=["asm", "mlir"],
)
def test_kernel(kind, name, text, way, tmp_path):
    module = stofu.load(saved(tmp_path, name, WAYS[way](text)))
    assert built(module) == built(stofu.loads(text, kind))
    assert samples.result(module) == samples.RESULT


def every_way(text):
    for way in (
        "non-ASCII comments",
        "tabs",
        "trailing space",
        "no final newline",
        "CRLF",
        "byte-order mark",
    ):
        text = WAYS[way](text)
    return text


def test_tables(tmp_path):
    folder = saved(tmp_path, "My Rows.DEF", every_way(samples.TABLES)).parent
    module = stofu.loads("gfx.kernel @k {\nlogical.VFoo v0, v1, v2\n}", defs=[folder])
    stofu.run_passes(module, "lower-logical,annotate-cost")
    assert re.search(r"gfx.v_foo_f32 v0, v1, v2 .*latency = 9", str(module))


def test_included_file(tmp_path):
    saved(tmp_path, "the rest.inc", every_way(samples.ASSEMBLY))
    assert samples.result(stofu.load(saved(tmp_path, "k.s", '.include "the rest.inc"'))) == samples.RESULT


def test_capital_mnemonics_and_directives():
    shouted = re.sub(
        r"(?m)^ *(?:[sv]_\w+|\.(?:if|else|endif|rept|endr|long|set))\b",
        lambda m: m[0].upper(),
        samples.ASSEMBLY,
    )
    assert built(stofu.loads(shouted, "asm")) == built(stofu.loads(samples.ASSEMBLY, "asm"))


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("gfx.V_ADD_F32_E64 V0, -|S1|, 0XA CLAMP", "gfx.v_add_f32<e64> v0, -|s1|, 0xa clamp"),
        ("logical.VMovB32 VV0, VCC_LO", "logical.VMovB32 vv0, vcc_lo"),
        ("gfx.global_load_b32 V1, V[2:3], OFF SCOPE:SCOPE_SE", "v1, v[2:3], off scope:SCOPE_SE"),
        ("gfx.v_dual_mov_b32 V0, 1 ::V_DUAL_MOV_B32 V1, 2", "v0, 1 :: v_dual_mov_b32 v1, 2"),
        ('gfx.label "V0"\ngfx.S_BRANCH "V0"', 'gfx.s_branch "V0"'),
    ],
)
def test_capitals_in_ir(typed, printed):
    assert printed in str(stofu.loads(f"gfx.kernel @k {{\n{typed}\n}}"))


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("v_mov_b32 V0, 1", "asm", "lower case"),
        ("gfx.kernel @k {\nlogical.SENDPGM\n}", "mlir", "did you mean 'SEndpgm'"),
        ("s_endpgm".encode("utf-16"), "asm", "save it as UTF-8"),
        ("s_endpgm // é".encode("latin-1"), "asm", "save it as UTF-8"),
    ],
)
def test_the_error_names_the_cause(content, kind, message):
    with pytest.raises(stofu.StofuError, match=message):
        stofu.loads(content, kind)


def test_lines_count_alike():
    with pytest.raises(stofu.StofuError) as caught:
        stofu.loads(every_way("s_nop 0\n\ns_oops 0\n"), "asm")
    assert caught.value.location.line == 4
