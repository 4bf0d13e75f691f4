"""A scenario's numbers as kernels take them: fixed-point units and ticks."""

from typing import NamedTuple

import numpy as np

from hordegrid.server.scenario import Scenario
from hordegrid.spatial.fixed import UNITS_PER_M, to_units
from hordegrid.spatial.jit import Column, Records, layout

DECISIONS_PER_S = 10

KIND_RULES = layout(
    speed="f8",  # per tick
    health="i8",
    shortest_turn_ticks="i8",
    longest_turn_ticks="i8",
    roam="i8",
    sight="i8",
    give_up="i8",
    reach="i8",
)


class Rules(NamedTuple):
    seed: int
    max_x: int
    max_y: int
    decision_ticks: int  # a monster decides, and a player is looked for, once in this many
    longest_sight: int
    deaths_per_tick: float  # per monster
    respawns: bool
    player_speed: float  # per tick
    player_health: int
    kinds: Records
    defaults: Column


def rules_of(scenario: Scenario) -> Rules:
    tick_rate = scenario.world.tick_rate
    kinds = [
        (
            kind.speed * UNITS_PER_M / tick_rate,
            kind.health,
            *map(scenario.ticks, kind.turn_every),
            *map(to_units, (kind.roam, kind.sight, kind.give_up, kind.reach)),
        )
        for kind in scenario.kinds.values()
    ]
    return Rules(
        seed=scenario.seed,
        max_x=to_units(scenario.world.width) - 1,
        max_y=to_units(scenario.world.height) - 1,
        decision_ticks=tick_rate // DECISIONS_PER_S,
        longest_sight=to_units(max(kind.sight for kind in scenario.kinds.values())),
        deaths_per_tick=scenario.monsters.deaths_per_second / tick_rate,
        respawns=scenario.monsters.respawn,
        player_speed=scenario.players.speed * UNITS_PER_M / tick_rate,
        player_health=scenario.players.health,
        kinds=np.array(kinds, KIND_RULES),
        defaults=scenario.grid.defaults(),
    )
