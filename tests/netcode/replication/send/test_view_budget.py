"""What a client still sees when a pile-up is more than its budget can carry."""

import numpy as np
import pytest

from hordegrid.netcode.replication.publish.nearest import MAX_NEAREST
from hordegrid.netcode.replication.send.congestion import MIN_BUCKET_BYTES
from hordegrid.netcode.replication.send.view_budget import MIN_NEAREST, REPAIR_SHARE
from tests.rig import CUT, LOSSY, Rig, scenario_with

HERE = np.array([129.0, 129.0])


def watching(monsters, speed=3.2, netem="", *, spectates=False, **options):
    rig = Rig(scenario_with(monsters, speed=speed), netem=netem)
    rig.join(spectate=tuple(HERE) if spectates else None, **options)
    rig.player_id = rig.peers.peers[0].welcome.player_id
    rig.run(0.1)
    if not spectates:
        rig.world.teleport([rig.player_id], HERE)
    rig.run(1)
    return rig


def monster_ids(rig):
    columns = rig.world.columns
    return columns["id"][(columns["id"] >= 0) & (columns["kind"] >= 0)]


def longest_blind_s(rig, duration_s):
    """Return the longest time for which the client lacked its player, or held no monster."""
    longest = blind = 0
    for _ in range(round(duration_s / 0.05)):
        rig.run(0.05)
        held = rig.held_ids()
        sees = held - {rig.player_id} and rig.player_id in held | {None}
        blind = 0 if sees else blind + 0.05
        longest = max(longest, blind)
    return longest


@pytest.mark.parametrize(
    ("speed", "offset", "budget", "netem", "spectates"),
    [
        (3.2, 0, 256_000, "", False),
        (3.2, 0, 4000, LOSSY, False),
        (0, 0, 20_000, LOSSY, False),
        (3.2, 5, 8000, LOSSY, False),
        (0, 5, 4000, "", True),
        (3.2, 0, 60_000, LOSSY, True),
    ],
)
def test_a_pile_comes_and_goes_without_blinding_a_client(speed, offset, budget, netem, spectates):
    rig = watching(20_000, speed, netem, spectates=spectates, budget=budget)
    ids = monster_ids(rig)
    rig.world.teleport(ids, HERE + offset)
    assert longest_blind_s(rig, 1) <= 0.3
    sent = rig.server.transport.totals()["bytes_sent"]
    assert longest_blind_s(rig, 2) <= 0.3
    repair_bytes = REPAIR_SHARE * 2 * budget + MIN_BUCKET_BYTES if netem else 0
    assert rig.server.transport.totals()["bytes_sent"] - sent < 2 * budget + repair_bytes
    rig.world.teleport(ids[50:], (10, 10))
    rig.world.teleport(ids[:50], HERE + offset)
    assert longest_blind_s(rig, 1) <= 0.3
    rig.world.despawn(ids[5:])
    rig.run_until(lambda: rig.replicas.states["granted"][0] == 32 * 1024, 8)
    assert rig.total("checksum_failures") == rig.total("malformed_packets") == 0
    rig.set_link("")
    rig.run_until(rig.is_in_sync, 3)


@pytest.mark.parametrize("centre", [(129, 129), (130, 130), (135.5, 129)])
def test_the_client_holds_the_nearest_of_a_pile(centre):
    rig = watching(0, speed=0, budget=130_000)
    xy = np.random.default_rng(2).normal(centre, 0.4, (100_000, 2))
    rig.world.spawn("minion", xy)
    rig.run(1.5)
    records = rig.server.publisher.frame.records
    records = records[records["id"] >= 0]
    distances = np.hypot(records["x"] - 129 * 1024, records["y"] - 129 * 1024)
    is_held = np.isin(records["id"], list(rig.held_ids()))
    assert rig.player_id in rig.held_ids()
    assert MAX_NEAREST <= is_held.sum() < 20_000
    # A bin of over 1,024 is not read to its end, and cells held whole have some that are farther.
    bin_diagonal = 0.36 * 1024
    nearest = np.argsort(distances)[: MAX_NEAREST - 30]
    if centre[0] < 135:
        assert np.sort(distances[is_held])[len(nearest)] < distances[nearest[-1]] + bin_diagonal
    else:
        assert is_held[nearest].all()
    assert rig.replicas.states["granted"][0] <= distances[~is_held].min()


def test_a_crowd_in_its_own_cell_does_not_hide_a_pile_next_door():
    rig = watching(0, speed=0)
    draw = np.random.default_rng(4)
    rig.world.spawn("minion", draw.uniform(135, 159, (600, 2)))
    pile = rig.world.spawn("minion", draw.uniform((126.5, 128.5), (127.5, 129.5), (100_000, 2)))
    rig.run(1.5)
    assert len(rig.held_ids() & set(pile.tolist())) > 200


def test_a_client_that_joins_inside_a_pile_sees_it_at_once_and_steadily():
    rig = Rig(scenario_with(0, speed=0))
    rig.world.spawn("minion", np.tile(HERE, (100_000, 1)))
    rig.run(0.3)
    rig.join(spectate=tuple(HERE))
    rig.run(0.3)
    assert len(rig.replayed_events()) == MAX_NEAREST
    rig.run(1)
    assert rig.events() == []


def test_the_audit_finds_no_fault_in_a_partial_view():
    rig = watching(5000, budget=4000, netem=LOSSY)
    rig.world.teleport(monster_ids(rig), HERE)
    findings = rig.start_audit()
    rig.run(4)
    assert len(rig.held_ids()) >= MIN_NEAREST
    assert findings.fewest_in_view is not None, "no sample was scored"
    assert (findings.ghosts, findings.missing) == (0, 0)


def test_a_partial_keyframe_is_not_taken_for_a_whole_one_that_was_lost():
    rig = Rig(scenario_with(0, speed=0))
    rig.world.spawn("minion", np.random.default_rng(1).uniform(130, 150, (900, 2)))
    rig.join(spectate=(140, 140), radius=8, budget=8000)
    rig.send_states["tokens"] = 0  # so that it must save up for the keyframe
    rig.peers.look(0, (20, 20), None)
    rig.run(0.3)
    rig.peers.look(0, (140, 140), None)
    rig.send_states["tokens"] = 0

    def is_partial():
        return rig.server.sender.subscriptions_of(rig.slot())["is_partial"].any()

    rig.run_until(is_partial, 1)
    rig.run(0.2)
    rig.set_link(CUT, up=False)
    rig.send_states["tokens"] = rig.send_states["bucket_bytes"]
    rig.run_until(lambda: not is_partial(), 0.2)
    rig.send_states["repair_tokens"] = -4000  # so that a keep-alive overtakes the repair
    rig.set_link("")
    rig.run_until(lambda: len(rig.held_ids()) == 900, 6)
    assert rig.total("checksum_failures") == 0
