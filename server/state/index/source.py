"""The stale index's copy of the positions, from which the rows near a few players are picked."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import CHUNK_ROWS, chunk_count
from hordegrid.server.state.change_ticks import chunk_of
from hordegrid.server.state.entities import Entities, is_alive, row_of
from hordegrid.spatial.fixed import UNITS_PER_M, to_units
from hordegrid.spatial.jit import Column, inline, int32, int64, kernel, uint64
from hordegrid.spatial.jit.threads import Part, acquire_gil, release_gil

BLOCK_M = 32
"""Whole blocks of the grid hash are picked, so that it orders them as it would among all."""
_BLOCK_SHIFT = (BLOCK_M * UNITS_PER_M).bit_length() - 1
_LEFT, _TOP, _RIGHT, _BOTTOM = range(4)


class Points(NamedTuple):
    x: Column
    y: Column
    id: Column


class IndexSource(NamedTuple):
    points: Points
    boxes: Column  # [edge, chunk]: the blocks that its points lie in
    # Scratch
    is_chunk_wanted: Column
    is_block_wanted: Column  # [row, column]


def new_points(rows: int) -> Points:
    return Points(np.zeros(rows, np.int32), np.zeros(rows, np.int32), np.zeros(rows, np.int64))


def new_index_source(rows: int, width: float, height: float) -> IndexSource:
    chunks = chunk_count(rows)
    blocks = [(to_units(length) >> _BLOCK_SHIFT) + 1 for length in (height, width)]
    boxes = np.zeros((4, chunks), np.int32)
    return IndexSource(
        new_points(rows), boxes, np.zeros(chunks, np.bool_), np.zeros(blocks, np.bool_)
    )


@kernel
def copy_positions(source: IndexSource, entities: Entities, copied_tick: int, part: Part) -> None:
    """Bring the copy up to date with what has changed since `copied_tick`."""
    thread_state = release_gil(part)
    for first in range(part.first, part.end, CHUNK_ROWS):
        end = min(first + CHUNK_ROWS, part.end)
        if entities.changed_ticks[chunk_of(first)] >= copied_tick:
            _copy_chunk(source, entities, first, end)
        if entities.edited_ticks[chunk_of(first)] >= copied_tick:
            for row in range(uint64(first), uint64(end)):
                source.points.id[row] = entities.id[row]
    acquire_gil(thread_state)


@inline
def _copy_chunk(source: IndexSource, entities: Entities, first: int, end: int) -> None:
    left = right = entities.x[first]
    top = bottom = entities.y[first]
    for row in range(uint64(first), uint64(end)):
        x, y = entities.x[row], entities.y[row]
        source.points.x[row], source.points.y[row] = x, y
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    box = source.boxes[:, chunk_of(first)]
    box[_LEFT], box[_TOP] = _block_at(source, left, top)
    box[_RIGHT], box[_BOTTOM] = _block_at(source, right, bottom)


@kernel
def pick_around(
    source: IndexSource, rows: int, entities: Entities, ids: Column, radius: int, out: Points
) -> int:
    """Copy out the points whose blocks come within `radius` of these entities, and count them.

    It stops once `out` is nearly full, and then returns its length.
    """
    _mark_around(source, entities, ids, radius, True)
    count, points = 0, source.points
    for chunk in range(-(-rows // CHUNK_ROWS)):
        is_wanted, source.is_chunk_wanted[chunk] = source.is_chunk_wanted[chunk], False
        if is_wanted and count + CHUNK_ROWS >= len(out.id):
            count = len(out.id)
        elif is_wanted:
            first = chunk * CHUNK_ROWS
            for row in range(uint64(first), uint64(min(first + CHUNK_ROWS, rows))):
                column, line = _block_at(source, points.x[row], points.y[row])
                out.id[uint64(count)] = row
                count += source.is_block_wanted[uint64(line), uint64(column)]
    for at in range(count if count < len(out.id) else 0):
        row = uint64(out.id[at])
        out.x[at], out.y[at], out.id[at] = points.x[row], points.y[row], points.id[row]
    _mark_around(source, entities, ids, radius, False)
    return count


@inline
def _mark_around(
    source: IndexSource, entities: Entities, ids: Column, radius: int, is_wanted: bool
) -> None:
    for entity in ids:
        if is_alive(entities, entity):
            x, y = int64(entities.x[row_of(entity)]), int64(entities.y[row_of(entity)])
            left, top = _block_at(source, x - radius, y - radius)
            right, bottom = _block_at(source, x + radius, y + radius)
            for line in range(top, bottom + 1):
                for column in range(left, right + 1):
                    source.is_block_wanted[line, column] = is_wanted
            boxes = source.boxes
            for chunk in range(len(source.is_chunk_wanted) if is_wanted else 0):
                across = (boxes[_LEFT, chunk] <= right) & (boxes[_RIGHT, chunk] >= left)
                down = (boxes[_TOP, chunk] <= bottom) & (boxes[_BOTTOM, chunk] >= top)
                source.is_chunk_wanted[chunk] |= across & down


@inline
def _block_at(source: IndexSource, x: int, y: int) -> tuple[int, int]:
    lines, columns = source.is_block_wanted.shape
    column, line = int64(x) >> _BLOCK_SHIFT, int64(y) >> _BLOCK_SHIFT
    return int32(min(max(column, 0), columns - 1)), int32(min(max(line, 0), lines - 1))
