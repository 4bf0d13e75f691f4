"""What clients get over lossy and congested links. The clock is virtual, so figures are exact."""

import functools
from types import SimpleNamespace

import numpy as np

from tests.rig import DELAYED, LOSSY, Rig, scenario_with

CLIENTS = 4
CONGESTED = f"{DELAYED} rate 256kbit"


def spectating(netem, monsters, clients=CLIENTS):
    """Spectators of a steady world, so that runs on different links are sent the same cells."""
    rig = Rig(scenario_with(monsters, size=128), clients, netem, seed=1)
    for peer in range(clients):
        rig.join(peer, spectate=(50 + 9 * (peer % CLIENTS), 64), is_observed=False)
    return rig


def granted_shares(rig):
    return rig.send_states["granted_radius"] / rig.server.sender.views["radius"]


@functools.cache
def measure(netem, monsters=6000, clients=CLIENTS):
    rig = spectating(netem, monsters, clients)
    rig.run(6)
    findings = rig.start_audit(clients)
    bytes_before, round_trips_s, views = rig.server.transport.totals()["bytes_sent"], [], []
    for _ in range(80):
        rig.run(0.1)
        round_trips_s += rig.send_states["congestion"]["last_rtt_s"].tolist()
        views += granted_shares(rig).tolist()
    assert rig.total("checksum_failures") == rig.total("malformed_packets") == 0
    return SimpleNamespace(
        age_ms=findings.update_age_ms.summary(),
        wrong_share=(findings.ghosts + findings.missing) / findings.observations,
        bytes=rig.server.transport.totals()["bytes_sent"] - bytes_before,
        fec_packets=rig.server.sender.packet_counts["parities"],
        round_trip_s=np.percentile(round_trips_s, 95),
        view=np.mean(views),
        evictions=rig.total("timeouts_in_view"),
        bursty_share=rig.send_states["has_bursts"].mean(),
    )


def test_a_clean_link_pays_nothing():
    assert (measure(DELAYED).fec_packets, measure(DELAYED).view) == (0, 1)


def test_fifteen_percent_loss_keeps_the_clean_links_service_level():
    """With four clients, the p99 would hang on what happens to six packets."""
    lossy = measure(LOSSY, clients=32)
    assert lossy.age_ms["p99"] <= 200
    assert lossy.bytes <= 2.5 * measure(DELAYED, clients=32).bytes
    assert lossy.view == 1
    assert lossy.wrong_share < 0.003 / 100


def test_loss_in_bursts_is_repaired_without_a_round_trip_and_evicts_nothing():
    run = measure(f"{DELAYED} loss gemodel 3% 17%", clients=32)
    assert run.age_ms["p99"] <= 350
    assert (run.view, run.evictions, run.bursty_share > 0.9) == (1, 0, True)
    assert measure(LOSSY, clients=32).bursty_share < 0.1


def test_a_long_first_burst_evicts_nothing():
    """At one datagram a broadcast, it would last for two seconds."""
    rig = Rig(scenario_with(500), netem=DELAYED)
    rig.join(spectate=(128, 128))
    rig.run(2)
    to_lose = [40]

    def lose(batch):
        sizes = batch.envelopes["size"][: min(batch.fill[0], to_lose[0])]
        sizes[:], to_lose[0] = 0, to_lose[0] - len(sizes)

    rig.tamper = lose
    rig.run(3)
    assert (to_lose, rig.total("timeouts_in_view")) == ([0], 0)


def test_losing_half_is_seldom_taken_for_a_congested_link():
    """It is for about one client in twenty, whose first keyframes' repairs fall a second behind."""
    run = measure(f"{DELAYED} loss 50%", clients=32)
    assert run.view > 0.85
    assert run.age_ms["p99"] < 500


def test_a_congested_link_gets_a_smaller_view_that_is_fresh():
    run = measure(CONGESTED, 20_000)
    assert 0.3 < run.view < 0.9
    assert run.round_trip_s < 0.5
    assert run.age_ms["p95"] < 500
    assert run.fec_packets == 0
    assert run.wrong_share < 0.003 / 100


def test_a_congested_link_with_no_queue_is_not_flooded_with_repairs():
    run = measure(f"{CONGESTED} limit 5", 20_000, clients=16)
    assert run.bytes / 16 / 8 < 1.5 * 32_000
    assert run.age_ms["p95"] < 1000


def test_the_view_returns_when_the_link_does():
    rig = spectating(CONGESTED, 20_000)
    rig.run(8)
    assert (granted_shares(rig) < 1).all()
    rig.set_link(DELAYED)
    rig.run_until(lambda: (granted_shares(rig) == 1).all(), 4)


def test_a_longer_route_is_soon_told_from_a_queue():
    rig = spectating(DELAYED, 6000)
    rig.run(2)
    rig.set_link("delay 200ms 10ms")
    rig.run(4)
    assert (rig.send_states["congestion"]["base_rtt_s"] > 0.3).all()
    assert (granted_shares(rig) == 1).all()
