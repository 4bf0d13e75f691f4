"""A client that sends too much is slowed, and its cost is spread over the ticks."""

import msgpack
import pytest

from hordegrid.client_sim.client import core
from hordegrid.client_sim.client.core import LOOK_EVERY_S, Status
from hordegrid.netcode.channels.channel import MAX_MESSAGE_BYTES, Channel
from hordegrid.server import Game
from hordegrid.server.frontend import message_reader, message_writer
from hordegrid.server.state.players import outbox
from hordegrid.server.state.players.roster import TOO_FAR_BEHIND
from tests.messages import nested
from tests.rig import CUT, DELAYED, LOSSY, Rig, scenario_with


def rig_with(handler, clients=1, netem="", **players):
    """`rig.heard` lists the tick and the message of each call of the handler."""
    game, heard = Game(), []
    game.on_message(lambda world, _, message: heard.append((world.tick, message)))
    game.on_message(handler)
    rig = Rig(scenario_with(players=players), clients, netem, game=game)
    rig.heard = heard
    for peer in range(clients):
        rig.connect(peer)
    rig.run_until(lambda: len(rig.world.players) == clients, 10)
    rig.run(0.5)
    return rig


def ignore(world, player, message):
    pass


def relay(world, player, message):
    world.broadcast(message)


def send_unchecked(rig, message, channel=Channel.GAME, peer=0):
    rig.peers._channels.send_packed(peer, channel, msgpack.packb(message))


def everyone_is_joined(rig):
    return all(peer.status == Status.JOINED for peer in rig.peers.peers)


@pytest.mark.parametrize("netem", ["", LOSSY])
def test_bytes_are_paced_to_the_scenarios_rate_after_one_largest_message(netem):
    rig = rig_with(ignore, netem=netem, message_bytes_per_second="10k")
    rig.peers.send(0, bytes(MAX_MESSAGE_BYTES - 5))
    assert rig.run_until(lambda: rig.heard, 20) < (15 if netem else 2)
    sent = [bytes([number]) * 5000 for number in range(10)]
    for message in sent:
        rig.peers.send(0, message)
    assert rig.run_until(lambda: len(rig.heard) == 11, 7) > 4.4
    assert [message for _, message in rig.heard[1:]] == sent
    assert everyone_is_joined(rig)


def test_a_flood_of_small_messages_is_slowed_and_none_is_acknowledged_unread():
    rig = rig_with(ignore)
    for number in range(1700):
        rig.peers.send(0, number)
    assert rig.run_until(lambda: not rig.peers.has_unsent(0), 6) > 4.9
    ticks, messages = zip(*rig.heard, strict=True)
    assert list(messages) == list(range(1700))
    assert max(map(ticks.count, set(ticks))) == message_reader.MESSAGES_PER_TICK


def test_a_message_of_many_values_is_unpacked_over_many_ticks(monkeypatch):
    rig, made_at = rig_with(ignore), []
    monkeypatch.setattr(msgpack.ExtType, "__init__", lambda *_: made_at.append(rig.world.tick))
    send_unchecked(rig, [msgpack.ExtType(1, b"")] * 15_999)
    made_at.clear()
    rig.run_until(lambda: rig.heard, 2)
    assert len(made_at) == 15_999
    assert max(map(made_at.count, set(made_at))) <= message_reader.WORK_PER_CLIENT


@pytest.mark.parametrize(
    ("message", "cause"),
    [(nested(65), "nested 65 deep; the limit is 64"), ([0] * 16_000, "over 16,000 values")],
    ids=["depth", "values"],
)
def test_the_library_refuses_a_message_that_the_server_would_kick_for(message, cause):
    rig = rig_with(ignore)
    with pytest.raises(ValueError, match=cause):
        rig.peers.send(0, message)
    send_unchecked(rig, message)
    rig.run_until(lambda: rig.status() == Status.CLOSED, 1)
    assert cause in rig.peers.peers[0].close_reason


def test_the_library_merges_looks():
    rig, looks = Rig(scenario_with()), []
    rig.join(spectate=(10, 10))
    send = rig.peers._send_control
    rig.peers._send_control = lambda peer, look: (looks.append(look), send(peer, look))
    for frame in range(240):
        rig.peers.look(0, (frame, 20), None)
        if frame == 237:
            rig.peers.look(0, None, 5)
        if frame % 4 == 3:
            rig.step()
    rig.run(0.1)
    assert len(looks) <= 1 / LOOK_EVERY_S + 1
    assert rig.server.sender.views[rig.slot()].item()[:3] == (239 * 1024, 20 * 1024, 5 * 1024)


def test_the_server_keeps_up_with_a_client_that_sends_a_look_on_every_frame():
    rig = Rig(scenario_with(), netem=DELAYED)
    rig.join(spectate=(10, 10))
    for frame in range(2400):
        send_unchecked(rig, {"type": "look", "centre": [frame, 0], "radius": None}, Channel.CONTROL)
        if frame % 8 == 7:
            rig.step()
    rig.run_until(lambda: rig.server.sender.views["x"][rig.slot()] == 2399, 0.3)


