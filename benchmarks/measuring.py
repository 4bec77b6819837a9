"""Timing, and a model that the benchmark can drive step by step."""

import os
import time
from contextlib import contextmanager, suppress
from statistics import median

import psutil

from world import World


@contextmanager
def fresh_world():
    world, env, cwd = World(), dict(os.environ), os.getcwd()
    os.environ.clear()
    os.environ.update(world.env)
    os.chdir(world.project)
    try:
        yield world
    finally:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        world.close()


def timed(action, times=1):
    """The median of so many runs, in seconds."""
    samples = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        samples.append(time.perf_counter() - start)
    return median(samples)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def megabytes(processes):
    """Proportional set size, which counts shared pages once."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss * (not process.name().startswith("tmux"))
    return total / 1e6


def cpu_seconds(pid):
    """Of all its threads, in the scheduler's nanoseconds, since clock ticks are too coarse for an idle agent."""
    total = 0
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/schedstat") as file:
            total += int(file.read().split()[0])
    return total / 1e9
