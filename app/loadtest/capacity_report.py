"""The result of a capacity search, as JSON and as text."""

from collections.abc import Iterator, Sequence

from hordegrid import terminal
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.loadtest.capacity import Search, Trial
from hordegrid.report.model import SCHEMA, Report, describe_machine
from hordegrid.report.text import slowed_clock_note
from hordegrid.report.thresholds import Threshold
from hordegrid.server.scenario.model import Scenario

_GAVE_WAY = {
    "world": "The world gave way",
    "gateway": "A gateway gave way",
    "host": "This machine gave way, so lower --time-scale",
}


def capacity_report(
    search: Search, vary: str, scenario: Scenario, plan: Plan, thresholds: Sequence[Threshold]
) -> Report:
    return {
        "schema": SCHEMA,
        "scenario": scenario.name,
        "vary": vary,
        "link": describe_link(vary, scenario, plan),
        "thresholds": list(map(str, thresholds)),
        "machine": describe_machine(),
        "settings": plan.to_message() | {"scenario": scenario.model_dump(mode="json")},
        **search.result(),
    }


def describe_link(vary: str, scenario: Scenario, plan: Plan) -> str:
    """Return the link of every trial, apart from the loss if that is what varies."""
    clean = "an otherwise clean link" if vary == "loss" else "a clean link"
    return (plan.netem or clean) + (", then the scenario's timeline" if scenario.timeline else "")


def print_capacity(search: Search, vary: str, link: str, time_scale: float = 1.0) -> None:
    console, table = terminal.new_console(), terminal.new_table(">load", ">seconds", "outcome")
    for trial in sorted(search.trials, key=lambda trial: trial.value):
        outcome = terminal.printable(format_outcome(trial))
        table.add_row(format_load(vary, trial.value), f"{trial.duration_s:g}", outcome)
    console.print()
    terminal.print_table(console, table)
    console.print()
    for line in _conclusions(search, vary, link):
        console.print(terminal.printable(line), soft_wrap=True)
    if time_scale != 1:
        console.print(slowed_clock_note(time_scale), soft_wrap=True)


def format_load(vary: str, value: float) -> str:
    return f"{value * 100:g}% loss" if vary == "loss" else f"{value:,.0f} {vary}"


def format_outcome(trial: Trial) -> str:
    text = f"failed: {'; '.join(trial.broken)}" if trial.broken else "passed"
    text += ", but with too few samples" if trial.passed and trial.too_few else ""
    return text + (" (the swarm was a bottleneck)" if trial.generator_signs else "")


def _conclusions(search: Search, vary: str, link: str) -> Iterator[str]:
    passed, failed = search.bracket
    so_far = f"{format_load(vary, passed.value)} passed" if passed else "no load passed"
    if not search.is_finished:
        cause = "interrupted" if search.is_interrupted else "repeated trials kept disagreeing"
        yield f"No answer: {cause}. So far {so_far}."
    elif not passed:
        yield "No answer: no load passed."
    elif passed.too_few:
        yield f"No answer: {so_far}, but {'; '.join(passed.too_few)}. Raise --max-duration."
    else:
        yield f"Capacity: {format_load(vary, passed.value)}."
    yield f"Link: {link}."
    for outcome in ("missed", "excused", "unjudged"):
        if passed and (names := passed.levels_that_are(outcome)):
            load = format_load(vary, passed.value)
            yield f"Service levels {outcome} at {load}: {', '.join(names)}."
    if failed and failed.is_generator_to_blame:
        yield (
            f"Limited by the load generator at {format_load(vary, failed.value)}"
            f" ({'; '.join(failed.generator_signs)}). The swarm gave way, and the server may"
            " handle more: give the swarm more --processes or cores."
        )
    elif failed:
        yield f"Limited at {format_load(vary, failed.value)}: {'; '.join(failed.broken)}."
        if failed.gave_way:
            signs = "; ".join(sign for sign in failed.gave_way_signs if sign not in failed.broken)
            yield f"{_GAVE_WAY[failed.gave_way]}{signs and f' ({signs})'}."
        if failed.generator_signs:
            yield "The swarm was overloaded too, and shares this machine with the server."
    elif search.is_finished:
        yield "Limited by the top of the range: nothing failed."
