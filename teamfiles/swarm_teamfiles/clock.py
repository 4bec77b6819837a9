"""Timestamps, and waiting for what sends no event."""

import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from swarm_teamfiles.errors import UsageError

_AMOUNT = r"(\d{1,6}(?:\.\d+)?) ?(w|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_TIME_OF_DAY = re.compile(r"(?:(today|yesterday) ?)?(?:(\d{1,2})(?::(\d\d)(?::(\d\d))?| ?(?=[ap]m)) ?([ap]m)?)?")


def timestamp(nanoseconds: int | None = None) -> str:
    seconds, milliseconds = divmod((nanoseconds or time.time_ns()) // 1_000_000, 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{milliseconds:03}Z"


def age(stamp: str) -> float:
    return time.time() - datetime.fromisoformat(stamp).timestamp()


def short_age(stamp: str) -> str:
    """How long ago, in its largest unit or two."""
    minutes, seconds = divmod(max(int(age(stamp)), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m" if minutes else f"{seconds}s"


def local_time(stamp: str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Nothing if it is no time, as in a line that was written by hand."""
    try:
        return datetime.fromisoformat(stamp).astimezone().strftime(form)
    except (ValueError, OverflowError):
        return ""


def parse_time(typed: str) -> str:
    """The timestamp for `90m`, `2 hours ago`, `9:30`, `yesterday 6pm` or `2027-01-02 09:30`, in local time."""
    text = " ".join(typed.lower().split())
    try:
        if re.fullmatch(rf"(?:{_AMOUNT} ?)+(?:ago)?", text):
            seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_AMOUNT, text))
            moment = time.time() - seconds
        elif text and (found := _TIME_OF_DAY.fullmatch(text)):
            moment = _time_of_day(*found.groups()).timestamp()
        else:
            moment = datetime.fromisoformat(text.upper()).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(f"{typed[:60]!r} is not a time. Write 30m, 2h, 1d, 9:30, yesterday or 2027-01-02.") from None
    return timestamp(max(round(moment * 1000), 1) * 1_000_000)


def _time_of_day(
    day: str | None, hour: str | None, minute: str | None, second: str | None, half: str | None
) -> datetime:
    """With no day, it is the last time that the clock showed it."""
    hours, now = int(hour or 0), datetime.now()
    if half and hours <= 12:
        hours = hours % 12 + (12 if half == "pm" else 0)
    moment = now.replace(hour=hours, minute=int(minute or 0), second=int(second or 0), microsecond=0)
    return moment - timedelta(days=1) if day == "yesterday" or (day is None and moment > now) else moment


def poll(done: Callable[[], bool], timeout: float, *, longest_pause: float = 0.05) -> bool:
    """Ask until the answer is yes or the time is up: often at first, then less."""
    start = time.monotonic()
    while not done():
        waited = time.monotonic() - start
        if waited >= timeout:
            return False
        time.sleep(min(longest_pause, 0.0005 + waited / 20))
    return True
