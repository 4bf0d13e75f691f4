"""Extreme worlds, encoded in each protocol, against the reference readers and our replica."""

import numpy as np
import pytest

from hordegrid.netcode.datagrams import append, contents, new_batch
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import HIT, NO_ENTITY, WorldColumns
from hordegrid.netcode.replication.receive import replica
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.send.encoding.blocks import MAX_BLOCK_BYTES
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.server.state.entities import REMOVAL
from tests.netcode.replication.protocol_2_reader import PacketReader
from tests.netcode.replication.reference_client import DELTA, KEYFRAME, ReferenceClient
from tests.rig import DELAYED, Rig, scenario_with

ROWS = 700
MOTION = ("id", "version", "x", "y", "vx", "vy")


def of_any_size(random, bits, shape):
    """Every width is as likely as any other."""
    return random.integers(0, 2**bits, shape) >> random.integers(0, bits + 1, shape)


def signed(random, bits, shape):
    return of_any_size(random, bits, shape) ^ -random.integers(0, 2, shape)


class Scene:
    """Slot 0 speaks protocol 1, and slot 1 protocol 2."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        defaults = signed(random, 31, random.choice([2, 5, 32])).tolist()
        fields = [
            Field(name, value)
            for name, value in zip(
                ["kind", *"ABCDEFGHIJKLMNOPQRSTUVWXYZabcde"], defaults, strict=False
            )
        ]
        self.grid = Grid(50, 40, (-7.5, 3), int(random.choice([8, 32, 128])), tuple(fields))
        columns = (np.zeros(ROWS, kind) for kind in ("i4", "i4", "i2", "i2"))
        self.world = WorldColumns(
            np.full(ROWS, NO_ENTITY), *columns, np.zeros((len(fields), ROWS), "i4")
        )
        self.used_ids, self.hits, self.packets = set(), [], ([], [])
        self.change(np.arange(ROWS))
        self.publisher = Publisher(self.grid, tick_rate=60, period_ticks=3, tolerance_m=1)
        self.publisher.start(self.world, ROWS, 0)
        self.tick = 3 * int(of_any_size(random, 40, ())) + 3
        self.sender, self.replicas = (
            Sender(self.publisher.geometry, 2),
            ReplicaSet(self.grid, 60, 3, 2),
        )
        for slot in range(2):
            self.sender.add_client(slot, 0, 0, 200 << 10, 10_000_000, protocol=slot + 1)
            self.replicas.open(slot, 0, 0.0, is_observed=True, protocol=slot + 1)

    def change(self, rows):
        random, world, count = self.random, self.world, len(rows)
        for row, entity in zip(rows, of_any_size(random, 53, count).tolist(), strict=True):
            if (
                world.id[row] == NO_ENTITY or random.random() < 0.3
            ) and entity not in self.used_ids:
                world.id[row] = entity
                self.used_ids.add(entity)
        world.x[rows] = random.integers(-7 << 10, 42 << 10, count)
        world.y[rows] = random.integers(3 << 10, 43 << 10, count)
        world.vx[rows], world.vy[rows] = signed(random, 14, (2, count))
        words = signed(random, 31, (len(world.fields), 20)) * (random.random((1, 20)) < 0.8)
        choices = (words + self.grid.defaults()[:, None]).astype(np.int32)
        world.fields[:, rows] = choices[:, random.integers(0, 20, count)]

    def step(self, is_changing):
        hits = np.zeros(40 * is_changing, HIT)
        hits["row"] = self.random.choice(np.flatnonzero(self.world.id >= 0), len(hits))
        hits["id"] = self.world.id[hits["row"]]
        for name, bits, lowest in (("attacker", 53, -1), ("damage", 31, 0), ("attack", 8, -1)):
            hits[name] = self.random.choice(of_any_size(self.random, bits, 2) + lowest, len(hits))
        self.hits += hits[["id", "attacker", "damage", "attack"]].tolist()
        self.change(self.random.choice(ROWS, 100 * is_changing, replace=False))
        for _ in range(3):
            events, feedback = (np.zeros(0, REMOVAL), hits), [self.sender.feedback()]
            frame = self.publisher.publish(self.world, ROWS, *events, self.tick, feedback)
            arrived = new_batch(512)
            for batch in self.sender.send(frame, self.tick, 0.0):
                for slot, payload in contents(batch):
                    self.packets[slot].append(payload)
                    append(arrived, payload, slot)
            self.replicas.receive(arrived, 0.0)
            self.tick, hits = self.tick + 1, hits[:0]
        arena = self.sender._cache.arena
        assert arena.parts["size"][: arena.fill[0]].max(initial=0) <= MAX_BLOCK_BYTES


def read_protocol_2(grid, packets):
    reader, cells, hits, keyframes = PacketReader(grid, 3), {}, [], set()
    destinations, arrivals = set(), set()
    for packet in map(reader.read, packets):
        for block in packet.blocks:
            if block.kind == KEYFRAME and (block.key, packet.version) not in keyframes:
                keyframes.add((block.key, packet.version))
                cells[block.key] = {}
            cell = cells[block.key]
            for entity, _ in block.removals:
                del cell[entity]
            cell |= {record["id"]: record for record in block.records}
            hits += block.hits
            destinations |= {(packet.version, *each) for each in block.destinations.items()}
            arrivals |= {(packet.version, record["id"], block.key) for record in block.records}
            if block.checksum is not None:
                modulus = 2**16 if block.kind == DELTA else 2**32
                assert block.checksum == sum(each["hash"] for each in cell.values()) % modulus
    assert destinations <= arrivals
    names = [name for name, _ in grid["fields"]]
    held = [record for cell in cells.values() for record in cell.values()]
    return {(*map(r.get, MOTION), *map(r["values"].get, names)) for r in held}, hits


@pytest.mark.parametrize("seed", range(12))
def test_every_reader_gets_what_was_published(seed):
    scene = Scene(seed)
    for is_changing in (False, False, True, True, True):
        scene.step(is_changing)
    frame, grid = scene.publisher.frame, scene.grid.to_message()
    table = np.column_stack([*(frame.records[name] for name in MOTION), *frame.fields])
    published = set(map(tuple, table[scene.world.id >= 0].tolist()))

    first = ReferenceClient(grid, 3)
    for packet in scene.packets[0]:
        first.read_packet(packet)
    records, hits = read_protocol_2(grid, scene.packets[1])
    assert first.records() == records == published
    assert sorted(hits) == sorted(scene.hits)
    assert sorted(first.hits) == sorted(hit[:3] for hit in scene.hits)

    for slot in range(2):
        ours, log = scene.replicas[slot], scene.replicas.take_events(slot)[0]
        columns = [*(ours.entities[name] for name in ("key", *MOTION[1:])), *ours.fields.T[:-1]]
        held = np.column_stack(columns)[ours.entities["state"] == replica.HELD]
        assert set(map(tuple, held.tolist())) == published
        told = log[log["code"] == replica.HIT][["id", "attacker", "damage", "attack"]].tolist()
        assert sorted(told) == sorted((*hit[:3], hit[3] if slot else -1) for hit in scene.hits)
    assert not scene.replicas.states["checksum_failures"].any()


def test_protocol_2_needs_under_four_fifths_of_the_bytes_for_the_same_crowd():
    rig = Rig(scenario_with(10_000, size=128), clients=2, netem=DELAYED)
    for peer in range(2):
        rig.join(peer, spectate=(64, 64), max_protocol=peer + 1)
    rig.run(1)
    payloads = rig.tap_payloads()
    rig.run(3)
    ids = [peer.welcome.client_id for peer in rig.peers.peers]
    old, new = (sum(len(payload) for to, payload in payloads if to == each) for each in ids)
    assert 10_000 < new < 0.8 * old
