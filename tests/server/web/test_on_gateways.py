"""Web ports on gateways, and bots on WebSockets, with real processes and sockets."""

import contextlib
import json
import socket

import pytest
from yarl import URL

from hordegrid.client_sim.client import core
from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.io.udp import format_address, parse_address
from hordegrid.netcode.session.control_messages import FallbackToken, read_control
from hordegrid.netcode.transport import read_token
from hordegrid.netcode.transport.tokens import TOKEN_BYTES
from tests.processes import hordegrid
from tests.real_gateways import AUTHORIZED, SECRETS, gateway, process_at, world
from tests.waiting import wait_until
from tests.web_players import RawSocket, WebPlayer, WebServer, web_server


def two_free_ports():
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", 0)) as first:
            socket.create_server(("127.0.0.1", first.getsockname()[1] + 1)).close()
            return first.getsockname()[1]


def urls_by_address(control):
    listed = control.json("/v1/gateways", **AUTHORIZED)["gateways"]
    return {each["address"]: each["web_url"] for each in listed if each["state"] == "up"}


@pytest.fixture(scope="module")
def first():
    """The first of a world's two gateways."""
    flags = "--gateways=2", f"--web-port={two_free_ports()}", "--web-guests", "--web-per-address=3"
    with web_server(*flags) as server:
        yield server


@pytest.fixture
def second(first):
    return WebServer(first.control, str(URL(first.url).with_port(URL(first.url).port + 1)))


def test_gateway_k_is_at_the_port_plus_k(first):
    ports = sorted(URL(url).port for url in urls_by_address(first.control).values())
    assert ports == [URL(first.url).port, URL(first.url).port + 1]


def test_a_guest_of_one_gateway_is_the_same_player_at_the_other(first, second):
    token, key = first.guest()
    with WebPlayer(second.url, token, Origin=first.http.url) as player:
        player.until_state_arrives()
        player.until(lambda: first.metric("web_clients") == 1)
    with WebPlayer(second.url, second.guest(key=key)[0]) as again:
        assert again.peer.welcome.client_id == player.peer.welcome.client_id


def test_a_gateways_first_refusal_reaches_the_metrics_and_spares_a_measurement(first, second):
    measurement = json.loads(first.control.request("/v1/measurements", b"", **AUTHORIZED)[1])
    with RawSocket(second.url, Origin="http://127.0.0.1:1") as refused:
        assert refused.wait_for_close()[0] == 1008
    wait_until(lambda: first.refusals("origin") == 1)
    assert first.control.json(f"/v1/measurements/{measurement['id']}", **AUTHORIZED)["tick"]


def test_a_swarm_fills_the_web_ports_is_audited_and_says_who_was_refused(first, tmp_path):
    wait_until(lambda: first.metric("web_sockets") == 0)
    flags = "--websocket", "--clients=8", "--duration=1s", f"--json={tmp_path}/report.json"
    result = hordegrid("swarm", first.control.url, *flags, **SECRETS)
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert "6 WebSocket clients" in result.stdout
    assert [each["clients"] for each in report["gateways"]] == [3, 3]
    refusal = "the WebSocket closed: your address has too many connections"
    assert report["clients"]["problems"] == {refusal: 2}
    assert report["replication"]["observations"] > 0
    assert report["replication"]["wrong_share"] == 0


def test_a_browser_fails_over_to_the_url_in_its_fallback(first, second, monkeypatch):
    fallbacks = []

    def keep_fallbacks(message):
        if isinstance(read := read_control(message), FallbackToken):
            fallbacks.append(read)
        return read

    monkeypatch.setattr(core, "read_control", keep_fallbacks)
    wait_until(lambda: first.metric("web_sockets") == 0)
    with WebPlayer(first.url, first.guest()[0]) as player:
        player.until(lambda: fallbacks)
        before, named = player.peer.welcome, fallbacks[-1]
        addresses = read_token(named.token.ljust(TOKEN_BYTES, b"\0")).addresses
        urls = urls_by_address(first.control)
        assert named.urls == [urls[format_address(each)] for each in addresses]
        assert named.urls == [second.url, first.url]
        process_at(addresses[-1], first.control.process.pid).kill()
        player.socket.tcp.close()
        player.socket, player.address = RawSocket(named.urls[0]), addresses[0]
        player.until(lambda: player.peer.failovers or player.peer.status != Status.JOINED)
        assert (player.peer.failovers, player.peer.welcome.player_id) == (1, before.player_id)
        player.until_state_arrives()


def test_a_gateway_of_its_own_gives_the_world_a_web_port():
    public = "--web-url=wss://game.test/{port}/play"
    with world() as control:
        status, body = control.request("/v1/token", b'{"websocket": true}', **AUTHORIZED)
        assert (status, "--web-port" in body.decode()) == (503, True)
        with gateway(control.url, "--web-port=0", public) as process:
            url = [process.stdout.readline() for _ in range(2)][1].split()[-1]
            ((address, listed_url),) = wait_until(lambda: urls_by_address(control)).items()
            server = WebServer(control, f"ws://127.0.0.1:{URL(url).parts[1]}/play")
            token = server.token(websocket=True)
            assert (listed_url, read_token(token).addresses) == (url, (parse_address(address),))
            with WebPlayer(server.url, token) as player:
                player.until_state_arrives()
                process.terminate()
                player.until(lambda: player.peer.status == Status.CLOSED)
                assert player.peer.close_reason == "the gateway is shutting down"
            assert process.wait(30) == 0
            assert "Traceback" not in process.stderr.read()
