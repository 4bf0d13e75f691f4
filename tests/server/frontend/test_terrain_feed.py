"""A player that jumps has ground to draw when its view arrives."""

import numpy as np
import pytest

from hordegrid.netcode.channels.channel import Channel
from hordegrid.netcode.terrain.source import CLIENTS_PER_TICK
from tests.netcode.terrain.terrain_rig import TerrainRig, streets
from tests.rig import CUT, DELAYED, LOSSY, Rig, scenario_with


def lag_m(rig):
    """Return how far the view that the client knows of is from its player."""
    state = rig.replicas.states[0]
    view = np.array([state["view_x"], state["view_y"]]) / 1024
    return np.hypot(*(rig.world.positions([rig.player])[0] - view))


def assert_both_ends_agree_on_what_is_held(rig):
    held = rig.server.sessions._terrain._held[rig.slot()]
    assert set(np.flatnonzero(held)) == set(rig.peers.terrain.streams[0].pool.held)


def test_teleports_under_loss_have_no_blank_frame():
    rig = TerrainRig(streets(1024), (10, 10)).enter()
    draw, waits_s = np.random.default_rng(3), []
    for _ in range(25):
        rig.run(draw.uniform(0, 0.6))
        rig.world.teleport(rig.player, draw.uniform(0, 2048, 2))
        rig.step()
        waits_s.append(rig.run_until(lambda: lag_m(rig) < 1, 1.5))
    assert np.median(waits_s) < 0.35
    assert rig.terrain.stats.blank_frames == 0
    assert rig.terrain.stats.evictions > 100
    rig.run(2)
    assert_both_ends_agree_on_what_is_held(rig)


def test_a_client_keeps_its_player_while_its_view_waits():
    rig = TerrainRig(streets(512), (10, 10), DELAYED).enter()
    rig.run(1)
    rig.events()
    rig.world.teleport(rig.player, (900, 900))
    rig.run(1)
    assert (lag_m(rig) < 1, rig.events()) == (True, [])


@pytest.mark.parametrize("has_a_door_just_moved", [False, True])
def test_a_jump_to_ground_that_the_client_holds_does_not_wait(has_a_door_just_moved):
    rig = TerrainRig(streets(512), (100, 100), "delay 200ms").enter()
    rig.run(2)
    if has_a_door_just_moved:
        rig.world.set_blocked(60, 60, [[True, False], [False, True]])
    rig.world.teleport(rig.player, (110, 100))
    rig.step()
    assert rig.server.sender.views["x"][rig.slot()] > 105 * 1024


def test_a_view_does_not_wait_for_good():
    rig = TerrainRig(streets(512), (10, 10), "").enter()
    rig.run(1)
    rig.set_link(CUT, down=False)
    rig.world.teleport(rig.player, (900, 900))
    assert rig.run_until(lambda: lag_m(rig) < 1, 1.5) > 1


def test_players_who_jump_on_every_tick_keep_nobody_else_waiting():
    rig = Rig(streets(256), clients=CLIENTS_PER_TICK + 1)
    rig.join_bots()
    rig.run(1)
    *restless, last = rig.server.sim.roster.table["id"].tolist()
    rig.world.teleport([last], (500, 500))
    for tick in range(30):
        rig.world.teleport(restless, (10 + tick % 2 * 100, 10))
        rig.step()
    assert rig.server.sender.views["x"][-1] > 480 * 1024
    assert not rig.server.sender.views["is_waiting"][-1]


@pytest.mark.parametrize("budget", [8000, 40_000])
def test_after_a_jump_terrain_comes_before_a_crowd_that_takes_the_whole_budget(budget):
    scenario = scenario_with(
        20_000,
        size=1024,
        map={"streets": [512, 512]},
        areas={"corner": {"shape": "square", "size": 120, "centre": [70, 70]}},
        population={"areas": {"corner": "100%"}},
    )
    rig = TerrainRig(scenario, (70, 70), DELAYED).enter(budget=budget)
    rig.server.sender.take_spare_bytes = lambda slot, wanted_bytes: 0
    blank_frames = rig.terrain.stats.blank_frames
    rig.world.teleport(rig.player, (900, 900))
    rig.run_until(lambda: lag_m(rig) < 1, 1)
    rig.run(0.3)
    assert rig.terrain.stats.blank_frames == blank_frames


@pytest.mark.parametrize("has_spare_budget", [True, False])
def test_the_respawn_point_is_loaded_while_the_player_is_dead(has_spare_budget):
    rig = TerrainRig(streets(1024), (10, 10), LOSSY).enter()
    if not has_spare_budget:
        rig.server.sender.take_spare_bytes = lambda slot, wanted_bytes: 0
    view = rig.server.sender.views[rig.slot()]
    for chosen_point in (None, (2000, 40), None):
        rig.run(0.5)
        rig.world.despawn([rig.player])
        rig.run_until(lambda: not rig.world.is_alive([rig.player])[0], 0.1)
        died_at = np.array([view["x"], view["y"]])
        if chosen_point:
            rig.run(1)
            rig.world.teleport(rig.player, chosen_point)
        rig.run_until(lambda: rig.world.is_alive([rig.player])[0], 4)
        assert np.hypot(*(died_at - (view["x"], view["y"]))) > 100 * 1024, "its view waited"
    rig.run(1)
    assert rig.terrain.stats.blank_frames == 0


def test_a_release_that_crosses_a_push_leaves_no_chunk_unsubscribed():
    rig = TerrainRig(streets(512), (10, 10), "delay 100ms").enter()
    rig.run(1)
    chunk = 900 // 64 * 16 + 900 // 64
    rig.peers._channels.send(0, Channel.TERRAIN, {"orders": [[chunk, -1]]})
    rig.world.teleport(rig.player, (900, 900))
    rig.run(2)
    assert rig.terrain.detail(450, 450) == 1
    assert_both_ends_agree_on_what_is_held(rig)
