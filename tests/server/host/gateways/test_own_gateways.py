"""`serve --gateways N`, with real processes and sockets."""

import socket

import psutil

from tests.processes import assert_one_message, hordegrid
from tests.real_gateways import (
    SCENARIO,
    SECRETS,
    Players,
    check_failover,
    gateways_up,
    has_ended,
    process_at,
    world,
)
from tests.waiting import wait_until


def test_a_killed_gateway_is_restarted_and_a_shutdown_tells_the_clients_why():
    with world("--gateways=2") as server, Players(server.url, 4) as players:
        victim = process_at(server.udp, server.process.pid)
        assert not any(secret in " ".join(victim.cmdline()) for secret in SECRETS.values())
        check_failover(server, players, server.udp, victim.kill)
        wait_until(lambda: sorted(gateways_up(server).values()) == [0, 4])
        gateways = psutil.Process(server.process.pid).children()
        server.process.terminate()
        wait_until(lambda: all(players.each(lambda client: client.close_reason)))
        assert set(players.each(lambda c: c.close_reason)) == {"the server is shutting down"}
        errors = server.process.communicate()[1]
    assert (server.process.returncode, list(map(has_ended, gateways))) == (0, [True, True])
    assert errors.count("gateway 0 has stopped") + errors.count("gateway 1 has stopped") == 1


def test_a_gateway_does_not_outlive_a_killed_server():
    with world("--gateways=1") as server:
        own = process_at(server.udp, server.process.pid)
    wait_until(lambda: has_ended(own))


def test_a_port_in_use_stops_the_server_with_one_message():
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        result = hordegrid("serve", SCENARIO, "--gateways=1", f"--port={port}", "--http-port=0")
    assert_one_message(result, 1, "gateway 0", f"cannot listen on UDP 127.0.0.1:{port}")
    assert (result.stdout, result.stderr.count("cannot listen")) == ("", 1)
