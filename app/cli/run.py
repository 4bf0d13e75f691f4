"""`hordegrid run` and `hordegrid swarm`: the commands that run a load test."""

import asyncio
from dataclasses import replace
from typing import Any

import click

from hordegrid import terminal
from hordegrid.cli import options
from hordegrid.cli.scenario_options import scenario_source, with_scenario
from hordegrid.client_sim.client.control_client import control_client
from hordegrid.client_sim.swarm.ray.workers import parse_ray_address
from hordegrid.loadtest.run import LoadTest, OwnServer
from hordegrid.report.console import print_report
from hordegrid.report.html import write_page
from hordegrid.report.model import Report, write_json
from hordegrid.report.verdict import judge
from hordegrid.server import Scenario
from hordegrid.stopping import until_interrupted


@click.command()
@with_scenario
@options.load
@options.record
@options.database
@options.reload
@options.threads
@options.gateways
@options.ray_for_gateways
@options.time_scale
@click.option("--ipv6", is_flag=True, help="Use ::1 instead of 127.0.0.1.")
def run(scenario: Scenario, ipv6: bool, **flags: Any) -> None:
    """Run a server and a swarm of bots on loopback, and judge the result.

    SCENARIO is battlefield (the default), city, crowd, surge or a TOML file.
    """
    flags["bot_script"] = flags["bot_script"] or scenario.bots.script
    own = OwnServer(
        scenario_source(),
        flags["database"],
        flags["reload"],
        flags["threads"],
        flags["gateways"],
        flags["ray"],
    )

    async def work(stop: asyncio.Event) -> Report:
        with terminal.progress() as progress:
            test = _load_test(flags, scenario.bots.count, scenario.seed, stop, progress)
            return await test.with_own_server(
                scenario, flags["record"], "::1" if ipv6 else "127.0.0.1", own
            )

    _judge_and_output(until_interrupted(work), flags)


@click.command()
@click.argument("url", type=options.URL)
@options.seed
@options.view_radius
@options.load
@click.option(
    "--ray",
    type=options.Parsed("ADDRESS", parse_ray_address),
    help="Run the bots on an existing Ray cluster. Give its head node's host:port, or 'auto'.",
)
def swarm(url: str, seed: int | None, ray: str | None, **flags: Any) -> None:
    """Run bots against the server whose control plane is at URL, and judge the result."""

    async def work(stop: asyncio.Event) -> Report:
        async with control_client(url, options.admin_token()) as control:
            info = await control.info()
            scenario, flags["time_scale"] = info["scenario"], info.get("time_scale", 1.0)
            bots_seed = scenario["seed"] if seed is None else seed
            with terminal.progress() as progress:
                test = _load_test(flags, scenario["bots"]["count"], bots_seed, stop, progress)
                return await test.against(url, control, scenario, ray)

    _judge_and_output(until_interrupted(work), flags)


def _load_test(
    flags: dict[str, Any],
    default_clients: int,
    seed: int,
    stop: asyncio.Event,
    progress: terminal.Progress,
) -> LoadTest:
    options.check_outputs(flags["json_file"], flags["html_file"], flags.get("record"))
    return LoadTest(
        plan=replace(options.plan(flags, default_clients, seed), time_scale=flags["time_scale"]),
        duration_s=flags["duration"],
        processes=flags["processes"],
        admin_token=options.admin_token(),
        stop=stop,
        progress=progress,
        collects_spatial_stats=bool(flags["json_file"] or flags["html_file"]),
    )


def _judge_and_output(report: Report, flags: dict[str, Any]) -> None:
    report["verdict"] = judge(report, list(flags["thresholds"]))
    try:
        if flags["json_file"]:
            write_json(report, flags["json_file"])
        if flags["html_file"]:
            write_page(report, flags["html_file"])
    finally:
        print_report(report)
    if report["failure"]:
        raise click.ClickException(report["failure"])
    if not all(each["passed"] for each in report["verdict"]["thresholds"]):
        raise click.exceptions.Exit(options.THRESHOLD_FAILED)
