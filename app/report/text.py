"""Formatting a report as text, for both the terminal and the web page. Any figure may be None."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from hordegrid.report.levels import WHOLE_VIEW_SHARE
from hordegrid.report.model import Report, is_slowed, time_scale_of
from hordegrid.report.sampling import TOO_FEW

RANKS = {"p50": "p50", "p95": "p95", "p99": "p99", "p99_9": "p99.9", "max": "max"}
COLUMNS = {"mean": "mean"} | RANKS
GATEWAY_COLUMNS = (
    "gateway",
    "clients",
    "CPU mean, ms",
    "CPU p99, ms",
    "lag p50, ms",
    "lag p99, ms",
    "MB",
    "link down, KB/s",
    "link up, KB/s",
)
_OUTCOMES = ("met", "missed", "excused", "unjudged")
_LIMIT_WITH_EXPONENT = re.compile(r"(?<=[<>=])-?\d(\.\d+)?e[-+]\d{1,3}$")
# A report from before the fifth level must not pass for one that met it.
_VIEW_NOT_JUDGED = {
    "name": "the view is whole",
    "limit": WHOLE_VIEW_SHARE,
    "is_floor": True,
    "unit": "%",
    "measured": None,
    "outcome": "unjudged",
    "note": "this report is older than the level",
}


class Check(NamedTuple):
    """A service level or a threshold."""

    name: str
    limit: str
    measured: str
    outcome: str
    note: str

    @property
    def tone(self) -> str:
        """The outcome to colour it as. A pass on too few samples must not look like a good one."""
        return "unjudged" if self.outcome == "passed" and TOO_FEW in self.note else self.outcome


def fmt(value: float | None, spec: str = ",.0f", unit: float = 1) -> str:
    return "-" if value is None else format(value / unit, spec)


def number(value: float | None) -> str:
    return fmt(value, ".2f" if value is None or value < 100 else ",.0f")


def significant(value: float | None, digits: int = 6) -> str:
    """Round to significant digits, but keep all of the whole part and never use an exponent."""
    if value is None:
        return "-"
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return f"{Decimal(f'{value:.{digits}g}'):,f}"


def quantity(value: float | None, unit: str, digits: int = 4) -> str:
    if value is None:
        return "-"
    if unit == "%":
        return f"{significant(value * 100, digits)}%"
    return f"{significant(value, digits)} {unit}".rstrip()


def running_line(report: Report, duration_s: float) -> str:
    clients, replication = report["clients"], report["replication"]
    connected, cpu_ms = clients["connected"] - clients["dropped"], report["tick"]["cpu_ms"]
    line = f"{report['duration_s']:.0f}/{significant(duration_s)} s · {connected} clients"
    line += f" · tick cpu mean {number(cpu_ms['mean'])}, p50 {number(cpu_ms['p50'])} ms"
    if replication["update_age_ms"]["count"]:
        line += f" · age p99 {replication['update_age_ms']['p99']:.0f} ms"
        line += f" · {replication['ghosts'] + replication['missing']} wrong"
    return line


def what_ran(report: Report) -> str:
    link = report["settings"]["netem"] or "a clean link"
    # A restarted gateway is listed twice, once as lost.
    count = sum(not gateway["is_lost"] for gateway in report.get("gateways") or ())
    through = f" on {count} gateway{'s' * (count > 1)}" if count else ""
    kind = "WebSocket " if report["settings"].get("uses_websockets") else ""
    clock = f", at {time_scale_of(report):g} times real time" if is_slowed(report) else ""
    return (
        f"{report['monsters'] or 0:,.0f} monsters,"
        f" {fmt(report['clients']['connected'])} {kind}clients{through},"
        f" {fmt(report['duration_s'], '.1f')} s{' (cut short)' if report['interrupted'] else ''},"
        f" {link}{' at first' if report['network'].get('link_changed') else ''}{clock}"
    )


def slowed_clock_note(time_scale: float) -> str:
    return (
        f"The clock ran at {time_scale:g} times real time. Such a run shows each process's CPU a"
        " tick, its memory and its traffic. It does not show latency or contention on real"
        " machines and networks. Tick and client frame times are real; update age, lag and rates"
        " are on the slowed clock."
    )


def clock_note(report: Report) -> str:
    return slowed_clock_note(time_scale_of(report)) if is_slowed(report) else ""


def machine_line(machine: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in machine.items())


def distributions(report: Report) -> list[list[str]]:
    """Return a row for each that has samples: its name, `COLUMNS`, and the count."""
    tick, replication = report["tick"], report["replication"]
    named = {
        "tick CPU, ms": tick["cpu_ms"],
        "tick work, ms": tick["work_ms"],
        "tick latency, ms": tick["latency_ms"],
        "host's timer lateness, ms": tick["host_lateness_ms"],
        "update age, ms": replication["update_age_ms"],
        "position error, m": replication["position_error_m"],
        "client frame, ms": report["clients"]["frame_ms"],
        "terrain load, ms": report["terrain"]["load_ms"],
    }
    return [_ranked(name, summary) for name, summary in named.items() if summary["count"]]


def phases(report: Report) -> list[list[str]]:
    return [_ranked(name, summary) for name, summary in report["tick"]["phases"].items()]


def _ranked(name: str, summary: dict[str, Any]) -> list[str]:
    return [name, *(number(summary.get(column)) for column in COLUMNS), fmt(summary["count"])]


def totals(report: Report) -> dict[str, str]:
    tick, clients = report["tick"], report["clients"]
    replication, network = report["replication"], report["network"]
    lines = {}
    if tick["count"]:
        lines["server"] = (
            f"{fmt(tick['per_s'], '.1f')} ticks/s, {fmt(tick['skipped'])} skipped;"
            f" {fmt(report['server']['peak_rss_mb'])} MB;"
            f" {fmt(replication['records_per_s'])} records/s"
        )
    if network["down_bytes_per_client_s"] is not None:
        moved = f" and {fmt(clients['failovers'])} failovers" if clients["failovers"] else ""
        lines["clients"] = (
            f"{fmt(clients['dropped'])} dropped{moved};"
            f" joined in {fmt(clients['ramp_s'], '.1f')} s;"
            f" the swarm used {fmt(clients['generator_cpu_share'], '.0%')} of a core"
        )
        lines["network"] = (
            f"{fmt(network['down_bytes_per_client_s'], ',.1f', 1000)} KB/s down and"
            f" {fmt(network['up_bytes_per_client_s'], '.1f', 1000)} up per client;"
            f" {fmt(network['loss_measured'], '.1%')} lost;"
            f" view granted {fmt(replication['view_granted_share'], '.3f')}"
        )
        lines["fidelity"] = (
            f"{fmt(replication['ghosts'])} ghosts and {fmt(replication['missing'])} missing in"
            f" {fmt(replication['observations'])} observations;"
            f" {fmt(replication['false_evictions'])} false evictions"
        )
        lines["checksums"] = (
            f"{fmt(replication['checksums_verified'])} matched and"
            f" {fmt(replication['checksum_failures'])} failed"
        )
    if (terrain := report["terrain"])["frames"]:
        lines["terrain"] = (
            f"{fmt(terrain['blank_frames'])} of {fmt(terrain['frames'])} frames blank;"
            f" hit rate {fmt(terrain['hit_rate'], '.1%')};"
            f" {fmt(terrain['bytes'], ',.1f', 1000)} KB;"
            f" {fmt(terrain['evictions'])} evictions, {fmt(terrain['cancelled'])} cancelled;"
            f" fullest pool {fmt(terrain['pool_use'], '.0%')}"
        )
    return lines


def gateways(report: Report) -> list[list[str]]:
    """Return a row of `GATEWAY_COLUMNS` for each."""
    return [
        [
            gateway["address"] + (" (lost)" if gateway["is_lost"] else ""),
            fmt(gateway["clients"]),
            *(number(gateway["cpu_ms"].get(rank)) for rank in ("mean", "p99")),
            *(number(gateway["lag_ms"][rank]) for rank in ("p50", "p99")),
            fmt(gateway["peak_rss_mb"]),
            *(fmt(gateway[f"link_{way}_bytes_per_s"], ",.1f", 1000) for way in ("down", "up")),
        ]
        for gateway in report.get("gateways") or ()
    ]


def timeline(report: Report) -> list[list[str]]:
    """Return a row for each step: when, the link, the share of bots, and the time to converge."""
    return [
        [
            f"{significant(step['at_s'])} s",
            step["netem"] or "a clean link",
            f"{step['share']:.0%}",
            _convergence(step),
        ]
        for step in report.get("timeline") or ()
    ]


def _convergence(step: dict[str, Any]) -> str:
    if step["converged_s"] is not None:
        return f"{step['converged_s']:.2f} s"
    if not step.get("was_reached", True):
        return "not reached"
    return "link cut" if step["netem"] == "loss 100%" else "did not"


def checks(verdict: dict[str, Any]) -> list[Check]:
    found = []
    for level in _levels(verdict):
        limit, measured = _limit_and_measured(level)
        limit = f"at least {limit}" if level.get("is_floor") else limit
        found.append(Check(level["name"], limit, measured, level["outcome"], level["note"]))
    for each in verdict["thresholds"]:
        outcome = "passed" if each["passed"] else "failed"
        note = "no samples" if each["measured"] is None else each.get("note", "")
        name = _LIMIT_WITH_EXPONENT.sub(lambda match: f"{Decimal(match[0]):f}", each["threshold"])
        found.append(Check(name, "", significant(each["measured"]), outcome, note))
    return found


def _levels(verdict: dict[str, Any]) -> list[dict[str, Any]]:
    levels: list[dict[str, Any]] = verdict["levels"]
    if levels and all(level["name"] != _VIEW_NOT_JUDGED["name"] for level in levels):
        return [*levels, _VIEW_NOT_JUDGED]
    return levels


def _limit_and_measured(level: dict[str, Any]) -> tuple[str, str]:
    """Use as many digits as it takes to tell a narrow miss from the limit."""
    values = level["limit"], level["measured"]
    for digits in range(4, 10):
        limit, measured = (quantity(each, level["unit"], digits) for each in values)
        if limit != measured:
            break
    return limit, measured


def conclusion(report: Report) -> tuple[str, str]:
    """Return the verdict in a line, and the outcome that sums it up."""
    if report.get("failure"):
        return "the run failed, so its figures prove nothing", "missed"
    verdict = report["verdict"]
    outcomes = [level["outcome"] for level in _levels(verdict)]
    failed = sum(not each["passed"] for each in verdict["thresholds"])
    parts = [f"{outcomes.count(name)} {name}" for name in _OUTCOMES if name in outcomes]
    text = f"service levels {', '.join(parts)}"
    if undersampled := [level for level in verdict["levels"] if TOO_FEW in level["note"]]:
        text += f"; {TOO_FEW} for {', '.join(level['name'] for level in undersampled)}"
        if needed_s := max(level.get("needed_s") or 0 for level in undersampled):
            text += f": run for at least {needed_s:,} s"
    if verdict["thresholds"]:
        text += f"; {failed} of {len(verdict['thresholds'])} thresholds failed"
    if failed or "missed" in outcomes:
        return text, "missed"
    if undersampled or "unjudged" in outcomes or not outcomes:
        return text, "unjudged"
    return text, "excused" if "excused" in outcomes else "met"
