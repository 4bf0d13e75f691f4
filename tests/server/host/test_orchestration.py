"""What a supervisor needs of the server: settings from the environment, and a bounded drain."""

import asyncio
import json
import signal
from datetime import datetime

import click
import psutil
import pytest

from hordegrid.cli import options
from hordegrid.cli.serve import serve
from hordegrid.client_sim import Client
from hordegrid.server.frontend.sessions import GOODBYE_WAIT_S
from tests.processes import serving, started
from tests.waiting import wait_until


def parsed(*args):
    return serve.make_context("serve", list(args), help_option_names=["-h", "--help"]).params


def test_every_flag_has_a_variable_and_the_flag_wins(monkeypatch):
    variables = {"SCENARIO": "crowd", "HTTP_PORT": "81", "SNAPSHOT_EVERY": "5m", "AGONES": "1"}
    for name, value in (variables | {"MONSTERS": "5k", "PORT": "82", "SEED": ""}).items():
        monkeypatch.setenv(f"HORDEGRID_{name}", value)
    expected = {"scenario": "crowd", "http_port": 81, "snapshot_every_s": 300, "agones": True}
    assert parsed("--port=83").items() >= (expected | {"monsters": 5000, "port": 83}).items()
    assert all(param.envvar.startswith("HORDEGRID_") for param in serve.params)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("HORDEGRID_PORT", "tcp://127.0.0.1:80")  # as a Kubernetes Service sets it
    with pytest.raises(click.BadParameter) as refusal:
        parsed()
    assert "HORDEGRID_PORT" in refusal.value.format_message()


@pytest.mark.parametrize(
    ("content", "variable", "cause"),
    [(None, "", "cannot read"), ("\n", "", "is empty"), ("a", "b", "not both")],
)
def test_a_secret_that_is_missing_or_doubled_is_refused(
    monkeypatch, tmp_path, content, variable, cause
):
    if content:
        (tmp_path / "token").write_text(content)
    monkeypatch.setenv("HORDEGRID_ADMIN_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("HORDEGRID_ADMIN_TOKEN", variable)
    with pytest.raises(click.UsageError, match=cause):
        options.admin_token()


def test_sigterm_drains_in_time_though_a_client_is_cut_off(tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    snapshot, bearer = tmp_path / "world", {"Authorization": "Bearer s3cret"}
    settings = {
        "HORDEGRID_MONSTERS": "100",
        "HORDEGRID_SNAPSHOT": str(snapshot),
        "HORDEGRID_DRAIN_TIMEOUT": "3s",
        "HORDEGRID_LOG": "json",
        "HORDEGRID_ADMIN_TOKEN_FILE": str(tmp_path / "token"),
    }

    async def main(server):
        def join():
            return Client.connect(server.url, admin_token="s3cret")

        async with join(), join() as awake:
            first = server.json("/v1/clients", **bearer)["clients"][0]["id"]
            cut = json.dumps({"netem": "loss 100%", "client": int(first)}).encode()
            assert server.request("/v1/link", cut, "PUT", **bearer)[0] == 200
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.request("/readyz")[0] == 503)
            assert server.request("/v1/token", b"", **bearer)[0] == 503
            assert server.request("/healthz")[0] == 200
            assert await asyncio.to_thread(server.process.wait, 20) == 0
            assert "the server is shutting down" in awake.close_reason

    with serving(**settings) as server:
        asyncio.run(main(server))
        events = [json.loads(line) for line in server.process.stderr]
    at_s = {each["event"]: datetime.fromisoformat(each["time"]).timestamp() for each in events}
    # Left to itself, the server would have waited for the lost client's answer for longer.
    assert 0.5 < at_s["client_left"] - at_s["client_dismissed"] < GOODBYE_WAIT_S
    assert snapshot.stat().st_size > 0


def test_sigterm_before_the_first_tick_exits_with_0(tmp_path):
    flags = ("serve", "--port=0", "--http-port=0", "--monsters=100", "--log=json")
    with started(*flags, HORDEGRID_CACHE_DIR=str(tmp_path)) as process:
        assert "compiling" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
    with started(*flags) as process:
        libraries = psutil.Process(process.pid).memory_maps
        wait_until(lambda: any("numpy" in each.path for each in libraries()))  # still importing
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
