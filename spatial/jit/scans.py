"""Scans of a column for the few rows that are due."""

from hordegrid.spatial.jit import Column, inline, uint64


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
