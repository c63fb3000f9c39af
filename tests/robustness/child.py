"""Runs a module in a process of its own, so that a crash, a hang or a hunger for memory fails one test."""

import os
import resource
import subprocess
import sys
from pathlib import Path

MEMORY_CAP = 2 << 30


def cap(*, memory=MEMORY_CAP):
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


def run(module, *arguments):
    """Its output. The time limit only ends a hang."""
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-m", module.__name__, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread would reserve memory
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout
