"""Impairment at the server's own socket."""

import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.link import Netem
from tests.rig import CUT, Rig, scenario_with

MIDDLE = (128, 128)


@pytest.fixture
def rig():
    rig = Rig(scenario_with(monsters=2000), clients=3)
    for peer in (0, 1):
        rig.join(peer, spectate=MIDDLE)
    rig.run(0.5)
    return rig


def packets_received(rig, peer):
    """At the client, and from it at the server."""
    ends = rig.peers.transport.connections[peer], rig.server.transport.connections[rig.slot(peer)]
    return [int(end["packets_received"]) for end in ends]


def test_one_clients_link_is_cut_both_ways_and_recovers(rig):
    rig.server.links.set_netem(rig.slot(1), Netem.parse(CUT))
    rig.step()
    before = packets_received(rig, 1)
    rig.run(1.5)
    assert packets_received(rig, 1) == before
    assert not rig.held_ids(1)
    rig.run_until(lambda: rig.is_in_sync(0), 0.1)

    rig.server.links.set_netem(rig.slot(1), Netem())
    rig.run_until(lambda: rig.is_in_sync(1), 2)
    assert rig.held_ids(1)


def test_delay_applies_each_way(rig):
    rig.server.links.set_netem(rig.slot(0), Netem.parse("delay 100ms"))
    rig.run(8)
    delayed_s, clean_s = (rig.server.sender.rtt_s(rig.slot(p)) for p in (0, 1))
    assert delayed_s - clean_s == pytest.approx(0.2, abs=0.04)


def test_what_is_in_flight_arrives_after_the_link_is_cleared(rig):
    links = rig.server.links
    links.set_netem(rig.slot(0), Netem.parse("delay 300ms"))
    rig.run(0.5)
    links.set_netem(rig.slot(0), Netem())
    rig.run(1)
    heard = rig.peers.transport.connections[0]
    assert heard["packets_received"] == heard["newest_sequence"] - heard["first_sequence"] + 1


def test_a_newcomer_gets_the_usual_link_and_not_its_slots_last(rig):
    links, slot = rig.server.links, rig.slot(1)
    links.set_netem(slot, Netem.parse("delay 20ms"))
    rig.peers.disconnect(1)
    rig.run_until(lambda: len(rig.server.sessions) == 1, 1)
    assert links.impaired == links.changed_at == {}

    links.usual = Netem.parse("loss 10%")
    rig.join(2, spectate=MIDDLE)
    assert (rig.status(2), links.impaired) == (Status.JOINED, {slot: links.usual})
