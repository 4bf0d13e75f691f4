"""Loading and saving players, between real cores and the reference database."""

import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.server import Game
from hordegrid.server.net.logins import LOGIN_WAIT_S, NO_DATABASE
from hordegrid.server.storage.batch import Login
from hordegrid.server.storage.saved_players import DAMAGED, SUPERSEDED
from tests.rig import Rig, scenario_with
from tests.server.storage.memory_table import MemoryTable

ADA = 1001


def server_on(table, clients=3):
    game = Game()
    game.on_join(lambda world, player: player.send(dict(player.data)))
    game.on_leave(lambda world, player: player.data.update(left=player.data.get("left", 0) + 1))
    return Rig(scenario_with(), clients, game=game, table=table)


def join(rig, peer=0, client_id=ADA):
    rig.join(peer, client_id=client_id)
    rig.run(0.1)
    return rig.world.players[rig.client(peer).player_id]


def refusal(rig, peer):
    rig.run_until(lambda: rig.status(peer) == Status.CLOSED, 10)
    return rig.peers.peers[peer].close_reason, rig.peers.peers[peer].may_return


@pytest.fixture
def rig():
    return server_on(MemoryTable())


def test_any_change_is_saved_within_3_s_and_nothing_else_is_written(rig):
    player = join(rig)
    bag = player.data["bag"] = []
    for item in ("axe", {3: b"gem"}):
        bag.append(item)
        rig.run_until(lambda: rig.table.data_of(ADA) == {"bag": bag}, 3)
    rig.run(6)
    assert rig.saved.saves == 2


@pytest.mark.parametrize("clients", [1, 2])
def test_one_that_leaves_and_is_back_at_once_gets_what_it_left(clients):
    rig = server_on(MemoryTable(), clients)
    for visits in range(5):
        player = join(rig)
        assert rig.peers.take_messages(0) == [{"left": visits, "gold": visits} if visits else {}]
        player.data["gold"] = visits + 1
        rig.peers.disconnect(0)


def test_two_that_join_together_under_one_id_make_one_player_that_is_saved(rig):
    for peer in range(2):
        rig.connect(peer, client_id=ADA)
    rig.run(1)
    (player,) = rig.world.players.values()
    player.data["gold"] = 5
    rig.run_until(lambda: rig.table.data_of(ADA) == {"gold": 5}, 3)


def test_the_newer_login_wins_and_the_older_is_told_and_cannot_overwrite(rig):
    old, other = join(rig), server_on(rig.table)
    new = join(other)
    new.data["gold"] = 2
    other.run(3)
    old.data["gold"] = 1
    assert refusal(rig, 0) == (SUPERSEDED, False)
    rig.run(1)
    assert (rig.table.data_of(ADA), rig.saved.unsaved) == ({"gold": 2}, 0)


def test_one_that_has_played_elsewhere_since_does_not_take_over_its_stale_player(rig):
    stale, other = join(rig), server_on(rig.table)
    join(other).data["gold"] = 2
    other.run(3)
    fresh = join(rig, peer=1)
    assert (fresh is stale, fresh.data) == (False, {"gold": 2})
    assert refusal(other, 0) == (SUPERSEDED, False)


def test_while_the_database_is_away_players_stay_writes_wait_and_joins_are_refused(rig):
    staying, leaving = join(rig), join(rig, 1, ADA + 1)
    rig.table.is_away = True
    leaving.data["gold"] = 7
    rig.peers.disconnect(1)
    for second in range(8):
        staying.data["gold"] = second
        rig.run(1)
    rig.connect(1, client_id=ADA + 1)
    assert refusal(rig, 1) == (NO_DATABASE, True)
    assert (join(rig, 2) is staying, rig.saved.unsaved) == (True, 2)
    rig.join(1, spectate=(9, 9))

    rig.table.is_away = False
    rig.run(3.5)
    assert [rig.table.data_of(each)["gold"] for each in (ADA, ADA + 1)] == [7, 7]


def test_a_database_that_never_answers_refuses_the_join_in_time(rig, monkeypatch):
    monkeypatch.setattr(rig, "_run_database", lambda: None)
    rig.connect(client_id=ADA)
    rig.run(LOGIN_WAIT_S - 1)
    assert not rig.world.players
    assert (refusal(rig, 0), rig.saved._claims) == ((NO_DATABASE, True), {})


def test_damaged_data_keeps_its_player_out_and_is_left_as_it_is(rig):
    rig.table.rows[ADA] = Login(1, b"\xc1")
    rig.connect(client_id=ADA)
    assert refusal(rig, 0) == (DAMAGED, False)
    assert rig.table.rows[ADA].data == b"\xc1"


def test_a_bad_value_costs_only_itself_and_too_much_keeps_the_last_save(rig, caplog):
    player = join(rig)
    player.data.update(gold=3, seen={1, 2})
    rig.run(5)
    player.data = {"gold": 4, "diary": bytes(2 << 20)}
    rig.run(5)
    assert rig.table.data_of(ADA) == {"gold": 3}
    bad, large = (record.getMessage() for record in caplog.records)
    assert ("player.data['seen']" in bad, "over 1,048,576 bytes" in large) == (True, True)
