"""Teams, status effects, orders and projectiles in snapshots and recordings."""

import json
from pathlib import Path

import numpy as np
import pytest

from hordegrid.server import ArchiveError, Game, World
from hordegrid.server.replay import verify
from hordegrid.server.replay.recorder import Recorder
from hordegrid.server.snapshot import save
from tests.rig import LOSSY, Rig
from tests.server.arena import PROJECTILES, arena, arena_scenario, gather, health, put

STORED = Path(__file__).parents[1] / "stored"


def game_with(**holds):
    game = Game()
    for name, kind in ({"master": "id", "heat": "float"} | holds).items():
        game.field(name, holds=kind)
    return game


def content(world):
    ids = world.columns["id"][is_alive := world.columns["id"] >= 0]
    columns = {name: column[is_alive] for name, column in world.columns.items()}
    columns |= {"target": world.targets(ids), "leader": world.leaders(ids)}
    columns |= {"facing": world.facing(ids)}
    return {name: column.tolist() for name, column in columns.items()}


def test_a_resumed_world_goes_on_exactly_as_the_saved_one_does(tmp_path):
    world = arena(game_with())
    walkers = put(world, "walker", *[(20 + 5 * n, 200) for n in range(4)], heat=0.1)
    reds, blues = (put(world, "fighter", (100, y), (130, y), team=y - 99) for y in (100, 101))
    pet = put(world, "plain", 30, 180, master=walkers[0])
    put(world, "coin", 5, 5)
    world.set_hostile(0, 1, False)
    world.follow(pet, walkers[0])
    world.set_target(reds[1], blues[0])
    world.stun(walkers[1], 0.7)
    world.scale_speed(walkers[1:3], [0.5, 2], [1.2, 0.9])
    world.hide(walkers[3])
    world.shoot("grenade", (60, 60), (0, 1))
    world.shoot("arrow", (70, 100), (1, 0), attacker=blues[0])
    world.step(20)
    world.save(tmp_path / "world")

    resumed = World(world.scenario, game=game_with(), snapshot=tmp_path / "world")
    assert not resumed.are_foes(walkers[0], reds[0])
    impacts = []
    for _ in range(12):
        assert content(resumed) == content(world)
        new = gather(world, "impacts", 10)
        assert gather(resumed, "impacts", 10) == new
        impacts += new
    assert len(impacts) == 2


def test_projectiles_are_matched_by_name_and_must_not_be_lost(tmp_path):
    world = arena()
    target = put(world, "dummy", 120, 100)
    world.shoot("arrow", (100, 100), (1, 0))
    world.step(2)
    world.save(tmp_path / "world")
    reordered = dict(reversed(PROJECTILES.items()))
    resumed = World(arena_scenario(projectiles=reordered), snapshot=tmp_path / "world")
    assert [hit["attack"] for hit in gather(resumed, "hits", 30)] == [resumed.attack("arrow")]
    assert health(resumed, target) == [70]
    with pytest.raises(ArchiveError, match="the projectile 'bullet'"):
        World(
            arena_scenario(projectiles={"arrow": reordered["arrow"]}), snapshot=tmp_path / "world"
        )


def test_the_scenarios_changes_of_hostility_win_and_the_games_stay(tmp_path):
    world = arena()
    ids = put(world, "dummy", *np.full((4, 2), 9), team=[1, 2, 3, 4])
    world.set_hostile(1, 4)
    world.step()
    world.save(tmp_path / "world")
    resumed = World(arena_scenario(teams={"hostile": [[3, 1]]}), snapshot=tmp_path / "world")
    assert resumed.are_foes(ids[0], ids[1:]).tolist() == [False, True, True]


def test_a_field_may_stop_being_an_integer_but_not_otherwise_change(tmp_path):
    world = arena(game_with(heat="int"))
    entity = put(world, "dummy", 9, 9, heat=3)
    world.step()
    world.save(tmp_path / "world")
    resumed = World(world.scenario, game=game_with(), snapshot=tmp_path / "world")
    assert resumed.get(entity, "heat").tolist() == [3.0]
    with pytest.raises(ArchiveError, match="'master' with holds='id'"):
        World(world.scenario, game=game_with(master="int"), snapshot=tmp_path / "world")


def record_with_inputs(path, scenario):
    rig = Rig(scenario, clients=2, netem=LOSSY)
    rig.server.schedule.recorder = recorder = Recorder(path, rig.world.simulation)
    rig.join_bots()
    rig.run(2)
    rig.client().set_button("hide", True)
    rig.client(1).set_axis("lean", -0.5)
    rig.run(2)
    recorder.close()
    return rig.world


def test_a_game_with_id_fields_and_its_own_inputs_replays(tmp_path):
    world = record_with_inputs(tmp_path / "run", World(STORED / "scenario-2.toml").scenario)
    assert world.get(list(world.players), "is_hidden").sum() == 1
    result = verify.replay(tmp_path / "run")
    assert (result.ticks, result.first_difference, result.unverifiable) == (world.tick, None, None)


def test_the_stored_snapshot_of_format_2_opens_whole():
    world = World(STORED / "scenario-2.toml", snapshot=STORED / "snapshot-2")
    expected = json.loads((STORED / "snapshot-2.json").read_text())
    assert {name: content(world)[name] for name in expected} == expected
    world.step(150)
    assert not world.columns["is_stunned"].any()
    assert not np.isin(world.columns["kind"], world.kind("coin")).any()


def test_the_stored_recording_of_format_2_replays():
    result = verify.replay(STORED / "recording-2", STORED / "game-2.py")
    assert (result.first_difference, result.unverifiable, result.is_cut_short) == (
        None,
        None,
        False,
    )
    assert result.ticks > 240


@pytest.mark.parametrize("name", ["hits", "departures"])
def test_the_last_ticks_events_must_lie_in_the_worlds_rows(name):
    world = arena()
    world.damage(put(world, "dummy", 9, 9), 1000)
    world.step()
    snapshot = save.capture(world.simulation)
    snapshot.arrays[f"{name}.row"] = np.array([1 << 20])
    with pytest.raises(ArchiveError, match=name):
        World(world.scenario, snapshot=snapshot)
