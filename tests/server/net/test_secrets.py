"""What clients of protocol 2 get, and do not get. The simulation checks packets at random."""

import math

import numpy as np
import pytest

from hordegrid.netcode import Grant
from hordegrid.netcode.replication.publish import cells
from hordegrid.netcode.replication.receive.replica import DIED, EMITTED, HIT
from hordegrid.server import Game
from tests.rig import LOSSY, Rig
from tests.server.arena import arena_scenario, put

RED, ALLY, BLUE, WATCHER = range(4)


def secret_game():
    game = Game()
    game.field("plan", seen_by="server")
    game.field("master", holds="id")
    game.field("energy", 1.5, holds="float", seen_by="team")
    game.field("gold", seen_by="owner")
    return game


def three_players(netem="", **sections):
    rig = Rig(arena_scenario(**sections), 4, netem, game=secret_game())
    rig.ids = []
    for peer, team in ((RED, 1), (ALLY, 1), (BLUE, 2)):
        rig.join(peer)
        rig.ids.append(rig.client(peer).player_id)
        rig.world.set_team(rig.ids[-1], team)
        rig.world.teleport(rig.ids[-1], (100 + peer, 100))
    rig.run(0.5)
    for peer in range(3):
        rig.events(peer)
    return rig


def seen_by(rig, peer, entity, *names):
    """Return the values that a client shows of an entity, or None."""
    seen = rig.replicas.entities(peer, rig.world.tick)
    rows = np.flatnonzero(seen["id"] == entity)
    assert len(rows) <= 1
    return [seen[name][rows[0]].item() for name in names] if len(rows) else None


def logged(rig, peer, code, *names):
    log = rig.replicas.take_events(peer)[0]
    return log[log["code"] == code][list(names)].tolist()


@pytest.mark.parametrize("netem", ["", LOSSY])
def test_each_field_reaches_its_audience_alone(netem):
    rig = three_players(netem)
    rig.world.set(rig.ids[RED], plan=7, energy=0.25, gold=99, master=rig.ids[BLUE])
    rig.run(0.6)
    names = "energy", "gold", "master", "team"
    assert [seen_by(rig, peer, rig.ids[RED], *names) for peer in range(3)] == [
        [0.25, 99, rig.ids[BLUE], 1],
        [0.25, 0, rig.ids[BLUE], 1],
        [1.5, 0, rig.ids[BLUE], 1],
    ]
    assert "plan" not in repr(rig.peers.peers[RED].welcome)
    assert [rig.events(peer) for peer in range(3)] == [[], [], []]
    assert rig.total("checksum_failures") == 0


def test_a_hidden_player_leaves_its_foes_view_and_nothing_names_it():
    rig = three_players()
    rogue, world = rig.ids[RED], rig.world
    pet = put(world, "dummy", 99, 99, team=1, master=rogue)
    world.hide(rogue)
    rig.run(0.2)
    assert [seen_by(rig, peer, rogue, "is_hidden") for peer in range(3)] == [[True], [True], None]
    assert [seen_by(rig, peer, pet, "master") for peer in range(3)] == [[rogue], [rogue], [-1]]
    assert (rogue, "left_view") in rig.events(BLUE)

    world.damage([rig.ids[BLUE], rogue], 5, attacker=[rogue, rig.ids[BLUE]])
    (arrow,) = world.shoot("grenade", (100, 105), (1, 0), attacker=rogue)
    rig.run(0.2)
    assert logged(rig, BLUE, HIT, "id", "attacker") == [(rig.ids[BLUE], -1)]
    assert (rogue, rig.ids[BLUE]) in logged(rig, ALLY, HIT, "id", "attacker")
    assert [arrow in rig.held_ids(peer) for peer in range(3)] == [True, True, False]

    world.show(rogue)
    rig.run(0.2)
    assert seen_by(rig, BLUE, pet, "master") == [rogue]
    assert rig.events(BLUE) == [(rogue, "arrived")]


