"""Agreeing on a protocol, and skipping what a later release may add to one."""

import pytest

from hordegrid.client_sim.client.core import JoinOptions, Status
from hordegrid.netcode import Grant
from hordegrid.netcode.channels.channel import Channel
from hordegrid.netcode.datagrams import append, new_batch
from hordegrid.netcode.replication.receive.replica import HIT
from hordegrid.netcode.session.control_messages import Hello
from hordegrid.server import Game
from tests.netcode.replication.reference_client import ReferenceClient
from tests.netcode.replication.wire.test_fec import varint
from tests.rig import Rig, scenario_with
from tests.server.arena import arena_scenario

CAST = {"cast": {"shape": "circle", "range": 500, "damage": 1, "cooldown": 0.1}}


def offer(rig, monkeypatch, peer=0, **versions):
    with monkeypatch.context() as patch:
        patch.setattr(JoinOptions, "hello", lambda self: Hello(**versions))
        rig.connect(peer, radius=500)
        rig.run_until(lambda: rig.status(peer) != Status.JOINING, 5)
    state = rig.peers.peers[peer]
    return state.close_reason or state.welcome.protocol


@pytest.mark.parametrize(
    ("versions", "plain", "with_teams"),
    [
        (
            {"protocol": 1},
            1,
            "the game needs protocol 2, because it uses teams, and the client speaks 1",
        ),
        ({"protocol": 1, "max_protocol": 2}, 2, 2),
        ({"protocol": 2, "max_protocol": 9}, 2, 2),
        (
            {"protocol": 3, "max_protocol": 4},
            "the server speaks protocol 1 to 2, and the client 3 to 4",
            "the game needs protocol 2, because it uses teams, and the client speaks 3 to 4",
        ),
    ],
)
def test_the_newest_shared_version_is_chosen(monkeypatch, versions, plain, with_teams):
    assert offer(Rig(scenario_with()), monkeypatch, **versions) == plain
    assert offer(Rig(arena_scenario()), monkeypatch, **versions) == with_teams


def test_a_client_of_protocol_1_never_gets_an_entry_that_it_cannot_read(monkeypatch):
    rig = Rig(scenario_with(20, attacks=CAST), 2)
    offer(rig, monkeypatch, 0, protocol=1, max_protocol=2)
    payloads, named = rig.tap_payloads(), []

    def cast():
        rig.replicas.take_events(0)
        for _ in range(8):
            rig.client(0).attack("cast", tick=rig.world.tick)
            rig.run(0.1)
        log = rig.replicas.take_events(0)[0]
        named.append(set(log["attack"][log["code"] == HIT][-20:].tolist()))

    cast()
    offer(rig, monkeypatch, 1, protocol=1)
    cast()
    welcome = rig.peers.peers[1].welcome
    released = ReferenceClient(welcome.grid, welcome.period_ticks)
    for client_id, payload in payloads:
        if client_id == welcome.client_id and payload[0] == 1:
            released.read_packet(payload)
    assert len(released.hits) > 50
    rig.peers.disconnect(1)
    cast()
    assert named == [{0}, {0}, {0}]


@pytest.mark.parametrize("phase", range(3))
def test_a_game_that_comes_to_need_protocol_2_tells_older_clients_why(monkeypatch, phase):
    rig = Rig(scenario_with(30), 2)
    offer(rig, monkeypatch, 0, protocol=1)
    offer(rig, monkeypatch, 1, protocol=2)
    rig.run(0.3 + phase / 60)
    rig.events(1)
    rig.world.damage(5, 100)
    rig.step()
    rig.world.hide(7)
    rig.run(0.5)
    assert rig.peers.peers[0].close_reason.startswith(
        "the game needs protocol 2, because it uses hide"
    )
    assert {(5, "died"), (7, "left_view")} <= set(rig.events(1))
    rig.run_until(lambda: rig.is_in_sync(1), 1)
    assert rig.replicas.states["checksum_failures"][1] == 0


def test_both_ends_skip_and_count_what_they_do_not_know():
    rig = Rig(scenario_with(5), game=Game())
    rig.join(radius=500)
    rig.run(0.2)
    state, keys = rig.replicas.states[0], 341 * 64
    header = [int(state["packets_end"]) + 1000, 1000, rig.world.tick, 0, 0, 0, 0, 0, 0, 0]
    notice = varint(257 * keys + 15) + bytes([2, 7, 7])
    # The block's head, an entry of type 7 with a size of 3 bits, and the end.
    bits = "0000" + "1" + "00000001" + "111000" + "101" + "001"
    reserved_event = bytes([63, 4]) + int(bits[::-1], 2).to_bytes(4, "little")
    packet = b"\1" + b"".join(map(varint, header)) + notice + reserved_event
    for transport, channels, link, peer, payloads in (
        (
            rig.server.transport,
            rig.server.sessions._channels,
            rig.server.links,
            rig.slot(),
            [b"\77", packet],
        ),
        (rig.peers.transport, rig.peers._channels, rig.peers._network, 0, [b"\77new"]),
    ):
        channels.send(peer, Channel.CONTROL, {"type": "teleport"})
        batch = new_batch(4)
        for payload in payloads:
            append(batch, payload, peer)
        transport.seal(batch, rig.now_s)
        link.send(batch, rig.now_s)
    rig.run(0.2)
    assert (rig.status(), rig.total("malformed_packets")) == (Status.JOINED, 0)
    assert (rig.peers.unknown_items(0), rig.server.sessions.unknown_items) == (4, 2)


STORED_GRANTS = {
    "0101008000000010000002006869": Grant("spectator", 32, 4096, b"hi"),
    "0201008000000010000002006869010700000000000000": Grant("spectator", 32, 4096, b"hi", 7),
    "020100800000001000000000020000000000000000": Grant("spectator", 32, 4096, sees_team="all"),
    "02010080000000100000000003ffffffffffffffff": Grant(
        "spectator", 32, 4096, sees_client=2**64 - 1
    ),
}


@pytest.mark.parametrize(("digits", "grant"), STORED_GRANTS.items())
def test_a_tokens_user_data_is_as_stored(digits, grant):
    assert grant.pack().hex() == digits
    assert Grant.unpack(bytes.fromhex(digits).ljust(256, b"\0")) == grant


@pytest.mark.parametrize(
    "claims",
    [
        {"role": "player", "sees_team": 1},
        {"sees_team": 1, "sees_client": 1},
        {"sees_team": 256},
        {"sees_client": -1},
    ],
)
def test_bad_eyes_are_refused(claims):
    with pytest.raises(ValueError, match="sees_"):
        Grant(**{"role": "spectator"} | claims)
