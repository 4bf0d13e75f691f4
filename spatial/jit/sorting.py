"""A stable sort that allocates nothing, which numba's own sorts do."""

from hordegrid.spatial.jit import Column, helper, inline, uint64

KEY_SHIFT, KEY_BITS = 32, 24
_DIGITS = 256
_MAX_INSERTED = 48


def scratch_length(count: int) -> int:
    return count + _DIGITS


@helper
def sort_by_key(items: Column, scratch: Column) -> None:
    """Sort int64 items of the form `key << KEY_SHIFT | value`, whose values ascend."""
    if len(items) <= _MAX_INSERTED:
        _insertion_sort(items)
        return
    starts, other = scratch[:_DIGITS], scratch[_DIGITS:][: len(items)]
    for shift in range(KEY_SHIFT, KEY_SHIFT + KEY_BITS, 8):
        _counting_sort(items, other, starts, shift)
        for at in range(len(items)):
            items[at] = other[at]


@inline
def _insertion_sort(items: Column) -> None:
    for end in range(1, len(items)):
        item, at = items[uint64(end)], end
        while at and items[uint64(at - 1)] > item:
            items[uint64(at)] = items[uint64(at - 1)]
            at -= 1
        items[uint64(at)] = item


@inline
def _counting_sort(source: Column, target: Column, starts: Column, shift: int) -> None:
    for digit in range(_DIGITS):
        starts[digit] = 0
    for at in range(len(source)):
        starts[uint64(source[at] >> shift & _DIGITS - 1)] += 1
    total = 0
    for digit in range(_DIGITS):
        starts[digit], total = total, total + starts[digit]
    for at in range(len(source)):
        digit = uint64(source[at] >> shift & _DIGITS - 1)
        target[uint64(starts[digit])] = source[at]
        starts[digit] += 1
