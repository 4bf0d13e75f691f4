"""The arrays of a cache of flow fields, and its bookkeeping. `flow.py` has the calls.

A field holds a *mark* for each tile: twice its cost to the goal, plus one while that is in doubt.
Marks lie in pages of one sector each, from a shared pool, so memory follows the ground covered.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.spatial.jit import Column, Records, helper, inline, int64, layout, records, uint64
from hordegrid.spatial.paths.terrain import NONE, SECTOR_SHIFT, SECTOR_SIDE, Terrain

UNREACHED = 2**31 - 1
PAGE_TILES = SECTOR_SIDE**2
_BLANK_PAGE = 0
"""It stands for every page that a field lacks, and ends each chain of pages."""
_HINTS_PER_FIELD = 16
_PAGE_WORK = 4

_FIELD = layout(
    goal="i4",  # y << 16 | x, or NONE
    focus_x="i4",  # where its first asker stood: it grows that way first
    focus_y="i4",
    queued="i4",
    pages="i4",  # the first of its chain
    asked_at="i8",
)
_PAGE = layout(after="i4", sector="i4")
_COUNTS = layout(round="i8", budget="i8", free_page="i8", free_pages="i8", built="i8")


class Flows(NamedTuple):
    """What kernels take."""

    reach: int  # no field looks for a way that costs more
    keep_rounds: int  # a field that was asked this lately is not dropped for another
    sector_columns: int
    fields: Records
    hints: Column  # by a hash of the goal: the field that had it last
    tables: Column  # [field, sector]: a page
    pages: Records
    marks: Column
    heaps: Column  # [field, place]: the tiles in doubt
    counts: Records


def new_flows(
    terrain: Terrain, *, fields: int, pages: int, frontier: int, reach: int, keep_rounds: int
) -> Flows:
    flows = Flows(
        reach,
        keep_rounds,
        terrain.sector_columns,
        fields=records(fields, _FIELD),
        hints=np.zeros(fields * _HINTS_PER_FIELD + 1, np.int32),
        tables=np.zeros((fields, len(terrain.sectors)), np.int32),
        pages=records(pages + 1, _PAGE),
        # Filled now, so that no tick pays for the page faults.
        marks=np.full((pages + 1) * PAGE_TILES, UNREACHED, np.int32),
        heaps=np.full((fields, frontier), NONE, np.int64),
        counts=records(1, _COUNTS),
    )
    flows.fields["goal"], flows.fields["asked_at"] = NONE, -keep_rounds - 1
    flows.pages["after"][1:-1] = np.arange(2, pages + 1)
    flows.counts["free_page"], flows.counts["free_pages"] = 1, pages
    return flows


@inline
def mark_at(flows: Flows, field: int, x: int, y: int) -> int:
    page = flows.tables[uint64(field), uint64(_sector(flows, x, y))]
    return int64(flows.marks[uint64(_place(int64(page), x, y))])


@inline
def set_mark(flows: Flows, field: int, x: int, y: int, mark: int) -> None:
    """There must be a free page, unless the tile has been reached before."""
    sector = _sector(flows, x, y)
    if flows.tables[uint64(field), uint64(sector)] == _BLANK_PAGE:
        _add_page(flows, field, sector)
    page = flows.tables[uint64(field), uint64(sector)]
    flows.marks[uint64(_place(int64(page), x, y))] = mark


@helper
def drop(flows: Flows, field: int) -> None:
    held, counts = flows.fields[field], flows.counts[0]
    while held.pages != _BLANK_PAGE:
        number, page = held.pages, flows.pages[held.pages]
        flows.tables[field, page.sector] = _BLANK_PAGE
        held.pages, page.after, counts.free_page = page.after, counts.free_page, number
        counts.free_pages += 1
    held.goal, held.queued, held.asked_at = NONE, 0, -flows.keep_rounds - 1


@helper
def stalest(flows: Flows, needs_pages: bool) -> int:
    """Return the field that has gone unasked for longest, or `NONE` if all are in use."""
    best, asked_at = int64(NONE), flows.counts[0].round - flows.keep_rounds
    for field in range(len(flows.fields)):
        held = flows.fields[field]
        if held.asked_at < asked_at and (held.pages != _BLANK_PAGE or not needs_pages):
            best, asked_at = field, held.asked_at
    return best


@inline
def push(flows: Flows, field: int, entry: int) -> None:
    heap, at = flows.heaps[field], int64(flows.fields[field].queued)
    flows.fields[field].queued += 1
    while at and heap[uint64((at - 1) >> 1)] > entry:
        heap[uint64(at)] = heap[uint64((at - 1) >> 1)]
        at = (at - 1) >> 1
    heap[uint64(at)] = entry


@inline
def pop(flows: Flows, field: int) -> int:
    flows.fields[field].queued -= 1
    heap, size, at = flows.heaps[field], int64(flows.fields[field].queued), int64(0)
    least, last = heap[0], heap[size]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[uint64(child + 1)] < heap[uint64(child)]
        if heap[uint64(child)] >= last:
            break
        heap[uint64(at)] = heap[uint64(child)]
        at = child
    heap[uint64(at)] = last
    return int64(least)


@helper
def _add_page(flows: Flows, field: int, sector: int) -> None:
    held, counts = flows.fields[field], flows.counts[0]
    number, page = counts.free_page, flows.pages[counts.free_page]
    counts.free_page, page.after, held.pages = page.after, held.pages, number
    page.sector, flows.tables[field, sector] = sector, number
    counts.free_pages -= 1
    counts.budget -= _PAGE_WORK
    for at in range(PAGE_TILES):
        flows.marks[uint64(number * PAGE_TILES + at)] = UNREACHED


@inline
def _sector(flows: Flows, x: int, y: int) -> int:
    return (y >> SECTOR_SHIFT) * flows.sector_columns + (x >> SECTOR_SHIFT)


@inline
def _place(page: int, x: int, y: int) -> int:
    return page * PAGE_TILES + y % SECTOR_SIDE * SECTOR_SIDE + x % SECTOR_SIDE
