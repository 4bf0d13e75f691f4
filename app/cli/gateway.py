"""`hordegrid gateway`."""

import asyncio
import os
import sys
import threading
from typing import Any

import click

from hordegrid import terminal
from hordegrid.cli import options
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import format_address
from hordegrid.server.host.settings import GatewaySettings, SettingsError
from hordegrid.server.logs import log_event, logging_events
from hordegrid.server.serve_gateway import run_gateway
from hordegrid.spatial.jit.compile_events import on_compile
from hordegrid.stopping import until_interrupted


@options.from_environment
@click.command(cls=options.CommandWithWebPort)
@click.argument("url", type=options.URL)
@options.listening
@click.option(
    "--http-port",
    type=options.PORT,
    default=0,
    help="The port of /healthz and /readyz.  [default: a free one]",
)
@click.option(
    "--grid-checksum",
    type=click.IntRange(0, 2**32 - 1),
    help="Attach only to a world whose grid has this checksum, which /v1/info gives.",
)
@options.web_port
@options.drain_timeout
@options.log
@click.option(
    "--supervised",
    is_flag=True,
    hidden=True,
    help="End when standard input closes, and write only the cause of a failure to the output.",
)
def gateway(url: str, log: str | None, supervised: bool, **flags: Any) -> None:
    """Serve clients for the world whose control plane is at URL, until Ctrl-C or SIGTERM.

    It waits for the world, and attaches again if the world restarts. When it is stopped, its
    clients move to other gateways. It must be able to reach URL and the world's --link-port, and
    clients must be able to reach its UDP port. Beside its world, it needs a --port of its own.

    HORDEGRID_KEY and HORDEGRID_ADMIN_TOKEN must be the same as the world's.
    """
    if not (key := options.token_key()):
        raise click.UsageError("a gateway needs its world's key: set HORDEGRID_KEY for both")
    web = options.take_web_settings(flags)
    if supervised:
        threading.Thread(target=_exit_when_input_closes, daemon=True).start()

    def on_attached(address: Address, web_url: str | None) -> None:
        if not supervised:
            click.echo(f"Serving the world at {url} on UDP {format_address(address)}")
            if web and web_url:
                click.echo(options.describe_web_port(web, web_url))

    async def work(stop: asyncio.Event) -> None:
        settings = GatewaySettings(
            url=url, key=key, web=web, admin_token=options.admin_token(), **flags
        )
        logging_compiles = on_compile(lambda kernel: log_event("compiling", kernel=kernel))
        with logging_compiles if log or supervised else terminal.noting_compiles():
            await run_gateway(settings, stop, on_attached)

    try:
        with logging_events(log):
            until_interrupted(work)
    except (OSError, SettingsError) as error:
        if not supervised:
            raise
        click.echo(error)
        raise click.exceptions.Exit(1) from None


def _exit_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
