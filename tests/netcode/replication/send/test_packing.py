"""How a send pass is cut into datagrams, and what padding may be."""

from collections import defaultdict

import pytest

from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from tests.netcode import golden_scene as scene
from tests.netcode.transport.batches import batch_of
from tests.rig import Rig, scenario_with


def send_pass_sizes(budget, radius):
    """Return the sizes of each send pass's datagrams, for a spectator of a crowd."""
    rig, passes = Rig(scenario_with(30_000, size=128)), defaultdict(list)
    rig.join(spectate=(64, 64), radius=radius, budget=budget)
    rig.run(3)
    rig.tamper = lambda batch: passes[rig.world.tick].extend(
        size for size in batch.envelopes["size"][: batch.fill[0]].tolist() if size > 60
    )
    rig.run(2)
    assert rig.total("checksum_failures") == rig.total("malformed_packets") == 0
    return [sizes for sizes in passes.values() if len(sizes) > 2]


def share_in_one_batch(passes):
    return sum(len({*sizes[:-1], max(sizes)}) == 1 for sizes in passes) / len(passes)


def test_a_send_pass_is_nearly_always_one_segment_batch():
    assert share_in_one_batch(send_pass_sizes(1_000_000, 32)) > 0.7


def test_a_client_that_is_short_of_budget_gets_no_padding():
    assert share_in_one_batch(send_pass_sizes(90_000, 64)) < 0.2


@pytest.mark.parametrize(
    ("ending", "is_valid"),
    [(bytes(1), True), (bytes(2), True), (bytes(99), True), (b"\0\0\1", False), (b"\1\0", False)],
)
def test_only_zeros_may_follow_the_last_block(ending, is_valid):
    replicas = ReplicaSet(scene.GRID, 60, 3, 1)
    replicas.open(0, scene.FIRST_TICK, 0.0, protocol=1)
    replicas.receive(batch_of([(scene.world_payloads()["down parcel 0"] + ending, 0)]), 0.0)
    assert replicas.states["malformed_packets"][0] == (not is_valid)
    assert (replicas.states["records_applied"][0] > 0) == is_valid
