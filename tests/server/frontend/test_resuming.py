"""A client keeps its player through a changed address, an outage, a freeze and a restart."""

import pytest

from hordegrid.client_sim.client.core import JoinOptions, Status
from hordegrid.netcode.datagrams import contents
from hordegrid.netcode.transport.tokens import TOKEN_BYTES
from hordegrid.server import Game
from hordegrid.server.net.admission import TAKEN_OVER
from tests import resume_trials
from tests.netcode.transport.batches import batch_of
from tests.rig import CUT, LOSSY, Rig, scenario_with

ADA = 1001


def playing(netem="", clients=2, linger=0):
    game, log = Game(), []
    for event in ("join", "reconnect", "leave"):
        getattr(game, f"on_{event}")(lambda world, player, event=event: log.append(event))
    game.on_message(lambda world, player, message: player.send(message))
    rig = Rig(scenario_with(300, players={"linger": linger}), clients, netem, game=game)
    rig.log, rig.timeout_s = log, 3
    rig.join(client_id=ADA)
    rig.run(1.5)
    (rig.player,) = rig.world.players.values()
    return rig


def assert_plays_on(rig, peer=0):
    rig.run(3)
    start = rig.world.positions(rig.player.id)[0]
    rig.move(*(128 - start), peer)
    rig.run(1)
    assert (rig.status(peer), rig.client(peer).player_id) == (Status.JOINED, rig.player.id)
    assert not rig.client(peer).is_resuming
    assert rig.player.id in rig.held_ids(peer)
    assert abs(rig.world.positions(rig.player.id)[0] - start).max() > 1


def test_after_a_changed_port_the_same_player_soon_sees_the_world():
    assert max(resume_trials.measure(10, seed=0)) < 2


@pytest.mark.parametrize("every_s", [0.3, 0.7, 0.9])
def test_messages_are_neither_lost_nor_doubled_while_the_port_keeps_changing(every_s):
    rig = playing(LOSSY, linger=60)
    for number in range(30):
        rig.peers.send(0, [number, bytes(700)])
        rig.change_port()
        rig.run(every_s)
    assert_plays_on(rig)
    assert [number for number, _ in rig.peers.take_messages(0)] == list(range(30))
    assert rig.log == ["join"]
    assert len(rig.server.transport._tickets._slots) <= 2


def test_a_client_that_still_hears_but_is_not_heard_resumes():
    rig = playing()
    rig.change_port()
    sent = rig.server.links.send

    def through_both_ports(batch, now_s):
        batch.envelopes["port"] = rig.ports[0]
        sent(batch, now_s)

    rig.server.links.send = through_both_ports
    assert_plays_on(rig)
    assert rig.server.sessions.resumes == 1


@pytest.mark.parametrize("fault", ["outage", "outage and new port", "freeze"])
def test_a_player_lingers_beyond_its_timeout_and_is_sent_nothing_meanwhile(fault):
    rig = playing(linger=30)
    rig.is_frozen = fault == "freeze"
    rig.set_link("" if rig.is_frozen else CUT)
    rig.run(3.2)
    sent = rig.server.transport.totals()["packets_sent"]
    rig.player.send("while it was away")
    rig.run(20)
    assert rig.server.transport.totals()["packets_sent"] == sent
    assert rig.server.transport.lingering_count(rig.now_s) == 1
    if "port" in fault:
        rig.change_port()
    rig.is_frozen = False
    rig.set_link("")
    assert_plays_on(rig)
    assert rig.peers.take_messages(0) == ["while it was away"]
    assert rig.client().resumes == ("outage" in fault)


def test_lingering_ends_and_a_client_that_leaves_does_not_linger():
    rig = playing(linger=4)
    rig.join(1)
    rig.peers.disconnect(1)
    rig.set_link(CUT, 0)
    rig.run(0.2)
    assert list(rig.world.players) == [rig.player.id]
    assert rig.run_until(lambda: not rig.world.players, 8) > 6.5
    rig.run(0.3)
    assert "silent for 7 s" in rig.peers.peers[0].close_reason


