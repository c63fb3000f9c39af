"""The sample kernels, compiled by clang, and short ways to load and run text."""

import tempfile
from functools import cache
from pathlib import Path

import stofu
from tests.support import cases, llvm

FOLDER = Path(__file__).parents[1] / "corpus"
KERNELS = sorted(path.stem for path in FOLDER.glob("kernels/*.cl"))
TRUE16 = "-O2 -Xclang -target-feature -Xclang +real-true16"
WAVE64 = "-O2 -mwavefrontsize64"
LEAN = "-O2 -mllvm -amdgpu-internalize-symbols"  # without the uncalled copy that clang keeps of each kernel


def case(name):
    return getattr(cases, name)()


@cache
def assembly(name, flags="-O2"):
    return llvm.compile_opencl(FOLDER / "kernels" / f"{name}.cl", *flags.split(), *case(name).flags)


def load(content, suffix=".s", **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"input{suffix}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return stofu.load(path, **options)


def after(module, passes):
    stofu.run_passes(module, passes)
    return module


def run(module, case, name=None, **options):
    """Launches a case and compares the buffers with NumPy's results."""
    args = case.fresh_args()
    report = stofu.launch(module, name, grid=case.grid, block=case.block, args=args, lds=case.lds, **options)
    case.verify(args)
    return report
