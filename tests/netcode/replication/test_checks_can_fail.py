"""Each safeguard, shown catching the fault that it is there for."""

import numpy as np
import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.replication.receive.replica import GONE, HELD
from hordegrid.netcode.replication.wire.grid import Grid
from tests.rig import CUT, LOSSY, Rig, scenario_with, small_battlefield


@pytest.mark.parametrize("speed", [0, 3.2])
@pytest.mark.parametrize(("column", "damage"), [("x", 5000), ("vy", 1), ("state", GONE - HELD)])
def test_the_cell_checksum_finds_and_repairs_a_damaged_replica(speed, column, damage):
    rig = Rig(scenario_with(3000, speed=speed))
    rig.join(spectate=(128, 128))
    rig.run(1)
    assert rig.total("checksum_failures") == 0

    entities = rig.replicas[0].entities
    slots = np.flatnonzero(entities["state"] == HELD)[:20]
    entities[column][slots] = entities[column][slots].astype(int) + damage
    assert rig.replica_of() != rig.published_for()
    rig.run(2)
    failures = rig.total("checksum_failures")
    assert failures > 0
    rig.run_until(rig.is_in_sync, 0.1)
    rig.run(2)
    assert rig.total("checksum_failures") == failures


@pytest.mark.parametrize("repair", [True, False])
def test_the_audit_reports_ghosts_when_repair_is_off_and_only_then(repair):
    rig = Rig(small_battlefield(repair=repair), clients=4, netem=LOSSY)
    rig.join_bots()
    findings = rig.start_audit()
    rig.run(8)
    rig.audit.close(rig.now_s)
    age_ms = findings.update_age_ms.summary()["p99"]
    assert findings.observations > 40_000
    if repair:
        assert (findings.ghosts, findings.missing, age_ms < 600) == (0, 0, True)
    else:
        assert (findings.ghosts > 100, findings.missing > 100, age_ms > 600) == (True, True, True)


@pytest.mark.parametrize("speed", [0, 3.2])
def test_entities_time_out_a_second_after_the_link_is_cut_and_come_back_with_it(speed):
    rig = Rig(scenario_with(3000, speed=speed))
    rig.join(spectate=(128, 128))
    rig.run(1)
    rig.set_link(CUT)
    held = rig.held_ids()
    rig.events()

    rig.run(0.75)
    assert (rig.held_ids(), rig.events()) == (held, [])
    rig.run(0.35)
    assert sorted(rig.events()) == sorted((entity, "timeout") for entity in held)
    assert rig.total("timeouts_in_view") > 0

    rig.run(3)
    rig.set_link("")
    rig.run_until(rig.is_in_sync, 2)
    assert len(rig.held_ids()) > 0.9 * len(held)
    assert (rig.status(), rig.total("checksum_failures")) == (Status.JOINED, 0)


def test_a_client_that_pins_another_grid_is_refused_with_both_checksums():
    rig = Rig(scenario_with(10), netem=LOSSY)
    other = Grid(256, 256, sync_cell=16)
    rig.connect(grid=other)
    rig.run_until(lambda: rig.status() == Status.CLOSED, 10)
    reason = rig.peers.peers[0].close_reason
    assert str(other.checksum) in reason
    assert str(Grid(256, 256).checksum) in reason

    rig.run_until(lambda: not rig.server.sessions, 5)
    rig.join(grid=Grid(256, 256))


def test_a_heartbeat_with_another_checksum_ends_the_connection():
    rig = Rig(scenario_with(10))
    rig.join(max_protocol=1)
    rig.run(1)
    rig.server.sessions._checksum += 1
    assert rig.run_until(lambda: rig.status() == Status.CLOSED, 11) > 8
    assert "the grids differ" in rig.peers.peers[0].close_reason


def test_a_grid_that_cannot_be_used_is_named(monkeypatch):
    unusable = Grid(9, 9).to_message() | {"fields": [["a", float("inf")]]}
    monkeypatch.setattr(Grid, "to_message", lambda grid: unusable)
    rig = Rig(scenario_with())
    rig.connect()
    rig.run_until(lambda: rig.status() == Status.CLOSED, 3)
    assert "the server's grid cannot be used" in rig.peers.peers[0].close_reason


def test_what_a_client_holds_beyond_its_view_does_not_dilute_the_wrong_share():
    rig = Rig(scenario_with(speed=0))
    rig.world.spawn("minion", [(128, 128)] * 10 + [(150, 150)] * 90)
    rig.join(spectate=(129, 129), radius=8)
    findings = rig.start_audit()
    rig.run(2)
    assert len(rig.held_ids()) == 100
    assert findings.observations == findings.position_error_m.summary()["count"] > 0


def test_a_late_record_of_a_cell_that_the_view_has_left_is_aged_until_it_arrives():
    rig = Rig(scenario_with(speed=0, size=512), netem="delay 50ms")
    rig.join(spectate=(50, 50), is_observed=False)
    findings = rig.start_audit()
    rig.run(1)
    rig.set_link(CUT, up=False)
    rig.world.spawn("minion", [(50, 50)])
    rig.peers.look(0, (400, 400), None)
    rig.run(0.05)
    rig.run_until(lambda: rig.server.sender.views["x"][0] == 400 * 1024, 0.2)
    rig.set_link("delay 50ms")
    rig.run(3)
    rig.audit.close(rig.now_s)
    ages_ms = findings.update_age_ms.summary()
    assert ages_ms["count"] == 1
    assert 150 < ages_ms["max"] < 600
