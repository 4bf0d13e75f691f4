"""Fighting monsters keep apart, at a fixed cost however dense the crowd.

Each marks its spot in a fine grid that holds one monster to a cell, and gives way to those in the
nine cells around it. The grid wraps round, so its size follows the population and not the world.
"""

import math

import numpy as np

from hordegrid.server.entities import NO_ROW, Entities
from hordegrid.server.rules import Rules
from hordegrid.spatial import rng
from hordegrid.spatial.jit import Column, Record, inline, int64

_SPOTS_PER_MONSTER = 8
_HEED = 1.25
"""Neighbours within this many spacings are heeded, so that a gap closes without overshooting."""
_CREEP_SHARE = 0.2
"""A monster that could go only slower than this share of its speed stands still."""


def new_spots(monsters: int) -> Column:
    side = max(256, 1 << math.isqrt(monsters * _SPOTS_PER_MONSTER).bit_length())
    return np.full((side, side), NO_ROW, np.int32)


@inline
def leave_spot(spots: Column, mind: Record, row: int) -> None:
    if mind.spot != NO_ROW:
        if spots[mind.spot >> 16, mind.spot & 0xFFFF] == row:
            spots[mind.spot >> 16, mind.spot & 0xFFFF] = NO_ROW
        mind.spot = NO_ROW


@inline
def keep_apart(rules: Rules, entities: Entities, spots: Column, row: int, speed: float) -> None:
    """Bend a monster's velocity so that it closes on no neighbour faster than their gap allows."""
    mind, mask = entities.minds[row], len(spots) - 1
    x, y = int64(entities.x[row]), int64(entities.y[row])
    column, line = int(x * (1 / rules.spacing)), int(y * (1 / rules.spacing))
    vx, vy = float(entities.vx[row]), float(entities.vy[row])
    leave_spot(spots, mind, row)
    for near_line in range(line - 1, line + 2):
        for near_column in range(column - 1, column + 2):
            other = int64(spots[near_line & mask, near_column & mask])
            if other != NO_ROW:
                vx, vy = _give_way(rules, entities, row, other, vx, vy)
    spots[line & mask, column & mask] = row
    mind.spot = (line & mask) << 16 | column & mask

    pace = math.sqrt(vx * vx + vy * vy)
    scale = min(1.0, speed / pace) if pace > _CREEP_SHARE * speed else 0.0
    entities.vx[row], entities.vy[row] = round(vx * scale), round(vy * scale)


@inline
def _give_way(
    rules: Rules, entities: Entities, row: int, other: int, vx: float, vy: float
) -> tuple[float, float]:
    dx, dy = entities.x[other] - entities.x[row], entities.y[other] - entities.y[row]
    if dx * dx + dy * dy > (_HEED * rules.spacing) ** 2:
        return vx, vy
    if dx == 0 and dy == 0:
        dx, dy = rng.heading(rng.draw(entities.id[row], entities.counts[0].tick), 16.0)
    distance = math.sqrt(dx * dx + dy * dy)
    towards_x, towards_y = dx / distance, dy / distance
    # It may follow a neighbour that moves off, but is not shoved by one that comes on.
    receding = max(entities.vx[other] * towards_x + entities.vy[other] * towards_y, 0.0)
    allowed = receding + (distance - rules.spacing) / (2 * rules.decision_ticks)
    excess = max(vx * towards_x + vy * towards_y - allowed, 0.0)
    return vx - excess * towards_x, vy - excess * towards_y
