"""The horde's part of a scenario as kernels take it, in fixed-point units, ticks and decisions.

A decision is one run of a monster's AI. Each monster has one every `decision_ticks`.
"""

import math
from typing import NamedTuple

import numpy as np

from hordegrid.server.horde.turns import new_turns
from hordegrid.server.scenario.behaviour_tree import (
    DEFAULT_TREE,
    FOLLOWER_TREE,
    INSTRUCTION,
    Program,
)
from hordegrid.server.scenario.declarations import Declarations
from hordegrid.server.scenario.loader import ScenarioError
from hordegrid.server.scenario.model import Attack, Kind, Projectile, Scenario
from hordegrid.server.state.entities import HEALTH
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.fixed import UNITS_PER_M, to_units
from hordegrid.spatial.jit import Column, Records, layout, records

DECISIONS_PER_S = 10
_THREAT_MEMORY_S = 3.0
_MAX_DECISIONS = 65535  # the AI's timers have 16 bits

KIND_RULES = layout(
    speed="f8",  # per tick
    health="i8",
    start="i8",  # of its behaviour in the program
    follower_start="i8",  # and of the one that it has while it follows a leader
    idle_action="i8",  # what it does with no foe near
    leash="i8",  # while it is within this of its home
    shortest_turn="i8",  # in decisions
    longest_turn="i8",
    cooldown="i8",
    sight="i8",
    give_up="i8",
    reach="i8",
    radius="i8",
    damage="i8",
    lifetime_ticks="i8",  # or 0
    respawns="?",
)
PROJECTILE_RULES = layout(speed="f8", range="i8", radius="i8", damage="i8", impact_at_range="?")
NO_PROJECTILE = -1
ATTACK_RULES = layout(
    has_shape="?",
    is_melee="?",
    hits_foes="?",
    projectile="i8",
    range="i8",
    least_cosine="f8",  # of the angle between the aim and a target
    damage="i8",
    knockback="i8",
    knockback_ticks="i8",
    cooldown_ticks="i8",
)


class HordeRules(NamedTuple):
    world: WorldRules
    decision_ticks: int
    threat_memory: int  # decisions for which a hit is remembered, wherever the attacker goes
    longest_sight: int
    spacing: int
    is_wall_aware: bool  # whether arrival and separation allow for walls: on a map, from rules 2
    forgets_turns: bool  # whether standing clears `turn_in`, so that it can sleep: from rules 3
    deaths_per_tick: float  # per monster
    player_radius: int
    largest_radius: int
    turns: Column  # see turns.py
    kinds: Records
    attacks: Records
    projectiles: Records
    program: Records
    waypoints: Column


def decision_ticks(scenario: Scenario) -> int:
    return scenario.world.tick_rate // DECISIONS_PER_S


def horde_rules(
    scenario: Scenario, declarations: Declarations, world: WorldRules, rules_version: int
) -> tuple[HordeRules, Program]:
    program = Program(list(scenario.projectiles), declarations.fields, declarations.nodes)
    monsters = [_kind_rules(scenario, kind, program) for kind in scenario.kinds.values()]
    kinds = records(len(scenario.kind_names), KIND_RULES)
    kinds[: len(monsters)], kinds["health"][len(monsters) :] = monsters, world.defaults[HEALTH]
    has_no_tree = [not kind.behaviour and kind.targetable for kind in scenario.kinds.values()]
    kinds["follower_start"][np.flatnonzero(has_no_tree)] = program.add(FOLLOWER_TREE, "behaviour")
    attacks = [_attack_rules(scenario, attack) for attack in scenario.attacks.values()]
    projectiles = [_projectile_rules(scenario, each) for each in scenario.projectiles.values()]
    period_ticks = scenario.period_ticks if rules_version >= 3 else 1
    rules = HordeRules(
        world=world,
        decision_ticks=decision_ticks(scenario),
        threat_memory=_decisions(scenario, _THREAT_MEMORY_S),
        longest_sight=int(kinds["sight"].max()),
        spacing=to_units(scenario.monsters.spacing),
        is_wall_aware=world.tile > 0 and rules_version >= 2,
        forgets_turns=rules_version >= 3,
        deaths_per_tick=scenario.monsters.deaths_per_second / scenario.world.tick_rate,
        player_radius=to_units(scenario.players.radius),
        largest_radius=max(int(kinds["radius"].max()), to_units(scenario.players.radius)),
        turns=new_turns(decision_ticks(scenario), period_ticks),
        kinds=kinds,
        attacks=np.array(attacks, ATTACK_RULES),
        projectiles=np.array(projectiles, PROJECTILE_RULES),
        program=np.array(program.instructions, INSTRUCTION),
        waypoints=np.array(program.waypoints, np.int64).reshape(-1, 2),
    )
    return rules, program


def kinds_that_can(op: int, rules: HordeRules, program: Program, start: str = "start") -> Column:
    """Return, by kind, whether it has a speed and this action in its tree."""
    has_op = [op in program.ops_from(at) for at in rules.kinds[start].tolist()]
    return np.asarray(has_op & (rules.kinds["speed"] > 0))


def _kind_rules(scenario: Scenario, kind: Kind, program: Program) -> tuple[float, ...]:
    if kind.behaviour is None:
        start = program.add(DEFAULT_TREE if kind.targetable else "stand", "behaviour")
    else:
        try:
            start = program.add(scenario.behaviours[kind.behaviour], f"behaviours.{kind.behaviour}")
        except ValueError as error:  # Only now are the game's fields and nodes known.
            raise ScenarioError(f"{scenario.name}: {error}") from None
    return (
        kind.speed * UNITS_PER_M / scenario.world.tick_rate,
        kind.health,
        start,
        start,
        *program.idle_action(start),
        *(_decisions(scenario, time_s) for time_s in (*kind.turn_every, kind.cooldown)),
        *map(to_units, (kind.sight, kind.give_up, kind.reach, kind.radius)),
        kind.damage,
        max(1, scenario.ticks(kind.lifetime)) if kind.lifetime else 0,
        scenario.monsters.respawn and kind.targetable if kind.respawn is None else kind.respawn,
    )


def _projectile_rules(scenario: Scenario, projectile: Projectile) -> tuple[float, ...]:
    return (
        projectile.speed * UNITS_PER_M / scenario.world.tick_rate,
        max(1, to_units(projectile.range)),
        to_units(projectile.radius),
        projectile.damage,
        projectile.impact_at_range,
    )


def _attack_rules(scenario: Scenario, attack: Attack) -> tuple[float, ...]:
    is_all_round = attack.shape == "circle" or attack.angle == 360
    # Rounded, so that no machine's cosine differs from another's.
    cosine = -2.0 if is_all_round else round(math.cos(math.radians(attack.angle / 2)), 6)
    return (
        attack.shape is not None,
        attack.shape == "melee",
        attack.hits == "foes",
        list(scenario.projectiles).index(attack.shoots) if attack.shoots else NO_PROJECTILE,
        to_units(attack.range or 0),
        cosine,
        attack.damage,
        to_units(attack.push),
        max(1, scenario.ticks(attack.push_time)),
        max(1, scenario.ticks(attack.cooldown)),
    )


def _decisions(scenario: Scenario, time_s: float) -> int:
    decisions = round(scenario.ticks(time_s) / decision_ticks(scenario))
    return min(max(1, decisions), _MAX_DECISIONS)
