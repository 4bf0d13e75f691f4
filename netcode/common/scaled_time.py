"""The clock that the game's time is read from. A load test may slow it in all of its processes.

What measures the machine, such as CPU time or the length of a stall, reads the real clocks instead.
"""

import asyncio
import time

MIN_SCALE = 0.02
"""On a slower clock, the wait for one tick would look like a stall."""

_scale = 1.0


def set_scale(new_scale: float) -> None:
    """Call this before the clock is first read, since its readings jump."""
    global _scale
    if not MIN_SCALE <= new_scale <= 1:
        raise ValueError(f"a time scale must be from {MIN_SCALE} to 1, not {new_scale}")
    _scale = new_scale


def scale() -> float:
    return _scale


def now_s() -> float:
    return time.perf_counter() * _scale


def unix_s() -> float:
    """Tokens expire by this."""
    return time.time() * _scale


def real_s(duration_s: float) -> float:
    return duration_s / _scale


async def sleep(duration_s: float) -> None:
    await asyncio.sleep(duration_s / _scale)
