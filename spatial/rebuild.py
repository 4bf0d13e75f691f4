"""Filling an index from scratch: a counting sort by cell."""

from hordegrid.spatial.index import NONE, Index, find_slot, locate
from hordegrid.spatial.jit import Column, helper, int64, kernel, uint64


@kernel
def fill(index: Index, x: Column, y: Column, ids: Column, cells: Column) -> bool:
    """Index the rows whose id is not negative. Return False if the blocks ran out.

    `cells` is scratch space, an element for each row.
    """
    header = index.header[0]
    starts = index.starts
    if not _count_cells(index, x, y, ids, cells):
        return False

    # starts[cell + 1] turns from the cell's count into its start, and then advances to its end.
    total = 0
    for cell in range(header.blocks * header.side * header.side):
        count = starts[cell + 1]
        starts[cell + 1] = total
        total += count
    for row in range(len(ids)):
        if cells[row] != NONE:
            cell = uint64(cells[row] + 1)
            at = uint64(starts[cell])
            starts[cell] += 1
            index.x[at], index.y[at], index.ids[at] = x[row], y[row], ids[row]
    header.sorted = header.used = total
    return True


@helper
def _count_cells(index: Index, x: Column, y: Column, ids: Column, cells: Column) -> bool:
    header = index.header[0]
    slots, keys, starts = index.slots, index.keys, index.starts
    for slot in range(len(slots)):
        slots[slot] = NONE
    cells_per_block = header.side * header.side
    blocks = 0
    for row in range(len(ids)):
        if ids[row] < 0:
            cells[row] = NONE
            continue
        key, within = locate(header, int64(x[row]), int64(y[row]))
        slot = uint64(find_slot(slots, keys, key))
        if slots[slot] == NONE:
            if blocks == len(keys):
                return False
            slots[slot], keys[blocks] = blocks, key
            for cell in range(cells_per_block):
                starts[uint64(blocks * cells_per_block + cell + 1)] = 0
            blocks += 1
        cell = slots[slot] * cells_per_block + within
        cells[row] = cell
        starts[uint64(cell + 1)] += 1
    header.blocks = blocks
    return True
