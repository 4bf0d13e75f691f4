"""Stored packets of protocol 1, which our decoders must read for good and our encoders still give.

An encoder may come to give other bytes that are as valid. Then keep these files, and add one
whose name sorts last:
`python -m tests.netcode.golden_scene > tests/netcode/golden/protocol-1f.txt`.
"""

from pathlib import Path

import msgpack
import pytest

from hordegrid.netcode import PROTOCOL_ID, Grant
from hordegrid.netcode.channels.channel import ReliableChannels
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.session.control_messages import read_control
from hordegrid.netcode.transport import Connected, Disconnected
from tests.netcode import golden_scene as scene
from tests.netcode.reference_connection import ack
from tests.netcode.replication.reference_client import ReferenceClient
from tests.netcode.replication.wire.test_fec import fec_packet_of, feed, lossy_client
from tests.netcode.transport import standard
from tests.netcode.transport.batches import batch_of, payloads_of
from tests.rig import EVENT_NAMES

FILES = sorted((Path(__file__).parent / "golden").glob("protocol-1*.txt"))


def packets_in(path):
    lines = path.read_text().splitlines()[1:]
    return {name: bytes.fromhex(digits) for name, digits in (line.split(": ") for line in lines)}


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def golden(request):
    return packets_in(request.param)


def named(golden, start):
    return [content for name, content in golden.items() if name.startswith(start)]


def test_our_encoders_still_give_these_bytes():
    assert scene.all_packets() == packets_in(FILES[-1])


def test_our_server_takes_the_stored_handshake(golden):
    server, payloads = scene.new_server(), []
    for name in ("request", "response", "payload", "disconnect"):
        batch = batch_of([(golden[f"up {name}"], 0, scene.CLIENT)])
        server.receive(batch, 0.0, standard.UNIX_S)
        payloads += payloads_of(batch)
    joined, left = server.take_events()
    assert (type(joined), type(left), payloads) == (Connected, Disconnected, [(0, b"ping")])
    assert (joined.client_id, Grant.unpack(joined.user_data)) == (scene.CLIENT_ID, scene.GRANT)


def test_the_stored_datagrams_are_those_of_the_standard(golden):
    keys = {"up": golden["token"][1100:1132], "down": golden["token"][1132:1164]}
    for way, name, kind, body in [
        ("down", "keep-alive", standard.KEEP_ALIVE, bytes([0, 0, 0, 0, 4, 0, 0, 0])),
        ("up", "payload", standard.PAYLOAD, b"ping"),
        ("down", "payload", standard.PAYLOAD, b"pong"),
        ("up", "disconnect", standard.DISCONNECT, b""),
    ]:
        assert standard.read_packet(golden[f"{way} {name}"], keys[way], PROTOCOL_ID)[::2] == (
            kind,
            body,
        )


@pytest.mark.parametrize(("way", "messages"), [("up", scene.TO_SERVER), ("down", scene.TO_CLIENT)])
def test_the_stored_fragments_hold_their_messages(golden, way, messages):
    channels = ReliableChannels()
    read = [
        message
        for part in named(golden, f"{way} fragment")
        for _, message in channels.receive(part)
    ]
    assert list(map(read_control, read)) == messages


def test_a_stored_ack_packet_is_as_the_docs_describe_it(golden):
    step = bytes([256 - 114, 57, 1, 64]) + (299).to_bytes(2, "little")
    assert named(golden, "up receipt")[0] == ack(2, held_ms=1, inputs=[step])


def test_our_replica_and_the_reference_read_the_same_world_from_the_packets(golden):
    welcome = msgpack.unpackb(golden["down fragment welcome"][10:])
    reference, ours = ReferenceClient(welcome["grid"], 3), ReplicaSet(scene.GRID, 60, 3, 1)
    ours.open(0, scene.FIRST_TICK, 0.0, is_observed=True, protocol=1)
    held = []
    for packet in named(golden, "down parcel"):
        reference.read_packet(packet)
        ours.receive(batch_of([(packet, 0)]), 0.0)
        ours.update(batch_of([]), 0.0)
        held.append(len(reference.records()))
        assert set(ours.entities(0, 0)["id"].tolist()) == {r[0] for r in reference.records()}

    seen = ours.entities(0, scene.LAST_TICK)
    columns = (seen[name].tolist() for name in ("id", "x", "kind", "health"))
    assert {entity: (round(x, 1), *rest) for entity, x, *rest in zip(*columns, strict=True)} == {
        3: (2.9, 0, 75),
        5: (4.4, 0, 100),
        scene.BIG_ID: (5.8, -1, 300),
    }
    events = {(int(e["id"]), EVENT_NAMES[e["code"]]) for e in ours.take_events(0)[0]}
    assert {(1, "died"), (2, "despawned"), (3, "hit"), (4, "left_view")} <= events
    assert (max(held), reference.hits) == (176, [(3, scene.BIG_ID, 25)])
    assert ours.states[["checksum_failures", "malformed_packets"]][0].item() == (0, 0)


def test_the_stored_fec_packet_is_as_the_docs_describe_it_and_rebuilds_its_packet():
    golden = packets_in(FILES[-1])
    packets = dict(enumerate(named(golden, "down parcel")))
    [fec_packet] = named(golden, "down parity")
    assert fec_packet == fec_packet_of(packets, [fec_packet[2]], 0)
    assert feed(lossy_client(), -1, fec_packet) == [packets[fec_packet[2]]]
