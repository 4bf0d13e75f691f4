"""`serve --web-port`, with real processes and sockets."""

import asyncio
import contextlib
import http.client
import json
import secrets
import signal
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp
import pytest
from yarl import URL

from hordegrid.client_sim.client.core import JoinOptions, Status
from hordegrid.netcode.io.file_limit import make_room_for
from hordegrid.netcode.io.websocket.frames import JOINING_FRAMES
from hordegrid.netcode.transport.tokens import read_token, request_packet
from hordegrid.server.host.settings import SettingsError
from hordegrid.server.host.web_settings import GUEST_IDS, WebSettings
from hordegrid.server.web.connections import tls_context
from hordegrid.server.web.guests import BURST_TOKENS
from hordegrid.server.web.port import SPARE_SOCKETS
from tests.processes import assert_one_message, hordegrid, serving
from tests.real_gateways import AUTHORIZED, SCENARIO, SECRETS, Players
from tests.waiting import wait_until
from tests.web_players import (
    BINARY,
    CLOSE,
    TEXT,
    Frame,
    RawSocket,
    WebPlayer,
    make_certificate,
    web_server,
)

LISTED = "https://listed.test"
PER_ADDRESS = 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    (root := folder / "root/assets").mkdir(parents=True)
    for name in ("root/index.html", "root/assets/game.js", "root/.env", "secret.txt"):
        (folder / name).write_text(name)
    (root / "large.bin").write_bytes(secrets.token_bytes(1 << 20))
    (root / "outside.txt").symlink_to(folder / "secret.txt")
    (root / "game.js.gz").symlink_to(folder / "secret.txt")
    (root / "up").symlink_to(folder)
    for name in ("first", "second"):
        make_certificate(folder, name)
    command = "openssl pkey -in first.key -aes128 -passout pass:word -out locked.key"
    subprocess.run(command.split(), cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    flags = [f"--web-root={folder}/root", f"--web-origin={LISTED}", "--web-guests"]
    flags += ["--max-clients=8", "--web-proxy=127.0.0.1", f"--web-per-address={PER_ADDRESS}"]
    with web_server(*flags) as server:
        yield server
        assert stop(server) == ""


@pytest.fixture(scope="module")
def idlers(server):
    """They wait for their timeouts while the other tests run."""
    with (
        RawSocket(server.url, X_Forwarded_For="192.0.2.99") as upgraded,
        socket.create_connection(address_of(server)) as slow,
    ):
        slow.sendall(b"GET / HTTP/1.1\r\nHost: ")
        yield upgraded, slow


@pytest.fixture(scope="module")
def stalled_reader():
    """So does this check."""
    with ThreadPoolExecutor() as threads:
        yield threads.submit(check_a_stalled_reader)


@pytest.fixture(scope="module", params=["", "1"], ids=["tuned", "portable"])
def secure(request, folder):
    """A crowded world behind TLS, with no guests and no proxy."""
    flags = [f"--web-cert={folder}/first.crt", f"--web-key={folder}/first.key"]
    flags += [f"--web-root={folder}/root", "--web-per-address=2"]
    start = partial(serving, "crowd", "--monsters=3000", **SECRETS)
    with web_server(*flags, start=start, HORDEGRID_PORTABLE=request.param) as server:
        yield server, ssl.create_default_context(cafile=folder / "first.crt")
        assert stop(server) == ""


def stop(server):
    """Return what it complained of."""
    server.control.process.send_signal(signal.SIGTERM)
    errors = server.control.process.communicate(timeout=30)[1].splitlines()
    assert server.control.process.returncode == 0
    return "\n".join(line for line in errors if not line.startswith("compiling"))


def address_of(server):
    return URL(server.url).host, URL(server.url).port


def fetch(server, path, method="GET", tls=None, body=None, **headers):
    """The path goes as it is written."""
    kind = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
    with contextlib.closing(kind(*address_of(server), timeout=30)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def has_closed(tcp):
    tcp.settimeout(60)
    try:
        return tcp.recv(1) == b""
    except ConnectionResetError:
        return True


def test_a_browser_and_a_udp_client_share_the_world(stalled_reader, server, idlers):
    with Players(server.control.url, 1) as udp, WebPlayer(server.url, server.guest()[0]) as web:
        ids = web.peer.welcome.player_id, udp.identities()[0][1]
        web.until_state_arrives()
        web.until(lambda: ids[0] in udp.each(lambda client: client.entities()["id"])[0])
        assert (server.metric("clients"), server.metric("web_clients")) == (2, 1)
        assert web.core.replicas.states["checksum_failures"][0] == 0
    wait_until(lambda: server.metric("web_clients") == 0, 5)


def test_a_dropped_socket_resumes_as_the_same_player(server):
    with WebPlayer(server.url, server.guest()[0]) as player:
        player.until_state_arrives()
        opened = server.metric("connections_total")
        for resumes in (1, 2):
            player.socket.tcp.close()
            player.socket = RawSocket(server.url)
            player.until(lambda: player.peer.resumes >= resumes)  # noqa: B023
            player.until_state_arrives()
        assert player.peer.status == Status.JOINED
        assert server.metric("connections_total") == opened


def test_a_library_client_gets_a_challenge_and_a_clean_close(server):
    async def talk():
        async with aiohttp.ClientSession() as http, http.ws_connect(server.url, compress=15) as ws:
            await ws.send_bytes(request_packet(read_token(server.guest()[0])))
            challenge = await ws.receive_bytes(timeout=30)
            await ws.close()
            return challenge[0] & 15, ws.close_code

    assert asyncio.run(talk()) == (2, 1000)


def test_a_backend_learns_the_url_with_the_token(server):
    with contextlib.closing(http.client.HTTPConnection(URL(server.control.url).authority)) as admin:
        admin.request("POST", "/v1/token", b'{"websocket": true}', AUTHORIZED)
        answer = admin.getresponse()
        with WebPlayer(answer.headers["Hordegrid-Web-Url"], answer.read()):
            pass


def test_a_guest_keeps_its_id_and_is_only_a_player(server):
    token, key = server.guest()
    with WebPlayer(server.url, token) as first:
        client_id = first.peer.welcome.client_id
    assert client_id in GUEST_IDS
    with WebPlayer(server.url, server.guest(key=key)[0], JoinOptions(view_radius=5000)) as again:
        assert again.peer.welcome.client_id == client_id
        assert again.peer.welcome.radius == first.peer.welcome.radius
    with pytest.raises(AssertionError, match="spectat"):
        WebPlayer(server.url, server.guest()[0], JoinOptions(spectate=(1, 1))).__enter__()
    for claim in (b'{"role": "spectator"}', b'{"client_id": 1}', b'{"key": 1}', b"["):
        assert server.http.request("/guest", claim)[0] == 400
    with pytest.raises(AssertionError, match="are the guests"):
        server.token(client_id=client_id)


def test_guest_tokens_are_rate_limited_by_address(server):
    ask = partial(fetch, server, "/guest", "POST")
    answers = [ask(X_Forwarded_For="192.0.2.1") for _ in range(3 * BURST_TOKENS)]
    assert [each[0] for each in answers[:BURST_TOKENS]] == [200] * BURST_TOKENS
    _, body, headers = next(each for each in answers if each[0] == 429)
    assert "try again" in json.loads(body)["error"]
    assert headers["Retry-After"] == "1"
    assert ask(X_Forwarded_For="192.0.2.2")[0] == 200
    assert server.refusals("guest_rate") >= 1


def test_only_allowed_pages_connect_or_get_guest_tokens(server):
    for origin in (LISTED, server.http.url):
        with RawSocket(server.url, Origin=origin) as allowed:
            assert allowed.is_served()
        for method, status in (("OPTIONS", 204), ("POST", 200)):
            answer = fetch(server, "/guest", method, Origin=origin)
            assert (answer[0], answer[2]["Access-Control-Allow-Origin"]) == (status, origin)
    with RawSocket(server.url, Origin="https://other.test") as refused:
        code, reason = refused.wait_for_close()
    assert (code, "--web-origin" in reason) == (1008, True)
    status, _, headers = fetch(server, "/guest", "POST", Origin="https://other.test")
    assert (status, headers["Access-Control-Allow-Origin"]) == (403, None)
    assert server.refusals("origin") == 2


def test_it_offers_nothing_of_the_control_plane(server):
    for path in ("/metrics", "/healthz", "/v1/info", "/v1/entities", "/v1/audit", "/v1/clients"):
        assert fetch(server, path, **AUTHORIZED)[0] == 404
    assert fetch(server, "/v1/token", "POST", **AUTHORIZED)[0] == 405
    assert fetch(server, "/play")[0] == 400
    assert fetch(server, "/guest", "POST", body=bytes(20_000))[0] == 413


def test_it_serves_the_folder_and_nothing_else(server, folder):
    assert fetch(server, "/")[:2] == (200, b"root/index.html")
    status, body, headers = fetch(server, "/assets/game.js?v=1", Accept_Encoding="gzip")
    assert (status, body) == (200, b"root/assets/game.js")
    assert "javascript" in headers["Content-Type"]
    assert fetch(server, "/assets/game.js", If_None_Match=headers["ETag"])[0] == 304
    assert fetch(server, "/assets/large.bin")[1] == (folder / "root/assets/large.bin").read_bytes()
    for path in (
        *("/../secret.txt", "/%2e%2e/secret.txt", "/assets/..%2f..%2fsecret.txt", "/.env"),
        *(f"/{folder}/secret.txt", "/assets/outside.txt", "/assets/up/secret.txt", "/assets/"),
        *("/a%00b", "/%ff", "/" + "a" * 5000),
    ):
        assert fetch(server, path)[0] == 404, path


@pytest.mark.parametrize(
    ("sent", "code", "refusal"),
    [
        ([Frame(BINARY, bytes(100_000))], 1009, "too_large"),
        ([Frame(TEXT, b"hello")], 1003, "malformed"),
        ([Frame(BINARY, b"x").pack(mask=b"")], 1002, "malformed"),
        ([Frame(BINARY, b"junk")] * (JOINING_FRAMES + 1), 1008, "too_fast"),
    ],
    ids=["large", "text", "unmasked", "fast"],
)
def test_a_socket_that_breaks_a_rule_is_told_which(server, sent, code, refusal):
    before = server.refusals(refusal)
    with RawSocket(server.url) as raw:
        raw.send(*sent)
        assert raw.wait_for_close()[0] == code
        assert raw.closed_with[1]
    wait_until(lambda: server.refusals(refusal) == before + 1)


def test_each_address_behind_the_proxy_has_its_own_limit(server):
    with contextlib.ExitStack() as stack:

        def connect(forwarded_for):
            return stack.enter_context(RawSocket(server.url, X_Forwarded_For=forwarded_for))

        held = [connect(f"198.51.100.{forged}, 192.0.2.7") for forged in range(PER_ADDRESS)]
        assert all(each.is_served() for each in held)
        assert connect("192.0.2.7").wait_for_close() == (
            1013,
            "your address has too many connections",
        )
        assert connect("192.0.2.8").is_served()
        held[0].send(Frame(CLOSE, b""))
        assert held[0].wait_for_close() == (1000, "")
        held[0].tcp.close()
        wait_until(lambda: connect("192.0.2.7").is_served())


def test_sockets_are_limited_in_all_and_a_player_outlasts_the_crowd(server):
    make_room_for(2 * SPARE_SOCKETS, "sockets")
    with WebPlayer(server.url, server.guest()[0]) as player, contextlib.ExitStack() as crowd:
        for number in range(SPARE_SOCKETS + 8):
            caller = f"10.0.{number // 256}.{number % 256}"
            last = crowd.enter_context(RawSocket(server.url, X_Forwarded_For=caller))
            if number % 32 == 0:
                player.poll()
        assert last.wait_for_close() == (1013, "the server has too many connections")
        crowd.close()
        player.until(lambda: server.metric("web_sockets") <= 2)
        player.until_state_arrives()


def test_tls_carries_files_and_players_and_survives_plain_text(secure, folder):
    server, tls = secure
    assert server.url.startswith("wss://")
    with socket.create_connection(address_of(server)) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert not plain.recv(1024).startswith(b"HTTP")
    large = (folder / "root/assets/large.bin").read_bytes()
    assert fetch(server, "/assets/large.bin", tls=tls)[1] == large
    status, body, _ = fetch(server, "/guest", "POST", tls)
    assert (status, "--web-guests" in json.loads(body)["error"]) == (404, True)
    with WebPlayer(server.url, server.token(), tls=tls) as player:
        player.until_state_arrives()
    wait_until(lambda: server.metric("clients") == 0, 5)  # sooner than its timeout
    with RawSocket(server.url, tls) as raw:
        raw.send(Frame(BINARY, bytes(100_000)))
        assert raw.wait_for_close()[0] == 1009
    wait_until(lambda: server.refusals("too_large") == 1)


def test_without_a_proxy_the_limits_count_the_real_address(secure):
    server, tls = secure
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(RawSocket(server.url, tls, X_Forwarded_For=f"192.0.2.{number}"))
            for number in range(3)
        ]
        assert [each.is_served() for each in sockets] == [True, True, False]
        idle = [
            stack.enter_context(socket.create_connection(address_of(server))) for _ in range(40)
        ]
        for each in idle:
            each.setblocking(False)

        def is_closed(tcp):
            with contextlib.suppress(BlockingIOError):
                return tcp.recv(1) == b""

        wait_until(lambda: sum(map(bool, map(is_closed, idle))) >= 40 - 32, 5)
    wait_until(lambda: server.metric("web_sockets") == 0)


def test_a_slow_readers_view_shrinks_and_it_gets_no_fec(secure):
    server, tls = secure

    def client():
        return server.control.json("/v1/clients", **AUTHORIZED)["clients"][0]

    with WebPlayer(server.url, server.token(), tls=tls, buffer_bytes=8192) as player:
        player.until_state_arrives()
        player.read_bytes_per_s, until_s = 0, time.perf_counter() + 0.8
        player.until(lambda: time.perf_counter() > until_s)
        assert client()["packet_bytes"] == 1152
        player.read_bytes_per_s = 30_000
        player.until(lambda: client()["view"]["granted"] < 16)
    assert server.metric('parcels_total{fate="parities"}') == 0


def check_a_stalled_reader():
    start = partial(serving, "crowd", "--monsters=3000", **SECRETS)
    with (
        web_server(start=start) as server,
        WebPlayer(server.url, server.token(), buffer_bytes=4096) as stalled,
        WebPlayer(server.url, server.token()) as other,
    ):
        stalled.read_bytes_per_s = 0
        other.until(lambda: stalled.poll() or server.metric("web_dropped_packets_total") > 0)
        other.until_state_arrives()
        other.until(lambda: stalled.poll() or server.refusals("stalled") == 1, 60)
        assert stalled.socket.read() < 150_000  # of the megabyte that it was due
        assert (other.peer.status, other.peer.resumes) == (Status.JOINED, 0)
        server.control.process.send_signal(signal.SIGTERM)
        other.until(lambda: other.peer.status == Status.CLOSED)
        assert other.peer.close_reason == "the server is shutting down"
        assert other.socket.wait_for_close()[0] == 1001


def test_a_stalled_reader_costs_little_holds_up_nobody_and_is_closed(stalled_reader):
    stalled_reader.result()


def test_those_that_never_join_or_finish_a_request_are_closed(server, idlers):
    upgraded, slow = idlers
    code, reason = upgraded.wait_for_close()
    assert (code, "no valid connect token within 10 s" in reason) == (1008, True)
    assert has_closed(slow)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--web-guests", "--web-guests needs --web-port"),
        ("--web-port=0 --web-cert=first.crt", "both --web-cert and --web-key"),
        ("--web-port=0 --web-cert=first.crt --web-key=second.key", "not that of the certificate"),
    ],
)
def test_bad_flags_get_one_message(folder, flags, words):
    result = hordegrid("serve", SCENARIO, "--port=0", "--http-port=0", *flags.split(), cwd=folder)
    assert_one_message(result, 2, words)


@pytest.mark.parametrize(
    ("cert", "key", "words"),
    [
        ("secret.txt", "first.key", "secret.txt holds no certificate"),
        ("first.crt", "first.crt", "first.crt holds no private key"),
        ("first.crt", "locked.key", "locked.key has a password"),
        ("first.crt", "gone.key", "cannot read"),
    ],
)
def test_a_bad_certificate_is_named(folder, cert, key, words):
    with pytest.raises(SettingsError, match=words):
        tls_context(WebSettings(port=0, cert=folder / cert, key=folder / key))


def test_a_taken_port_gets_one_message(server):
    taken = f"--web-port={address_of(server)[1]}"
    result = hordegrid("serve", SCENARIO, "--port=0", "--http-port=0", taken)
    assert_one_message(result, 1, "the web port", "in use")
