"""Shots: projectiles that have been fired, but that have yet to spawn."""

import math

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.arguments import MAX_OFFSET_M
from hordegrid.server.state.entities import Entities
from hordegrid.server.state.teams import NO_TEAM
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Record, Records, helper, inline, kernel


@helper
def queue_shot(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    shooter_row: int,
    number: int,
    attack: int,
    start: tuple[int, int],
    aim: tuple[float, float],
    lag_ticks: int,
) -> None:
    counts = horde.counts[0]
    if counts.shots == len(horde.shots):
        counts.lost_shots += 1
        return
    shot = horde.shots[counts.shots]
    counts.shots += 1
    shot.id, shot.attacker = NO_ENTITY, entities.id[shooter_row]
    shot.team, shot.has_hit_hidden = entities.traits[shooter_row].team, False
    shot.number, shot.attack, shot.lag_ticks = number, attack, lag_ticks
    shot.x, shot.y = start
    _aim(shot, rules.projectiles[number], aim[0], aim[1])


@kernel
def fill_shots(
    rules: HordeRules, shots: Records, number: int, xy: Column, aims: Column, attackers: Column
) -> int:
    """Fill in a game's shots. Return how many come before one with a bad start or aim."""
    width, height = rules.world.max_x + 1, rules.world.max_y + 1
    for at in range(len(shots)):
        shot, x, y = shots[at], xy[at, 0] * UNITS_PER_M, xy[at, 1] * UNITS_PER_M
        is_aimed = abs(aims[at, 0]) <= MAX_OFFSET_M and abs(aims[at, 1]) <= MAX_OFFSET_M
        if not (is_aimed and 0 <= x <= width + 0.5 and 0 <= y <= height + 0.5):
            return at
        shot.attacker, shot.team = attackers[at], NO_TEAM
        shot.number, shot.attack = number, len(rules.attacks) + number
        shot.x, shot.y = min(round(x), width - 1), min(round(y), height - 1)
        _aim(shot, rules.projectiles[number], aims[at, 0], aims[at, 1])
    return len(shots)


@kernel
def fill_spawns(entities: Entities, shots: Records, ids: Column, spawns: Records) -> None:
    for at in range(len(shots)):
        shot, spawn = shots[at], spawns[at]
        shot.id = spawn.id = ids[at]
        spawn.kind, spawn.x, spawn.y = (
            entities.counts[0].monster_kinds + shot.number,
            shot.x,
            shot.y,
        )


@inline
def _aim(shot: Record, projectile: Record, x: float, y: float) -> None:
    x = x if x * x + y * y else 1.0
    scale = projectile.speed / math.sqrt(x * x + y * y)
    shot.vx, shot.vy, shot.range_left = round(x * scale), round(y * scale), projectile.range
