"""Filling an index from scratch: a counting sort by cell.

It takes many short loops on purpose. Where one loop both works out an address and stores to it,
later loads can be held up until that address is known: fused, these took over twice as long.
"""

from hordegrid.spatial.index import NONE, Index, block_slot, locate
from hordegrid.spatial.jit import Column, helper, int64, kernel, uint64
from hordegrid.spatial.prefetch import prefetch

KEYS_AT_A_TIME = 1024
_AHEAD_ROWS = 24


def sort_into(
    index: Index, x: Column, y: Column, ids: Column, keys: Column, places: Column
) -> bool:
    """Index the rows whose id is not negative. Return False if the blocks ran out.

    Scratch space: `keys` has KEYS_AT_A_TIME elements, and `places` one for each row.
    """
    if not _find_cells(index, x, y, ids, keys, places):
        return False
    _cells_to_positions(index, places)
    # A column at a time, so that the one being written stays in the cache.
    _scatter(x, places, index.x)
    _scatter(y, places, index.y)
    _scatter(ids, places, index.ids)
    return True


@kernel
def _find_cells(
    index: Index, x: Column, y: Column, ids: Column, keys: Column, cells: Column
) -> bool:
    """Claim the blocks, and write each row's cell, or NONE if the row is skipped."""
    for slot in range(len(index.slots)):
        index.slots[slot] = NONE
    index.fill[0].blocks = 0
    for first in range(0, len(ids), KEYS_AT_A_TIME):
        count = min(KEYS_AT_A_TIME, len(ids) - first)
        for step in range(count):
            row = uint64(first + step)
            keys[step], cells[row] = locate(index.geometry, int64(x[row]), int64(y[row]))
        if not _add_blocks(index, ids, keys, cells, first, count):
            return False
    return True


@helper
def _add_blocks(
    index: Index, ids: Column, keys: Column, cells: Column, first: int, count: int
) -> bool:
    """Turn the cells' numbers within their blocks into numbers within the index."""
    fill, cells_per_block = index.fill[0], index.geometry.side * index.geometry.side
    for step in range(count):
        row = uint64(first + step)
        if ids[row] < 0:
            cells[row] = NONE
            continue
        slot = uint64(block_slot(index, keys[step]))
        block = index.slots[slot]
        if block == NONE:
            if fill.blocks == len(index.keys):
                return False
            block = index.slots[slot] = fill.blocks
            index.keys[block] = keys[step]
            fill.blocks += 1
        cells[row] += block * cells_per_block
    return True


@kernel
def _cells_to_positions(index: Index, places: Column) -> None:
    # starts[cell + 1] is first the cell's count, then its start, and at last its end.
    # starts[0] does the same for the skipped rows, which go after all the others.
    starts, fill = index.starts, index.fill[0]
    cells = fill.blocks * index.geometry.side * index.geometry.side
    for cell in range(cells + 1):
        starts[cell] = 0
    for row in range(len(places)):
        starts[uint64(places[row] + 1)] += 1
    total = 0
    for cell in range(cells):
        count = starts[cell + 1]
        starts[cell + 1] = total
        total += count
    fill.sorted = fill.used = starts[0] = total
    for row in range(len(places)):
        cell = uint64(places[row] + 1)
        at = starts[cell]
        starts[cell], places[row] = at + 1, at
    starts[0] = 0


@kernel
def _scatter(source: Column, positions: Column, target: Column) -> None:
    for row in range(len(source)):
        prefetch(target, positions[uint64(min(row + _AHEAD_ROWS, len(source) - 1))])
        target[uint64(positions[row])] = source[row]
