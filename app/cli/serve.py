"""`hordegrid serve`."""

import asyncio
import os
import secrets
from typing import Any
from urllib.parse import quote

import click

from hordegrid import terminal
from hordegrid.cli import options
from hordegrid.cli.scenario_options import scenario_source, with_scenario
from hordegrid.netcode.io.udp import format_address
from hordegrid.server import Scenario
from hordegrid.server.host.settings import Settings
from hordegrid.server.logs import log_event, logging_events
from hordegrid.server.serve import Serving, run_server
from hordegrid.spatial.jit.compile_events import on_compile
from hordegrid.stopping import signal_socket, stop_after, until_interrupted


@options.from_environment
@click.command(cls=options.CommandWithWebPort)
@with_scenario
@options.listening
@click.option(
    "--http-port",
    type=options.PORT,
    default=Settings.http_port,
    show_default=True,
    help="The control plane's port. 0 picks a free one.",
)
@options.web_port
@options.gateways
@options.ray_for_gateways
@click.option(
    "--link-port",
    type=options.PORT,
    default=0,
    help="The TCP port on --http-host that gateways connect to.  [default: a free one]",
)
@click.option("--duration", type=options.DURATION, help="Stop after this long.")
@options.record
@options.database
@options.reload
@options.threads
@click.option(
    "--snapshot",
    type=options.OUTPUT_FILE,
    help="Resume the world from this file if it exists, and save to it.",
)
@click.option(
    "--snapshot-every",
    "snapshot_every_s",
    type=options.DURATION,
    default="60s",
    show_default=True,
    help="How often to save the snapshot.",
)
@options.drain_timeout
@click.option("--agones", is_flag=True, help="Run as an Agones GameServer.")
@options.log
def serve(
    scenario: Scenario,
    duration: float | None,
    agones: bool,
    log: str | None,
    database: str | None,
    reload: bool,
    **flags: Any,
) -> None:
    """Run the server until Ctrl-C, SIGTERM or SIGHUP.

    With --gateways, gateway k listens on --port + k and --web-port + k, counting from 0. With
    --ray too, it does so at its node's address, and the nodes must be able to reach --http-host.

    HORDEGRID_KEY sets the key for connect tokens. HORDEGRID_ADMIN_TOKEN sets the bearer token
    that the control plane requires. HORDEGRID_SCENARIO sets SCENARIO.
    """
    key = options.token_key() or secrets.token_bytes(32)
    agones_port = _agones_port() if agones else None
    own_database = scenario.players.database and f"sqlite:///{quote(scenario.players.database)}"
    web = options.take_web_settings(flags)
    settings = Settings(
        web=web,
        database=options.database_url(database) or own_database,
        scenario_source=scenario_source(),
        reloads_on_change=reload,
        key=key,
        admin_token=options.admin_token(),
        agones_port=agones_port,
        **flags,
    )

    async def work(stop: asyncio.Event) -> None:
        def on_ready(found: Serving) -> None:
            click.echo(
                f"{terminal.printable(scenario.name)}: {found.monsters:,} monsters on UDP"
                f" {format_address(found.udp)}; the live view and control plane are at {found.url}"
            )
            if found.gateways:
                click.echo(f"Gateways on UDP {', '.join(map(format_address, found.gateways))}")
            if web and found.web_url:
                click.echo(options.describe_web_port(web, found.web_url))
            if found.map_summary:
                click.echo(f"Map {terminal.printable(found.map_summary)}")
            if found.resumed_tick is not None:
                click.echo(f"Resumed from the snapshot, at tick {found.resumed_tick:,}")
            stop_after(duration, stop)

        logging_compiles = on_compile(lambda kernel: log_event("compiling", kernel=kernel))
        with logging_compiles if log else terminal.noting_compiles(), signal_socket() as signals:
            await run_server(scenario, settings, stop, on_ready, signals)

    with logging_events(log):
        until_interrupted(work, repeat_aborts=False)  # the server's watchdog sees to that


def _agones_port() -> int:
    text = os.getenv("AGONES_SDK_HTTP_PORT", "")
    if not (text.isdecimal() and 0 < int(text) <= 65535):
        raise click.UsageError(
            "--agones needs the sidecar's port in AGONES_SDK_HTTP_PORT, as Agones sets it"
        )
    return int(text)
