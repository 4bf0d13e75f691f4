"""The server's sync cells: a quadtree under each root cell, split where it is crowded.

Every node is a cell that can hold entities and be subscribed to. A split or a merge only marks the
members as due. They then migrate like any other entity, so clients need no special case.

A team's cells hang in a list from the public root that they cover, and split as it does. They and
the players' private cells are made when first needed, and freed once they have been idle.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.wire.grid import (
    MAX_LEVEL,
    MAX_PRIVATE_CELLS,
    PRIVATE,
    Geometry,
    audience_of,
    key_count,
    private_key,
    root_count,
    square_of,
    versions_in,
)
from hordegrid.spatial.jit import Column, Record, Records, helper, inline, int64, layout, records

NONE = -1
SPLIT_AT = 1024
"""Members at which a cell splits: a keyframe of about nine datagrams."""
OVER_BUDGET_SPLIT_AT = 512
"""Members at which a cell splits once some client's budget has had no room for it."""
MERGE_AT = 384
BUSY_MEMBERS = 128
BUSY_BYTES = 400
"""A cell of fewer members splits too if it needs this much a broadcast, so that a view which its
budget cuts short wastes little on the far sides of its cells."""
MAX_QUADS = 16384
LINGER_MS = 3000
"""Merged quarters live on, empty, until their last deltas can no longer be resent."""
_LONG_AGO = -2
COST_DECAY = 15 / 16
_DECAYS = np.append(COST_DECAY ** np.arange(128), 0.0)

_DELTA = layout(version="i8", gap="i8", first="i4", count="i4")
"""A cell's range of a broadcast's changes, and how many versions it had gone without any."""
CELL = layout(
    key="i8",  # NONE while the cell is free
    x="i4",
    y="i4",
    shift="i4",  # it is 1 << shift wide
    parent="i4",
    quarters="i4",  # the first of four cells, or NONE
    is_split="?",  # whether newcomers go to the quarters
    is_over_budget="?",
    audience="i2",
    next_root="i4",  # of another audience, over the same ground
    members="i4",
    last_member_index="i4",
    checksum="u4",
    cost="f4",  # mean bytes per broadcast, as of changed_version
    changed_version="i8",
    subscribed_version="i8",  # the last in which a sender reported a subscriber
    delta=_DELTA,
    merged_version="i8",
    opened_version="i8",  # of a secret root
)
_QUAD_POOL = layout(used="i8", free="i8", first_spare="i8")


class Tree(NamedTuple):
    cells: Records  # the roots, then quads of four
    free_quads: Column
    pool: Records  # its spares are single cells, for secret roots, in a list by `next_root`
    private_cells: Column  # by number


def max_cells(geometry: Geometry) -> int:
    return geometry.columns * geometry.rows + 4 * MAX_QUADS


def cells_in_use(geometry: Geometry, tree: Tree) -> Records:
    """Return the start of the table, up to the last cell that has ever been used."""
    return tree.cells[: geometry.columns * geometry.rows + 4 * tree.pool["used"].item()]


