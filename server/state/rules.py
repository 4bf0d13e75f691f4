"""The engine's part of a scenario as kernels take it, in fixed-point units and ticks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.netcode.replication.wire.movement import DASH
from hordegrid.server.scenario.model import Attack, Scenario
from hordegrid.server.state.teams import first_hostility
from hordegrid.spatial.fixed import to_units
from hordegrid.spatial.jit import Column, Records, layout

MAX_REWIND_S = 0.25
_PAST_FRAMES_PER_S = 20
_AIM_HOLD_S = 0.5
_KIND_TRAITS = layout(team="u1", is_untargetable="?")


class WorldRules(NamedTuple):
    seed: int
    max_x: int
    max_y: int
    rewind_ticks: int  # the furthest back that lag compensation goes
    frame_ticks: int  # between the positions that are kept for it
    frame_lead_ticks: int  # from rules 3 they are kept just before a broadcast's tick, not on it
    player_health: int
    defaults: Column  # by field
    tile: int  # a tile's side, or 0 in a world without a map
    walls: Column  # bool [y, x], as they stand now
    hostility: Column  # bool [team, team], as it stands now
    kind_traits: Records
    dashes: Records  # by attack
    aim_hold_ticks: int  # for which a player faces the aim of its attack

    @property
    def past_frames(self) -> int:
        return math.ceil(self.rewind_ticks / self.frame_ticks) + 1


def world_rules(
    scenario: Scenario, fields: Sequence[Field], walls: Column | None, rules_version: int
) -> WorldRules:
    tick_rate = scenario.world.tick_rate
    kind_traits = [(kind.team, not kind.targetable) for kind in scenario.kinds.values()]
    return WorldRules(
        seed=scenario.seed,
        max_x=to_units(scenario.world.width) - 1,
        max_y=to_units(scenario.world.height) - 1,
        rewind_ticks=int(MAX_REWIND_S * tick_rate),
        frame_ticks=max(1, tick_rate // _PAST_FRAMES_PER_S),
        frame_lead_ticks=int(rules_version >= 3),
        player_health=scenario.players.health,
        defaults=np.array(
            [field.default_word * (field.holds != "id") for field in fields], np.int32
        ),
        tile=to_units(scenario.map.tile_size) if scenario.map else 0,
        walls=np.zeros((0, 0), np.bool_) if walls is None else walls,
        hostility=first_hostility(scenario),
        kind_traits=np.array(kind_traits + [(0, True)] * len(scenario.projectiles), _KIND_TRAITS),
        dashes=np.array([_dash(scenario, attack) for attack in scenario.attacks.values()], DASH),
        aim_hold_ticks=scenario.ticks(_AIM_HOLD_S),
    )


def _dash(scenario: Scenario, attack: Attack) -> tuple[int, int, int]:
    steps = max(1, scenario.ticks(attack.move_time)) if attack.move else 0
    return to_units(attack.move), steps, max(1, scenario.ticks(attack.cooldown))
