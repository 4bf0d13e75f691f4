"""Judges any client against a real server. docs/conformance.md has the line protocol.

python -m tests.clients.live_judge [OPTIONS] -- PROGRAM [ARGUMENTS]
"""

import contextlib
import json
import math
import queue
import re
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import click
import numpy as np

from tests.clients.live_scoring import Findings, Scorer, WorldSample
from tests.conformance.files import address_text, to_base64
from tests.processes import Served, serving, started
from tests.rig import LOSSY
from tests.waiting import wait_until

BATTLEFIELD = ("battlefield", "--monsters=5000")
VIEW_RADIUS_M = 48
_SAMPLES_PER_S = 6
_TURN_EVERY_S = 3
_ANSWER_WITHIN_S = 60


@dataclass
class LiveServer(Served):
    """`udp` and `web_url` are where a client connects, which is a gateway if there is one."""

    web_url: str | None = None

    def token(self, **claims):
        status, body = self.request("/v1/token", json.dumps(claims).encode())
        assert status == 200, body
        return body


@contextlib.contextmanager
def live_server(*arguments, gateway=False, web=False):
    """`arguments` are those of `hordegrid serve`. By default it runs a small battlefield."""
    flags = ["--gateways=1"] * gateway + ["--web-port=0"] * web
    with serving(*(arguments or BATTLEFIELD), *flags) as served:
        server = LiveServer(served.process, served.url, served.udp)
        if gateway:
            host, port = _read_from(served.process, r"Gateways on UDP (\S+):(\d+)")
            server.udp = host, int(port)
        if web:
            (server.web_url,) = _read_from(served.process, r"Browsers connect to (ws[^;\s]+)")
        try:
            yield server
        finally:
            served.process.terminate()  # so that it ends its gateway
            served.process.wait(_ANSWER_WITHIN_S)


class Program:
    """A client in a subprocess. The judge takes any other object with `send` and `sample`."""

    def __init__(self, command, **popen_options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self._process = subprocess.Popen(list(map(str, command)), **pipes, **popen_options)
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            self._process.stdin.close()
            self._process.wait(10)
        self._process.kill()
        self._process.wait()

    def send(self, line):
        with contextlib.suppress(BrokenPipeError):  # The next sample says that it has ended.
            print(json.dumps(line), file=self._process.stdin, flush=True)

    def sample(self):
        self.send({"op": "sample"})
        try:
            line = self._lines.get(timeout=_ANSWER_WITHIN_S)
        except queue.Empty:
            raise AssertionError(f"the client did not answer in {_ANSWER_WITHIN_S} s") from None
        assert line, f"the client's program ended, with status {self._process.wait()}"
        return json.loads(line)

    def _read(self):
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)


def judge_live(client, server, netem="", observations=20_000, within_s=120):
    """Join as a player that roams, and return the `Findings`. Their `problems` should be empty."""
    findings, info = Findings(observations), server.json("/v1/info")
    scorer = Scorer(findings, info["tick_rate"], info["scenario"]["replication"]["sync_cell"])
    world, random = info["scenario"]["world"], np.random.default_rng(0)
    middle = np.array([world["width"], world["height"]]) / 2
    with _impaired(server, netem) as via:
        client_id = _join(client, server, via)
        turn_at_s, deadline_s = 0.0, time.perf_counter() + within_s
        while findings.observations < observations and time.perf_counter() < deadline_s:
            truth = _sample_world(server, client_id, scorer.reach_m)
            held = client.sample()
            if held["status"] != "connected" or not truth:
                findings.close_reason = held.get("close_reason") or "the server has no such client"
                break
            scorer.add(truth, held)
            if time.perf_counter() >= turn_at_s:
                turn_at_s = time.perf_counter() + _TURN_EVERY_S
                x, y = (middle + random.uniform(-40, 40, 2) - truth.centre).tolist()
                client.send({"op": "move", "x": x, "y": y})
            time.sleep(1 / _SAMPLES_PER_S)
    return findings


def _join(client, server, via):
    client_id = time.time_ns()
    token = to_base64(server.token(view_radius=VIEW_RADIUS_M, client_id=client_id))
    view = {"spectate": None, "view_radius": VIEW_RADIUS_M}
    client.send({"op": "connect", "token": token, "via": via, "url": server.web_url} | view)
    held = wait_until(lambda: (s := client.sample())["status"] != "connecting" and s, 120)
    assert held["status"] == "connected", f"the client did not join: {held.get('close_reason')}"
    return client_id


def _sample_world(server, client_id, reach_m):
    """The view is the server's, so a client cannot pass by claiming a small one."""
    listed = {each["id"]: each for each in server.json("/v1/clients")["clients"]}
    if not (row := listed.get(str(client_id))):
        return None
    view = row["view"]
    circle = f"x={view['x']}&y={view['y']}&radius={view['radius'] + reach_m}"
    found = server.json(f"/v1/entities?{circle}")
    ids, xy = np.array(found["id"], np.int64), np.column_stack([found["x"], found["y"]])
    centre, rtt_ms = np.array([view["x"], view["y"]]), row["rtt_ms"] or math.nan
    return WorldSample(found["tick"], ids, xy, centre, view["radius"], view["granted"], rtt_ms)


@contextlib.contextmanager
def _impaired(server, netem):
    """Yield the address of a proxy. A WebSocket's packets are impaired inside the server."""
    if server.web_url:
        status, body = server.request("/v1/link", json.dumps({"netem": netem}).encode(), "PUT")
        assert status == 200, body
    if server.web_url or not netem:
        yield None
        return
    route = "--listen=127.0.0.1:0", f"--to={address_text(server.udp)}"
    with started("proxy", *route, f"--netem={netem}", "--duration=10m") as proxy:
        yield _read_from(proxy, r"Forwarding (\S+) to")[0]


def _read_from(process, pattern):
    line = process.stdout.readline()
    found = re.search(pattern, line)
    assert found, line or process.stderr.read()
    return found.groups()


@click.command(help="Judge the client that PROGRAM runs, against a real server.")
@click.option("--gateway", is_flag=True, help="Connect through a gateway.")
@click.option("--web", is_flag=True, help="Connect to a web port.")
@click.option("--netem", default=LOSSY, show_default=True, help="The link, in each direction.")
@click.option("--observations", type=click.IntRange(1), default=1_000_000, show_default=True)
@click.argument("program", nargs=-1, required=True)
def main(gateway, web, netem, observations, program):
    with live_server(gateway=gateway, web=web) as server, Program(program) as client:
        findings = judge_live(client, server, netem, observations, within_s=540)
    click.echo("\n".join([str(findings), *findings.problems]))
    sys.exit(bool(findings.problems))


if __name__ == "__main__":
    main()
