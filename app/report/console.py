"""Printing a report, or a comparison of two, in the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich.table import Table
from rich.text import Text

from hordegrid.report import comparison
from hordegrid.report import text as words
from hordegrid.report.model import Report
from hordegrid.terminal import new_console, new_table, print_table, print_warning, printable

_STYLES = {
    **dict.fromkeys(("met", "passed"), "green"),
    **dict.fromkeys(("missed", "failed"), "bold red"),
    "excused": "yellow",
    "unjudged": "dim",
}
_CHANGE_STYLES = {"better": "green", "worse": "bold red", "same": "dim", "unjudged": "dim"}


def print_report(report: Report) -> None:
    console, verdict = new_console(), report["verdict"]
    console.print()
    name, what = printable(report["scenario"]), printable(words.what_ran(report))
    console.print(Text.assemble((name, "bold"), f": {what}"))
    for table in _tables(report):
        if table.row_count:
            console.print()
            print_table(console, table)
    console.print()
    for warning in verdict["warnings"]:
        print_warning(console, warning)
    if note := words.clock_note(report):
        console.print(Text(note))
    text, outcome = words.conclusion(report)
    console.print(Text(f"Verdict: {text}.", f"bold {_STYLES[outcome]}"))


def _tables(report: Report) -> Iterator[Table]:
    columns = (f">{column}" for column in words.COLUMNS.values())
    yield _filled(new_table("", *columns, ">samples"), words.distributions(report))
    totals = list(words.totals(report).items())
    phases = ", ".join(f"{name} {mean}/{p50}" for name, mean, p50, *_ in words.phases(report))
    if phases:
        totals.insert(1, ("phases", f"mean/p50 in ms: {phases}"))
    yield _filled(new_table("", ""), totals)
    name, *figures = words.GATEWAY_COLUMNS
    yield _filled(new_table(name, *(f">{each}" for each in figures)), words.gateways(report))
    yield _filled(new_table(">from", "link", ">bots", ">converged"), words.timeline(report))
    table = new_table("service level", ">limit", ">measured", "", "")
    for check in words.checks(report["verdict"]):
        *cells, outcome, note = check
        styled = Text(outcome, _STYLES[check.tone]), Text(printable(note), "dim")
        table.add_row(*map(printable, cells), *styled)
    yield table


def _filled(table: Table, rows: Iterable[Sequence[str]]) -> Table:
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def print_comparison(
    before: Report, after: Report, changes: list[comparison.Change], tolerance: float
) -> None:
    console = new_console()
    for label, each in (("A", before), ("B", after)):
        console.print(printable(f"{label}  {each['scenario']}: {words.what_ran(each)}"))
    console.print()
    print_table(console, _changes_table(changes))
    console.print()
    for caveat in comparison.caveats(before, after):
        print_warning(console, caveat)
    outcomes = [change.outcome for change in changes]
    counts = ", ".join(
        f"{outcomes.count(name)} {name}" for name in _CHANGE_STYLES if name in outcomes
    )
    console.print(Text(f"B against A, at a tolerance of {tolerance * 100:g}%: {counts}.", "bold"))


def _changes_table(changes: list[comparison.Change]) -> Table:
    table = new_table("", ">A", ">B", ">change", "", "")
    for change in changes:
        table.add_row(
            printable(change.figure.key),
            words.quantity(change.before, change.figure.unit),
            words.quantity(change.after, change.figure.unit),
            "" if change.share is None else f"{change.share:+.1%}",
            Text(change.outcome, _CHANGE_STYLES[change.outcome]),
            Text(change.note, "dim"),
        )
    return table
