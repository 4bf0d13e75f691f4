"""One tick of a projectile's flight, swept against walls and bodies so that nothing tunnels."""

import math

from hordegrid.server.horde.combat.bodies import Bodies, is_current, margin_at
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.entities import KIND, NO_ROW, Entities, row_of
from hordegrid.server.state.lag_compensation import rewound_position
from hordegrid.server.state.rules import WorldRules
from hordegrid.server.state.teams import NO_TEAM, can_hurt
from hordegrid.spatial.grid.cursor import within_box
from hordegrid.spatial.jit import Record, helper, inline, int64, uint64
from hordegrid.spatial.paths.sight import is_line_open

MISS = 2.0
"""Times here are shares of the tick, and this one is after all of them."""
_WALL_BISECTIONS = 12


@inline
def open_share(rules: WorldRules, x: int, y: int, dx: int, dy: int) -> float:
    """Return how much of a move lies before any wall, and inside the world."""
    if _is_open(rules, x, y, x + dx, y + dy):
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(_WALL_BISECTIONS):
        middle = (low + high) / 2
        is_open = _is_open(rules, x, y, x + int(dx * middle), y + int(dy * middle))
        low, high = (middle, high) if is_open else (low, middle)
    return low


@inline
def _is_open(rules: WorldRules, x: int, y: int, to_x: int, to_y: int) -> bool:
    is_inside = uint64(to_x) <= uint64(rules.max_x) and uint64(to_y) <= uint64(rules.max_y)
    return is_inside and (not rules.tile or is_line_open(rules.walls, rules.tile, x, y, to_x, to_y))


@helper
def first_touched(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    bodies: Bodies,
    flight: Record,
    tick: int,
) -> tuple[int, float]:
    """Return the row of the first body that a projectile touches, or NO_ROW, and when."""
    x, y, vx, vy = int64(flight.x), int64(flight.y), int64(flight.vx), int64(flight.vy)
    now, radius = entities.counts[0].tick, rules.projectiles[flight.number].radius
    speed = math.sqrt(vx * vx + vy * vy)
    first, soonest = int64(NO_ROW), MISS
    for which in range(len(bodies.indexes)):
        index = bodies.indexes[which]
        reach = radius + rules.largest_radius
        reach += margin_at(bodies, which, tick, now, rules.world.frame_ticks)
        left, top = x + min(vx, 0) - reach, y + min(vy, 0) - reach
        for at in within_box(index, left, top, x + max(vx, 0) + reach, y + max(vy, 0) + reach):
            entity = index.ids[at]
            if abs((index.x[at] - x) * vy - (index.y[at] - y) * vx) > reach * speed:
                continue
            if can_hit(rules, entities, flight, entity) and is_current(
                entities, horde, which, entity
            ):
                time = touch_time(rules, entities, flight, row_of(entity), tick)
                if (time, row_of(entity)) < (soonest, first):
                    first, soonest = row_of(entity), time
    return first, soonest


@inline
def can_hit(rules: HordeRules, entities: Entities, flight: Record, entity: int) -> bool:
    row = row_of(entity)
    traits = entities.traits[uint64(row)]
    if entity == flight.attacker or (traits.is_hidden and flight.has_hit_hidden):
        return False
    if entities.is_pending_removal[row]:
        return False
    if flight.team == NO_TEAM:
        return not traits.is_untargetable
    return can_hurt(rules.world.hostility, entities, flight.team, row)


@inline
def touch_time(rules: HordeRules, entities: Entities, flight: Record, row: int, tick: int) -> float:
    """Both move during the tick, so this solves for the motion of one relative to the other."""
    kind = entities.fields[KIND, row]
    radius = rules.player_radius if kind < 0 else rules.kinds[kind].radius
    radius += rules.projectiles[flight.number].radius
    end_x, end_y = rewound_position(rules.world, entities, row, tick)
    its_vx, its_vy = int64(entities.vx[row]), int64(entities.vy[row])
    dx, dy = float(end_x - its_vx - flight.x), float(end_y - its_vy - flight.y)
    vx, vy = float(flight.vx - its_vx), float(flight.vy - its_vy)
    outside, closing = dx * dx + dy * dy - radius * radius, dx * vx + dy * vy
    time = 0.0
    if outside > 0:
        discriminant = closing * closing - (vx * vx + vy * vy) * outside
        if closing <= 0 or discriminant < 0:
            return MISS
        time = outside / (closing + math.sqrt(discriminant))
    if time > 1:
        return MISS
    x, y = flight.x + int(flight.vx * time), flight.y + int(flight.vy * time)
    return time if _is_open(rules.world, end_x, end_y, x, y) else MISS
