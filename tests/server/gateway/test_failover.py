"""When a gateway fails, its clients go on at another as the same players."""

import pytest

from hordegrid.client_sim.client.core import JoinOptions, Status
from hordegrid.netcode.session.control_messages import Hello
from hordegrid.netcode.session.message_log import CONFIRM_EVERY
from hordegrid.netcode.transport.tokens import TOKEN_BYTES
from hordegrid.server import Game
from hordegrid.server.frontend.sessions import Sessions
from hordegrid.server.net.admission import NOTHING_TO_REPLACE
from hordegrid.server.net.gateways.hub import LOST_AFTER_S
from tests.gateway_rig import GatewayRig
from tests.rig import CUT, DELAYED, LOSSY, scenario_with


def playing(netem=DELAYED, gateways=2, linger=0, **options):
    """The world is full, and each gateway has a client."""
    game, log = Game(), []
    for event in ("join", "reconnect", "leave"):
        getattr(game, f"on_{event}")(lambda world, player, event=event: log.append(event))
    game.on_message(lambda world, player, message: player.send(message))
    scenario = scenario_with(300, size=64, players={"linger": linger})
    rig = GatewayRig(scenario, 2, netem, game=game, gateways=gateways).wait_for_gateways()
    rig.join(0, **options)
    rig.join(1)
    rig.run(2)
    rig.log, rig.own, rig.player_id = log, rig.gateway_of(rig.session(0)), rig.client().player_id
    log.clear()
    return rig


def has_moved(rig):
    return rig.peers.peers[0].failovers and rig.player_id in rig.held_ids()


def assert_plays_on(rig):
    rig.run(1)
    start = rig.world.positions(rig.player_id)[0]
    rig.move(*(32 - start))
    rig.peers.send(0, "echo")
    rig.run(1.5)
    assert (rig.client().player_id, rig.peers.take_messages(0)[-1:]) == (rig.player_id, ["echo"])
    assert abs(rig.world.positions(rig.player_id)[0] - start).max() > 1
    assert rig.replayed_events() == rig.held_ids()


