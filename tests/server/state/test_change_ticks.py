"""Skipping the chunks that have not changed gives what looking at every row gives."""

import numpy as np
import pytest

from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.scenario.behaviour_tree import STAND
from tests.rig import scenario_with
from tests.server.navigation.maps import divided, write_map

MONSTERS, SENTRY, FAR_SENTRY = 1000, 500, 900
FIGHTS = {"sequence": ["sees_foe", {"selector": ["attack", "chase"]}]}
GOES_HOME = {"sequence": [{"far_from_home": 5}, "go_home"]}


def scenario(**sections):
    return scenario_with(
        MONSTERS,
        size=128 if "map" in sections else 1024,
        population={"kinds": {"minion": 0.1, "sentry": 0.9}},
        kinds={
            "minion": {"speed": 3},
            "sentry": {"speed": 3, "behaviour": "guard"},
            "coin": {"targetable": False, "lifetime": 0.5},
        },
        behaviours={"guard": {"selector": [FIGHTS, "follow", "travel", GOES_HOME, "stand"]}},
        projectiles={"arrow": {"speed": 30, "range": 20, "damage": 5}},
        **sections,
    )


class Published:
    def __init__(self, scenario, is_tracked):
        self.world = HostedWorld(scenario, max_players=2)
        self.sim = sim = self.world.simulation
        if not is_tracked:
            sim.stop_tracking_changes()
        self.publisher = Publisher(sim.sync_grid, tick_rate=60, period_ticks=3, tolerance_m=0.25)
        self.publisher.start(sim.entities.replicated, sim.count("rows"), 0)

    def step(self):
        sim, population = self.sim, self.sim.population
        self.world.step()
        events = population.removals, population.hits
        frame = self.publisher.publish(
            sim.entities.replicated, sim.count("rows"), *events, sim.tick, []
        )
        entities, source = sim.entities, sim._stale_index._source
        state = *entities.replicated[:6], sim.horde.state.ai, entities.past_x, entities.past_y
        return [each.tobytes() for each in (*state, *source.points, frame.records, frame.fields)]


def play(scenario, *calls):
    """Each call comes after the world has had time to fall asleep."""
    tracked, untracked = worlds = Published(scenario, True), Published(scenario, False)
    for call in (lambda world: None, *calls):
        for each in worlds:
            call(each.world)
        for _ in range(60):
            assert tracked.step() == untracked.step(), f"on tick {tracked.world.tick}"
    return tracked


def place_of(world, entity):
    return world.positions(entity)[0]


def make_a_foe(world):
    world.set_team([SENTRY, FAR_SENTRY], [1, 2])
    world.teleport(FAR_SENTRY, place_of(world, SENTRY) + 3)


def set_max_health(world):
    (player,) = world.players.values()
    world.damage(player.id, 1000)
    player.max_health = 5


CALLS = {
    "damage and heal": (lambda w: w.damage(SENTRY, 10), lambda w: w.heal(SENTRY, 5)),
    "a death": (lambda w: w.damage(SENTRY, 1000),),
    "despawn and spawn": (lambda w: w.despawn(SENTRY), lambda w: w.spawn("coin", [[9, 9]])),
    "growth": (lambda w: w.spawn("sentry", np.full((1500, 2), 30.0)),),
    "set": (lambda w: w.set(SENTRY, health=7),),
    "teleport": (lambda w: w.teleport(SENTRY, place_of(w, SENTRY) + 1),),
    "send_to": (lambda w: w.send_to(SENTRY, [[5, 5]]),),
    "push": (lambda w: w.push(SENTRY, [[2, 0]]),),
    "effects": (lambda w: w.scale_speed(SENTRY, 0.5, 0.5), lambda w: w.stun(SENTRY, 0.5)),
    "set_target": (lambda w: w.set_target(SENTRY, FAR_SENTRY),),
    "follow": (lambda w: w.follow(SENTRY, FAR_SENTRY),),
    "hostility": (make_a_foe, lambda w: w.set_hostile(1, 2)),
    "a player": (lambda w: w.add_player(place_of(w, SENTRY) + 4), set_max_health),
    "a shot": (lambda w: w.shoot("arrow", place_of(w, SENTRY) - [15, 0], [[1, 0]]),),
    "columns": (lambda w: w.columns["x"].fill(5000), lambda w: w.columns["health"].fill(3)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_sleeping_world_notices(name):
    play(scenario(), *CALLS[name])


def test_a_sleeping_world_notices_a_new_wall(tmp_path):
    on_a_map = scenario(map={"file": str(write_map(tmp_path / "test.map", divided(5)))})
    play(on_a_map, lambda world: world.set_blocked(10, 10, np.ones((4, 4), bool)))


def test_monsters_that_stand_have_their_own_chunks_which_sleep():
    published = play(scenario())
    sim = published.sim
    assert (sim.horde.state.ai["action"][:MONSTERS] == STAND).tolist() == [0] * 100 + [1] * 900
    is_asleep = sim.horde.state.asleep_ticks > sim.entities.changed_ticks
    is_dormant = published.publisher._state.table.is_dormant
    assert is_asleep.tolist() == is_dormant.tolist() == [False] * 2 + [True] * 14
