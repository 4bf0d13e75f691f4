"""Changing single entries by id, without sorting the index again.

The *id table* is a hash table of entry positions. A removed entry keeps its slot, which no id
matches any more, until the next rebuild drops the table.
"""

import numpy as np

from hordegrid.spatial.index import (
    NONE,
    Index,
    block_slot,
    divide_by_side,
    find_slot,
    link_of,
    locate,
)
from hordegrid.spatial.jit import Column, inline, int64, kernel, uint64


@kernel
def spill_limit(sorted_entries: int) -> int:
    """Return how many entries may spill. Each slows queries, and each puts off the next sort."""
    return 64 + sorted_entries // 3


def new_id_table(entries: int) -> Column:
    """Return an empty table that so many entries fill at most half."""
    return np.full(2 << entries.bit_length(), NONE, np.int32)


@kernel
def enter_ids(table: Column, ids: Column) -> int:
    """Enter every id that is not negative. Return the row of the first repeated one, or NONE."""
    for row in range(len(ids)):
        if ids[row] >= 0:
            slot = find_slot(table, ids, ids[row])
            if table[slot] != NONE:
                return row
            table[slot] = row
    return NONE


@kernel
def find_ids(index: Index, table: Column, ids: Column, slots: Column) -> int:
    """Write each id's slot in the table to `slots`. Return how many of the ids are present."""
    present = 0
    for row in range(len(ids)):
        slots[row] = find_slot(table, index.ids, ids[row])
        present += table[slots[row]] != NONE
    return present


@kernel
def put(index: Index, table: Column, ids: Column, x: Column, y: Column) -> int:
    """Add or move rows until room runs out. Return how many were done."""
    geometry, fill = index.geometry, index.fill[0]
    room = min(len(index.ids), fill.sorted + spill_limit(fill.sorted))
    for row in range(len(ids)):
        slot = find_slot(table, index.ids, ids[row])
        at = int64(table[slot])
        key, within = locate(geometry, int64(x[row]), int64(y[row]))
        if at == NONE or locate(geometry, int64(index.x[at]), int64(index.y[at])) != (key, within):
            if fill.used >= room or fill.blocks == len(index.keys):
                return row
            if at != NONE:
                index.ids[at] = NONE
            strip = _block_for(index, key) * geometry.side + divide_by_side(geometry, within)
            at = table[slot] = _spill(index, strip)
        index.x[at], index.y[at], index.ids[at] = x[row], y[row], ids[row]
    return len(ids)


@kernel
def copy_live(index: Index, x: Column, y: Column, ids: Column) -> int:
    """Copy out the entries that are not removed, and return how many they are."""
    count = 0
    for at in range(index.fill[0].used):
        row = uint64(count)
        count += index.ids[at] >= 0
        x[row], y[row], ids[row] = index.x[at], index.y[at], index.ids[at]
    return count


@inline
def _block_for(index: Index, key: int) -> int:
    fill = index.fill[0]
    slot = block_slot(index, key)
    if index.slots[slot] == NONE:
        block, side = fill.blocks, index.geometry.side
        index.slots[slot], index.keys[block] = block, key
        for cell in range(block * side * side, (block + 1) * side * side):
            index.starts[cell + 1] = fill.sorted
        for strip in range(block * side, (block + 1) * side):
            index.links[strip] = NONE
        fill.blocks += 1
    return int64(index.slots[slot])


@inline
def _spill(index: Index, strip: int) -> int:
    """Claim a position, and put it at the head of a strip's list."""
    fill = index.fill[0]
    if fill.used == fill.sorted:  # A rebuild leaves the lists uncleared, to save the time.
        for each in range(fill.blocks * index.geometry.side):
            index.links[each] = NONE
    at = int64(fill.used)
    fill.used += 1
    index.links[link_of(index, at)] = index.links[strip]
    index.links[strip] = at
    return at
