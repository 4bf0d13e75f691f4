"""All that a client can do, it can do through a gateway."""

import io
from collections import Counter
from pathlib import Path

import msgpack
import numpy as np
import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.link import Netem
from hordegrid.server import Game
from hordegrid.server.gateway.core import RefusedError
from hordegrid.server.gateway_link import messages
from hordegrid.server.net.admission import TAKEN_OVER
from hordegrid.server.net.gateways.remote_sessions import FULL
from hordegrid.server.replay.recorder import Recorder
from hordegrid.server.replay.verify import replay
from hordegrid.server.telemetry.client_table import ClientTable
from tests.gateway_rig import GatewayRig
from tests.netcode.terrain.terrain_rig import streets
from tests.rig import LOSSY, Rig, scenario_with, small_battlefield
from tests.server.storage.memory_table import MemoryTable

SAMPLE = Path(__file__).parents[1] / "stored/gateway-link-2"


def started(scenario=None, clients=2, netem="", **options):
    return GatewayRig(scenario or scenario_with(100), clients, netem, **options).wait_for_gateways()


def test_tokens_lead_to_the_least_loaded_and_name_the_others():
    rig = started(clients=9, gateways=3)
    assert sorted(rig.token_addresses()) == [each.address for each in rig.gateways]
    rig.run(6)  # That token is never used.
    rig.join_bots()
    assert [len(each.sessions.by_number) for each in rig.up_gateways] == [3, 3, 3]


def test_the_audit_finds_through_gateways_what_it_finds_without():
    def audited(rig):
        for peer in range(4):
            rig.join(peer, spectate=(160 + 20 * peer, 200))
        rig.run(1)
        findings = rig.start_audit(4)
        rig.run(6)
        assert (findings.ghosts, findings.missing, rig.total("checksum_failures")) == (0, 0, 0)
        ages_ms = findings.update_age_ms.summary()
        return findings.observations, ages_ms["count"], ages_ms["mean"]

    expected = audited(Rig(small_battlefield(), 4, LOSSY))
    assert audited(started(small_battlefield(), 4, LOSSY)) == pytest.approx(expected, rel=0.1)


def test_the_audit_sees_a_gateway_that_sends_nothing():
    rig = started(small_battlefield())
    rig.join_bots()
    findings = rig.start_audit(2)
    rig.run(2)
    rig.set_link("loss 100%", up=False)
    rig.run(3)
    assert findings.missing > 100


def test_a_broadcast_crosses_each_link_once_and_last_words_come_before_a_kick():
    rig = started(clients=8)
    rig.join_bots()
    rig.run(1)
    before = sum(each.link_bytes["down"] for each in rig.up_gateways)
    rig.world.broadcast(bytes(100_000))
    rig.step()
    assert 200_000 < sum(each.link_bytes["down"] for each in rig.up_gateways) - before < 220_000
    player = rig.world.players[rig.client(0).player_id]
    player.send("farewell")
    player.kick("enough")
    rig.run(3)
    assert rig.peers.take_messages(0) == [bytes(100_000), "farewell"]
    assert rig.client(0).close_reason == "enough"
    assert rig.peers.take_messages(7) == [bytes(100_000)]


def test_a_world_that_is_behind_on_messages_slows_their_senders_and_loses_none():
    game, heard = Game(), Counter()
    game.on_message(lambda world, player, message: heard.update([message[0]]))
    rig = started(
        clients=40, game=game, scenario=scenario_with(players={"message_bytes_per_second": 10**7})
    )
    rig.join_bots()
    for number in range(40):
        for peer in range(40):
            rig.peers.send(peer, [number, bytes(1000)])
    backlogs = []
    while sum(heard.values()) < 1600:
        assert len(backlogs) < 600
        rig.step()
        backlogs.append(max(len(each.sessions.unhandled) for each in rig.up_gateways))
    assert 256 < max(backlogs) < 500
    assert set(heard.values()) == {40}


def test_one_client_id_has_one_player_whichever_gateway_it_comes_through():
    rig = started(clients=3)
    rig.join(0, client_id=5)
    first = rig.session(0).host
    rig.join(1, client_id=5)
    rig.run(0.5)
    assert rig.session(1).host is not first
    assert (rig.client(0).close_reason, list(rig.world.players)) == (
        TAKEN_OVER,
        [rig.client(1).player_id],
    )


@pytest.mark.parametrize("waits_for_database", [False, True])
def test_a_join_that_a_link_held_up_does_not_oust_a_later_one(waits_for_database):
    rig = started(clients=3, table=MemoryTable() if waits_for_database else None)
    slow, quick = rig.gateways
    slow.up.is_held, rig.token_addresses = True, lambda: [slow.address]
    rig.connect(0, client_id=5)
    rig.run(0.5)
    rig.token_addresses = lambda: [quick.address]
    rig.connect(1, client_id=5)
    rig.run_until(lambda: len(rig.server.admission), 1)
    assert rig.server.admission.welcomed == (not waits_for_database)
    slow.up.is_held = False
    rig.run(1)
    assert [peer.close_reason for peer in rig.peers.peers[:2]] == [TAKEN_OVER, ""]