def test_a_relayed_message_is_spread_over_ticks_and_the_games_own_are_not():
    clients = 3 * message_writer.TURNS_PER_TICK
    rig = rig_with(relay, clients)
    rig.peers.send(0, "hello")
    rig.run_until(lambda: rig.peers.with_messages, 1)
    assert len(rig.peers.with_messages) == message_writer.TURNS_PER_TICK + 1
    rig.run(0.1)
    assert [rig.peers.take_messages(peer) for peer in range(clients)] == [["hello"]] * clients
    rig.world.broadcast("score")
    rig.step()
    assert len(rig.peers.with_messages) == clients


def test_a_message_sent_to_each_player_in_turn_is_held_once():
    rig = rig_with(ignore, clients=2)
    for player in rig.world.players.values():
        player.send({"said": bytes(100_000)})
    first, second = rig.world.simulation.roster.outboxes.values()
    assert first.messages[0] is second.messages[0]


def test_a_player_waits_for_the_packing_that_it_caused_and_the_others_do_not():
    def relay_in_turn(world, player, message):
        for each in world.players.values():
            each.send([message] * 30)

    rig = rig_with(relay_in_turn, clients=3)
    rig.peers.send(0, [0] * 999)
    rig.run_until(lambda: rig.heard, 1)
    rig.peers.send(0, "slowed")
    rig.peers.send(1, "prompt")
    rig.run_until(lambda: len(rig.heard) == 3, 1)
    (start, _), (prompt, _), (slowed, last) = rig.heard
    assert (last, prompt - start < 4, 20 < slowed - start < 30) == ("slowed", True, True)


def test_a_slow_bystander_keeps_its_view_and_gets_all_that_several_players_send():
    rig = rig_with(relay, clients=4, message_bytes_per_second="1M")
    rig.set_link("delay 30ms rate 1mbit", 3)
    for peer in range(3):
        rig.peers.send(peer, bytes(800_000))
    rig.run_until(lambda: rig.server.sessions._writer.is_congested, 5)
    while len(rig.peers.peers[3].unread_messages) < 3:
        rig.run(1)
        assert everyone_is_joined(rig)
        assert rig.held_ids(3)
        assert rig.server.sender.rtt_s(rig.slot(3)) < 0.3


@pytest.mark.parametrize("sent_bytes", [1, 20_000], ids=["amplified", "relayed"])
def test_a_player_that_keeps_a_bystander_behind_is_slowed_and_a_quiet_one_is_not(sent_bytes):
    def relay_in_bulk(world, player, message):
        world.broadcast(bytes(20_000) if isinstance(message, bytes) else message)

    rig = rig_with(relay_in_bulk, clients=3, message_bytes_per_second="400k")
    rig.set_link("delay 30ms rate 256kbit", 2)
    for _ in range(24):
        while rig.peers._channels.unsent_bytes(0, Channel.GAME) < 100 * sent_bytes:
            rig.peers.send(0, bytes(sent_bytes))
        rig.run(0.5)
    assert outbox.BEHIND_BYTES < rig.world.simulation.roster.outboxes[rig.slot(2)].size_bytes < 4e6
    rig.peers.send(1, "hello")
    rig.run_until(lambda: "hello" in rig.peers.take_messages(1), 0.2)
    assert everyone_is_joined(rig)


def test_a_client_that_is_behind_and_receives_nothing_is_kicked():
    rig = rig_with(ignore)
    rig.server.transport.connections["timeout_s"] = 60
    rig.set_link(CUT, up=False)
    for _ in range(3):
        rig.world.broadcast(bytes(1_000_000))
    waited_s = rig.run_until(lambda: rig.server.sessions.kicked, message_writer.STALL_S + 1)
    assert waited_s > message_writer.STALL_S - 1


def test_a_client_whose_outbox_overflows_is_told_why():
    rig = rig_with(ignore)
    for _ in range(outbox.MAX_OUTBOX_BYTES // 1_000_000 + 1):
        rig.world.broadcast(bytes(1_000_000))
    rig.run_until(lambda: rig.status() == Status.CLOSED, 3)
    assert rig.peers.peers[0].close_reason == TOO_FAR_BEHIND
    rig.run_until(lambda: not rig.server.sessions, 3)
    assert not rig.server.sessions._writer.is_congested


@pytest.mark.parametrize("starts_small", [True, False])
def test_messages_cross_a_path_that_drops_large_datagrams(starts_small):
    rig, message = rig_with(relay, netem=DELAYED), bytes(100_000)
    rig.peers.send(0, message)
    rig.run(0 if starts_small else 0.3)
    for link in (rig.up, rig.down):

        def push(batch, now_s, push=link.push):
            sizes = batch.envelopes["size"][: batch.fill[0]]
            sizes[sizes > 576 - 48] = 0
            push(batch, now_s)

        link.push = push
    rig.run_until(lambda: rig.peers.take_messages(0) == [message], 4)


def test_chat_disconnects_no_program_that_never_reads_it(monkeypatch):
    monkeypatch.setattr(core, "MAX_UNREAD_MESSAGES", 3)
    rig = rig_with(relay, clients=2)
    never_reads, stopped_reading = rig.peers.peers
    rig.peers.take_messages(1)
    for number in range(5):
        rig.peers.send(0, number)
    rig.run(0.2)
    assert (never_reads.status, never_reads.messages_dropped) == (Status.JOINED, 2)
    assert never_reads.unread_messages == [2, 3, 4]
    assert "left unread" in stopped_reading.close_reason
