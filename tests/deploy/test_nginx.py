"""The example proxy, run by the real nginx in front of a real server."""

import contextlib
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from yarl import URL

from tests.waiting import wait_until
from tests.web_players import RawSocket, WebPlayer, make_certificate, web_server

EXAMPLE = Path(__file__).parents[2] / "deploy/nginx/hordegrid.conf"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextlib.contextmanager
def nginx(folder, upstream):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    example = (
        EXAMPLE.read_text()
        .replace("listen 443", f"listen 127.0.0.1:{address[1]}")
        .replace("127.0.0.1:8000", URL(upstream).authority)
        .replace("/etc/ssl/private", str(folder))
        .replace("/etc/ssl", str(folder))
    )
    paths = "".join(f"{name}_temp_path {folder}/{name};" for name in TEMPORARY)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f" http {{ access_log off; {paths}\n{example} }}"
    )

    def is_listening():
        assert process.poll() is None
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_until(is_listening)
            yield f"127.0.0.1:{address[1]}"
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_a_page_plays_through_nginx_and_cannot_forge_its_address(tmp_path):
    make_certificate(tmp_path, "play.example.com")
    tls = ssl.create_default_context(cafile=tmp_path / "play.example.com.crt")
    with (
        web_server("--web-proxy=127.0.0.1", "--web-per-address=1") as server,
        nginx(tmp_path, server.url) as proxy,
    ):
        url = f"wss://{proxy}/play"
        with WebPlayer(url, server.token(), tls=tls, Origin=f"https://{proxy}") as player:
            player.until_state_arrives()
            with RawSocket(url, tls, X_Forwarded_For="192.0.2.1") as second:
                assert second.wait_for_close()[0] == 1013
