"""Measures the figures of docs/web-client.md: `python -m tests.clients.web.figures COMMAND`."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from tests.clients.live_judge import BATTLEFIELD, LOSSY, judge_live, live_server
from tests.clients.web import rig
from tests.clients.web.package import bundle, gzipped_bytes
from tests.clients.web.relay import Relay
from tests.clients.web.rig import Tab, port_of
from tests.conformance.files import to_base64

ENTITIES = 5000


@click.group(help="Measure the web client in Chromium, against a real server.")
def main():
    pass


@contextlib.contextmanager
def _browser_and(start_server):
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server(Path(folder)) as server,
        rig.chromium() as browser,
    ):
        click.echo(f"Chromium {browser.version}")
        yield browser, server


def _serving(*arguments):
    return lambda folder: live_server(*arguments, "--web-root", rig.write_page(folder), web=True)


@main.command(help="The size of the whole package with its dependencies.")
def size():
    click.echo(f"{len(bundle().encode()):,} bytes minified, and {gzipped_bytes():,} gzipped")


@main.command(help="Ghosts, missing entities and checksum failures, against /v1/entities.")
@click.option("--netem", default=LOSSY, show_default=True, help="The link, in each direction.")
@click.option("--observations", type=click.IntRange(1), default=1_000_000, show_default=True)
def judge(netem, observations):
    with (
        _browser_and(_serving(*BATTLEFIELD)) as (browser, server),
        Tab(browser, port_of(server.web_url)) as tab,
    ):
        findings = judge_live(tab, server, netem, observations, within_s=540)
    click.echo("\n".join([str(findings), *findings.problems]))
    sys.exit(bool(findings.problems))


@main.command(help="The time from losing a socket until the same player's message is answered.")
@click.option("--trials", type=click.IntRange(1), default=20, show_default=True)
def resume(trials):
    with (
        _browser_and(rig.yard) as (browser, server),
        Relay(port_of(server.web_url)) as relay,
        Tab(browser, relay.port) as tab,
    ):
        tab.join(rig.yard_tokens(server))
        for fault in rig.FAULTS:
            taken_s = []
            for _ in range(trials):
                time.sleep(0.5)
                taken_s.append(rig.time_resume(tab, relay, fault))
                rig.wait_until_right(tab, server)
            click.echo(f"{fault}: median {np.median(taken_s):.2f} s, worst {max(taken_s):.2f} s")


@main.command(help="All of the client's work for each frame, with 5,000 entities in view.")
@click.option("--seconds", type=click.IntRange(1), default=60, show_default=True)
def frame(seconds):
    # A few are dead at any time.
    battlefield = _serving("battlefield", f"--monsters={ENTITIES + 50}")
    with (
        _browser_and(battlefield) as (browser, server),
        Tab(browser, port_of(server.web_url)) as tab,
    ):
        tab.join([to_base64(server.token(view_radius=700, byte_budget="unlimited"))])
        tab.wait_for(f"client.stats.entities >= {ENTITIES}")
        before = tab("client.stats")
        work_ms, rows = np.array(tab("seconds => timeFrames(seconds)", seconds)).T
        after = tab("client.stats")
    records, received = (
        (after[k] - before[k]) / seconds for k in ("recordsApplied", "bytesReceived")
    )
    p50, p95, p99 = np.percentile(work_ms, [50, 95, 99])
    click.echo(
        f"{len(rows):,} frames of {rows.min():,.0f} to {rows.max():,.0f} entities,"
        f" with {records:,.0f} records and {received:,.0f} bytes a second,"
        f" and {after['checksumFailures']} checksum failures\n"
        f"work a frame: mean {work_ms.mean():.2f} ms, median {p50:.1f}, p95 {p95:.1f},"
        f" p99 {p99:.1f}, worst {work_ms.max():.1f}"
    )


@main.command(help="How soon a hidden tab holds the right world again.")
@click.argument("how", type=click.Choice(["throttled", "frozen"]))
@click.option("--seconds", type=click.IntRange(1, 3000), default=600, show_default=True)
def hidden(how, seconds):
    with (
        _browser_and(lambda folder: rig.yard(folder, "--duration=1h")) as (browser, server),
        Tab(browser, port_of(server.web_url)) as tab,
    ):
        tab.join(rig.yard_tokens(server))
        rig.hide(tab, server, how, seconds)
        shown_s = time.perf_counter()
        rig.wait_until_right(tab, server)
        click.echo(f"right after {time.perf_counter() - shown_s:.2f} s; states: {tab.states()}")


if __name__ == "__main__":
    main()
