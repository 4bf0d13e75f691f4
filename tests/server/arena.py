"""A small world with teams, projectiles and a dash, stepped as a library."""

import numpy as np

from hordegrid.server.api.world import HostedWorld
from tests.rig import scenario_with

FIGHTER = {
    "selector": [{"sequence": ["sees_foe", {"selector": ["attack", "chase"]}]}, "follow", "stand"]
}
KINDS = {
    "fighter": {"speed": 4, "damage": 10, "behaviour": "fighter"},
    "dummy": {"speed": 0, "behaviour": "still"},
    "walker": {"speed": 6, "behaviour": "roam", "turn_every": [1000, 1000]},
    "plain": {"speed": 6},
    "coin": {"targetable": False, "lifetime": 1},
}
PROJECTILES = {
    "arrow": {"speed": 60, "range": 40, "radius": 0.3, "damage": 30},
    "bullet": {"speed": 1500, "range": 100, "damage": 1},
    "grenade": {"speed": 20, "range": 10, "impact_at_range": True},
}
ATTACKS = {
    "cleave": {"shape": "circle", "range": 5, "damage": 20, "hits": "foes"},
    "sweep": {"shape": "circle", "range": 5, "damage": 7},
    "bash": {"shape": "melee", "range": 3, "damage": 1, "push": 3, "hits": "foes"},
    "bow": {"shoots": "arrow", "cooldown": 0.1},
    "dash": {"move": 4, "move_time": "200ms", "cooldown": 1},
}


def arena_scenario(kinds=(), behaviours=(), population=(), **sections):
    return scenario_with(
        **{
            "kinds": KINDS | dict(kinds),
            "behaviours": {"fighter": FIGHTER, "still": "stand", "roam": "wander"}
            | dict(behaviours),
            "projectiles": PROJECTILES,
            "attacks": ATTACKS,
            "teams": {"hostile": [[1, 2]]},
            "population": {"respawn": False} | dict(population),
        }
        | sections
    )


def arena(game=None, **sections):
    return HostedWorld(arena_scenario(**sections), game=game, max_players=8)


def walled_arena(game=None, **sections):
    """One of 1 m tiles, with a wall from x = 110 to 111, and y = 90 to 110."""
    world = arena(game, map={"streets": [256, 256], "tile_size": 1}, **sections)
    walls = np.zeros((256, 256), bool)
    walls[90:110, 110] = True
    world.set_blocked(0, 0, walls)
    return world


def put(world, kind, *xy, team=None, **fields):
    ids = world.spawn(kind, np.reshape(xy, (-1, 2)), **fields)
    if team is not None:
        world.set_team(ids, team)
    return ids if len(ids) > 1 else int(ids[0])


def join(world, xy, team=None):
    player = world.add_player(xy)
    if team is not None:
        world.set_team(player.id, team)
    world.step(2)
    return player


def health(world, ids):
    return world.get(ids, "health").tolist()


def place(world, entity):
    return world.positions(entity)[0]


def gather(world, name, ticks):
    """Step, and return all of those ticks' `hits`, `impacts` or the like, as a list of dicts."""
    found = []
    for _ in range(ticks):
        world.step()
        columns = {key: column.tolist() for key, column in getattr(world, name).items()}
        found += [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    return found
