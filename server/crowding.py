"""Fighting monsters keep apart, at a fixed cost however dense the crowd.

Each marks its spot in a fine grid, whose cells hold a count and the latest to arrive. It gives way
to those in the nine cells around it, and where the counts say that there are more than can fit, it
moves to where there are fewer. The grid wraps round, so its size follows the population.
"""

import math
from typing import NamedTuple

import numpy as np

from hordegrid.server.entities import NO_ROW, ROW_BITS, ROW_MASK, Entities
from hordegrid.server.rules import Rules
from hordegrid.spatial import rng
from hordegrid.spatial.jit import Column, Record, inline, int64, uint64

_SPOTS_PER_MONSTER = 8
_HEED = 1.25
"""Neighbours within this many spacings are heeded, so that a gap closes without overshooting."""
_CREEP_SHARE = 0.12
"""A monster that could go only slower than this share of its speed stands still."""
_SIDESTEP = (0.28, 0.96)
"""The cosine and sine of a step aside: still a little forward, so a horde rolls round its prey."""
_SIDESTEP_BELOW = 0.3
_PUSH_GAIN = 1.0
_FULL = 6
_CRUSHED_BY = 5
"""With more neighbours than _FULL a monster starts to yield. So many more, and it only yields."""
_PRESSURE_GAIN = 2.0
# A cell is `count << ROW_BITS | latest row + 1`.
_ONE = 1 << ROW_BITS
_MAX_COUNT = 127


class _Way(NamedTuple):
    # The share of its speed at which it may go each way
    ahead: float
    left: float
    right: float
    push_x: float
    push_y: float


def new_spots(monsters: int) -> Column:
    side = max(256, 1 << math.isqrt(monsters * _SPOTS_PER_MONSTER).bit_length())
    return np.zeros((side, side), np.int32)


@inline
def leave_spot(spots: Column, mind: Record, row: int) -> None:
    if mind.spot != NO_ROW:
        line, column = mind.spot >> 16, mind.spot & 0xFFFF
        spots[line, column] -= _ONE + (row + 1) * (spots[line, column] & ROW_MASK == row + 1)
        mind.spot = NO_ROW


@inline
def keep_apart(rules: Rules, entities: Entities, spots: Column, row: int, speed: float) -> None:
    """Go on, or step to either side, as fast as the gaps allow; and move out of any overlap."""
    mind, mask = entities.minds[row], len(spots) - 1
    x, y = int64(entities.x[row]), int64(entities.y[row])
    column, line = int(x * (1 / rules.spacing)), int(y * (1 / rules.spacing))
    vx, vy = float(entities.vx[row]), float(entities.vy[row])
    way, crowd, slope_x, slope_y = _Way(1.0, 1.0, 1.0, 0.0, 0.0), 0, 0, 0
    leave_spot(spots, mind, row)
    for down in range(-1, 2):
        for across in range(-1, 2):
            spot = int64(spots[uint64(line + down & mask), uint64(column + across & mask)])
            count = spot >> ROW_BITS
            crowd, slope_x, slope_y = (
                crowd + count,
                slope_x + across * count,
                slope_y + down * count,
            )
            if spot & ROW_MASK:
                way = _give_way(rules, entities, row, (spot & ROW_MASK) - 1, vx, vy, way)
    line, column = line & mask, column & mask
    if spots[line, column] >> ROW_BITS < _MAX_COUNT:
        spots[line, column] = (spots[line, column] & ~ROW_MASK) + _ONE + row + 1
        mind.spot = line << 16 | column

    crush = min(max((crowd - _FULL) / _CRUSHED_BY, 0.0), 1.0)
    vx, vy = vx * (1 - crush), vy * (1 - crush)
    pressure = crush * speed * _PRESSURE_GAIN / max(crowd, 1)
    if way.ahead >= _SIDESTEP_BELOW * max(way.left, way.right):
        vx, vy = vx * way.ahead, vy * way.ahead
    else:
        goes_left = way.left > way.right or (way.left == way.right and row % 2 == 0)
        vx, vy = _turned(vx, vy, 1.0 if goes_left else -1.0)
        vx, vy = vx * max(way.left, way.right), vy * max(way.left, way.right)
    vx += way.push_x - slope_x * pressure
    vy += way.push_y - slope_y * pressure
    pace = math.sqrt(vx * vx + vy * vy)
    scale = min(1.0, speed / pace) if pace > _CREEP_SHARE * speed else 0.0
    entities.vx[row], entities.vy[row] = round(vx * scale), round(vy * scale)


@inline
def _give_way(
    rules: Rules, entities: Entities, row: int, other: int, vx: float, vy: float, way: _Way
) -> _Way:
    dx, dy = entities.x[other] - entities.x[row], entities.y[other] - entities.y[row]
    if dx * dx + dy * dy > (_HEED * rules.spacing) ** 2:
        return way
    if dx == 0 and dy == 0:
        dx, dy = rng.heading(rng.draw(entities.id[row], entities.counts[0].tick), 16.0)
    distance = math.sqrt(dx * dx + dy * dy)
    towards_x, towards_y = dx * (1 / distance), dy * (1 / distance)
    # Each of the two makes up half of the gap, or of the overlap, by its next decision.
    room = (distance - rules.spacing) * (0.5 / rules.decision_ticks)
    receding = max(entities.vx[other] * towards_x + entities.vy[other] * towards_y, 0.0)
    allowed = max(room + receding, 0.0)
    (left_x, left_y), (right_x, right_y) = _turned(vx, vy, 1.0), _turned(vx, vy, -1.0)
    return _Way(
        _braked(way.ahead, vx * towards_x + vy * towards_y, allowed),
        _braked(way.left, left_x * towards_x + left_y * towards_y, allowed),
        _braked(way.right, right_x * towards_x + right_y * towards_y, allowed),
        way.push_x + min(room, 0.0) * _PUSH_GAIN * towards_x,
        way.push_y + min(room, 0.0) * _PUSH_GAIN * towards_y,
    )


@inline
def _braked(share: float, closing: float, allowed: float) -> float:
    return min(share, (allowed + 1e-3) / max(closing, 1e-3))


@inline
def _turned(vx: float, vy: float, side: float) -> tuple[float, float]:
    cosine, sine = _SIDESTEP[0], _SIDESTEP[1] * side
    return vx * cosine - vy * sine, vx * sine + vy * cosine
