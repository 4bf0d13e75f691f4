"""Snapshots and recordings. The files in `stored/` must open for good: never remake them."""

from pathlib import Path

import numpy as np
import pytest

from hordegrid.server import ArchiveError, Game, World, load_scenario
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.replay import verify
from hordegrid.server.replay.recorder import Recorder
from hordegrid.server.simulation import RULES_VERSION
from hordegrid.server.snapshot import archive, save
from tests.rig import LOSSY, Rig, scenario_with, small_battlefield

STORED = Path(__file__).parents[1] / "stored"


def busy_game():
    game = Game()
    game.field("age")

    @game.system
    def churn(world):
        alive = world.columns["id"][world.columns["kind"] >= 0]
        world.columns["age"][:] += 1
        world.state["deaths"] = world.state.get("deaths", 0) + len(world.deaths["id"])
        world.despawn(world.random.choice(alive, 2))
        world.push(world.random.choice(alive, 5), (1, 1))
        world.spawn("minion", world.random.uniform(0, 256, (world.tick % 4, 2)), age=7)

    return game


def content(world):
    is_alive = world.columns["id"] >= 0
    return (
        world.tick,
        world.state,
        {name: c[is_alive].tolist() for name, c in world.columns.items()},
    )


def test_a_resumed_world_goes_on_exactly_as_the_saved_one_does(tmp_path):
    scenario = scenario_with(
        600, population={"deaths_per_second": 0.3}, waves=[{"at": 2, "count": 50}]
    )
    world = World(scenario, game=busy_game())
    world.step(100)
    world.spawn("minion", (9, 9), age=3)
    world.damage(world.columns["id"][:20], 100)
    world.despawn(world.columns["id"][20:30])
    world.save(tmp_path / "world")
    resumed = World(scenario, game=busy_game(), snapshot=tmp_path / "world")
    for _ in range(3):
        assert content(resumed) == content(world)
        world.step(50)
        resumed.step(50)


def test_players_are_left_out_and_their_rows_are_used_again(tmp_path):
    world = World(scenario_with(10))
    _, dead = world.add_player(), world.add_player()
    world.step(30)
    world.damage(dead.id, 300)
    world.step()
    world.add_player()
    world.save(tmp_path / "world")
    resumed = World(scenario_with(10), snapshot=tmp_path / "world")
    ids = resumed.spawn("minion", np.ones((3, 2)))
    resumed.step(30)
    assert (len(resumed.grid), len(resumed.columns["id"])) == (13, 13)
    assert dead.id not in ids


def test_a_game_may_gain_kinds_and_fields_but_not_silently_lose_them(tmp_path):
    World(scenario_with(10)).save(tmp_path / "world")
    kinds = {"rat": {"speed": 1}, "minion": {"speed": 2}}
    grown = World(scenario_with(kinds=kinds), game=busy_game(), snapshot=tmp_path / "world")
    assert (set(grown.columns["kind"]), set(grown.columns["age"])) == ({grown.kind("minion")}, {0})

    grown.save(tmp_path / "world")
    for scenario, cause in (
        (scenario_with(), "the kind 'rat'"),
        (scenario_with(kinds=kinds), "the field 'age'"),
        (scenario_with(size=300), "256 x 256 m"),
    ):
        with pytest.raises(ArchiveError, match=cause):
            World(scenario, snapshot=tmp_path / "world")


def test_any_damage_to_a_snapshot_is_noticed_and_the_file_is_kept(tmp_path):
    world, path = World(scenario_with(50)), tmp_path / "world"
    world.save(path)
    whole = path.read_bytes()
    flipped = (
        whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :] for at in range(0, len(whole), 23)
    )
    newer = whole.replace(*(archive.signature("snapshot", save.FORMAT_VERSION + n) for n in (0, 1)))
    for damaged in (*flipped, *(whole[:at] for at in range(1, len(whole), 97)), newer):
        path.write_bytes(damaged)
        with pytest.raises(ArchiveError, match="world"):
            World(world.scenario, snapshot=path)
        with pytest.raises(ArchiveError) as refusal:
            world.save(path)
        assert path.read_bytes() == damaged
    assert "upgrade hordegrid" in str(refusal.value)


def record(path, scenario, duration_s, disturb=lambda rig: None):
    rig = Rig(scenario, clients=3, netem=LOSSY)
    recorder = Recorder(path, rig.world.simulation)
    rig.server.schedule.recorder = recorder
    rig.join_bots()
    rig.run(duration_s / 2)
    rig.peers.send(1, {"buy": "medkit"})
    rig.peers.disconnect(0)
    disturb(rig)
    rig.run(duration_s / 2)
    recorder.close()
    return rig.world.tick


def test_a_lossy_run_replays_bit_for_bit_and_up_to_any_cut(tmp_path):
    path = tmp_path / "run"
    ticks = record(path, small_battlefield(2000), 6)
    result = verify.replay(path)
    assert (result.ticks, result.first_difference, result.unverifiable) == (ticks, None, None)

    path.write_bytes(path.read_bytes()[:-700])
    result = verify.replay(path)
    assert (result.is_cut_short, result.first_difference) == (True, None)
    assert 0 < result.ticks < ticks


