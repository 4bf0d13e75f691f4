"""Scans of a column for the few rows that are due."""

from collections.abc import Callable
from typing import cast

import numpy as np

from hordegrid.spatial.jit import Column, inline, int32, int64, uint64

_uint32 = cast(Callable[[int], int], np.uint32)


@inline
def list_equal(column: Column, value: int, indexes: Column) -> int:
    """List where a column has a value, and return how often. Finding none takes one vector loop."""
    has_any, count = False, 0
    for at in range(uint64(len(column))):
        has_any |= column[at] == value
    for at in range(uint64(len(column) if has_any else 0)):
        indexes[uint64(count)] = at
        count += column[at] == value
    return count


@inline
def ticks_to_next(low_bits: Column, tick: int) -> int:
    """Return how long it is until the soonest later tick, of those given by their low 32 bits."""
    soonest = _uint32(-1)
    for at in range(uint64(len(low_bits))):
        soonest = min(soonest, _uint32(low_bits[at] - int32(tick + 1)))
    return int64(soonest) + 1
