"""The flags of load tests: the bots, their links and the report."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from hordegrid.cli.options.values import (
    DURATION,
    INPUT_FILE,
    MAX_CLIENTS,
    OUTPUT_FILE,
    Parsed,
    count,
    group,
    parse_number,
)
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.link import Netem
from hordegrid.netcode.replication.wire.limits import (
    MAX_BYTES_PER_S,
    MIN_BYTES_PER_S,
)
from hordegrid.report.thresholds import Threshold
from hordegrid.server.scenario.quantities import parse_count, parse_share
from hordegrid.server.snapshot import archive

THRESHOLD_FAILED = 99


def _budget(text: str) -> int:
    return MAX_BYTES_PER_S if text == "unlimited" else min(parse_count(text), MAX_BYTES_PER_S)


time_scale = click.option(
    "--time-scale",
    type=Parsed("X", parse_share, (scaled_time.MIN_SCALE, 1)),
    default="1",
    show_default=True,
    help="Run every process's clock at X times real time, to fit a larger load on this machine.",
)
link = group(
    click.option(
        "--netem",
        type=Parsed("SPEC", Netem.parse),
        help="Impair each direction, in tc netem's syntax: 'delay 50ms 10ms loss 15%'.",
    ),
    click.option(
        "--loss",
        type=Parsed("SHARE", parse_share),
        help="Packet loss: 15% is short for --netem 'loss 15%'.",
    ),
)
bots = group(
    click.option(
        "--clients",
        type=count(0, MAX_CLIENTS),
        help="The number of bots.  [default: the scenario's]",
    ),
    click.option(
        "--spawn-rate",
        type=Parsed("N", parse_number, (0.01, 1_000_000)),
        default="100",
        show_default=True,
        help="How many bots join each second.",
    ),
    click.option(
        "--processes", type=count(1, 64), help="The number of processes that run the bots."
    ),
    click.option(
        "--spectate",
        is_flag=True,
        help="Make the bots watch the world's centre instead of playing.",
    ),
    click.option(
        "--byte-budget",
        type=Parsed("N", _budget, (MIN_BYTES_PER_S, MAX_BYTES_PER_S)),
        help="Each bot's bandwidth limit in bytes a second, or 'unlimited'.",
    ),
    click.option(
        "--websocket", is_flag=True, help="Connect the bots to the web port, as browsers do."
    ),
    click.option("--bot-script", type=INPUT_FILE, help="A Python file that scripts the bots."),
    link,
)
thresholds = click.option(
    "--threshold",
    "thresholds",
    type=Parsed("KEY<N", Threshold.parse),
    multiple=True,
    help="A limit on a figure of the report, such as 'tick.latency_ms.p99_9<16'. Repeatable.",
)
load = group(
    bots,
    click.option(
        "--duration", type=DURATION, default="20s", show_default=True, help="The measured time."
    ),
    click.option(
        "--json", "json_file", type=OUTPUT_FILE, help="Write the full report to this file."
    ),
    click.option("--html", "html_file", type=OUTPUT_FILE, help="Write the report as a web page."),
    thresholds,
)


def check_outputs(
    json_file: Path | None, html_file: Path | None, record: Path | None = None
) -> None:
    """Refuse to write a report over another output, a snapshot or a recording."""
    paths = [path.resolve() for path in (json_file, html_file, record) if path]
    for path in filter(None, (json_file, html_file)):
        if paths.count(path.resolve()) > 1:
            raise click.UsageError(
                f"one output would overwrite another in {path}: give each a file"
            )
        if archive.is_archive(path):
            raise click.UsageError(
                f"{path} is a snapshot or a recording: give the report another file"
            )


def plan(flags: dict[str, Any], default_clients: int, seed: int) -> Plan:
    """Build the swarm's plan from the flags in `bots`."""
    return Plan(
        clients=default_clients if flags["clients"] is None else flags["clients"],
        netem=str(combined_link(flags["netem"], flags["loss"])),
        seed=seed,
        spawn_rate=flags["spawn_rate"],
        spectates=flags["spectate"],
        uses_websockets=flags["websocket"],
        view_radius=flags.get("view_radius"),
        byte_budget=flags["byte_budget"],
        script=flags["bot_script"] and str(flags["bot_script"]),
    )


def combined_link(netem: Netem | None, loss: float | None) -> Netem:
    netem = netem or Netem()
    if loss is None:
        return netem
    if netem.loss or netem.gemodel:
        raise click.UsageError("--netem already has a loss clause: give that or --loss, not both")
    return dataclasses.replace(netem, loss=loss)
