"""The arrays of a grid hash, and the arithmetic that finds a cell in them.

An occupied coarse cell is a *block*. Blocks are numbered as they are met, and found through a hash
table. Each holds `side` x `side` fine cells, row by row; one such row is a *strip*.

    strip = block * side + fine row within the block
    cell  = strip * side + fine column within the block

A rebuild sorts the entries by cell, so neighbouring cells of a strip are one range of entries.
Later edits leave that order alone: a removed entry stays behind with a negative id, and an added
one *spills* past the sorted entries, onto a linked list of its strip.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.spatial.jit import Column, Record, Records, inline, int64, layout, records, uint64

NONE = -1
MAX_ENTRIES = 2**30
MAX_CELLS = 2**31 - 1
_SLOTS_PER_BLOCK = 4
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64

# Interleaved, so that placing an entry touches one cache line rather than three.
_ENTRY = layout(x="i4", y="i4", id="i8")
_DIVISOR = layout(multiplier="i8", shift="i8")
HEADER = layout(
    min_x="i8",
    min_y="i8",
    max_x="i8",
    max_y="i8",
    fine=_DIVISOR,  # units to fine cells
    coarse=_DIVISOR,  # fine cells to coarse cells
    side="i8",
    coarse_columns="i8",
    blocks="i8",
    sorted="i8",  # entries in cell order
    used="i8",  # those and the spilled ones, removed or not
)


class Index(NamedTuple):
    """What kernels take. The entry at position `at` is `ids[at]`, `x[at]`, `y[at]`, in units."""

    x: Column
    y: Column
    ids: Column
    header: Records
    slots: Column  # the hash table: block numbers
    keys: Column  # by block: coarse row * coarse_columns + coarse column
    starts: Column  # by cell: its entries are starts[cell]..starts[cell + 1]
    links: Column  # the spill lists: a head for each strip, then a link for each spilled entry


def new_header(bounds: tuple[int, int, int, int], fine_cell: int, side: int) -> Records:
    columns = (bounds[2] - bounds[0]) // (fine_cell * side) + 1
    header = records(1, HEADER)
    header[0] = (*bounds, _divisor(fine_cell), _divisor(side), side, columns, 0, 0, 0)
    return header


def new_index(header: Records, entries: int, blocks: int) -> Index:
    """Return an index with room for so many entries and blocks, both powers of two."""
    side = int(header["side"][0])
    if entries > MAX_ENTRIES or blocks * side * side > MAX_CELLS:
        raise MemoryError("a grid hash holds at most 2**30 entries and 2**31 fine cells")
    table = records(entries, _ENTRY)
    return Index(
        table["x"],
        table["y"],
        table["id"],
        header.copy(),
        slots=np.full(blocks * _SLOTS_PER_BLOCK, NONE, np.int32),
        keys=np.zeros(blocks, np.int64),
        starts=np.zeros(blocks * side * side + 1, np.int32),
        links=np.zeros(blocks * side + entries, np.int32),
    )


def _divisor(divisor: int) -> tuple[int, int]:
    """Return the multiplier and shift that divide every number below 2**31 exactly."""
    shift = 31 + (divisor - 1).bit_length()
    return -(-(1 << shift) // divisor), shift


@inline
def divide(value: int, divisor: Record) -> int:
    return int64((value * divisor.multiplier) >> (divisor.shift & 63))


@inline
def fine_cell_of(header: Record, x: int, y: int) -> tuple[int, int]:
    """Return a point's fine column and row. The edge cells take whatever lies beyond them."""
    across = min(max(x, header.min_x), header.max_x) - header.min_x
    down = min(max(y, header.min_y), header.max_y) - header.min_y
    return divide(across, header.fine), divide(down, header.fine)


@inline
def locate(header: Record, x: int, y: int) -> tuple[int, int]:
    """Return the key of a point's coarse cell, and the number of its fine cell within that."""
    column, row = fine_cell_of(header, x, y)
    coarse_column, coarse_row = divide(column, header.coarse), divide(row, header.coarse)
    side = header.side
    within = (row - coarse_row * side) * side + column - coarse_column * side
    return coarse_row * header.coarse_columns + coarse_column, within


@inline
def find_slot(slots: Column, keys: Column, key: int) -> int:
    """Return the slot that points at `key` in `keys`, or the free slot where it belongs."""
    size = len(slots)
    slot = (((key * _GOLDEN_RATIO) >> 32 & 0xFFFFFFFF) * size) >> 32
    while slots[uint64(slot)] != NONE and keys[uint64(slots[uint64(slot)])] != key:
        slot = (slot + 1) & (size - 1)
    return slot


@inline
def link_of(index: Index, at: int) -> int:
    """Return where in `links` a spilled entry's successor is kept."""
    return int64(len(index.links) - 1 - (at - index.header[0].sorted))
