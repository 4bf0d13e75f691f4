"""Keeps a server's own gateways running, for as long as the server does."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import format_address
from hordegrid.server.host.gateways.failures import Failures, RestartDelay
from hordegrid.server.host.gateways.process import flags_of, run_gateway_process, secrets_of
from hordegrid.server.host.gateways.ray_cluster import keep_running_on_ray
from hordegrid.server.host.settings import Settings, is_wildcard


@contextlib.asynccontextmanager
async def own_gateways(settings: Settings, control_plane: Address) -> AsyncIterator[Failures]:
    failures = Failures()
    if settings.ray:
        work = [keep_running_on_ray(settings, control_plane, failures)]
    else:
        work = [
            _keep_running_here(settings, number, control_plane, failures)
            for number in range(settings.gateways)
        ]
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield failures
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _keep_running_here(
    settings: Settings, number: int, control_plane: Address, failures: Failures
) -> None:
    http_host, http_port = control_plane
    if is_wildcard(http_host):
        http_host = "::1" if ":" in http_host else "127.0.0.1"
    public_host, public_port = settings.public_address or (settings.public_host, 0)
    arguments = [
        f"http://{format_address((http_host, http_port))}",
        f"--host={settings.host}",
        f"--public-address={format_address((public_host, public_port and public_port + number))}",
        *flags_of(settings, number),
    ]
    delay = RestartDelay()
    while True:
        cause = await run_gateway_process(arguments, secrets_of(settings))
        failures.report(f"gateway {number} has stopped: {cause}")
        await delay.wait()
