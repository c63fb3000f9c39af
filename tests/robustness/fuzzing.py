"""Feeds damaged input to each reader, and whatever loads to the rest of stofu.

For a longer run than the test's: `python -m tests.robustness.fuzzing assembly 0 10000`.
"""

import signal
import sys
import tempfile
import traceback
import warnings
from contextlib import contextmanager, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from random import Random

import stofu
from stofu.isa.tables.folders import BUILT_IN
from tests.robustness import child, mutations, samples, streams

HANG_SECONDS = 30
PASSES = ["optimize", "insert-waits,fix-hazards,insert-delays", "virtualize-registers,allocate-registers"]
PASSES += ["annotate-cost,report-cost", "strip-waits,eliminate-unreachable-code,schedule"]


@contextmanager
def refusal_allowed():
    """An error counts as a refusal only if it was written for users."""
    try:
        yield
    except stofu.StofuError as error:
        cause = error.__context__
        slips = (AttributeError, TypeError, LookupError, AssertionError, ArithmeticError, MemoryError)
        if not error.message or (isinstance(cause, slips) and str(cause) == error.message):
            raise RuntimeError("an internal error in disguise") from cause
        str(error).encode()


def exercise(random, module, **options):
    stofu.loads(str(module), **options)  # what stofu prints, it must read
    with refusal_allowed():
        samples.lowered(module)
    uses = [stofu.lint, stofu.to_asm, stofu.to_code_object]
    uses += [lambda module: samples.result(module, max_steps=200, check=random.random() < 0.3)]
    uses += [lambda module: stofu.run_passes(module, random.choice(PASSES))]
    for use in uses:
        with refusal_allowed(), redirect_stdout(StringIO()):
            use(module)


def read(random, content, kind, **options):
    """Whether it loaded."""
    module = None
    with refusal_allowed():
        module = stofu.loads(content, kind, **options)
    if module is not None:
        exercise(random, module, **options)
    return module is not None


@cache
def code_object():
    return stofu.to_code_object(stofu.loads(samples.ASSEMBLY, "asm"))


@cache
def printed_ir():
    return str(stofu.loads(samples.ASSEMBLY, "asm"))


def tables(random):
    """A damaged copy of a built-in file lies over the original."""
    built_in = sorted([*BUILT_IN.glob("*.def"), *BUILT_IN.glob("gfx1201/*.def")])
    source = random.choice([samples.FOLDER / "tables.def"] * 4 + built_in)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "gfx1201" if source.parent.name == "gfx1201" else "", source.name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(mutations.text(random, source.read_text()))
        return read(random, samples.ASSEMBLY, "asm", defs=[folder])


FUZZERS = {
    "assembly": lambda random: read(random, mutations.text(random, samples.ASSEMBLY), "asm"),
    "ir": lambda random: read(
        random, mutations.text(random, random.choice([samples.IR, printed_ir()])), "mlir"
    ),
    "object": lambda random: read(random, mutations.binary(random, code_object()), "hsaco"),
    "bytes": lambda random: read(random, random.randbytes(random.randrange(60)), "bin"),
    "tables": tables,
    "streams": streams.run_on_every_engine,
}


def _hang(*_):
    raise KeyboardInterrupt("a hang")  # which no handler in stofu takes for bad input


def main(name, first, last):
    """Prints how many seeds gave input that worked, and fails after showing each one that went wrong."""
    child.cap()
    signal.signal(signal.SIGVTALRM, _hang)
    worked = failed = 0
    for seed in range(int(first), int(last)):
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            worked += FUZZERS[name](Random(seed))
        except (Exception, KeyboardInterrupt):
            failed += 1
            print(f"{name} {seed}:", traceback.format_exc(limit=-3)[-1500:], file=sys.stderr, flush=True)
    print(worked)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
