"""Separation (local avoidance): fighting monsters keep apart, at a fixed cost however dense.

Each marks its cell in a fine occupancy grid, whose cells hold a count and the latest to arrive. It
avoids those in the nine cells around it, and where the counts say that there are more than can
fit, it moves to where there are fewer. The grid wraps round, so its size follows the population.

A branch on whether a cell is taken cannot be predicted, so monsters go through in batches, by
short loops that have no branches and that the compiler vectorises.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.entities import NO_ROW, ROW_BITS, ROW_MASK, Entities
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int32,
    int64,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.prefetch import prefetch

_f32 = cast(Callable[[Any], float], np.float32)

_BATCH_SIZE = 128
_CELLS_PER_MONSTER = 8
_RANGE_SPACINGS = 1.4
"""Neighbours within this many spacings are avoided, so that a gap closes without overshooting."""
_MIN_SPEED_SHARE = _f32(0.12)
"""A monster that could go only slower than this share of its speed stands still."""
_FOLLOW_SHARE = _f32(0.7)
"""How far it counts on a neighbour moving off. Less than fully, so that a horde comes to rest."""
_SIDE_COSINE, _SIDE_SINE = _f32(0.28), _f32(0.96)
"""A step aside still goes a little forward, so that a horde flows round its target."""
_SIDESTEP_SHARE = _f32(0.5)
"""Of its speed. Any faster, and it would run into neighbours that were out of range."""
_SIDESTEP_BELOW = _f32(0.4)
_CROWDED_FROM, _CROWDED_SPAN = _f32(6), _f32(5)
"""Pressure starts to move a monster at the first count of neighbours, and grows over the span."""
_PRESSURE_GAIN = _f32(2)
_ZERO, _ONE, _TINY = _f32(0), _f32(1), _f32(1e-3)
# A cell is `count << ROW_BITS | latest row + 1`.
_COUNT_STEP = 1 << ROW_BITS
_MAX_COUNT = 127

_FLOATS = ("f4", _BATCH_SIZE)
# One record, so that the compiler can see that its columns do not overlap.
_BATCH_LAYOUT = layout(
    size="i8",
    row=("i4", _BATCH_SIZE),
    speed=_FLOATS,
    vx=_FLOATS,  # the desired velocity, and in the end the actual one
    vy=_FLOATS,
    x=("i4", _BATCH_SIZE),
    y=("i4", _BATCH_SIZE),
    occupancy_cell=("i4", _BATCH_SIZE),
    around=("i4", (9, _BATCH_SIZE)),  # its nine cells
    # Its neighbour in one of them
    other_x=("i4", _BATCH_SIZE),
    other_y=("i4", _BATCH_SIZE),
    other_vx=("i2", _BATCH_SIZE),
    other_vy=("i2", _BATCH_SIZE),
    # The share of its speed at which it may go each way
    ahead=_FLOATS,
    left=_FLOATS,
    right=_FLOATS,
    push_x=_FLOATS,
    push_y=_FLOATS,
    neighbours=_FLOATS,
    gradient_x=_FLOATS,
    gradient_y=_FLOATS,
)


def new_occupancy(monsters: int) -> Column:
    side = max(256, 1 << math.isqrt(monsters * _CELLS_PER_MONSTER).bit_length())
    return np.zeros((side, side), np.int32)


def new_batch() -> Records:
    return records(1, _BATCH_LAYOUT)


@inline
def cell_at(rules: HordeRules, horde: HordeState, x: int, y: int) -> tuple[int, int]:
    """Return the column and the line."""
    mask, cells_per_unit = len(horde.occupancy) - 1, 1 / max(rules.spacing, 1)
    return int(x * cells_per_unit) & mask, int(y * cells_per_unit) & mask


@inline
def enter_cell(horde: HordeState, ai: Record, row: int, column: int, line: int) -> None:
    own = horde.occupancy[uint64(line), uint64(column)]
    if own >> ROW_BITS < _MAX_COUNT:
        horde.occupancy[uint64(line), uint64(column)] = (own & ~ROW_MASK) + _COUNT_STEP + row + 1
        ai.occupancy_cell = line << 16 | column


@inline
def latest_in_cell(horde: HordeState, column: int, line: int) -> int:
    """Return a row, or `NO_ROW`."""
    mask = len(horde.occupancy) - 1
    return int64(horde.occupancy[uint64(line & mask), uint64(column & mask)] & ROW_MASK) - 1


@inline
def leave_cell(horde: HordeState, ai: Record, row: int) -> None:
    if ai.occupancy_cell != NO_ROW:
        line, column = uint64(ai.occupancy_cell >> 16), uint64(ai.occupancy_cell & 0xFFFF)
        is_latest = horde.occupancy[line, column] & ROW_MASK == row + 1
        horde.occupancy[line, column] -= _COUNT_STEP + (row + 1) * is_latest
        ai.occupancy_cell = NO_ROW


@inline
def add(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    row: int,
    vx: int,
    vy: int,
    speed: float,
) -> None:
    """Queue a monster with its desired velocity. It takes effect by the next `flush`."""
    batch = horde.separation_batch[0]
    at = uint64(batch.size)
    batch.row[at], batch.vx[at], batch.vy[at], batch.speed[at] = row, vx, vy, speed
    batch.size += 1
    if batch.size == _BATCH_SIZE:
        flush(rules, entities, horde)


@helper
def flush(rules: HordeRules, entities: Entities, horde: HordeState) -> None:
    """Let each go on, or step to either side, as fast as the gaps allow, and leave any overlap."""
    batch = horde.separation_batch[0]
    _locate(rules, entities, horde, batch)
    _update_occupancy(entities, horde, batch)
    for at in range(_BATCH_SIZE):
        batch.ahead[at], batch.left[at], batch.right[at] = _ONE, _SIDESTEP_SHARE, _SIDESTEP_SHARE
        batch.push_x[at] = batch.push_y[at] = _ZERO
        batch.neighbours[at] = batch.gradient_x[at] = batch.gradient_y[at] = _ZERO
    for cell in range(9):
        _find_neighbours(entities, batch, cell)
        _avoid(rules, batch, cell)
    _choose_velocities(batch)
    for at in range(batch.size):
        row = uint64(batch.row[at])
        entities.vx[row], entities.vy[row] = batch.vx[at], batch.vy[at]
    batch.size = 0


@inline
def _locate(rules: HordeRules, entities: Entities, horde: HordeState, batch: Record) -> None:
    side = len(horde.occupancy)
    for at in range(batch.size):
        x, y = entities.x[uint64(batch.row[at])], entities.y[uint64(batch.row[at])]
        column, line = cell_at(rules, horde, x, y)
        batch.x[at], batch.y[at], batch.occupancy_cell[at] = x, y, line << 16 | column
        for down in range(-1, 2):
            prefetch(horde.occupancy, (line + down) * side + column)


@inline
def _update_occupancy(entities: Entities, horde: HordeState, batch: Record) -> None:
    occupancy, mask = horde.occupancy, len(horde.occupancy) - 1
    for at in range(batch.size):
        row, cell = int64(batch.row[at]), batch.occupancy_cell[at]
        line, column = cell >> 16, cell & 0xFFFF
        ai = horde.ai[uint64(row)]
        leave_cell(horde, ai, row)
        for down in range(3):
            for across in range(3):
                near = uint64(line + down - 1 & mask), uint64(column + across - 1 & mask)
                batch.around[3 * down + across, at] = occupancy[near]
        enter_cell(horde, ai, row, column, line)


@inline
def _find_neighbours(entities: Entities, batch: Record, cell: int) -> None:
    """An empty cell gives row 0, which `_avoid` then ignores."""
    for at in range(batch.size):
        other = uint64(max((batch.around[cell, at] & ROW_MASK) - 1, 0))
        batch.other_x[at], batch.other_y[at] = entities.x[other], entities.y[other]
        batch.other_vx[at], batch.other_vy[at] = entities.vx[other], entities.vy[other]


@inline
def _avoid(rules: HordeRules, batch: Record, cell: int) -> None:
    spacing, avoid_range = _f32(rules.spacing), _f32(_RANGE_SPACINGS * rules.spacing)
    # Each of the two makes up half of the gap, or of the overlap, by its next decision.
    gap_share = _f32(0.5 / rules.decision_ticks)
    across, down = _f32(cell % 3 - 1), _f32(cell // 3 - 1)
    for at in range(_BATCH_SIZE):
        occupants, row = batch.around[cell, at], batch.row[at]
        dx = _f32(int32(batch.other_x[at] - batch.x[at]))
        dy = _f32(int32(batch.other_y[at] - batch.y[at]))
        other_vx, other_vy = _f32(batch.other_vx[at]), _f32(batch.other_vy[at])
        # A fraction of a unit, different for each, gives two at the same point a way to part.
        dx = dx + _f32(int32(row * 37 & 31)) * _f32(1 / 64) - _f32(0.24)
        dy = dy + _f32(int32(row * 11 >> 2 & 31)) * _f32(1 / 64) - _f32(0.24)
        distance = math.sqrt(dx * dx + dy * dy)
        is_avoided = (distance <= avoid_range) & (int32(occupants & ROW_MASK) != 0)
        scale = _ONE / distance if is_avoided else _ZERO
        to_x, to_y = dx * scale, dy * scale
        room = (distance - spacing) * gap_share
        receding = _max(other_vx * to_x + other_vy * to_y, _ZERO)
        allowed = _max(room + receding * _FOLLOW_SHARE, _ZERO) + _TINY
        closing = batch.vx[at] * to_x + batch.vy[at] * to_y
        aside = (batch.vx[at] * to_y - batch.vy[at] * to_x) * _SIDE_SINE
        batch.ahead[at] = _braked(batch.ahead[at], closing, allowed)
        batch.left[at] = _braked(batch.left[at], closing * _SIDE_COSINE + aside, allowed)
        batch.right[at] = _braked(batch.right[at], closing * _SIDE_COSINE - aside, allowed)
        batch.push_x[at] += _min(room, _ZERO) * to_x
        batch.push_y[at] += _min(room, _ZERO) * to_y
        count = _f32(int32(occupants >> ROW_BITS))
        batch.neighbours[at] += count
        batch.gradient_x[at] += count * across
        batch.gradient_y[at] += count * down


@inline
def _choose_velocities(batch: Record) -> None:
    for at in range(_BATCH_SIZE):
        ahead, left, right = batch.ahead[at], batch.left[at], batch.right[at]
        speed = batch.speed[at]
        goes_left = (left > right) | ((left == right) & (batch.row[at] & 1 == 0))
        steps_aside = ahead < _SIDESTEP_BELOW * _max(left, right)
        forward = _max(left, right) * _SIDE_COSINE if steps_aside else ahead
        sideways = (left if goes_left else -right) * _SIDE_SINE if steps_aside else _ZERO

        crowding = _min(_max((batch.neighbours[at] - _CROWDED_FROM) / _CROWDED_SPAN, _ZERO), _ONE)
        pressure = crowding * speed * _PRESSURE_GAIN / _max(batch.neighbours[at], _ONE)
        vx = (batch.vx[at] * forward - batch.vy[at] * sideways) * (_ONE - crowding)
        vy = (batch.vy[at] * forward + batch.vx[at] * sideways) * (_ONE - crowding)
        vx += batch.push_x[at] - batch.gradient_x[at] * pressure
        vy += batch.push_y[at] - batch.gradient_y[at] * pressure
        new_speed = math.sqrt(vx * vx + vy * vy)
        scale = _min(_ONE, speed / new_speed) if new_speed > _MIN_SPEED_SHARE * speed else _ZERO
        batch.vx[at], batch.vy[at] = np.rint(vx * scale), np.rint(vy * scale)


@inline
def _braked(share: float, closing: float, allowed: float) -> float:
    return _min(share, allowed / _max(closing, _TINY))


# The built-ins take care over NaN, at the cost of several instructions.
@inline
def _min(a: float, b: float) -> float:
    return a if a < b else b


@inline
def _max(a: float, b: float) -> float:
    return a if a > b else b
