"""The skirmish example: its rules in a `World` with no network, and then the real thing."""

import asyncio
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from hordegrid.client_sim import Client
from hordegrid.server import World, load_scenario
from tests import processes
from tests.client_sim.client.test_client import until
from tests.server.arena import gather, health, put
from tests.server.host import watched_command

ROOT = Path(__file__).parents[2]
SCENARIO = ROOT / "examples/skirmish/scenario.toml"
RED, BLUE = 0, 1


class Match:
    """A player of each class on each team, 40 m apart on open ground, and no horde."""

    def __init__(self):
        self.world = world = World(load_scenario(SCENARIO, monsters=0))
        world.set_blocked(0, 0, np.zeros_like(world.blocked))
        players = [world.add_player() for _ in range(6)]
        for number, player in enumerate(players):
            world.deliver(player, {"role": ("knight", "rogue", "ranger")[number // 2]})
        self.knights, self.rogues, self.rangers = players[:2], players[2:4], players[4:]
        world.step(2)
        world.wait_for_jobs()
        world.step()
        for player in players:
            assert player.take_messages() == [{"choose": ["knight", "rogue", "ranger"]}]
        self.ids = [player.id for player in players]
        world.teleport(self.ids, [(100 + 40 * number, 100) for number in range(6)])
        (self.lich,) = self.of_kind("lich")

    def of_kind(self, name):
        return self.world.columns["id"][self.world.columns["kind"] == self.world.kind(name)]

    def bring(self, entity, to, metres_east):
        self.world.teleport(entity, np.add(self.world.positions(to), (metres_east, 0)))
        self.world.step(20)

    def damage_by(self, player, attack):
        player.attack(attack, (1, 0))
        hits = gather(self.world, "hits", 30)
        return [(hit["id"], hit["damage"]) for hit in hits if hit["attacker"] == player.id]


@pytest.fixture
def match():
    return Match()


def test_players_take_the_teams_in_turn_and_get_the_classes_that_they_chose(match):
    assert match.world.get(match.ids, "team").tolist() == [1, 2] * 3
    assert health(match.world, match.ids) == [450, 450, 250, 250, 300, 300]
    assert match.rangers[BLUE].tracked.tolist() == match.ids[1:4:2]
    assert match.damage_by(match.knights[RED], "bow") == []


def test_a_cleave_spares_friends_and_a_shield_halves_it(match):
    red, blue = match.knights
    match.bring(match.rogues[RED].id, red.id, 1)
    match.bring(blue.id, red.id, 2)
    assert match.damage_by(red, "cleave") == [(blue.id, 35)]
    blue.set_button("special", True)
    match.world.step(60)
    assert match.damage_by(red, "cleave") == [(blue.id, 17)]
    match.damage_by(red, "bash")
    assert match.world.get(blue.id, "is_stunned")


def test_a_rogue_vanishes_for_energy_and_its_ambush_reveals_it(match):
    world, rogue, victim = match.world, match.rogues[RED], match.knights[BLUE]
    match.bring(victim.id, rogue.id, 2)
    rogue.set_button("special", True)
    assert [event["name"] for event in gather(world, "emitted", 2)] == ["smoke"]
    assert (world.get(rogue.id, "is_hidden"), world.get(rogue.id, "energy")) == (True, 40)
    assert match.damage_by(rogue, "stab") == [(victim.id, 90)]
    rogue.set_button("special", False)
    world.step()
    rogue.set_button("special", True)
    world.step()
    assert not world.get(rogue.id, "is_hidden")


def test_a_rangers_kill_drops_a_coin_that_becomes_gold(match):
    world, ranger = match.world, match.rangers[BLUE]
    archer = put(world, "archer", 330, 100, health=30)
    world.stun(archer, 5)
    world.step(20)
    ranger.attack("bow", (1, 0))
    world.step(40)
    (coin,) = match.of_kind("coin")
    worth = world.get(coin, "worth")
    match.bring(ranger.id, coin, 1)
    assert world.get(ranger.id, "gold") == ranger.data["gold"] == 25 + worth > 25
    assert not world.is_alive(coin)


def test_a_fallen_player_returns_to_its_base_and_only_the_killers_hear_of_it(match):
    world, victim = match.world, match.rogues[BLUE]
    world.damage(victim.id, 1000, attacker=match.knights[RED].id)
    world.step(200)
    assert [player.take_messages() for player in match.rangers] == [[{"kills": 1}], []]
    assert np.hypot(*(world.positions(victim.id)[0] - (508, 384))) <= 40


def test_each_ranger_gets_one_hound_which_defends_it(match):
    world, ranger = match.world, match.rangers[RED]
    world.step(620)
    hounds = match.of_kind("hound")
    assert world.get(hounds, "master").tolist() == match.ids[4:]
    world.damage(ranger.id, 1, attacker=match.knights[BLUE].id)
    world.teleport(match.knights[BLUE].id, np.add(world.positions(ranger.id), (0, 15)))
    world.step(12)
    assert world.targets(hounds).tolist() == [match.knights[BLUE].id, -1]


def test_the_lich_slams_only_in_its_second_phase(match):
    world, knight = match.world, match.knights[RED]
    knight.max_health = 100_000
    match.bring(knight.id, match.lich, 2)
    assert "slam" not in [event["name"] for event in gather(world, "emitted", 400)]
    world.damage(match.lich, 12_000)
    events = {(event["name"], event["value"]) for event in gather(world, "emitted", 600)}
    assert events == {("phase", 2), ("slam", 7)}


def test_a_silent_player_is_given_a_class_but_one_with_a_menu_is_waited_for(match):
    world = match.world
    silent, reading = world.add_player(), world.add_player()
    world.deliver(reading, "wait")
    world.step(130)
    assert (silent.is_alive, reading.is_held) == (True, True)


def test_a_player_may_pick_its_team_and_a_change_costs_it_a_life(match):
    world, player = match.world, match.world.add_player()
    world.deliver(player, {"role": "ranger", "team": "blue"})
    world.step(310)
    assert [world.get(player.id, name).item() for name in ("role", "team")] == [3, 2]
    assert player.id in world.get(match.of_kind("hound"), "master")
    for _ in range(2):  # alive, and then dead
        world.deliver(player, {"role": "knight", "team": "red"})
        world.step(60)
        assert not player.is_alive
    world.step(250)
    found = [world.get(player.id, name).item() for name in ("role", "team", "health", "gold")]
    assert found == [1, 1, 450, player.data["gold"]]
    assert np.hypot(*(world.positions(player.id)[0] - (260, 384))) <= 40
    assert player.id not in world.get(match.of_kind("hound"), "master")


def test_a_bad_choice_changes_nothing(match):
    world, knight = match.world, match.knights[RED]
    for choice in ({"role": "rogue"}, {"role": "rogue", "team": []}, {"role": "", "team": "blue"}):
        world.deliver(knight, choice)
    world.step(2)
    assert (knight.is_alive, knight.data["role"], knight.data["team"]) == (True, 1, 1)


def test_a_client_that_asks_is_told_the_rules(match):
    match.world.deliver(match.knights[RED], "rules")
    match.world.step()
    rules = match.knights[RED].take_messages()[0]["rules"]
    assert rules["classes"]["rogue"] == {"health": 250, "attacks": ["stab", "dash"]}
    assert rules["attacks"]["bash"] == {"cooldown": 6, "range": 3}
    assert (rules["health"]["lich"], rules["places"]["crypt"]) == (30_000, [384, 384])


def test_a_character_comes_back_where_it_left_and_is_paid_once_a_day(match):
    world, rogue = match.world, match.rogues[BLUE]
    assert world.command("reward", {"team": 2, "gold": 100}) == {"players": 3}
    world.remove_player(rogue)
    world.step()
    again = world.add_player(data=rogue.data)
    world.step(2)
    world.wait_for_jobs()
    world.step()
    assert [world.get(again.id, name).item() for name in ("role", "team", "gold")] == [2, 2, 125]
    assert world.positions(again.id).tolist() == [[220, 100]]


def test_players_are_warned_of_a_stop_and_no_hound_outlives_it(match, tmp_path):
    world = match.world
    world.step(310)
    world.stop()
    assert "stopping" in match.knights[RED].take_messages()[0]["announcement"]
    world.save(tmp_path / "world")
    resumed = World(world.scenario, snapshot=tmp_path / "world")
    assert resumed.is_alive([*match.of_kind("hound"), match.lich]).tolist() == [False, False, True]


def test_the_factions_fight_with_nobody_watching():
    world = World(load_scenario(SCENARIO, monsters=5000))
    dead = {death["kind"] for death in gather(world, "deaths", 900)}
    assert dead >= {world.kind("wolf"), world.kind("skeleton")}


def test_its_code_is_short():
    assert len(SCENARIO.with_name("game.py").read_text().splitlines()) < 300


def test_the_pages_generated_types_are_current():
    generated = processes.hordegrid("codegen", "typescript", SCENARIO).stdout
    assert SCENARIO.with_name("web").joinpath("src/schema.ts").read_text() == generated


def test_it_runs_with_its_bots_and_replays(tmp_path):
    flags = "--duration=3s", "--json", tmp_path / "r.json", "--record", tmp_path / "run"
    result = processes.hordegrid("run", SCENARIO, "--clients=12", "--loss=15%", *flags)
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["clients"]["dropped"], report["replication"]["checksum_failures"]) == (0, 0)
    assert "Every hash matches" in processes.hordegrid("replay", tmp_path / "run").stdout


async def watch_a_rogue_vanish(url):
    async with Client.connect(url) as rogue:
        rogue.send({"role": "rogue"})
        await until(lambda: rogue.player_id in rogue.entities()["id"][rogue.entities()["role"] > 0])
        await until(lambda: rogue.position[0] < 320)  # Its view has moved to the red base.
        at = rogue.position
        async with (
            Client.connect(url, spectate=at, sees_team=1) as red,
            Client.connect(url, spectate=at, sees_team=2) as blue,
        ):
            await until(lambda: all(rogue.player_id in c.entities()["id"] for c in (red, blue)))
            rogue.set_button("special", True)
            # A stall of a second would evict the rogue too, so the smoke is what to wait for.
            reads = []
            await until(lambda: reads.append(blue.events()) or len(reads[-1]["name"]))
            await until(lambda: rogue.player_id not in blue.entities()["id"])
            events = reads[-1]
            assert events["name"].tolist() == ["smoke"]
            assert (events["x"][0], events["y"][0]) == pytest.approx(at, abs=0.1)
            await until(lambda: red.entities()["is_hidden"].any())
            rogue.attack("dash")
            await asyncio.sleep(0.3)


def test_real_clients_see_what_their_eyes_allow_and_no_kernel_is_late(monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "COMMAND", [sys.executable, "-m", watched_command.__name__])
    with processes.serving(
        SCENARIO, "--monsters=0", f"--database=sqlite:///{tmp_path}/p"
    ) as server:
        asyncio.run(watch_a_rogue_vanish(server.url))
        wave = {"count": 500, "kind": "archer", "centre": [260, 384], "radius": 40}
        assert server.request("/v1/waves", json.dumps(wave).encode())[0] < 300
        asyncio.run(be_shot(server.url))
        assert server.request("/v1/token", b'{"sees_team": 1}')[0] == 400
        server.process.terminate()
        errors = server.process.communicate(timeout=30)[1]
    assert (server.process.returncode, watched_command.FAULT in errors) == (0, False), errors


async def be_shot(url):
    async with Client.connect(url) as blue, Client.connect(url) as red:
        blue.send({"role": "knight"})
        await until(lambda: red.attacks.index("frost") in red.hits()["attack"])


def test_the_tutorials_snippets_make_a_game(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial-skirmish.md").read_text()
    data, (*code, check) = (
        re.findall(f"```{each}\n(.*?)```", page, re.S) for each in ("toml", "python")
    )
    assert processes.hordegrid("init", tmp_path / "skirmish").returncode == 0
    for name, snippets in (("scenario.toml", data), ("game.py", code)):
        with (tmp_path / "skirmish" / name).open("a") as file:
            file.write("\n".join(["", *snippets]))
    scenario, shares = tmp_path / "skirmish/scenario.toml", re.search("`(kinds = .*?)`", page)[1]
    scenario.write_text(scenario.read_text().replace("[monsters]", f"[monsters]\n{shares}"))
    monkeypatch.chdir(tmp_path)
    exec(check, {})
    world = World("skirmish/scenario.toml")
    for _ in range(6):
        world.add_player()
    world.step(310)
    assert (world.columns["kind"] == world.kind("hound")).sum() == 2


def test_a_player_may_leave_on_the_tick_in_which_it_finds_a_coin_or_its_team_scores():
    match = Match()
    world = match.world
    for _ in range(60):  # ticks, each of which has its own periodic work
        leaver, victim = world.add_player(), world.add_player()
        for player in (leaver, victim):
            world.deliver(player, {"role": "ranger"})
        world.step(12)
        world.spawn("coin", world.positions(leaver.id), worth=5)
        world.step()
        world.damage(victim.id, 10**6, attacker=leaver.id)
        for player in (leaver, victim):
            world.remove_player(player)
        world.step(10)
        world.wait_for_jobs()
        world.step(8)
    assert sorted(world.players) == match.ids