FAULTS = {
    "killed": lambda gateway: gateway.kill(),
    "stalled": lambda gateway: setattr(gateway, "is_stalled", True),
    "deaf": lambda gateway: setattr(gateway.down, "is_broken", True),
    "mute": lambda gateway: setattr(gateway.up, "is_broken", True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_its_clients_move_and_the_others_notice_nothing(fault):
    rig = playing(LOSSY)
    rig.events(1)
    FAULTS[fault](rig.own)
    rig.run_until(lambda: has_moved(rig), 3)
    assert_plays_on(rig)
    assert rig.log == []
    assert (rig.peers.peers[1].failovers, rig.replicas.states["timeouts_in_view"][1]) == (0, 0)


def test_a_drained_gateway_serves_its_clients_until_they_have_moved():
    rig = playing()
    rig.own.drain()
    assert rig.run_until(lambda: has_moved(rig), 2) < 0.8
    rig.run_until(lambda: not rig.own.core.connections, 4)
    assert (rig.log, rig.total("timeouts_in_view")) == ([], 0)
    assert rig.own.address not in rig.token_addresses()
    assert_plays_on(rig)


def test_the_clients_of_an_only_gateway_wait_for_it_to_be_restarted():
    rig = playing(gateways=1)
    rig.own.kill()
    rig.run(6)
    rig.own.start()
    rig.run_until(lambda: has_moved(rig), 3)
    assert_plays_on(rig)


@pytest.mark.parametrize("fault", ["killed", "mute"])
def test_a_spectator_keeps_the_view_that_it_had_moved_to(fault):
    rig = playing(spectate=(10, 10))
    rig.peers.look(0, (50, 40), 12)
    rig.run(1)
    FAULTS[fault](rig.own)
    rig.run(3)
    state = rig.replicas.states[0]
    assert rig.peers.peers[0].failovers == 1
    assert (state["view_x"], state["view_y"], state["granted"]) == (50 << 10, 40 << 10, 12 << 10)


@pytest.mark.parametrize("fault", [*FAULTS, "drained"])
def test_messages_are_neither_lost_nor_doubled_and_few_are_kept(fault):
    rig = playing(LOSSY)
    for number in range(150):
        if number == 40:
            FAULTS.get(fault, lambda gateway: gateway.drain())(rig.own)
        rig.peers.send(0, [number, bytes(number * 9)])
        rig.run(0.03)
    rig.run(4)
    assert [number for number, _ in rig.peers.take_messages(0)] == list(range(150))
    assert (rig.peers.peers[0].failovers, rig.log) == (1, [])
    logs = rig.peers.peers[0].message_log, rig.session().message_log
    assert [len(log.kept) for log in logs] == [150 % CONFIRM_EVERY] * 2


def test_the_game_is_told_of_a_failover_that_has_lost_messages():
    rig = playing()
    rig.own.kill()
    for number in range(3):
        rig.world.players[rig.player_id].send([number, bytes(900_000)])
    rig.run_until(lambda: has_moved(rig), 3)
    assert rig.log == ["reconnect"]


@pytest.mark.parametrize("outage", ["link", "world", "short partition"])
def test_a_client_whose_gateway_is_not_lost_stays_and_loses_no_message(outage):
    rig = playing()
    rig.set_link(CUT if outage == "link" else DELAYED, 0)
    rig.is_server_stalled = outage == "world"
    rig.own.down.is_broken = rig.own.up.is_broken = outage == "short partition"
    for number in range(10):
        rig.peers.send(0, number)
        rig.run(0.07 if outage == "short partition" else 0.3)
    rig.set_link(DELAYED)
    rig.is_server_stalled = rig.own.down.is_broken = rig.own.up.is_broken = False
    rig.run(3)
    assert (rig.log, rig.peers.take_messages(0)) == ([], list(range(10)))
    assert rig.total("checksum_failures") == 0


def test_a_fallback_token_does_not_bring_back_a_client_that_was_kicked(monkeypatch):
    sent, send = [], Sessions.send_control
    monkeypatch.setattr(Sessions, "send_control", lambda *args: (sent.append(args[2]), send(*args)))
    rig = playing()
    token = next(each.token for each in sent if each.type == "fallback")
    rig.world.players[rig.player_id].kick("banned")
    rig.run(1)
    rig.own.kill()
    rig.run(2)
    rig.peers.connect(0, token.ljust(TOKEN_BYTES, b"\0"), JoinOptions(), rig.now_s)
    rig.run(1)
    assert (rig.client().close_reason, rig.log) == (NOTHING_TO_REPLACE, ["leave"])


@pytest.mark.parametrize("protocol", [0, -5, 2**40])
def test_a_hello_is_checked_after_a_failover_too(monkeypatch, protocol):
    rig = playing()
    monkeypatch.setattr(JoinOptions, "hello", lambda self: Hello(protocol=protocol))
    rig.own.kill()
    rig.run(3)
    assert rig.status(0) == Status.CLOSED
    assert (rig.log, rig.status(1), len(rig.up_gateways)) == ([], Status.JOINED, 1)


def test_a_player_that_cannot_move_stays_for_the_timeout_and_its_linger():
    rig = playing(linger=2, max_protocol=1)
    rig.own.kill()
    assert rig.run_until(lambda: rig.log, 15) == pytest.approx(LOST_AFTER_S + 2, abs=0.1)
    assert (rig.log, len(rig.server.gateways.attached)) == (["leave"], 1)


def test_gateways_attach_to_a_restarted_world_and_their_clients_are_told():
    rig = playing()
    rig.start_server(rig.world.scenario, 2)
    rig.wait_for_gateways()
    rig.run_until(lambda: rig.status(0) == Status.CLOSED, 3)
    assert rig.peers.peers[0].may_return
    rig.change_port()
    rig.join()
