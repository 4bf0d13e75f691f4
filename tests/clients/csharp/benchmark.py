"""Frame times of the C# client on .NET and Mono, and of the Python client, on the same traffic.

python -m tests.clients.csharp.benchmark
"""

import json
import socket
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.client_sim.client.frame import FrameBuilder, precompile_frames
from hordegrid.client_sim.client.sockets import Sockets
from hordegrid.netcode.datagrams import content_of
from tests.clients.csharp.toolchain import RUNTIMES, program, run
from tests.clients.live_judge import live_server
from tests.conformance.files import from_base64, to_base64, write_lines

FRAMES_PER_S = 30
WARM_UP_FRAMES = 5 * FRAMES_PER_S
SMALL_VIEW_ENTITIES = 2500
NAMES = {"dotnet": ".NET", "mono": "Mono"}


class RecordingSockets(Sockets):
    def __init__(self, lines):
        super().__init__(1)
        self._lines = lines

    def receive(self, batch, now_s):
        super().receive(batch, now_s)
        for row in range(batch.fill[0]):
            self._lines.append({"op": "datagram", "data": to_base64(content_of(batch, row))})


def small_view(server, centre):
    """Return the radius of a circle with enough entities. Its cells hold some more."""
    found = server.json(f"/v1/entities?x={centre[0]}&y={centre[1]}&radius=300")
    offsets = np.column_stack([found["x"], found["y"]]) - centre
    return float(np.sort(np.hypot(*offsets.T))[SMALL_VIEW_ENTITIES])


def record(server, centre, radius, frames):
    """Spectate in real time, and return the datagrams that arrived before each frame."""
    lines = []
    sockets = RecordingSockets(lines)
    core = ClientCore(1, sockets)
    sockets.open(0, server.udp)
    token = server.token(role="spectator", view_radius=radius, byte_budget="unlimited")
    start_s = time.perf_counter()
    core.connect(0, token, JoinOptions(spectate=centre), start_s)
    lines.append({"op": "connect", "t": start_s, "token": to_base64(token), "spectate": centre})
    for frame in range(WARM_UP_FRAMES + frames):
        time.sleep(max(start_s + frame / FRAMES_PER_S - time.perf_counter(), 0))
        core.poll(now_s := time.perf_counter())
        lines.append({"op": "update", "t": now_s})
    assert core.peers[0].status == Status.JOINED, core.peers[0].close_reason
    core.disconnect(0)
    core.poll(time.perf_counter())
    sockets.close()
    return lines


def time_python(lines):
    """As FrameTimer.cs does: the datagrams wait in the client's socket when a frame starts."""
    sockets, times_ms, counts, builder = Sockets(1), [], [], None
    core = ClientCore(1, sockets)
    precompile_frames(core.replicas)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        via, client = server.getsockname(), None
        sockets.open(0, via)
        for line in lines:
            if line["op"] == "connect":
                options = JoinOptions(spectate=line["spectate"], via=via, is_observed=True)
                core.connect(0, from_base64(line["token"]), options, line["t"])
            elif line["op"] == "datagram":
                client = client or server.recvfrom(2048)[1]
                server.sendto(from_base64(line["data"]), client)
            else:
                started_s = time.perf_counter()
                core.poll(line["t"])
                if core.peers[0].welcome:
                    builder = builder or FrameBuilder(core.replicas, 0)
                    core.replicas.take_events(0)
                count = (
                    len(builder.build(core.replicas.server_tick(0, line["t"]))) if builder else 0
                )
                times_ms.append(1000 * (time.perf_counter() - started_s))
                counts.append(count)
    sockets.close()
    return {"ms": times_ms, "entities": counts}


def row_of(name, result):
    ms, entities = (np.array(result[key][WARM_UP_FRAMES:]) for key in ("ms", "entities"))
    figures = (f"{value:.3f}" for value in (ms.mean(), *np.percentile(ms, [50, 95, 99, 100])))
    allocating = "allocated" in result and np.count_nonzero(result["allocated"][WARM_UP_FRAMES:])
    last = "not counted" if allocating is False else f"{allocating} of {len(ms):,}"
    return f"| {entities.mean():,.0f} | {name} | {' | '.join(figures)} | {last} |"


@click.command(help=__doc__)
@click.option("--seconds", type=click.IntRange(1, 200), default=40, show_default=True)
@click.option("--monsters", type=click.IntRange(10_000), default=100_000, show_default=True)
@click.option("--netem", default="", help="The link while recording. By default it is clean.")
def main(seconds, monsters, netem):
    commands = {NAMES[runtime]: program(runtime, "frames") for runtime in RUNTIMES}
    with live_server("battlefield", f"--monsters={monsters}") as server:
        status, body = server.request("/v1/link", json.dumps({"netem": netem}).encode(), "PUT")
        assert status == 200, body
        width = server.json("/v1/info")["scenario"]["world"]["width"]
        centre = width / 2, width / 2
        radii = small_view(server, centre), width
        recordings = [record(server, centre, each, seconds * FRAMES_PER_S) for each in radii]
    click.echo("| Entities | Client | Mean ms | p50 | p95 | p99 | Max | Frames that allocate |")
    click.echo("|---|---|---|---|---|---|---|---|")
    for lines in recordings:
        with tempfile.TemporaryDirectory() as folder:
            trace = write_lines(Path(folder) / "frames.jsonl.gz", lines)
            for name, command in commands.items():
                click.echo(row_of(name, json.loads(run(*command, trace))))
        click.echo(row_of("Python", time_python(lines)))


if __name__ == "__main__":
    main()
