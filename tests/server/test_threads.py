"""Neither threads nor a lazy index change the world, or any byte that clients are sent."""

import numpy as np
import pytest

from hordegrid.server import Game, load_scenario, simulation
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.horde.turns import EVEN_ROWS
from hordegrid.server.replay.recorder import state_hash
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.state.index import stale
from hordegrid.spatial.jit import threads
from tests.rig import Rig, scenario_with


def battlefield(**changes):
    return Scenario.model_validate(
        load_scenario("battlefield", monsters=30_000).model_dump() | changes
    )


def slowing_game():
    game = Game()

    @game.system
    def slow(world):
        ids = world.columns["id"][world.tick % 50 :: 50]
        world.scale_speed(ids[world.is_alive(ids) & (ids < 30_000)], 0.5, 0.3)

    return game


def play(scenario, game=None, count=1):
    rig = Rig(scenario, clients=6, game=game and game(), threads=count)
    payloads = rig.tap_payloads()
    rig.join_bots()
    rig.run(5)
    assert rig.server.sim.horde.fighting > 100
    return state_hash(rig.server.sim), [each for each in payloads if each[1][0] == 1]


@pytest.mark.parametrize(
    ("scenario", "game"),
    [
        (battlefield, None),
        (battlefield, slowing_game),
        (lambda: battlefield(teams={"hostile": [[0, 0], [0, 255]]}), None),
    ],
    ids=["plain", "slowed", "at war"],
)
def test_any_number_of_threads_gives_the_same(monkeypatch, scenario, game):
    monkeypatch.setattr(threads, "MIN_PART_ROWS", 1024)
    assert play(scenario(), game, 1) == play(scenario(), game, 2) == play(scenario(), game, 7)


def test_a_world_whose_later_rows_avoid_the_broadcast_gives_the_same():
    large = load_scenario("battlefield", monsters=EVEN_ROWS + 70_000)
    assert play(large, count=1) == play(large, count=3)


def test_sorting_only_around_the_players_gives_the_same(monkeypatch):
    monkeypatch.setattr(stale, "_MOST_PICKED_SHARE", 1.1)
    lazy = play(battlefield())
    monkeypatch.setattr(simulation, "ROWS_PER_PLAYER", 10**9)
    assert play(battlefield()) == lazy


@pytest.mark.parametrize("is_resumed", [False, True])
def test_monsters_that_are_ordered_to_fight_each_other_give_the_same(
    monkeypatch, tmp_path, is_resumed
):
    monkeypatch.setattr(threads, "MIN_PART_ROWS", 1024)
    fights = {"sequence": ["sees_foe", {"selector": ["attack", "chase"]}]}
    tree = {"selector": [fights, {"sequence": [{"hurt": "100%"}, "stand"]}, "wander"]}
    kinds = {"minion": {"speed": 3, "damage": 5, "behaviour": "timid"}}
    scenario = scenario_with(4000, behaviours={"timid": tree}, kinds=kinds)
    hashes = set()
    for count in (1, 2):
        world = HostedWorld(scenario, threads=count)
        world.set_target(np.arange(0, 4000, 2), np.arange(1, 4000, 2))
        if is_resumed:
            world.save(tmp_path / "snapshot")
            world = HostedWorld(scenario, snapshot=tmp_path / "snapshot", threads=count)
        world.step(200)
        assert (world.columns["health"][:4000] < 100).any()
        hashes.add(state_hash(world.simulation))
    assert len(hashes) == 1
