"""A game that uses all of protocol 2 at random.

One without fields or attacks starts as a game of protocol 1, and comes to need 2 as it runs.
"""

import numpy as np

from hordegrid.netcode.session.grants import Grant
from tests.simulation.schedule import SIZE_M

TEAMS = (0, 1, 2, 3, 255)
FIELDS = {
    "level": {"default": 1},
    "seed": {"seen_by": "server"},
    "master": {"holds": "id"},
    "heat": {"default": 0.5, "holds": "float", "seen_by": "team"},
    "mark": {"holds": "id", "seen_by": "team"},
    "gold": {"seen_by": "owner"},
}
SECTIONS = {
    "teams": {"hostile": [[1, 2], [2, 3]]},
    "behaviours": {"archer": {"selector": [{"shoot": "arrow"}, "follow", "wander"]}},
    "projectiles": {"arrow": {"speed": 40, "range": 30, "radius": 0.5, "damage": 15}},
    "attacks": {
        "blast": {"shape": "circle", "range": 15, "damage": 40, "push": 3, "hits": "foes"},
        "sweep": {"shoots": "arrow", "move": 3, "cooldown": 0.3},
    },
}
KINDS = {
    "archer": {"speed": 3, "behaviour": "archer", "team": 3},
    "coin": {"targetable": False, "lifetime": 0.5},
}
_CHANGES_PER_S = 6


def spectator_grant(random, plan, client_ids):
    eyes = random.choice([{}, {"sees_team": "all"}, {"sees_team": random.choice(TEAMS)}])
    if client_ids and random.random() < 0.4:
        eyes = {"sees_client": random.choice(client_ids)}
    return Grant("spectator", plan.radius, plan.budget, **eyes)


class SecretGame:
    """Its one system notes what the world cannot tell afterwards."""

    def __init__(self, game, schedule):
        self.emitted = {}
        """By value: an event's tick, x and y, and the teams that it is confined to."""
        self.before_removals = None
        self._schedule = schedule
        for name, options in FIELDS.items() if schedule.has_fields else ():
            game.field(name, **options)
        game.system(self.change_at_random)

    def change_at_random(self, world):
        if world.tick - self._schedule.first_tick > self._schedule.tick_rate:
            changes = [self._hide, self._switch_teams, self._track, self._emit, self._fight]
            changes += [self._set_fields] * self._schedule.has_fields
            changes += [self._shoot] * self._schedule.has_attacks
            for change in changes:
                if world.random.random() < _CHANGES_PER_S / self._schedule.tick_rate:
                    change(world, world.random)
        self.before_removals = {
            name: world.columns[name].copy() for name in ("id", "team", "is_hidden")
        }

    def _hide(self, world, random):
        world.show(_some(world, 0.15))
        world.hide(_some(world, 0.1))

    def _switch_teams(self, world, random):
        ids = _some(world, 0.1, players=0.1)
        world.set_team(ids, random.choice(TEAMS, len(ids)))
        pets = _some(world, 0.02)
        pets = pets[np.isin(world.get(pets, "kind"), [0, 1] if self._schedule.speed else [1])]
        world.follow(pets, random.choice([-1, *world.players], len(pets)))

    def _track(self, world, random):
        for player in world.players.values():
            if random.random() < 0.3:
                pets = (ids := _some(world, 1))[world.leaders(ids) == player.id]
                player.track([*player.tracked[::2], *pets[:3], *_some(world, 0.02)][:20])

    def _emit(self, world, random):
        for source in _some(world, 0.02)[:8].tolist():
            team = random.choice([None, None, *TEAMS])
            teams = {team, *world.get(source, "team")[world.get(source, "is_hidden")]} - {None}
            value, (xy,) = len(self.emitted), world.positions(source)
            self.emitted[value] = world.tick, *xy, teams
            world.emit("flash", xy, value, team=team, source=source)

    def _fight(self, world, random):
        victims = _some(world, 0.05)
        attackers = random.choice([-1, *_some(world, 0.3), *world.deaths["id"]], len(victims))
        world.damage(victims, random.choice([1, 7, 200], len(victims)), attacker=attackers)
        world.stun(_some(world, 0.02, players=0.05), 0.3)
        world.scale_speed(_some(world, 0.05), random.choice([0.3, 2]), 0.5)
        world.push(_some(world, 0.02, players=0.05), random.uniform(-3, 3, 2))

    def _set_fields(self, world, random):
        for name, options in FIELDS.items():
            ids = _some(world, 0.05)
            values = [options.get("default", 0), -1, 300, 2**31 - 1]
            if options.get("holds") == "id":
                values = [-1, *_some(world, 0.1), *world.deaths["id"]]
            world.set(ids, **{name: random.choice(values, len(ids))})

    def _shoot(self, world, random):
        shooters = _some(world, 0.03)
        aims = random.uniform(-1, 1, (len(shooters), 2))
        world.shoot("arrow", world.positions(shooters), aims, attacker=shooters)
        world.hide(world.spawn(random.choice(list(KINDS)), random.uniform(0, SIZE_M, (4, 2)))[:2])


def _some(world, share, players=0.4):
    ids, is_player = world.columns["id"], world.columns["kind"] == -1
    return ids[
        (ids >= 0)
        & (world.random.random(len(ids)) < np.where(is_player, max(players, share), share))
    ]
