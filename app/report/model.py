"""The report: one JSON object of everything that a run measured."""

import json
import os
import platform
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from hordegrid.client_sim.swarm.stats import merge_stats
from hordegrid.netcode.common.files import atomic_write
from hordegrid.server.telemetry.measurement import no_figures

SCHEMA = 1
Report = dict[str, Any]
# No JSON string holds a raw newline, so this matches inside none.
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+\d\s.,e]+\]")


def build_report(
    scenario: dict[str, Any], settings: dict[str, Any], server: Report | None, swarm: Report
) -> Report:
    """Merge the server's and the swarm's figures. With no `server`, its figures have no samples."""
    server = overlaid(no_figures(), server or {})
    return {
        "schema": SCHEMA,
        "scenario": scenario["name"],
        "seed": scenario["seed"],
        "machine": describe_machine(),
        "settings": settings | {"scenario": scenario},
        **server,
        **swarm,
        # The server says so too, but not if the run ends before it has been measured.
        "time_scale": settings.get("time_scale", 1.0),
        "replication": swarm["replication"] | server["replication"],
    }


def time_scale_of(report: Report) -> float:
    """A report from before the clock could be slowed has none."""
    return float(report.get("time_scale") or 1)


def is_slowed(report: Report) -> bool:
    return time_scale_of(report) != 1


def overlaid(under: Report, over: Report) -> Report:
    """Return `over`, with whatever it lacks, at any depth, taken from `under`."""
    return under | {
        name: overlaid(under[name], value)
        if isinstance(value, dict) and isinstance(under.get(name), dict)
        else value
        for name, value in over.items()
    }


def blank_report() -> Report:
    """Return the report of a run that measured nothing."""
    swarm = merge_stats([], 0, True)
    swarm["clients"] |= dict.fromkeys(("requested", "connected", "dropped", "ramp_s", "processes"))
    swarm["clients"] |= dict.fromkeys(("processes_lost", "machines"))
    return build_report({"name": "", "seed": 0}, {}, None, swarm)


def figure_keys() -> list[str]:
    """Return the key of every number that a report holds, whatever was run."""
    return [key for key, value in flatten(blank_report()) if isinstance(value, int | float | None)]


def flatten(report: Report, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in report.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def write_json(report: Report, path: Path) -> None:
    text = json.dumps(report, indent=2, allow_nan=False) + "\n"
    with atomic_write(path) as file:
        file.write(_LIST_OF_NUMBERS.sub(lambda found: "".join(found[0].split()), text).encode())


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("hordegrid", "numba", "numpy")},
    }


def _cpu_name() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
