"""The commands. Each reads its flags and calls the library."""

import asyncio
from typing import Any

import click

from hordegrid import (
    bench_command,
    capacity_command,
    compile_command,
    game_commands,
    options,
    path_command,
    report_commands,
    serve_command,
    terminal,
)
from hordegrid.client_sim.control_client import control_client, parse_url
from hordegrid.client_sim.ray_workers import parse_ray_address
from hordegrid.load_test import LoadTest
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.link import Netem, Proxy
from hordegrid.netcode.udp import format_address
from hordegrid.report import Report, write_json
from hordegrid.report_page import write_page
from hordegrid.report_terminal import print_report
from hordegrid.scenario_options import with_scenario
from hordegrid.server import Scenario
from hordegrid.stopping import stop_after, until_interrupted
from hordegrid.verdict import judge


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hordegrid")
def hordegrid() -> None:
    """An authoritative simulation server, and the tools to load and measure it."""


@hordegrid.command()
@with_scenario
@options.load
@options.record
@click.option("--ipv6", is_flag=True, help="Uses ::1 instead of 127.0.0.1.")
def run(scenario: Scenario, ipv6: bool, **flags: Any) -> None:
    """Run a server and a swarm of bots on loopback, and judge the result.

    SCENARIO is battlefield (the default), crowd, surge or a TOML file.
    """
    flags["bot_script"] = flags["bot_script"] or scenario.bots.script

    async def work(stop: asyncio.Event) -> Report:
        with terminal.progress() as progress:
            test = _load_test(flags, scenario.bots.count, scenario.seed, stop, progress)
            return await test.with_own_server(
                scenario, flags["record"], "::1" if ipv6 else "127.0.0.1"
            )

    _conclude(until_interrupted(work), flags)


@hordegrid.command()
@click.argument("url", type=options.Parsed("URL", lambda text: str(parse_url(text))))
@options.seed
@options.view_radius
@options.load
@click.option(
    "--ray",
    type=options.Parsed("ADDRESS", parse_ray_address),
    help="Spreads the processes over a running Ray cluster: its head's host:port, or 'auto'.",
)
def swarm(url: str, seed: int | None, ray: str | None, **flags: Any) -> None:
    """Run bots against the server whose control plane is at URL, and judge the result."""

    async def work(stop: asyncio.Event) -> Report:
        async with control_client(url, options.admin_token()) as control:
            scenario = (await control.info())["scenario"]
            bots_seed = scenario["seed"] if seed is None else seed
            with terminal.progress() as progress:
                test = _load_test(flags, scenario["bots"]["count"], bots_seed, stop, progress)
                return await test.against(url, control, scenario, ray)

    _conclude(until_interrupted(work), flags)


@hordegrid.command()
@click.option("--listen", type=options.ADDRESS, required=True, help="Where clients send.")
@click.option("--to", type=options.ADDRESS, required=True, help="Where their datagrams go on to.")
@options.link
@options.seed
@click.option("--duration", type=options.DURATION, help="Stops after this long.")
def proxy(
    listen: Address,
    to: Address,
    netem: Netem | None,
    loss: float | None,
    seed: int | None,
    duration: float | None,
) -> None:
    """Impair any UDP traffic, separately for each client and direction."""
    link = options.combined_link(netem, loss)

    async def work(stop: asyncio.Event) -> None:
        async with Proxy(listen, to, link, seed=seed or 0) as relay:
            route = f"{format_address(relay.address)} to {format_address(to)}"
            click.echo(f"Forwarding {route} over {link or 'a clean link'}")
            stop_after(duration, stop)
            await stop.wait()
            click.echo(
                f"Up: {relay.forwarded_up:,} forwarded, {relay.dropped_up:,} dropped."
                f" Down: {relay.forwarded_down:,} forwarded, {relay.dropped_down:,} dropped."
            )

    with terminal.noting_compiles():
        until_interrupted(work)


hordegrid.add_command(serve_command.serve)
hordegrid.add_command(compile_command.compile_kernels)
hordegrid.add_command(report_commands.report)
hordegrid.add_command(report_commands.compare)
hordegrid.add_command(capacity_command.capacity)
hordegrid.add_command(bench_command.bench)
hordegrid.add_command(path_command.path)
hordegrid.add_command(game_commands.init)
hordegrid.add_command(game_commands.check)
hordegrid.add_command(game_commands.replay)


def _load_test(
    flags: dict[str, Any],
    usual_clients: int,
    seed: int,
    stop: asyncio.Event,
    progress: terminal.Progress,
) -> LoadTest:
    options.check_apart(flags["json_file"], flags["html_file"], flags.get("record"))
    return LoadTest(
        plan=options.plan(flags, usual_clients, seed),
        duration_s=flags["duration"],
        processes=flags["processes"],
        admin_token=options.admin_token(),
        stop=stop,
        progress=progress,
        surveys=bool(flags["json_file"] or flags["html_file"]),
    )


def _conclude(report: Report, flags: dict[str, Any]) -> None:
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
