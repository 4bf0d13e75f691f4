"""Paths that silently drop large datagrams."""

import numpy as np
import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.replication.send.encoding.blocks import MAX_BLOCK_BYTES
from hordegrid.netcode.replication.send.path_mtu import BASE_PACKET_BYTES, FULL_PACKET_BYTES
from hordegrid.netcode.replication.send.sender import MTU_TOO_SMALL
from hordegrid.server import Game
from tests.rig import CUT, DELAYED, LOSSY, Rig, scenario_with

IP_AND_UDP_BYTES = 28


class MtuRig(Rig):
    """A spectator of a crowd, behind a path whose MTU applies in both directions."""

    def __init__(self, netem, monsters=8000, **options):
        super().__init__(scenario_with(monsters, size=128), netem=netem, **options)
        self.mtu, self.dropped = 1500, {self.down: 0, self.up: 0}
        for link in self.dropped:
            link.push = self._with_mtu(link, link.push)

    def _with_mtu(self, link, push):
        def push_what_fits(batch, now_s):
            sizes = batch.envelopes["size"][: batch.fill[0]]
            is_too_large = sizes + IP_AND_UDP_BYTES > self.mtu
            self.dropped[link] += int(is_too_large.sum())
            sizes[is_too_large] = 0
            push(batch, now_s)

        return push_what_fits

    def watch(self, **options):
        self.join(spectate=(64, 64), **options)
        return self

    @property
    def packet_bytes(self):
        return self.server.sessions.figures_of(self.slot(), self.now_s)["packet_bytes"]

    def assert_sees_its_whole_view(self):
        findings = self.start_audit()
        self.run(2)
        assert self.replicas.states["granted"][0] == 32 * 1024
        assert findings.observations > 3000
        assert (findings.missing, findings.ghosts, self.total("checksum_failures")) == (0, 0, 0)


@pytest.mark.parametrize("netem", [DELAYED, LOSSY])
@pytest.mark.parametrize(("mtu", "packet_bytes"), [(1200, 1088), (1000, 896), (576, 496)])
def test_packets_shrink_to_fit_and_grow_again_with_the_path(mtu, packet_bytes, netem):
    rig = MtuRig(netem).watch()
    rig.run(1)
    rig.mtu = mtu
    # On a lossy link the black hole looks like bursts too, and packets are then small for a while.
    for _ in range(1 if netem == DELAYED else 5):
        rig.peers.look(0, (20, 20), None)  # for keyframes, which fill packets
        rig.run(0.5)
        rig.peers.look(0, (64, 64), None)
        rig.run(3.5)
    assert rig.packet_bytes == packet_bytes
    dropped, rebuilt = rig.dropped[rig.down], rig.total("packets_rebuilt")
    rig.assert_sees_its_whole_view()
    assert rig.dropped[rig.down] - dropped <= 3, "more than probes were too large"
    assert netem == DELAYED or rig.total("packets_rebuilt") > rebuilt + 5
    assert rig.status() == Status.JOINED
    rig.mtu = 1500
    rig.run_until(lambda: rig.packet_bytes == FULL_PACKET_BYTES, 6)


def test_a_path_that_is_narrow_from_the_first_state_packet():
    rig = MtuRig(DELAYED)
    rig.connect(spectate=(64, 64))
    rig.run_until(lambda: rig.server.sessions, 2)  # netcode's own request has 1,078 bytes
    rig.mtu = 576
    rig.run(3)
    rig.assert_sees_its_whole_view()


def test_a_path_too_narrow_for_the_handshake_is_named_as_a_cause():
    rig = MtuRig(DELAYED, monsters=0)
    rig.mtu, rig.timeout_s = 1000, 2
    rig.connect()
    rig.run_until(lambda: rig.status() != Status.JOINING, 3)
    assert "drop datagrams of 1,078 bytes" in rig.peers.peers[0].close_reason


@pytest.mark.parametrize("loss", ["loss 50%", "loss gemodel 3% 17%"])
def test_plain_loss_keeps_full_packets_nearly_always(loss):
    rig = MtuRig(DELAYED, monsters=3000).watch()
    rig.set_link(f"{DELAYED} {loss}")
    sizes = []
    for _ in range(600):
        rig.run(0.1)
        sizes.append(rig.packet_bytes)
    assert np.mean(np.equal(sizes, FULL_PACKET_BYTES)) > 0.9
    assert rig.status() == Status.JOINED


def test_an_outage_in_one_direction_is_not_taken_for_a_small_mtu():
    rig = MtuRig(DELAYED, monsters=3000).watch()
    rig.run(1)
    rig.set_link(CUT, up=False)
    rig.run(7)
    assert rig.packet_bytes == BASE_PACKET_BYTES
    rig.set_link(DELAYED)
    rig.run_until(lambda: rig.packet_bytes == FULL_PACKET_BYTES, 2)
    assert rig.status() == Status.JOINED


@pytest.mark.parametrize("budget", [8000, 256_000])
def test_a_client_is_told_of_a_path_too_narrow_for_any_fallback(budget):
    rig = MtuRig(LOSSY, monsters=3000).watch(budget=budget)
    rig.run(1)
    rig.mtu = 200
    rig.run_until(lambda: rig.status() != Status.JOINED, 15)
    assert MTU_TOO_SMALL in rig.peers.peers[0].close_reason


def test_records_with_every_field_at_its_longest_fit_the_smallest_packets():
    game = Game()
    names = [f"field_{number}" for number in range(30)]
    for name in names:
        game.field(name)
    rig = MtuRig("", monsters=0, game=game).watch()
    rig.mtu = 576
    draw = np.random.default_rng(1)
    values = {name: draw.choice([2**31 - 1, 2**20], 300) for name in names}
    ids = rig.world.spawn("minion", draw.uniform(60, 68, (300, 2)), **values)
    rig.run(3)
    assert rig.held_ids() == set(ids.tolist())
    arena = rig.server.sender._cache.arena
    assert 250 < arena.parts["size"].max() <= MAX_BLOCK_BYTES


def test_an_ack_packet_spreads_its_keyframe_requests_to_fit():
    rig = Rig(scenario_with(100, size=4096))
    rig.join(spectate=(4000, 4000), radius=370)
    rig.run(1)
    cells, sizes, push = rig.replicas[0].cells, [], rig.up.push
    rig.up.push = lambda batch, now_s: (
        sizes.extend(batch.envelopes["size"][: batch.fill[0]].tolist()),
        push(batch, now_s),
    )
    rig.set_link(CUT, up=False)
    state = rig.replicas.states[0]
    state["packets_end"] += 2000  # as after a long gap, which takes 250 bytes to report
    cells["request_at_s"] = state["request_at_s"] = 0
    rig.run(0.2)
    assert 400 < max(sizes) <= 576 - IP_AND_UDP_BYTES
    assert cells["is_held"].sum() > 128
    assert (cells["request_at_s"][cells["is_held"]] > 0).all()
