"""What monsters do: notice players, decide, and walk."""

import math

from hordegrid.netcode.replication.publisher import NO_ENTITY
from hordegrid.server.entities import KIND, Entities, is_alive, is_monster, row_of
from hordegrid.server.rules import Rules
from hordegrid.spatial import rng
from hordegrid.spatial.cursor import within_radius
from hordegrid.spatial.index import Index
from hordegrid.spatial.jit import Record, Records, inline, int32, int64, kernel

_RUN_ROWS = 256
_STOP_SHARE = 0.75
"""A chaser stops this far into its reach."""


@kernel
def notice_players(rules: Rules, entities: Entities, index: Index, players: Records) -> None:
    """Tell monsters of the nearest player in sight. Asked from the few players, not the many."""
    for slot in range(
        entities.counts[0].tick % rules.decision_ticks, len(players), rules.decision_ticks
    ):
        player = players[slot].id
        if not is_alive(entities, player):
            continue
        x, y = int64(entities.x[row_of(player)]), int64(entities.y[row_of(player)])
        for at in within_radius(index, x, y, rules.longest_sight):
            row = row_of(index.ids[at])
            if not is_monster(entities, row):
                continue
            mind = entities.minds[row]
            squared = (index.x[at] - x) ** 2 + (index.y[at] - y) ** 2
            is_nearest = mind.sighted == NO_ENTITY or squared < mind.sighted_distance_squared
            if is_nearest and squared <= rules.kinds[entities.fields[KIND, row]].sight ** 2:
                mind.sighted, mind.sighted_distance_squared = player, squared


@kernel
def decide(rules: Rules, entities: Entities) -> int:
    """Set the velocity of this tick's share of the monsters. Return how many of them chase."""
    tick, chasing = entities.counts[0].tick, 0
    stream = rng.draw(rules.seed, tick)
    # Runs of rows take turns, so a monster's turn stays the same as the population grows.
    for start in range(
        tick % rules.decision_ticks * _RUN_ROWS,
        entities.counts[0].rows,
        rules.decision_ticks * _RUN_ROWS,
    ):
        for row in range(start, min(start + _RUN_ROWS, entities.counts[0].rows)):
            if is_monster(entities, row):
                kind = rules.kinds[entities.fields[KIND, row]]
                if _chase(entities, kind, row):
                    chasing += 1
                else:
                    _wander(rules, entities, kind, row, stream)
    return chasing


@inline
def _chase(entities: Entities, kind: Record, row: int) -> bool:
    mind = entities.minds[row]
    if mind.target == NO_ENTITY:
        mind.target = mind.sighted
    mind.sighted = NO_ENTITY
    if mind.target == NO_ENTITY:
        return False
    prey = row_of(mind.target)
    dx, dy = entities.x[prey] - entities.x[row], entities.y[prey] - entities.y[row]
    mind.turn_tick = 0
    if not is_alive(entities, mind.target) or dx * dx + dy * dy > kind.give_up**2:
        mind.target = NO_ENTITY
        return False
    is_close = dx * dx + dy * dy <= (kind.reach * _STOP_SHARE) ** 2
    _head(entities, row, dx, dy, 0.0 if is_close else kind.speed)
    return True


@inline
def _wander(rules: Rules, entities: Entities, kind: Record, row: int, stream: int) -> None:
    mind, tick, x, y = (
        entities.minds[row],
        entities.counts[0].tick,
        entities.x[row],
        entities.y[row],
    )
    dx, dy = mind.home_x - x, mind.home_y - y
    is_far = dx * dx + dy * dy >= kind.roam**2
    if tick >= mind.turn_tick or (is_far and dx * entities.vx[row] + dy * entities.vy[row] <= 0):
        bits = rng.draw(stream, entities.id[row])
        mind.turn_tick = tick + rng.between(bits, kind.shortest_turn_ticks, kind.longest_turn_ticks)
        if is_far:
            _head(entities, row, dx, dy, kind.speed)
        else:
            entities.vx[row], entities.vy[row] = rng.heading(bits, kind.speed)
    if not 0 <= x + entities.vx[row] * rules.decision_ticks <= rules.max_x:
        entities.vx[row] = -entities.vx[row]
    if not 0 <= y + entities.vy[row] * rules.decision_ticks <= rules.max_y:
        entities.vy[row] = -entities.vy[row]


@inline
def _head(entities: Entities, row: int, dx: int, dy: int, speed: float) -> None:
    scale = speed / max(math.sqrt(dx * dx + dy * dy), 1.0)
    entities.vx[row], entities.vy[row] = round(dx * scale), round(dy * scale)


@kernel
def walk(rules: Rules, entities: Entities) -> int:
    """Move every monster by its velocity. Return how many changed position."""
    moved, kinds = 0, entities.fields[KIND]
    max_x, max_y = int32(rules.max_x), int32(rules.max_y)
    for row in range(entities.counts[0].rows):
        x, y, walks = entities.x[row], entities.y[row], kinds[row] >= 0
        new_x = min(max(int32(x + entities.vx[row] * walks), int32(0)), max_x)
        new_y = min(max(int32(y + entities.vy[row] * walks), int32(0)), max_y)
        entities.x[row], entities.y[row] = new_x, new_y
        moved += (new_x != x) | (new_y != y)
    return moved
