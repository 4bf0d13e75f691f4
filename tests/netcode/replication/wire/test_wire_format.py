import numpy as np
import pytest

from hordegrid.netcode.datagrams import append, contents, new_batch
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.spatial.jit import kernel
from tests.netcode.replication.reference_client import ReferenceClient, grid_checksum
from tests.rig import Rig, scenario_with, small_battlefield


def capture(transport, kind):
    """Return a list that gains each payload of a kind that the transport seals."""
    heard, seal = [], transport.seal

    def listen(batch, now_s):
        heard.extend(payload for _, payload in contents(batch) if payload[0] == kind)
        seal(batch, now_s)

    transport.seal = listen
    return heard


def mutations(payloads, count, seed):
    random = np.random.default_rng(seed)
    for _ in range(count):
        data = bytearray(payloads[random.integers(len(payloads))])
        for _ in range(random.integers(1, 6)):
            at = random.integers(1, len(data))
            data[at : at + random.integers(3)] = random.choice(
                [random.bytes(1), b"\xff" * 7, b"\x80"]
            )
        yield bytes(data[: random.integers(2, 1176)])


def test_a_reader_written_from_the_docs_follows_a_connection():
    attacks = {"cast": {"shape": "circle", "range": 8, "damage": 60, "push": 1}}
    bots = {"attack": "cast", "attack_every": 1}
    rig = Rig(scenario_with(8000, size=128, attacks=attacks, bots=bots))
    packets = capture(rig.server.transport, codec.STATE_PACKET)
    rig.join_bots(max_protocol=1)
    rig.run(8)
    rig.run_until(rig.is_in_sync, 1)

    welcome = rig.peers.peers[0].welcome
    reference = ReferenceClient(welcome.grid, welcome.period_ticks)
    for packet in dict.fromkeys(packets):
        reference.read_packet(packet)
    assert grid_checksum(welcome.grid) == welcome.checksum
    assert reference.records() == rig.replica_of() == rig.published_for()
    assert {hit[1:] for hit in reference.hits} == {(welcome.player_id, 60)}
    assert reference.checksums_checked > 1000
    assert any(key >= reference.roots for key in reference.cells), "no cell was split"


@pytest.mark.parametrize(
    "change",
    [
        {"width": 101},
        {"height": 101},
        {"origin": (0, 1 / 1024)},
        {"sync_cell": 16},
        {"fields": (Field("kind"),)},
        {"fields": (Field("kind"), Field("health", 99))},
        {"fields": (Field("sort"), Field("health", 100))},
    ],
)
def test_every_setting_changes_the_grid_checksum(change):
    other = Grid(**{"width": 100, "height": 100} | change)
    assert other.checksum != Grid(100, 100).checksum
    assert Grid.from_message(other.to_message()) == other


@pytest.mark.parametrize("protocol", [1, 2])
def test_damaged_state_packets_are_refused_whole_or_applied_safely(protocol):
    rig = Rig(small_battlefield())
    packets = capture(rig.server.transport, codec.STATE_PACKET)
    rig.join_bots(max_protocol=protocol)
    rig.run(1)
    replicas, batch, refused = ReplicaSet(rig.replicas.grid, 60, 3, 1), new_batch(1), 0
    for number, payload in enumerate(mutations(packets, 4000, seed=1)):
        if number % 4 == 0:
            replicas.open(0, 0, 0.0, is_observed=True, protocol=protocol)
        before = replicas.states[["malformed_packets", "entities_used", "packets_end"]][0].item()
        batch.fill[0] = 0
        append(batch, payload, 0)
        replicas.receive(batch, number / 10)
        after = replicas.states[["malformed_packets", "entities_used", "packets_end"]][0].item()
        if after[0] > before[0]:
            refused += 1
            assert after[1:] == before[1:]
        batch.fill[0] = 0
        replicas.update(batch, number / 10)
    assert 1000 < refused < 4000


def test_damaged_ack_packets_harm_no_other_client():
    rig = Rig(small_battlefield(), clients=2)
    acks = capture(rig.peers.transport, codec.ACK_PACKET)
    rig.join_bots()
    rig.run(1)
    batch = new_batch(100)
    for payload in mutations(list(acks), 5000, seed=2):
        if not append(batch, payload, rig.slot(0)):
            rig.server.sender.read_acks(batch, rig.now_s)
            batch.fill[0] = 0
            rig.step()
    assert rig.server.sender.malformed_acks > 1000
    rig.run_until(lambda: rig.is_in_sync(1), 1)


@kernel
def read_every_way(data, size, at):
    plain = codec.read_varint(data[:size], at)
    return plain, codec.read_long_varint(data, at), codec.read_short_varint(data, at)


def test_every_way_of_reading_a_varint_agrees_with_its_definition():
    random = np.random.default_rng(1)
    for _ in range(3000):
        data = random.integers(0, 256, 22, np.uint8) | np.uint8(128) * (random.random(22) < 0.6)
        at = int(random.integers(30))
        groups = data[:14][at : at + 8].tolist()
        size = next((n + 1 for n, byte in enumerate(groups) if byte < 128), None)
        value = sum((byte & 127) << 7 * n for n, byte in enumerate(groups[:size]))
        for read, end in read_every_way(data, 14, at):
            assert (read, end) == (value, at + size) if size else end > 14
