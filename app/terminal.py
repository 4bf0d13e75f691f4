"""What a run shows: live progress, then the verdict. Nobody's text is ever read as markup."""

import contextlib
import functools
import sys
import time
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from hordegrid.bench_index import IndexBench
from hordegrid.report import Report, describe_machine
from hordegrid.spatial.jit_watch import on_compile

_PLAIN_EVERY_S = 2.0
_STYLES = {"met": "green", "missed": "bold red", "excused": "yellow", "unjudged": "dim"}
_WIDTH_WHEN_PIPED = 140


def printable(text: object) -> str:
    """Spell out control characters, so that a name cannot steer the terminal or forge a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_WHEN_PIPED
    return console


class Progress:
    """One line that changes on a terminal. In a log, a line for each stage and every 2 s."""

    def __init__(self, console: Console, live: Live | None) -> None:
        self._console, self._live = console, live
        self._spinner = Spinner("dots")
        self._stage, self._printed_s = "", 0.0

    def show(self, stage: str, detail: str = "") -> None:
        line = Text.assemble((stage, "bold"), f"  {printable(detail)}" if detail else "")
        if self._live:
            self._spinner.update(text=line)
            self._live.update(self._spinner, refresh=True)
        elif stage != self._stage or time.monotonic() - self._printed_s >= _PLAIN_EVERY_S:
            self._stage, self._printed_s = stage, time.monotonic()
            self._console.print(line)

    def say(self, text: str) -> None:
        self._console.print(printable(text))


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    console = _console(stderr=True)
    if console.is_terminal:
        with Live(console=console, transient=True, auto_refresh=False) as live:
            yield Progress(console, live)
    else:
        yield Progress(console, None)


def noting_compiles() -> contextlib.AbstractContextManager[None]:
    say_once = functools.cache(
        lambda: print("compiling: only the first start needs this", file=sys.stderr)
    )
    return on_compile(lambda name: say_once())


def running_line(report: Report, duration_s: float) -> str:
    clients, replication = report["clients"], report["replication"]
    connected, cpu_ms = clients["connected"] - clients["dropped"], report["tick"]["cpu_ms"]["p50"]
    line = f"{report['duration_s']:.0f}/{duration_s:g} s · {connected} clients"
    line += f" · tick cpu {_number(cpu_ms)} ms"
    if replication["update_age_ms"]["count"]:
        line += f" · age p99 {replication['update_age_ms']['p99']:.0f} ms"
        line += f" · {replication['ghosts'] + replication['missing']} wrong"
    return line


def print_report(report: Report) -> None:
    console, verdict = _console(), report["verdict"]
    link = report["settings"]["netem"] or "a clean link"
    console.print()
    console.print(
        Text.assemble(
            (printable(report["scenario"]), "bold"),
            f": {report['monsters'] or 0:,.0f} monsters,",
            f" {report['clients']['connected']:,} clients, {report['duration_s']:.1f} s",
            f"{' (cut short)' if report['interrupted'] else ''}, {link}",
        )
    )
    for table in (_distributions(report), _totals(report), _levels(verdict)):
        console.print()
        _print_table(console, table)
    console.print()
    for warning in verdict["warnings"]:
        console.print(Text.assemble(("warning: ", "bold yellow"), printable(warning)))
    console.print(_conclusion(verdict))


def print_index_bench(bench: IndexBench) -> None:
    console = _console()
    console.print(
        f"{bench.points:,} points; {bench.queries:,} queries of 10 m with {bench.results:,} answers"
    )
    table = _table("median ms", ">rebuild", ">queries", ">both")
    for name, rebuild, queries in (
        ("GridHash", bench.grid_rebuild, bench.grid_queries),
        (
            f"cKDTree, at its fastest: {bench.kdtree_options}",
            bench.kdtree_rebuild,
            bench.kdtree_queries,
        ),
    ):
        times_ms = rebuild.median_ms, queries.median_ms, rebuild.median_ms + queries.median_ms
        table.add_row(name, *map(_number, times_ms))
    table.add_row("cKDTree, with its defaults", "", "", _number(bench.kdtree_defaults_ms))
    _print_table(console, table)
    console.print(f"GridHash is {bench.ratio:.1f} times as fast as the fastest, and they agree.")
    console.print(f"Moving 2% of the points costs {bench.move_share:.2f} of a rebuild.")
    console.print(", ".join(f"{name} {value}" for name, value in describe_machine().items()))


def _print_table(console: Console, table: Table) -> None:
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def _table(*columns: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold", show_header=any(columns))
    for column in columns:
        table.add_column(column.lstrip(">"), justify="right" if column.startswith(">") else "left")
    return table


def _distributions(report: Report) -> Table:
    tick, replication = report["tick"], report["replication"]
    table = _table("", ">p50", ">p95", ">p99", ">p99.9", ">max", ">samples")
    for name, summary in {
        "tick CPU, ms": tick["cpu_ms"],
        "tick work, ms": tick["work_ms"],
        "tick latency, ms": tick["latency_ms"],
        "host's timer lateness, ms": tick["host_lateness_ms"],
        "update age, ms": replication["update_age_ms"],
        "position error, m": replication["position_error_m"],
        "client frame, ms": report["clients"]["frame_ms"],
    }.items():
        if summary["count"]:
            figures = (_number(summary[key]) for key in ("p50", "p95", "p99", "p99_9", "max"))
            table.add_row(name, *figures, f"{summary['count']:,}")
    return table


def _totals(report: Report) -> Table:
    tick, clients = report["tick"], report["clients"]
    replication, network = report["replication"], report["network"]
    table = _table("", "")
    if tick["count"]:
        phases = (f"{printable(name)} {_number(d['p50'])}" for name, d in tick["phases"].items())
        table.add_row(
            "server",
            f"{tick['per_s']:.1f} ticks/s, {tick['skipped']:,} skipped;"
            f" {report['server']['peak_rss_mb']:.0f} MB;"
            f" {replication['records_per_s']:,.0f} records/s",
        )
        table.add_row("phases", f"p50 in ms: {', '.join(phases)}")
    if network["down_bytes_per_client_s"] is not None:
        table.add_row(
            "clients",
            f"{clients['dropped']} dropped; joined in {clients['ramp_s']:.1f} s;"
            f" the swarm used {clients['generator_cpu_share']:.0%} of a core",
        )
        table.add_row(
            "network",
            f"{network['down_bytes_per_client_s'] / 1000:,.1f} KB/s down and"
            f" {network['up_bytes_per_client_s'] / 1000:.1f} up per client;"
            f" {network['loss_measured'] or 0:.1%} lost;"
            f" view granted {replication['view_granted_share'] or 0:.3f}",
        )
        table.add_row(
            "fidelity",
            f"{replication['ghosts']:,} ghosts and {replication['missing']:,} missing in"
            f" {replication['observations']:,} observations; {replication['false_evictions']:,}"
            " false evictions",
        )
        table.add_row(
            "checksums",
            f"{replication['checksums_verified']:,} matched and"
            f" {replication['checksum_failures']:,} failed",
        )
    return table


def _levels(verdict: dict[str, Any]) -> Table:
    table = _table("service level", ">limit", ">measured", "", "")
    for level in verdict["levels"]:
        limit, measured = (_quantity(level[key], level["unit"]) for key in ("limit", "measured"))
        outcome = Text(level["outcome"], _STYLES[level["outcome"]])
        table.add_row(level["name"], limit, measured, outcome, Text(level["note"], "dim"))
    for each in verdict["thresholds"]:
        outcome = Text("passed", "green") if each["passed"] else Text("failed", "bold red")
        measured, note = (
            ("-", "no samples") if each["measured"] is None else (f"{each['measured']:.6g}", "")
        )
        table.add_row(printable(each["threshold"]), "", measured, outcome, Text(note, "dim"))
    return table


def _conclusion(verdict: dict[str, Any]) -> Text:
    outcomes = [level["outcome"] for level in verdict["levels"]]
    failed = sum(not each["passed"] for each in verdict["thresholds"])
    parts = [f"{outcomes.count(name)} {name}" for name in _STYLES if name in outcomes]
    text = f"Verdict: service levels {', '.join(parts)}"
    if verdict["thresholds"]:
        text += f"; {failed} of {len(verdict['thresholds'])} thresholds failed"
    style = "red" if failed or "missed" in outcomes else "green" if "met" in outcomes else ""
    return Text(f"{text}.", f"bold {style}")


def _quantity(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    return f"{value * 100:.3g}%" if unit == "%" else f"{value:.4g} {unit}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if value < 100 else f"{value:,.0f}"
