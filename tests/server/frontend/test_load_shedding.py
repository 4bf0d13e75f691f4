"""An overloaded server gives each client less, keeps its replica right, and recovers."""

import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.report.model import blank_report, overlaid
from hordegrid.report.verdict import judge
from hordegrid.server.clock import Timing
from hordegrid.server.frontend.load_shedding import LEVELS, OVERLOADED, LoadShedder
from hordegrid.server.telemetry.measurement import Measurement
from tests.rig import DELAYED, LOSSY, Rig, scenario_with, small_battlefield
from tests.server.arena import arena_scenario

TOP = len(LEVELS) - 1


def levels_under(shedder, world_ms, sending_ms, duration_s):
    """Sending has a fixed cost for each pass, and one that follows the view's area."""
    numbers = []
    for _ in range(round(duration_s * 60)):
        level = shedder.level
        sending_s = sending_ms / 1000 * (0.5 / level.frame_periods + 0.5 * level.view_share**2)
        shedder.note_tick(world_ms / 1000 + sending_s, sending_s)
        numbers.append(shedder.number)
    return numbers


@pytest.mark.parametrize(("sending_ms", "number"), [(9, 0), (12, 1), (17, 2), (26, 3), (300, TOP)])
def test_it_sheds_just_enough_stays_there_and_recovers(sending_ms, number):
    shedder = LoadShedder(60, 3)
    assert set(levels_under(shedder, 5, sending_ms, 60)[300:]) == {number}
    assert levels_under(shedder, 5, 1, 10)[-1] == 0


def test_it_recovers_in_a_world_that_fills_most_of_the_tick_by_itself():
    shedder = LoadShedder(60, 3)
    assert levels_under(shedder, 16, 3, 5)[-1] == TOP
    assert set(levels_under(shedder, 13.2, 1.5, 90)[-1200:]) == {0}


def test_a_slow_world_or_a_stalled_host_is_no_reason_to_send_less():
    shedder = LoadShedder(60, 3)
    assert set(levels_under(shedder, 30, 1, 10)) == {0}
    for _ in range(20):
        shedder.note_tick(2.0, 2.0)
        assert set(levels_under(shedder, 4, 4, 0.2)) == {0}


@pytest.mark.parametrize(
    ("tick_rate", "period_ticks", "periods"), [(60, 3, 4), (10, 1, 2), (10, 5, 1)]
)
def test_a_frame_never_lasts_long_enough_to_look_like_an_outage(tick_rate, period_ticks, periods):
    shedder = LoadShedder(tick_rate, period_ticks)
    for _ in range(1000):
        shedder.note_tick(1.0, 1.0)
    assert (shedder.number, shedder.level.frame_periods) == (TOP, periods)


@pytest.mark.parametrize("number", range(1, TOP + 1))
def test_clients_of_both_protocols_get_fewer_packets_and_no_fault(number):
    rig, level = Rig(small_battlefield(), clients=12, netem=DELAYED), LEVELS[number]
    for peer in range(12):
        rig.connect(peer, spectate=(200, 200), is_observed=False, max_protocol=1 + peer % 2)
    rig.run(1.5)
    rig.shed_to(number)
    rig.run(1)
    findings, payloads = rig.start_audit(), rig.tap_payloads()
    passes = set()
    for _ in range(240):
        payloads.clear()
        rig.step()
        passes |= {(to, rig.world.tick) for to, payload in payloads if payload[0] == 1}
    assert len(passes) == pytest.approx(12 * 80 / level.frame_periods, abs=12)
    assert set(rig.replicas.states["granted"]) == {int(32 * 1024 * level.view_share)}
    clock_errors = [
        rig.replicas.server_tick(peer, rig.now_s) - rig.world.tick for peer in range(12)
    ]
    assert max(map(abs, clock_errors)) < 2
    assert findings.observations > 1000
    assert findings.ghosts + findings.missing == 0
    assert findings.update_age_ms.summary()["max"] < 110 + 100 * level.frame_periods

    rig.set_link(LOSSY)
    rig.run(2)
    rig.shed_to(0)
    rig.set_link("")
    rig.run(1)
    rig.run_until(lambda: all(map(rig.is_in_sync, range(12))), 2)
    assert set(rig.replicas.states["granted"]) == {32 * 1024}
    assert rig.total("checksum_failures") + rig.total("timeouts_in_view") == 0


