"""Stored packets of protocol 2, which our decoders must read for good."""

import json
from pathlib import Path

import msgpack
import pytest

from hordegrid.netcode import Grant, Grid
from hordegrid.netcode.replication.receive.replica import EMITTED, HIT
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.session.control_messages import read_control
from tests.conformance.python_player import entities_of, logs_of
from tests.netcode import golden_scene_2 as scene
from tests.netcode.replication.protocol_2_reader import PacketReader
from tests.netcode.test_golden import named, packets_in
from tests.netcode.transport.batches import batch_of

FILES = sorted((Path(__file__).parent / "golden").glob("protocol-2*.txt"))
SHOWN = ("x", "y", "team", "is_hidden", "health", "energy", "gold", "master")


@pytest.fixture(params=[*FILES, None], ids=lambda path: path.stem if path else "made now")
def golden(request):
    return packets_in(request.param) if request.param else scene.all_packets()


def test_the_tokens_user_data_gives_its_grant(golden):
    assert Grant.unpack(golden["token user data"]) == scene.GRANT


def replica_after(golden):
    welcome = read_control(msgpack.unpackb(golden["welcome"]))
    ours = ReplicaSet(Grid.from_message(welcome.grid), 60, 3, 1)
    assert (welcome.protocol, ours.grid.checksum) == (2, welcome.checksum)
    ours.open(0, welcome.tick, 0.0, is_observed=True)
    for packet in named(golden, "down state"):
        ours.receive(batch_of([(packet, 0)]), 0.0)
        ours.update(batch_of([]), 0.0)
    return ours, welcome


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_stored_state_is_what_both_readers_make_of_the_packets(path):
    golden, expected = packets_in(path), json.loads(path.with_suffix(".json").read_text())
    ours, welcome = replica_after(golden)
    tick = expected["tick"]
    assert expected == {"tick": tick, "entities": sorted(entities_of(ours, tick))} | logs_of(ours)

    reader, layers = PacketReader(welcome.grid, welcome.period_ticks), {}
    for packet in map(reader.read, named(golden, "down state")):
        for block in packet.blocks:
            for entity, _ in block.removals:
                layers.pop((entity, block.key), None)
            layers |= {(record["id"], block.key): record for record in block.records}
    shown = {entity: layers[entity, key] for entity, key in sorted(layers)}
    assert list(shown) == [row[0] for row in expected["entities"]]
    for entity, x, y, team, _, is_hidden, is_stunned, fields in expected["entities"]:
        record = shown[entity]
        elapsed = tick - record["version"] * welcome.period_ticks
        assert [x, y] == [(record[axis] + record[f"v{axis}"] * elapsed) / 1024 for axis in "xy"]
        assert [*fields, team, is_hidden, is_stunned] == list(record["values"].values())


def test_our_replica_reads_the_scene(golden):
    ours, welcome = replica_after(golden)
    seen, player = ours.entities(0, 0), welcome.player_id
    rows = zip(*(seen[name].astype(float).round(1).tolist() for name in SHOWN), strict=True)
    assert sorted(rows) == [
        (100, 100, 1, False, 300, 1.5, 99, -1),
        (105, 105, 1, True, 100, 0.2, 0, player),
        (110, 100, 2, False, 70, 1.5, 0, -1),
        (240, 20, 1, False, 100, 0.2, 0, player),
    ]
    log = ours.take_events(0)[0]
    ((attacker, attack),) = log[log["code"] == HIT][["attacker", "attack"]].tolist()
    assert (attacker, [*welcome.attacks, *welcome.projectiles][attack]) == (player, "arrow")
    assert log["damage"][log["code"] == EMITTED].tolist() == [-3]
    assert 512 in ours.states["baseline"]["status"]["scales"][0]
    assert ours.states[["checksum_failures", "malformed_packets"]][0].item() == (0, 0)


def test_the_packets_are_as_the_docs_describe_them(golden):
    reader = PacketReader(msgpack.unpackb(golden["welcome"])["grid"], 3)
    packets = list(map(reader.read, named(golden, "down state")))
    blocks = [block for packet in packets for block in packet.blocks]
    assert {block.audience for block in blocks if block.records} >= {0, 2, 257}
    assert [event[::3] for block in blocks for event in block.emitted] == [("boom", -3)]
    assert [hit[2] for block in blocks for hit in block.hits] == [30]
    assert packets[-1].notices[0][0] == 1 << 4