def new_tree(geometry: Geometry) -> Tree:
    roots = geometry.columns * geometry.rows
    cells = records(max_cells(geometry), CELL)
    root, keys = cells[:roots], np.arange(roots)
    root["key"] = keys
    root["x"] = geometry.origin_x + (keys % geometry.columns << geometry.root_shift)
    root["y"] = geometry.origin_y + (keys // geometry.columns << geometry.root_shift)
    root["shift"] = geometry.root_shift
    for link in ("parent", "quarters", "next_root", "last_member_index", "changed_version"):
        root[link] = NONE
    root["subscribed_version"] = root["opened_version"] = _LONG_AGO
    root["delta"]["version"] = NONE
    pool = np.array([(0, 0, NONE)], _QUAD_POOL)
    private_cells = np.full(MAX_PRIVATE_CELLS, NONE, np.int32)
    return Tree(cells, np.zeros(MAX_QUADS, np.int32), pool, private_cells)


@inline
def quarter_at(cell: Record, x: int, y: int) -> int:
    half = cell.shift - 1
    return int64(cell.quarters + ((x - cell.x) >> half & 1) + 2 * ((y - cell.y) >> half & 1))


@inline
def root_at(geometry: Geometry, x: int, y: int) -> int:
    column = min(max((x - geometry.origin_x) >> geometry.root_shift, 0), geometry.columns - 1)
    row = min(max((y - geometry.origin_y) >> geometry.root_shift, 0), geometry.rows - 1)
    return row * geometry.columns + column


@inline
def root_of_audience(cells: Records, root: int, audience: int) -> int:
    """Return the root over the same ground as a public one, or NONE."""
    while root != NONE and cells[root].audience != audience:
        root = int64(cells[root].next_root)
    return root


@helper
def cell_with_key(geometry: Geometry, cells: Records, key: int) -> int:
    """Return the public or team cell with a valid key, or NONE if there is none now."""
    x, y, _ = square_of(geometry, key)
    index = root_of_audience(cells, root_at(geometry, x, y), audience_of(geometry, key))
    while index != NONE and cells[index].key != key:
        if cells[index].quarters == NONE:
            return NONE
        index = quarter_at(cells[index], x, y)
    return index


@inline
def cost_of(cell: Record, version: int) -> float:
    """Return the bytes per broadcast that the cell's changes have needed lately."""
    return float(cell.cost * _DECAYS[min(version - cell.changed_version, len(_DECAYS) - 1)])


@inline
def is_crowded(geometry: Geometry, cell: Record) -> bool:
    is_busy = cell.members >= BUSY_MEMBERS and cell.cost > BUSY_BYTES
    is_large = cell.members >= (OVER_BUDGET_SPLIT_AT if cell.is_over_budget else SPLIT_AT)
    can_split = geometry.root_shift - MAX_LEVEL < cell.shift <= geometry.root_shift
    return bool((is_large or is_busy) and can_split)


@helper
def split(geometry: Geometry, tree: Tree, index: int, version: int) -> bool:
    """Send a cell's newcomers to its quarters. Return False if there are no cells to spare."""
    cell = tree.cells[index]
    if cell.quarters == NONE:
        cell.quarters = _take_quad(geometry, tree)
        if cell.quarters == NONE:
            return False
        first_key = cell.audience * key_count(geometry)
        for quarter in range(4):
            key = first_key + root_count(geometry) + 4 * (cell.key - first_key) + quarter
            _open_cell(geometry, tree.cells[cell.quarters + quarter], key, index, version)
    cell.is_split = True
    return True


@inline
def _take_quad(geometry: Geometry, tree: Tree) -> int:
    pool = tree.pool[0]
    if pool.free:
        pool.free -= 1
        return int64(tree.free_quads[pool.free])
    if pool.used == MAX_QUADS:
        return int64(NONE)
    pool.used += 1
    return int64(root_count(geometry) + 4 * (pool.used - 1))


@helper
def secret_root(geometry: Geometry, tree: Tree, root: int, audience: int, version: int) -> int:
    """Find or make a team's root or a private cell. Return NONE if there are no cells to spare."""
    cells, pool, is_private = tree.cells, tree.pool[0], audience >= PRIVATE
    if is_private:
        index = int64(tree.private_cells[audience - PRIVATE])
    else:
        index = root_of_audience(cells, root, audience)
    if index != NONE:
        return index
    if pool.first_spare == NONE:
        first = _take_quad(geometry, tree)
        for spare in range(first, first + 4 * (first != NONE)):
            _make_spare(tree, spare)
    index = int64(pool.first_spare)
    if index == NONE:
        return index
    cell = cells[index]
    pool.first_spare = cell.next_root
    if is_private:
        _open_cell(geometry, cell, private_key(geometry, audience - PRIVATE), int64(NONE), version)
        tree.private_cells[audience - PRIVATE] = index
    else:
        _open_cell(geometry, cell, audience * key_count(geometry) + root, int64(NONE), version)
        cell.next_root, cells[root].next_root = cells[root].next_root, index
    # Nobody could subscribe before, so its first delta is listed for the events that it may hold.
    cell.opened_version, cell.subscribed_version = version, version - 1
    return index


@helper
def free_idle_secret_roots(geometry: Geometry, tree: Tree, version: int) -> None:
    """Call this last, so that no key is dropped and used again in one version."""
    cells, roots = tree.cells, root_count(geometry)
    for first in range(roots, roots + 4 * tree.pool[0].used, 4):
        for index in range(first, first + 4 * (cells[first].parent == NONE)):
            cell = cells[index]
            is_empty = cell.key != NONE and not cell.members and cell.quarters == NONE
            if not is_empty or version - cell.changed_version <= versions_in(geometry, LINGER_MS):
                continue
            if cell.audience == PRIVATE:
                tree.private_cells[cell.key - private_key(geometry, 0)] = NONE
            else:
                before = root_at(geometry, cell.x, cell.y)
                while cells[before].next_root != index:
                    before = int64(cells[before].next_root)
                cells[before].next_root = cell.next_root
            _make_spare(tree, index)


@inline
def _make_spare(tree: Tree, index: int) -> None:
    cell, pool = tree.cells[index], tree.pool[0]
    cell.key = cell.parent = NONE
    cell.next_root, pool.first_spare = pool.first_spare, index


@helper
def _open_cell(geometry: Geometry, cell: Record, key: int, parent: int, version: int) -> None:
    cell.key, cell.audience = key, audience_of(geometry, key)
    cell.x, cell.y, cell.shift = square_of(geometry, key)
    cell.parent = parent
    cell.quarters = cell.next_root = cell.last_member_index = NONE
    cell.delta.version = NONE
    cell.changed_version = version - 1
    cell.subscribed_version = cell.opened_version = _LONG_AGO
    cell.cost = 0
    cell.is_over_budget = False


@inline
def should_merge(tree: Tree, first: int, version: int) -> bool:
    parent = tree.cells[tree.cells[first].parent]
    members, cost = parent.members, cost_of(parent, version)
    for index in range(first, first + 4):
        if tree.cells[index].quarters != NONE:
            return False
        members += tree.cells[index].members
        cost += cost_of(tree.cells[index], version)
    return bool(parent.is_split and members < MERGE_AT and cost < BUSY_BYTES / 2)


@inline
def free_if_unused(geometry: Geometry, tree: Tree, first: int, version: int) -> None:
    parent, pool = tree.cells[tree.cells[first].parent], tree.pool[0]
    if parent.is_split or version - parent.merged_version <= versions_in(geometry, LINGER_MS):
        return
    parent.quarters = NONE
    for index in range(first, first + 4):
        tree.cells[index].key = NONE
    tree.free_quads[pool.free] = first
    pool.free += 1