@pytest.mark.parametrize("number", [0, 1, TOP])
def test_a_death_on_any_tick_is_told_as_one(number):
    rig = Rig(scenario_with(25, size=32, speed=0))
    rig.join(spectate=(16, 16))
    rig.world.hide(24)
    rig.shed_to(number)
    rig.run(1)
    rig.events()
    for entity in range(24):
        rig.world.damage(entity, 100)
        rig.step()
    rig.run(0.5)
    assert {each for each in rig.events() if each[1] not in ("hit", "arrived")} == {
        (n, "died") for n in range(24)
    }


def test_terrain_still_gets_the_budget_that_entities_leave():
    rig = Rig(scenario_with(1000, size=128))
    rig.join(spectate=(64, 64), budget=16_000)
    rig.shed_to(3)
    rig.run(3)
    spare_bytes = 0
    for _ in range(180):
        rig.step()
        spare_bytes += rig.server.sender.take_spare_bytes(rig.slot(), 1000)
    assert 0.8 < spare_bytes / (3 * 16_000) < 1


def test_fewer_join_in_a_tick_while_the_server_is_busy():
    joined = []
    for work_s in (0.002, 0.012):
        rig = Rig(small_battlefield(), clients=30)
        for _ in range(15):
            rig.server.shed_load(work_s, {"send": 0.001})
        for peer in range(30):
            rig.connect(peer)
        rig.run_until(lambda rig=rig: rig.world.players, 1)
        joined.append(len(rig.world.players))
    assert joined == [8, 2]


def test_no_keep_alive_is_sent_between_the_rarer_broadcasts():
    rig = Rig(scenario_with(5))
    rig.join()
    rig.shed_to(TOP)
    rig.run(1)
    before = rig.server.transport.totals()["packets_sent"]
    rig.run(12)
    assert rig.server.transport.totals()["packets_sent"] - before == 12 * 5


def test_every_player_still_gets_its_movement_notices():
    rig = Rig(arena_scenario(), clients=12)
    rig.join_bots()
    rig.shed_to(TOP)
    rig.run(0.5)
    rig.world.stun([player.id for player in rig.world.players.values()], 2.0)
    last_tick = rig.world.tick + 120
    rig.run(0.5)
    baselines = rig.replicas.states["baseline"]
    assert set(baselines["tick"] + baselines["status"]["stunned_until"]) == {last_tick}


def test_joins_are_refused_with_a_reason_but_a_takeover_is_not_and_the_verdict_says_so():
    rig = Rig(small_battlefield(), clients=3)
    core = rig.server
    measurement = Measurement(core, 0.0)
    rig.join(0, client_id=7)
    rig.shed_to(TOP)
    rig.connect(1)
    rig.join(2, client_id=7)
    rig.run(0.2)
    refused = rig.peers.peers[1]
    assert (refused.status, refused.close_reason, refused.may_return) == (
        Status.CLOSED,
        OVERLOADED,
        True,
    )

    measurement.add(Timing(0, 0, 0, 0, 0, 0), {})
    report = overlaid(blank_report(), measurement.figures(10.0))
    report["settings"]["netem"], report["replication"]["view_granted_share"] = "", 0.3
    report["clients"] |= {"requested": 2, "connected": 2, "dropped": 0, "problems": {}}
    verdict = judge(report, [])
    assert verdict["warnings"] == [
        "the server was overloaded for 100% of the run: it broadcast as seldom as 5 times a second,"
        " and cut views to 30% of their radius, and refused 1 joins",
        "the overload cut the view to 30% of what was asked",
    ]
    assert verdict["levels"][-1]["note"] == "the server shed load"
    rig.shed_to(0)
    rig.join(1)
