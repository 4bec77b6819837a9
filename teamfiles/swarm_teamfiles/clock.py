"""Timestamps, and waiting for what sends no event."""

import time
from collections.abc import Callable
from datetime import datetime


def timestamp(nanoseconds: int | None = None) -> str:
    seconds, milliseconds = divmod((nanoseconds or time.time_ns()) // 1_000_000, 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{milliseconds:03}Z"


def age(stamp: str) -> float:
    return time.time() - datetime.fromisoformat(stamp).timestamp()


def poll(done: Callable[[], bool], timeout: float, *, longest_pause: float = 0.05) -> bool:
    """Ask until the answer is yes or the time is up: often at first, then less."""
    start = time.monotonic()
    while not done():
        waited = time.monotonic() - start
        if waited >= timeout:
            return False
        time.sleep(min(longest_pause, 0.0005 + waited / 20))
    return True
