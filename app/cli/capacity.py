"""`hordegrid capacity`."""

import asyncio
from dataclasses import replace
from typing import Any

import click

from hordegrid import terminal
from hordegrid.cli import options
from hordegrid.cli.scenario_options import with_scenario
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.loadtest.capacity import Range, Search
from hordegrid.loadtest.capacity_report import (
    capacity_report,
    describe_link,
    format_load,
    print_capacity,
)
from hordegrid.loadtest.capacity_runner import TrialRunner
from hordegrid.loadtest.run import LoadTest, OwnServer
from hordegrid.netcode.link import Netem
from hordegrid.report.model import write_json
from hordegrid.server import Scenario
from hordegrid.server.scenario.model import MAX_MONSTERS
from hordegrid.server.scenario.quantities import parse_count, parse_share
from hordegrid.stopping import until_interrupted


@click.command()
@with_scenario
@click.option(
    "--vary",
    type=click.Choice(["clients", "monsters", "loss"]),
    required=True,
    help="The load to vary.",
)
@click.option(
    "--start", metavar="N", help="The first load to try.  [default: the scenario's, or 5% loss]"
)
@click.option("--max", "most", metavar="N", help="The highest load to try.")
@click.option(
    "--precision",
    type=options.Parsed("SHARE", parse_share),
    default="10%",
    show_default=True,
    help="Stop when a passing and a failing load are this close.",
)
@click.option(
    "--duration",
    type=options.DURATION,
    default="10s",
    show_default=True,
    help="The measured time of the first trial at each load.",
)
@click.option(
    "--max-duration",
    type=options.DURATION,
    default="2m",
    show_default=True,
    help="A trial with too few samples is repeated for longer, up to this time.",
)
@options.bots
@options.gateways
@options.time_scale
@options.thresholds
@click.option(
    "--json",
    "json_file",
    type=options.OUTPUT_FILE,
    help="Write the result and every trial to this file.",
)
def capacity(scenario: Scenario, vary: str, **flags: Any) -> None:
    """Find the highest number of clients or monsters, or rate of loss, that passes.

    A trial passes if every --threshold holds, or if there is none, all five service levels on
    the link given. It fails if any client is refused or dropped, or any tick is skipped. Ctrl-C
    prints the result so far.
    """
    netem = flags["netem"]
    if click.get_current_context().params[vary] is not None:
        raise click.UsageError(f"--vary {vary} sets --{vary} itself: give --start instead")
    if vary == "loss" and netem and (netem.loss or netem.gemodel):
        raise click.UsageError("--vary loss sets the loss itself: leave it out of --netem")
    flags["bot_script"] = flags["bot_script"] or scenario.bots.script
    plan = options.plan(flags, scenario.bots.count, scenario.seed)
    plan = replace(plan, time_scale=flags["time_scale"])
    if vary == "loss" and not plan.clients:
        raise click.UsageError("--vary loss needs at least one client")
    span = _range(vary, scenario, flags["start"], flags["most"])
    search = Search(span, flags["duration"], flags["max_duration"], flags["precision"])

    async def work(stop: asyncio.Event) -> None:
        with terminal.progress() as progress:
            template = LoadTest(
                plan=plan,
                duration_s=flags["duration"],
                processes=flags["processes"],
                admin_token=options.admin_token(),
                stop=stop,
                progress=progress,
            )
            own = OwnServer(gateways=flags["gateways"])
            runner = TrialRunner(
                vary, scenario, template, netem or Netem(), flags["thresholds"], own
            )
            await search.run(runner.run)

    try:
        until_interrupted(work)
    finally:
        if search.trials or search.is_interrupted:
            _output(search, vary, scenario, plan, flags)
    if search.result()["most"] is None and not search.is_interrupted:
        raise click.exceptions.Exit(options.THRESHOLD_FAILED)


def _range(vary: str, scenario: Scenario, start: str | None, most: str | None) -> Range:
    default = {
        "clients": Range(scenario.bots.count, 1, options.MAX_CLIENTS),
        "monsters": Range(scenario.monsters.count, 100, MAX_MONSTERS, step=100),
        "loss": Range(0.05, 0, 0.95, step=0.005),
    }[vary]
    parse = parse_share if vary == "loss" else parse_count

    def read(flag: str, text: str, most: float) -> float:
        try:
            if default.least <= (value := parse(text)) <= most:
                return value
        except ValueError as error:
            raise click.UsageError(f"{flag}: {error}") from None
        limits = f"{format_load(vary, default.least)} to {format_load(vary, most)}"
        raise click.UsageError(f"{flag}: {text} is outside the range {limits}")

    span = replace(default, most=read("--max", most, default.most)) if most else default
    first = read("--start", start, span.most) if start else span.nearest(span.start)
    return replace(span, start=first)


def _output(
    search: Search, vary: str, scenario: Scenario, plan: Plan, flags: dict[str, Any]
) -> None:
    try:
        if flags["json_file"]:
            report = capacity_report(search, vary, scenario, plan, flags["thresholds"])
            write_json(report | {"gateways": flags["gateways"]}, flags["json_file"])
    finally:
        print_capacity(search, vary, describe_link(vary, scenario, plan), plan.time_scale)
