"""Shots: projectiles that attacks and behaviour trees have fired, but that have yet to spawn."""

import math

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.entities import Entities
from hordegrid.spatial.jit import Record, helper, inline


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


@inline
def _aim(shot: Record, projectile: Record, x: float, y: float) -> None:
    x = x if x or y else 1.0
    scale = projectile.speed / math.sqrt(x * x + y * y)
    shot.vx, shot.vy, shot.range_left = round(x * scale), round(y * scale), projectile.range
