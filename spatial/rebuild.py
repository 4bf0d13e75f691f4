"""Filling an index from scratch: a counting sort by cell.

It takes many short loops on purpose. Where one loop both works out an address and stores to it,
later loads can be held up until that address is known: fused, these took over twice as long.
"""

from hordegrid.spatial.index import NONE, Index, find_slot, locate
from hordegrid.spatial.jit import Column, int64, kernel, uint64


def sort_into(
    index: Index, x: Column, y: Column, ids: Column, keys: Column, places: Column
) -> bool:
    """Index the rows whose id is not negative. Return False if the blocks ran out.

    `keys` and `places` are scratch space, with an element for each row.
    """
    _locate_rows(index, x, y, keys, places)
    if not _claim_blocks(index, ids, keys, places):
        return False
    _place_rows(index, x, y, ids, places)
    return True


@kernel
def _locate_rows(index: Index, x: Column, y: Column, keys: Column, places: Column) -> None:
    for row in range(len(x)):
        keys[row], places[row] = locate(index.geometry, int64(x[row]), int64(y[row]))


@kernel
def _claim_blocks(index: Index, ids: Column, keys: Column, places: Column) -> bool:
    """Turn each row's place within its block into its cell, or into NONE if it is skipped."""
    for slot in range(len(index.slots)):
        index.slots[slot] = NONE
    cells_per_block = index.geometry.side * index.geometry.side
    blocks = 0
    for row in range(len(ids)):
        if ids[row] < 0:
            places[row] = NONE
            continue
        slot = find_slot(index.slots, index.keys, keys[row])
        block = index.slots[uint64(slot)]
        if block == NONE:
            if blocks == len(index.keys):
                return False
            block = index.slots[slot] = blocks
            index.keys[block] = keys[row]
            blocks += 1
        places[row] += block * cells_per_block
    index.fill[0].blocks = blocks
    return True


@kernel
def _place_rows(index: Index, x: Column, y: Column, ids: Column, places: Column) -> None:
    # starts[cell + 1] is first the cell's count, then its start, and at last its end.
    # starts[0] does the same for the skipped rows, which go after all the others.
    starts, fill = index.starts, index.fill[0]
    cells = fill.blocks * index.geometry.side * index.geometry.side
    for cell in range(cells + 1):
        starts[cell] = 0
    for row in range(len(ids)):
        starts[uint64(places[row] + 1)] += 1
    total = 0
    for cell in range(cells):
        count = starts[cell + 1]
        starts[cell + 1] = total
        total += count
    fill.sorted = fill.used = starts[0] = total
    for row in range(len(ids)):
        cell = uint64(places[row] + 1)
        at = starts[cell]
        starts[cell], places[row] = at + 1, at
    starts[0] = 0
    for row in range(len(ids)):
        at = uint64(places[row])
        index.x[at], index.y[at], index.ids[at] = x[row], y[row], ids[row]