def test_a_restarted_server_says_at_once_that_it_has_forgotten_a_client():
    rig = playing(linger=30)
    rig.start_server(rig.world.scenario, 2)
    rig.run_until(lambda: rig.status() == Status.CLOSED, 1)
    assert ("no longer has" in rig.client().close_reason, rig.peers.peers[0].may_return) == (
        True,
        True,
    )
    assert not rig.server.sessions


def test_a_ticket_opens_no_connection_once_its_own_is_over():
    rig = playing()
    ticket = rig.server.transport.issue_ticket(rig.slot())
    rig.player.kick("banned")
    rig.run(1)
    rig.peers.connect(1, ticket.ljust(TOKEN_BYTES, b"\0"), JoinOptions(), rig.client_now_s)
    rig.run(1)
    assert (rig.status(1), len(rig.server.sessions)) == (Status.CLOSED, 0)


@pytest.mark.parametrize("port", ["another", "the first", "the second"])
def test_recorded_handshakes_steal_nothing_from_any_address(port):
    rig = Rig(scenario_with(players={"linger": 30}), 2)
    recorded, push = [], rig.up.push

    def record(batch, now_s):
        recorded.extend(datagram for _, datagram in contents(batch))
        push(batch, now_s)

    rig.up.push, ports = record, {"another": 9}
    rig.join(client_id=ADA)
    for name in ("the first", "the second"):
        rig.run(1)
        ports[name] = int(rig.ports[0])
        rig.change_port()
    rig.run(1)
    rig.up.push, rig.is_frozen, transport = push, True, rig.server.transport
    rig.run(1.5)
    for datagram in recorded * 2:
        batch = batch_of([(datagram, 0, ("::", ports[port]))])
        transport.receive(batch, rig.now_s, 1_800_000_000 + rig.now_s)
        assert (batch.envelopes["peer"][0], transport.take_events()) == (-1, [])
    assert transport._pending, "the requests were not even read"
    assert transport.connections["port"][rig.slot()] == rig.ports[0]


@pytest.mark.parametrize("is_old_one_there", [True, False])
def test_a_fresh_token_takes_the_player_over_at_once(is_old_one_there):
    rig = playing(linger=30)
    rig.world.hide(rig.player.id)
    rig.player.speed = 7
    rig.set_link("" if is_old_one_there else CUT, 0)
    rig.connect(1, client_id=ADA)
    rig.run_until(lambda: rig.status(1) == Status.JOINED, 0.3)
    assert_plays_on(rig, 1)
    assert (rig.log, len(rig.server.sessions), rig.player.speed) == (["join", "reconnect"], 1, 7)
    if is_old_one_there:
        assert (rig.client(0).close_reason, rig.peers.peers[0].may_return) == (TAKEN_OVER, False)


def test_a_client_that_restarts_on_the_same_port_takes_its_player_over():
    rig = playing(linger=30)
    rig.set_link(CUT)
    rig.peers.disconnect(0)
    rig.run(0.1)
    rig.set_link("")
    rig.connect(client_id=ADA)
    rig.run_until(lambda: rig.status() == Status.JOINED, 1.3)
    assert_plays_on(rig)


def test_on_a_full_server_it_takes_the_place_of_its_own_connection():
    rig = playing(clients=1)
    rig.set_link(CUT)
    rig.peers.disconnect(0)
    rig.run(0.1)
    rig.set_link("")
    rig.change_port()
    rig.join(client_id=ADA)
    rig.run(0.1)
    assert rig.log == ["join", "leave", "join"]


def test_an_automatic_rejoin_takes_over_only_from_a_silent_connection():
    rig = playing()
    rig.connect(1, client_id=ADA, is_rejoin=True)
    rig.run(0.5)
    assert (rig.client(1).close_reason, rig.status(0)) == (TAKEN_OVER, Status.JOINED)
    rig.set_link(CUT, 0)
    rig.run(1.1)
    rig.join(1, client_id=ADA, is_rejoin=True)
    assert_plays_on(rig, 1)


def test_a_spectators_token_ends_its_ids_player():
    rig = playing()
    rig.join(1, spectate=(9, 9), client_id=ADA)
    rig.run(0.5)
    assert (rig.log, rig.client(0).close_reason) == (["join", "leave"], TAKEN_OVER)
