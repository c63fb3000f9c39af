"""Times reading, lint and the optimizer at two sizes each, to show how their cost grows."""

import argparse
import random
import time

from rich.console import Console
from rich.table import Table

import stofu
from tests.support.random_kernels import random_kernel
from tests.support.snippets import instructions

SHAPES = [
    "v_add_f32 v{0}, v{1}, v{2}",
    "v_fma_f32 v{0}, v{1}, s{3}, v{2}",
    "s_add_co_u32 s{3}, s{3}, {4}",
    "global_load_b32 v{0}, v{1}, s[0:1] offset:{4}\ns_wait_loadcnt 0",
    "ds_store_b32 v{0}, v{1} offset:{4}",
    "v_mov_b32 v{0}, {4}",
]


def straight_text(size):
    """One block of random assembly."""
    rng, lines = random.Random(0), []
    while len(lines) < size - 1:
        operands = *rng.sample(range(200), 3), rng.randrange(2, 100), rng.randrange(999)
        lines += rng.choice(SHAPES).format(*operands).splitlines()
    return "\n".join(["k:", *lines[: size - 1], "s_endpgm"])


def straight(size):
    return stofu.loads(straight_text(size), "asm")


def branching(size, **options):
    """A random kernel with a divergent branch or a loop every few instructions."""
    return random_kernel(0, size * 53 // 100, **options)


def virtual(size):
    return branching(size, virtual=True, vgprs=200, waits=False)


def reprint(module):
    stofu.to_asm(stofu.loads(stofu.to_asm(module), "asm"))


def optimize(module):
    stofu.run_passes(module, "optimize")


JOBS = {
    "print, read and print one block": (reprint, straight, 10_000, 100_000),
    "lint one block": (stofu.lint, straight, 25_000, 100_000),
    "lint dense branches": (stofu.lint, branching, 25_000, 100_000),
    "optimize one block": (optimize, straight, 10_000, 30_000),
    "optimize dense branches": (optimize, branching, 10_000, 30_000),
    "optimize dense branches, 200 virtual VGPRs": (optimize, virtual, 10_000, 30_000),
}


def measure(job, module):
    count = len(instructions(module))
    start = time.perf_counter()
    job(module)
    elapsed = time.perf_counter() - start
    return f"{count:,}", f"{elapsed:.1f}", f"{1e6 * elapsed / count:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="run only the jobs whose name contains this")
    wanted = parser.parse_args().k
    table = Table("Job")
    for heading in ("Instructions", "Seconds", "µs each"):
        table.add_column(heading, justify="right")
    for name, (job, make, *sizes) in JOBS.items():
        if wanted in name:
            for size in sizes:
                table.add_row(name, *measure(job, make(size)))
    Console().print(table)


if __name__ == "__main__":
    main()
