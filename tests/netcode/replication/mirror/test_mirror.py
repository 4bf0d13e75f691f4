"""A sender that serves a mirror sends the very bytes that it would from the frame itself."""

from random import Random

import numpy as np
import pytest

from hordegrid.netcode.datagrams import contents
from hordegrid.netcode.replication.mirror.inputs import (
    RELAYED_INPUT,
    queue_inputs,
    take_new_inputs,
)
from hordegrid.netcode.replication.mirror.reader import Mirror
from hordegrid.netcode.replication.mirror.writer import REMOTE_CLIENT, MirrorWriter, SentCells
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import EMITTED, HIT, WorldColumns
from hordegrid.netcode.replication.send.input_queue import INPUT_QUEUE, QUEUED_INPUTS
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.fields import default_words
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.server.state.entities import REMOVAL
from hordegrid.spatial.jit import records
from tests.fuzz.mutation import mutated_bytes

GRID, M, ROWS, CLIENTS = Grid(256, 256), 1024, 6000, 3


class Scene:
    """A crowd that gathers, scatters, fights and dies, under views that roam and jump."""

    def __init__(self, seed, radius_m=24):
        self.random = random = np.random.default_rng(seed)
        x, y = random.integers(0, 256 * M, (2, ROWS)).astype(np.int32)
        vx, vy = random.integers(-80, 81, (2, ROWS)).astype(np.int16)
        self.world = WorldColumns(np.arange(ROWS), x, y, vx, vy, np.zeros((2, ROWS), np.int32))
        self.publisher = Publisher(GRID, tick_rate=60, period_ticks=3, tolerance_m=0.25)
        self.publisher.start(self.world, ROWS, 0)
        frame = self.publisher.frame
        self.direct, self.remote = (Sender(frame.geometry, CLIENTS) for _ in range(2))
        for slot in range(CLIENTS):
            self.direct.add_client(slot, 100 * M, 100 * M, radius_m * M, 10**7)
            self.remote.add_client(slot, 0, 0, 0, 10**7)
        self.clients = np.array([(7, slot, 2, True) for slot in range(CLIENTS)], REMOTE_CLIENT)
        self.writer, self.sent = MirrorWriter(frame, self.direct), SentCells(frame)
        self.mirror, self.tick = Mirror(frame.geometry, default_words(GRID.fields)), 0

    def step(self):
        """Return what the writer wrote."""
        self.tick += 1
        feedback = [self.writer.feedback(np.zeros(0, np.int32))]
        events = records(0, REMOVAL), self._change_world()
        frame = self.publisher.publish(self.world, ROWS, *events, self.tick, feedback)
        self.mirror.follow(frame.version, frame.previous_version, 1, *frame.fields.shape)
        return tuple(map(bytes, self.writer.write(frame, self.tick, self.sent, self.clients)))

    def read(self, cells, views):
        self.mirror.read(cells, views, self.remote, np.full(CLIENTS, 7))

    def payloads(self, sender, frame):
        return [each for batch in sender.send(frame, self.tick, 0.0) for each in contents(batch)]

    def _change_world(self):
        world, random, views = self.world, self.random, self.direct.views
        if self.tick % 40 == 10:
            spread_m = random.choice((3, 200))
            world.x[:3000], world.y[:3000] = random.normal(100 * M, spread_m * M, (2, 3000))
        for position, velocity in ((world.x, world.vx), (world.y, world.vy)):
            position[:] = (position + velocity).clip(0, 256 * M - 1)
        replaced, struck = random.choice(ROWS, (2, 10), replace=False)
        world.id[replaced] += 1 << 24
        world.fields[1, struck] = random.choice([0, 5, -(2**31), 2**31 - 1], 10)
        views["x"] += M // 4
        if random.random() < 0.1:
            views[["x", "y"]][random.integers(CLIENTS)] = tuple(random.integers(60 * M, 140 * M, 2))
        event = records(1, EMITTED)
        event[0] = views["x"][0], views["y"][0], -self.tick, 0, 3, 97
        self.publisher.queue_emitted(event)
        return np.array([(world.id[row], row % 2 - 1, row, 9, -1, 0) for row in struck], HIT)


@pytest.mark.parametrize("seed", range(3))
def test_a_client_gets_the_same_bytes_from_a_mirror(seed):
    scene, payloads, splits = Scene(seed), 0, set()
    for _ in range(240):
        scene.read(*scene.step())
        expected = scene.payloads(scene.direct, scene.publisher.frame)
        assert scene.payloads(scene.remote, scene.mirror.frame) == expected
        payloads += len(expected)
        splits.add(scene.publisher.frame.cells["is_split"].sum())
    assert payloads > 300
    assert len(splits) > 2


def test_only_what_is_watched_is_sent_and_then_only_its_changes():
    def sizes(radius_m):
        scene = Scene(0, radius_m)
        return np.reshape([len(scene.step()[0]) for _ in range(8)][2:], (2, 3)).sum(1)

    scene = Scene(0, 300)
    first = len(scene.step()[0])
    assert sizes(8)[1] * 5 < sizes(300)[1] < first / 5


def test_malformed_cells_and_views_are_refused_or_do_no_harm():
    scene, random, refused = Scene(0), Random(1), 0
    for _ in range(1500):
        parts = list(scene.step())
        which = random.randrange(2)
        parts[which] = mutated_bytes(random, parts[which])
        try:
            scene.read(*parts)
        except ValueError:
            refused += 1
    cells = scene.mirror.frame.cells
    assert 300 < refused < 1500
    assert cells["members"].sum() == np.count_nonzero(scene.mirror.frame.records["id"] >= 0)


def test_inputs_reach_their_own_session_once_and_lost_ones_are_skipped():
    gateway, world = records(2, INPUT_QUEUE), records(5, INPUT_QUEUE)
    clients = np.array([(8, 4, 2, True), (9, 3, 2, True)], REMOTE_CLIENT)
    relayed, out = np.zeros(2, np.int64), records(64, RELAYED_INPUT)

    def relay(received, is_lost=False):
        gateway["received"], gateway["inputs"] = received, 100 + np.arange(QUEUED_INPUTS)
        count = take_new_inputs(gateway, np.array([8, 10]), relayed, 3, out)
        queue_inputs(out[: 0 if is_lost else count], clients, world, 3)
        return count, *world[["received", "expired_ticks"]][4].item()

    assert (relay(2), relay(2)) == ((4, 2, 0), (0, 2, 0))
    assert (relay(4, is_lost=True), relay(5)) == ((4, 2, 0), (2, 5, 12))
    assert world["inputs"][4, :5].tolist() == [100, 101, 0, 0, 104]
    assert world["received"][3] == 0