def test_a_full_world_says_so():
    rig = started(clients=2)
    rig.server.transport.reserve_slot()
    rig.join(0)
    rig.connect(1)
    rig.run(1)
    assert (rig.client(1).close_reason, rig.peers.peers[1].may_return) == (FULL, True)


def test_terrain_follows_a_jump_and_a_changed_wall():
    rig = started(streets(512), 1)
    rig.join()
    player = rig.client().player_id
    rig.run(1)
    rig.world.teleport(player, (900, 900))
    rig.step()
    assert rig.server.sender.views["is_waiting"][rig.slot()]
    assert rig.run_until(lambda: rig.replicas.states["view_x"][0] > 800 << 10, 1) < 0.5
    rig.world.set_blocked(440, 440, np.eye(4, dtype=bool))
    rig.run(1)
    true = rig.server.sim.live_map.terrain.blocked[436:464, 436:464]
    assert (rig.client().terrain.blocked(436, 436, 28, 28) == true).all()


def test_an_operator_sees_and_impairs_a_gateways_client():
    rig = started(clients=1)
    rig.join()
    rig.session().host.set_netem(rig.slot(), Netem.parse("delay 100ms"))
    rig.run(4)
    [row] = ClientTable(rig.server).page(0, 9, rig.now_s)["clients"]
    assert row["gateway"] in ("127.0.0.1:40001", "127.0.0.1:40002")
    assert (row["netem"], row["view"]["granted"]) == ("delay 100ms", 32)
    assert 190 < row["rtt_ms"] < 260


def test_a_recording_through_gateways_and_a_failover_replays(tmp_path):
    rig = GatewayRig(small_battlefield(), 2)
    rig.server.schedule.recorder = recorder = Recorder(tmp_path / "run", rig.server.sim)
    rig.wait_for_gateways().join_bots()
    rig.run(1)
    rig.gateways[0].kill()
    rig.run(3)
    recorder.close()
    assert rig.server.admission.failovers == 1
    assert replay(tmp_path / "run").ticks == rig.world.tick


def test_another_grid_or_version_is_refused_with_a_reason():
    rig = started(gateways=1)
    rig.gateways[0].start(grid_checksum=5)
    with pytest.raises(RefusedError, match=r"the grids differ: the world's checksum is \d+, not 5"):
        rig.run(1)
    rig.gateways[0].start()
    rig.gateways[0].up.send(msgpack.packb([3, "Hello", "of a later release"]), 0)
    with pytest.raises(RefusedError, match="version 2 of the gateway link and the other 3"):
        rig.run(1)


@pytest.mark.parametrize(
    "event",
    [
        ["join", 99, 10**9, 1, b"", {}, 0.0],
        ["join"],
        ["look", 0, 5],
        ["message", 0, b"\xc1"],
        ["status"],
        7,
    ],
)
def test_a_gateway_that_talks_nonsense_is_dropped_and_the_world_goes_on(event):
    rig = started()
    rig.join_bots()
    events = rig.gateway_of(rig.session(0)).core._events
    events._unacked.append(msgpack.packb(event))
    rig.step()
    rig.server.schedule.run_tick(rig.now_s)
    assert (len(rig.up_gateways), len(rig.server.admission)) == (1, 1)
    assert rig.status(1) == Status.JOINED


def test_the_stored_sample_of_the_link_still_attaches_and_serves():
    """It holds all that one gateway was sent, up to a client's welcome and its first frames."""
    rig, sample = GatewayRig(scenario_with(), 1, gateways=1), SAMPLE.read_bytes()
    [gateway], batches = rig.gateways, list(msgpack.Unpacker(io.BytesIO(sample)))
    gateway.core.id = messages.unpack(batches[0]).gateway_id
    for _ in batches:
        gateway.core._events.add("for the sample to acknowledge")
    for packed in batches:
        assert gateway.core.read(packed, 0.0, 0.0)
    frame = gateway.core.service.mirror.frame
    assert gateway.core.is_synced
    assert frame.cells["members"].sum() == 21
    for index in np.flatnonzero(frame.cells["members"]):
        own = frame.records[(frame.records["cell"] == index) & (frame.records["id"] >= 0)]
        assert own["hash"].sum(dtype=np.uint32) == frame.cells["checksum"][index]


def test_a_stored_batch_of_link_version_1_is_refused_with_both_versions():
    stored = SAMPLE.with_name("gateway-link-1").read_bytes()
    with pytest.raises(
        messages.VersionError, match="version 2 of the gateway link and the other 1"
    ):
        messages.unpack(next(msgpack.Unpacker(io.BytesIO(stored))))