def test_replay_names_the_first_tick_that_differs(tmp_path):
    disturbd = []

    def disturb(rig):
        rig.world.columns["health"][7] += 1
        disturbd.append(rig.world.tick + 1)

    record(tmp_path / "run", small_battlefield(500), 1, disturb)
    assert [verify.replay(tmp_path / "run").first_difference] == disturbd


def test_under_other_rules_a_recording_opens_and_says_why_it_is_not_verified(tmp_path, monkeypatch):
    module = tmp_path / "game.py"
    module.write_text("from hordegrid.server import Game\ngame = Game()\n")
    ticks = record(tmp_path / "run", scenario_with(20, module=str(module)), 1)
    moved = module.rename(tmp_path / "moved.py")
    assert "is not there" in verify.replay(tmp_path / "run").unverifiable
    assert verify.replay(tmp_path / "run", moved).unverifiable is None
    moved.write_text("raise SystemExit")
    assert "is not the game module" in verify.replay(tmp_path / "run", moved).unverifiable
    monkeypatch.setattr(verify, "KNOWN_RULES", range(1, RULES_VERSION))
    result = verify.replay(tmp_path / "run")
    assert (result.ticks, f"made under rules {RULES_VERSION}" in result.unverifiable) == (
        ticks,
        True,
    )


def test_a_damaged_recording_is_refused_and_a_new_one_moves_it_aside(tmp_path):
    path = tmp_path / "run"
    record(path, scenario_with(20), 1)
    damaged = bytearray(path.read_bytes())
    damaged[-300] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ArchiveError, match="damaged at byte"):
        verify.replay(path)
    Recorder(path, HostedWorld(scenario_with()).simulation).close()
    assert (tmp_path / "run.1").read_bytes() == damaged


@pytest.mark.parametrize(
    ("at", "change"),
    [
        (0, lambda header: [[]]),
        (0, lambda header: header | {"max_players": -1}),
        (-2, lambda ticks: [[[["join", 2**63, 1, b""]], *ticks[0][1:]]]),
        (-2, lambda ticks: [[ticks[0][0], b"\x7f" * len(ticks[0][1]), ticks[0][2]]]),
        (1, lambda start: start | {"scenario": start["scenario"] | {"behaviours": {"a": {1: 2}}}}),
        (1, lambda start: start | {"reserved_rows": 2**24 - 1}),
        (1, lambda start: start | {"scenario": start["scenario"] | {"world": {"tick_rate": 0}}}),
        (1, lambda start: start | {"scenario": start["scenario"] | {"name": None}}),
    ],
)
def test_a_recording_with_sound_checksums_and_unsound_content_is_refused(tmp_path, at, change):
    frames = list(archive.read_frames(STORED / "recording-1", "recording", 1))
    frames[at] = change(frames[at])
    path = tmp_path / "run"
    path.write_bytes(archive.signature("recording", 1) + b"".join(map(archive.frame, frames)))
    with pytest.raises(ArchiveError, match="run is damaged"):
        verify.replay(path)


def test_a_snapshot_cannot_owe_more_deaths_than_a_tick_can_deal():
    snapshot = save.capture(HostedWorld(scenario_with(5)).simulation)
    snapshot.header["deaths_owed"] = 2**24 - 1
    resumed = HostedWorld(scenario_with(5), snapshot=snapshot)
    assert save.capture(resumed.simulation).header["deaths_owed"] == 6


def test_the_stored_snapshot_of_format_1_opens_whole():
    world = World(load_scenario(STORED / "scenario-1.toml"), snapshot=STORED / "snapshot-1")
    ids = world.columns["id"][world.columns["id"] >= 0]
    expected = np.loadtxt(STORED / "snapshot-1.csv", delimiter=",")
    assert (world.tick, world.state) == (200, {"season": 3})
    assert (
        np.column_stack(
            [ids, world.positions(ids), world.columns["health"][world.rows(ids)]]
        ).tolist()
        == expected.tolist()
    )
    world.step(60)


def test_the_stored_recording_of_format_1_opens_whole():
    result = verify.replay(STORED / "recording-1")
    assert (result.ticks, result.first_difference, result.is_cut_short) == (600, None, False)
    assert result.unverifiable is None


def test_the_stored_recording_of_rules_3_verifies():
    """It has three players among monsters of which most stand still."""
    result = verify.replay(STORED / "recording-2-rules-3")
    assert (result.ticks > 300, result.first_difference, result.unverifiable) == (True, None, None)


def test_a_new_recording_rotates_the_last_one(tmp_path):
    ticks = [record(tmp_path / "run", scenario_with(20), seconds) for seconds in (1, 2, 3)]
    assert [verify.replay(tmp_path / name).ticks for name in ("run.1", "run.2", "run")] == ticks