@pytest.mark.parametrize("phase", range(3))
def test_one_that_dies_just_after_hiding_has_only_vanished_for_its_foes(phase):
    rig = three_players()
    rig.run(phase / 60)
    rig.world.hide(rig.ids[RED])
    rig.world.damage(rig.ids[RED], 1000)
    rig.run(0.2)
    assert rig.events(BLUE) == [(rig.ids[RED], "left_view")]


def test_a_tracked_party_is_seen_from_afar_with_what_its_tracker_may_see():
    rig = three_players()
    world, player = rig.world, rig.world.players[rig.ids[RED]]
    pet = put(world, "dummy", 10, 240, gold=3)
    world.follow(pet, player.id)
    world.teleport(rig.ids[1:], [(250, 250), (5, 250)])
    world.set(rig.ids[1:], energy=4, gold=5)
    player.track([pet, *rig.ids])
    rig.run(0.3)
    shown = [seen_by(rig, RED, each, "x", "y", "energy", "gold") for each in (*rig.ids[1:], pet)]
    assert np.round(shown, 1).tolist() == [[250, 250, 4, 0], [5, 250, 1.5, 0], [10, 240, 1.5, 3]]

    rig.events(RED)
    world.hide(rig.ids[BLUE])
    world.damage(rig.ids[ALLY], 1000)
    player.track(rig.ids[::-1])
    rig.run(0.3)
    expected = {(rig.ids[BLUE], "left_view"), (rig.ids[ALLY], "died"), (pet, "left_view")}
    assert set(rig.events(RED)) == expected


@pytest.mark.parametrize(
    ("eyes", "expected"),
    [
        ({}, [None, None]),
        ({"sees_team": 2}, [None, [9, 0]]),
        ({"sees_team": "all"}, [[9, 0], [9, 0]]),
        ({"sees_client": 1}, [[9, 8], None]),
        ({"sees_client": 77}, [None, None]),
    ],
)
def test_a_spectators_token_says_whose_eyes_it_has(eyes, expected):
    rig = three_players()
    rig.world.hide(rig.ids)
    rig.world.set(rig.ids, energy=9, gold=8)
    rig.join(WATCHER, spectate=(100, 100), grant=Grant("spectator", **eyes))
    rig.run(0.3)
    assert [seen_by(rig, WATCHER, each, "energy", "gold") for each in rig.ids[::2]] == expected


def test_a_slots_next_client_gets_nothing_of_its_last():
    rig = three_players()
    rig.world.hide(rig.ids[RED])
    rig.join(WATCHER, spectate=(100, 100), grant=Grant("spectator", sees_client=1))
    rig.run(0.2)
    slot = rig.slot(RED)
    rig.peers.disconnect(RED)
    rig.run(0.1)
    rig.join(RED)
    rig.world.hide(new := rig.client(RED).player_id)
    rig.run(0.3)
    assert rig.slot(RED) == slot
    assert [new in rig.held_ids(peer) for peer in (RED, WATCHER)] == [True, False]


def test_an_event_reaches_those_who_see_its_place_and_may_know_of_it():
    rig = three_players()
    rig.world.emit("boom", [(110, 100), (250, 250)], -3)
    rig.world.emit("ping", (110, 100), 4, team=1)
    rig.run(0.2)
    for peer, names in ((ALLY, ["boom", "ping"]), (BLUE, ["boom"])):
        events = logged(rig, peer, EMITTED, "attack", "id", "damage")
        assert sorted(rig.replicas.event_names()[number] for number, _, _ in events) == names
        assert {round(x / 1024) for _, x, _ in events} == {110}
        assert {value for _, _, value in events} == {-3, 4} - ({4} if peer == BLUE else set())


def test_a_client_sees_facing_and_stuns():
    rig = three_players()
    rig.move(0, -1, ALLY)
    rig.client(RED).attack("sweep", (-1, 0), tick=rig.world.tick)
    rig.world.face(rig.ids[BLUE], (0, 1))
    rig.world.stun(rig.ids[BLUE], 5)
    rig.run(0.3)
    assert [seen_by(rig, BLUE, each, "facing", "is_stunned") for each in rig.ids] == [
        [math.pi, False],
        [1.5 * math.pi, False],
        [math.pi / 2, True],
    ]


