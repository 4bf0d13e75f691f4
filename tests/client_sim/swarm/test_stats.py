"""A bot that is welcomed again, as at a failover, starts its replica and its counters afresh."""

from types import SimpleNamespace

import pytest

from hordegrid.client_sim.audit.timeline import Timeline
from hordegrid.client_sim.swarm.stats import WorkerStats
from hordegrid.netcode.link import Netem
from tests.rig import Rig, scenario_with


@pytest.fixture
def rig():
    rig = Rig(scenario_with(500, size=64), clients=2)
    rig.join_bots()
    rig.start_audit()
    rig.run(1)
    return rig


def welcome_again(rig):
    client_id = rig.peers.peers[0].welcome.client_id
    rig.peers.disconnect(0)
    rig.connect(0, client_id=client_id)
    # The worker does this after each poll, so no window meets the new replica.
    audit, rig.audit = rig.audit, None
    rig.run_until(lambda: rig.peers.peers[0].welcome, 5)
    audit.end_failed_over(rig.now_s)
    rig.audit = audit


def test_the_totals_keep_what_was_counted_before(rig):
    def counters():
        received = rig.peers.transport.connections["packets_received"]
        return received.astype(int), rig.replicas.states["records_applied"].astype(int)

    timeline = Timeline(rig.peers, Netem(), print)
    stats, at_start = (
        WorkerStats(rig.peers, SimpleNamespace(shed=0), rig.audit, timeline),
        counters(),
    )
    rig.run(1)
    stats.read_counters()
    at_failover = counters()
    welcome_again(rig)
    stats.read_counters()
    rig.run(3)
    counts = stats.to_message()["counts"]
    names = "packets_received", "records_applied"
    for name, start, lost, end in zip(names, at_start, at_failover, counters(), strict=True):
        assert counts[name] == end.sum() + lost[0] - start.sum(), name
    assert counts["packets_numbered"] == pytest.approx(counts["packets_received"], rel=0.05)


def test_its_audit_window_ends_and_no_other(rig):
    assert {window.peer for window in rig.audit.windows.values()} == {0, 1}
    welcome_again(rig)
    assert [window.peer for window in rig.audit.windows.values()] == [1]
    rig.run(2)
    assert len(rig.audit.windows) == 2
    assert rig.audit.findings.missing == 0 < rig.audit.findings.observations
