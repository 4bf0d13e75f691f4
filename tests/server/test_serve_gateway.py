"""`hordegrid gateway URL`, with real processes and sockets."""

import asyncio
import contextlib
import signal
import socket
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from hordegrid.netcode.transport import read_token
from hordegrid.server import serve_gateway
from hordegrid.server.gateway import discovery
from hordegrid.server.gateway.core import RefusedError
from hordegrid.server.gateway_link.sockets import key_fingerprint
from hordegrid.server.host.settings import GatewaySettings, SettingsError
from tests.failover_trials import kill_in_namespaces
from tests.processes import assert_one_message, hordegrid
from tests.real_gateways import (
    ADMIN_TOKEN,
    AUTHORIZED,
    SECRETS,
    Players,
    check_failover,
    gateway,
    gateways_up,
    listening,
    world,
)
from tests.waiting import wait_until

KEY = bytes.fromhex(SECRETS["HORDEGRID_KEY"])


@pytest.fixture(scope="module")
def shared():
    """A plain server and two gateways. The last test that uses `deployment` ends those."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(world())
        processes = [stack.enter_context(gateway(server.url)) for _ in range(2)]
        gateways = list(map(listening, processes))
        yield SimpleNamespace(server=server, gateways=gateways, stack=stack)


@pytest.fixture
def deployment(shared):
    idle = {each.udp: 0 for each in shared.gateways}
    wait_until(lambda: gateways_up(shared.server) == idle, 240)
    return shared


def token_addresses(server):
    status, token = server.request("/v1/token", b"{}", **AUTHORIZED)
    assert status == 200, token
    return list(read_token(token).addresses)


def test_a_stalled_gateway_holds_up_nobody_and_gets_the_next_client(deployment):
    server, (stalled, other) = deployment.server, deployment.gateways
    with Players(server.url, 4) as players:
        assert gateways_up(server) == {stalled.udp: 2, other.udp: 2}
        try:
            stall = lambda: stalled.process.send_signal(signal.SIGSTOP)  # noqa: E731
            check_failover(server, players, stalled.udp, stall)
            assert gateways_up(server) == {other.udp: 4}
        finally:
            stalled.process.send_signal(signal.SIGCONT)
        wait_until(lambda: gateways_up(server) == {stalled.udp: 0, other.udp: 4})
        with Players(server.url, 2):
            assert gateways_up(server) == {stalled.udp: 2, other.udp: 4}
        players.check_playing()


def test_gateways_attach_again_to_a_restarted_world(deployment):
    def statuses(path):
        return [each.request(path)[0] for each in deployment.gateways]

    assert statuses("/readyz") == [200, 200]
    deployment.server.process.kill()
    wait_until(lambda: statuses("/readyz") == [503, 503])
    assert statuses("/healthz") == [200, 200]
    same_port = f"--http-port={URL(deployment.server.url).port}"
    deployment.server = server = deployment.stack.enter_context(world(same_port))
    wait_until(lambda: statuses("/readyz") == [200, 200] and len(gateways_up(server)) == 2)
    with Players(server.url, 2):
        assert gateways_up(server) == {each.udp: 1 for each in deployment.gateways}


def test_sigterm_moves_the_clients_and_the_last_gateway_tells_them_why(deployment):
    server, (first, last) = deployment.server, deployment.gateways
    with Players(server.url, 2) as players:
        check_failover(server, players, first.udp, first.process.terminate)
        assert first.process.wait(30) == 0
        last.process.send_signal(signal.SIGINT)
        wait_until(lambda: all(players.each(lambda client: client.close_reason)))
        assert set(players.each(lambda c: c.close_reason)) == {"the gateway is shutting down"}
        assert last.process.wait(30) == 0
    assert token_addresses(server) == [server.udp]


def test_another_grid_is_refused_with_one_message(shared):
    checksum = shared.server.json("/v1/info", **AUTHORIZED)["grid_checksum"]
    flags = "--port=0", f"--grid-checksum={checksum ^ 1}"
    result = hordegrid("gateway", shared.server.url, *flags, **SECRETS)
    assert_one_message(result, 1, "refused", f"the world's checksum is {checksum}")


@pytest.mark.parametrize(
    ("path", "changes", "version", "cause"),
    [
        ("", {"key": bytes(32)}, 0, "the same HORDEGRID_KEY"),
        ("", {"admin_token": None}, 0, "needs its admin token"),
        ("", {}, 1, "run the same release"),
        ("/elsewhere", {}, 0, "no route for gateways"),
    ],
)
def test_a_gateway_that_could_never_attach_is_told_why(
    shared, monkeypatch, path, changes, version, cause
):
    monkeypatch.setattr(discovery, "LINK_VERSION", discovery.LINK_VERSION + version)
    given = {"key": KEY, "admin_token": ADMIN_TOKEN} | changes
    with pytest.raises(RefusedError, match=cause):
        run_until(lambda: False, GatewaySettings(url=shared.server.url + path, port=0, **given))


def test_a_link_that_does_not_answer_is_named(monkeypatch, caplog):
    async def control_plane(request):
        link = {"version": discovery.LINK_VERSION, "port": port, "time_scale": 1}
        return web.json_response(link | {"key_fingerprint": key_fingerprint(KEY)})

    async def attach():
        async with RawTestServer(control_plane) as server:
            settings = GatewaySettings(url=str(server.make_url("")), port=0, key=KEY)
            await serve_until(lambda: "--link-port" in caplog.text, settings)

    monkeypatch.setattr(serve_gateway, "_LINK_PATIENCE_S", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        asyncio.run(attach())
    assert f"its link, on TCP 127.0.0.1:{port}, does not answer" in caplog.text


def run_until(is_done, settings):
    asyncio.run(serve_until(is_done, settings))


async def serve_until(is_done, settings):
    stop = asyncio.Event()
    running = asyncio.create_task(serve_gateway.run_gateway(settings, stop))
    async with asyncio.timeout(60):
        while not (is_done() or running.done()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    stop.set()
    await running


def test_a_remote_world_is_not_told_to_send_clients_to_loopback():
    remote = {"url": "http://10.0.0.1:8080", "key": KEY}
    with pytest.raises(SettingsError, match="give --host or --public-address"):
        GatewaySettings(**remote)
    GatewaySettings(**remote, host="10.0.0.2")
    GatewaySettings(**remote, public_address=("127.0.0.1", 40001))


def test_clients_fail_over_between_network_namespaces():
    kill_in_namespaces(players=4)
