"""Senders only read the published frame, so any number of them can serve it."""

import hashlib
from collections import defaultdict, deque
from random import Random

import numpy as np
import pytest

from hordegrid.netcode.datagrams import append, contents, new_batch
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import HIT, WorldColumns
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.server.state.entities import REMOVAL
from hordegrid.spatial.jit import records

GRID = Grid(128, 128)
M = 1024
ROWS = 11_000
TICKS = 240
LOSS = 0.2
ACK_DELAY_TICKS = 9
"""With no delay, resends would hide the loss from the clients, and there would be no FEC."""
# By slot: x, y, radius and budget. Slots 1 and 3 are served on the same tick, and share cells.
CLIENTS = [
    (100 * M, 100 * M, 40 * M, 8_000),
    (30 * M, 30 * M, 20 * M, 256_000),
    (100 * M, 20 * M, 16 * M, 256_000),
    (50 * M, 40 * M, 20 * M, 256_000),
]


def arrays_of(frame):
    return [part for part in frame if isinstance(part, np.ndarray)]


def digest_of(frame):
    digest = hashlib.sha256()
    for array in arrays_of(frame):
        digest.update(array.view(np.uint8))
    return digest.digest()


class Scene:
    """A wandering crowd and its clients, on lossy links. Each group of slots has one sender."""

    def __init__(self, *groups):
        self._random = random = np.random.default_rng(1)
        x, y = random.integers(0, 128 * M, (2, ROWS)).astype(np.int32)
        vx, vy = random.integers(-40, 41, (2, ROWS)).astype(np.int16)
        self._world = WorldColumns(np.arange(ROWS), x, y, vx, vy, np.zeros((2, ROWS), np.int32))
        self.publisher = Publisher(GRID, tick_rate=60, period_ticks=3, tolerance_m=0.25)
        self.publisher.start(self._world, ROWS, 0)
        self.senders = [Sender(self.publisher.geometry, len(CLIENTS)) for _ in groups]
        self.replicas = ReplicaSet(GRID, 60, 3, len(CLIENTS))
        self.payloads = defaultdict(list)
        self.frames_changed = self.cells_over_budget = 0
        self._acks_in_flight = deque([[]] * ACK_DELAY_TICKS)
        self._links = [Random(slot) for slot in range(len(CLIENTS))]
        for sender, slots in zip(self.senders, groups, strict=True):
            for slot in slots:
                sender.add_client(slot, *CLIENTS[slot])
                self.replicas.open(slot, 0, 0.0)

    def run(self):
        for tick in range(1, TICKS):
            self._move()
            feedback = [sender.feedback() for sender in self.senders]
            self.cells_over_budget += sum(len(each.over_budget_cells) for each in feedback)
            no_events = records(0, REMOVAL), records(0, HIT)
            frame = self.publisher.publish(self._world, ROWS, *no_events, tick, feedback)
            before = digest_of(frame)
            for sender in self.senders:
                self._send(sender, frame, tick)
            self._acknowledge(tick / 60)
            self.frames_changed += digest_of(frame) != before
        return self

    def _move(self):
        world = self._world
        for position, velocity in ((world.x, world.vx), (world.y, world.vy)):
            is_turning = self._random.random(ROWS) < 0.003
            velocity[is_turning] = self._random.integers(-40, 41, is_turning.sum())
            position[:] = (position + velocity).clip(0, 128 * M - 1)
        # The views sweep across the world, so that they keep needing keyframes.
        for sender in self.senders:
            sender.views["y"] += M // 8

    def _send(self, sender, frame, tick):
        arrived = new_batch(256)
        for batch in sender.send(frame, tick, tick / 60):
            for slot, payload in contents(batch):
                self.payloads[slot].append((tick, payload))
                if self._links[slot].random() > LOSS:
                    append(arrived, payload, slot)
        self.replicas.receive(arrived, tick / 60)

    def _acknowledge(self, now_s):
        acks = new_batch(16)
        self.replicas.update(acks, now_s)
        self._acks_in_flight.append(list(contents(acks)))
        arrived = self._acks_in_flight.popleft()
        for sender in self.senders:
            copy = new_batch(16)
            for slot, payload in arrived:
                append(copy, payload, slot)
            sender.read_acks(copy, now_s)


@pytest.fixture(scope="module")
def one_sender():
    return Scene([0, 1, 2, 3]).run()


def test_the_scene_has_keyframes_repair_and_a_tight_budget(one_sender):
    [sender] = one_sender.senders
    counts = sender.packet_counts
    assert min(counts["resent"], counts["parities"], one_sender.cells_over_budget) > 0
    assert sender.subscriptions_of(1)["keyframe_version"].max() > 10
    assert not one_sender.replicas.states["checksum_failures"].any()


def test_a_frame_cannot_be_written_from_python(one_sender):
    assert not any(array.flags.writeable for array in arrays_of(one_sender.publisher.frame))


def test_sending_changes_no_byte_of_the_frame(one_sender):
    """numba lets a kernel write through the records of a read-only array, so compare hashes."""
    assert one_sender.frames_changed == 0


@pytest.mark.parametrize("groups", [([0, 2], [1, 3]), ([0, 1], [2, 3])])
def test_two_senders_give_each_client_what_one_alone_would(one_sender, groups):
    assert len(one_sender.payloads) == len(CLIENTS)
    assert Scene(*groups).run().payloads == one_sender.payloads
