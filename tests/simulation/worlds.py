"""The scenario and the game that a schedule stands for."""

import numpy as np

from hordegrid.server import Game
from tests.rig import scenario_with
from tests.simulation import secret_game
from tests.simulation.schedule import SIZE_M

ATTACKS = {
    "blast": {"shape": "circle", "range": 15, "damage": 40, "push": 3, "cooldown": 0.3},
    "sweep": {"shape": "cone", "range": 25, "damage": 100, "cooldown": 0.3},
}
FIELDS = {"level": 1, "gold": 0}
"""With their defaults."""
_TILE_M = 2
_FIELD_VALUES = (0, 1, -1, 300, 2**31 - 1, -(2**31))


def scenario_of(schedule):
    sections = {}
    if schedule.has_attacks:
        sections["attacks"] = ATTACKS
        sections["kinds"] = {"minion": {"speed": schedule.speed, "damage": 20, "reach": 5}}
        sections["players"] = {"respawn_after": 1}
    if schedule.has_attacks and schedule.has_secrets:
        sections |= secret_game.SECTIONS | {"kinds": sections["kinds"] | secret_game.KINDS}
    sections["players"] = sections.get("players", {}) | {"linger": schedule.linger_s}
    if schedule.has_map:
        streets = {"streets": [SIZE_M // _TILE_M] * 2, "seed": schedule.seed}
        sections["map"] = streets | {"tile_size": _TILE_M, "door_every": 0.5}
    return scenario_with(
        schedule.monsters,
        speed=schedule.speed,
        population={"deaths_per_second": 0.05 if schedule.speed else 0.0, "kinds": {"minion": 1}},
        seed=schedule.seed,
        world={"width": SIZE_M, "height": SIZE_M, "tick_rate": schedule.tick_rate},
        replication={"broadcast_rate": schedule.broadcast_rate, "tolerance": schedule.tolerance_m},
        **sections,
    )


def game_of(schedule):
    game = Game()
    if schedule.has_fields and not schedule.has_secrets:
        for name, default in FIELDS.items():
            game.field(name, default)
        game.system(_change_fields)
    return game


def _change_fields(world):
    if world.every(0.2):
        columns, random = world.columns, world.random
        for name in FIELDS:
            rows = np.flatnonzero((columns["id"] >= 0) & (random.random(len(columns["id"])) < 0.03))
            columns[name][rows] = random.choice(_FIELD_VALUES, len(rows))