def test_an_arrow_is_one_record_in_a_cell_and_its_hit_names_the_attack():
    rig = three_players()
    rig.world.teleport(rig.ids, [(97, 110), (97, 120), (127, 110)])
    rig.run(0.3)
    rig.client(RED).attack("bow", (1, 0), tick=rig.world.tick + 8)
    versions = set()
    for _ in range(45):
        rig.step()
        versions |= {
            record[:2] for record in rig.replica_of(ALLY) if record[6] == rig.world.kind("arrow")
        }
    assert len(versions) == 1
    ((attack,),) = logged(rig, ALLY, HIT, "attack")
    assert rig.client(ALLY).attacks[attack] == "bow"


def test_secrets_stay_secret_while_the_world_grows():
    rig = three_players()
    rig.world.hide(rig.ids[RED])
    rig.world.set(rig.ids, gold=1234)
    rig.run(0.2)
    for _ in range(12):
        put(rig.world, "dummy", *np.full((40, 2), 101))
        rig.run(4 / 60)
        seen = rig.replicas.entities(BLUE, rig.world.tick)
        assert rig.ids[RED] not in seen["id"]
        assert seen["id"][seen["gold"] != 0].tolist() == [rig.ids[BLUE]]
    assert len(rig.held_ids(ALLY)) == 3 + 480
    assert rig.total("checksum_failures") == 0


@pytest.mark.parametrize("ticks_before", range(3))
@pytest.mark.parametrize("ticks_between", [-1, 0, 1])
def test_a_hidden_death_is_told_to_its_team_while_the_world_grows(ticks_before, ticks_between):
    rig = three_players()
    world, rogue = rig.world, rig.ids[RED]
    world.hide(rogue)
    rig.run(0.2 + ticks_before / 60)
    for peer in range(3):
        rig.events(peer)
    steps = [lambda: put(world, "dummy", *np.full((400, 2), 10)), lambda: world.damage(rogue, 999)]
    for step in reversed(steps) if ticks_between < 0 else steps:
        step()
        rig.run(abs(ticks_between) / 60)
    rig.run(0.2)
    logs = [rig.replicas.take_events(peer)[0] for peer in range(3)]
    told = [log["code"][log["id"] == rogue][-2:].tolist() for log in logs]
    assert told == [[HIT, DIED], [HIT, DIED], []]


def test_a_hidden_crowd_splits_its_cells_which_are_freed_when_it_has_gone():
    rig = three_players()
    crowd = put(rig.world, "dummy", *np.random.default_rng(0).uniform(97, 127, (3000, 2)), team=1)
    rig.world.hide(crowd)
    rig.run(1)
    table = rig.server.publisher.frame.cells
    assert table["is_split"][table["audience"] == 2].any()
    assert [len(rig.held_ids(peer)) for peer in (ALLY, BLUE)] == [3003, 3]
    rig.world.despawn(crowd)
    rig.run(12)
    table = rig.server.publisher.frame.cells
    assert (table["key"][table["audience"] == 2] == cells.NONE).all()
    assert len(rig.held_ids(ALLY)) == 3


def test_the_audit_finds_nothing_wrong_with_secrets_but_would_find_a_leak():
    findings = []
    for has_leak in (False, True):
        rig = three_players(LOSSY)
        rig.world.teleport(rig.ids[ALLY], (240, 240))
        rig.world.players[rig.ids[RED]].track(rig.ids)
        rig.world.hide(put(rig.world, "walker", *np.full((50, 2), 100), team=[1, 2] * 25))
        if has_leak:
            apply_eyes = rig.server._apply_eyes

            def see_all(*arguments, apply_eyes=apply_eyes):
                apply_eyes(*arguments)
                arguments[-1]["team_audience"] = -1

            rig.server._apply_eyes = see_all
        findings.append(rig.start_audit())
        rig.run(4)
    assert findings[0].observations > 500
    assert (findings[0].ghosts, findings[0].missing) == (0, 0)
    assert findings[1].ghosts > 100
