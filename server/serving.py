"""Start a server, and keep it going until it is told to stop."""

import asyncio
import contextlib
import errno
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.udp import UdpSocket, format_address, resolve
from hordegrid.server.control import ControlPlane
from hordegrid.server.logs import log_event
from hordegrid.server.runtime import Runtime, Settings, is_wildcard
from hordegrid.server.scenario import Scenario

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Serving:
    """Where a running server is to be found."""

    url: str
    udp: Address
    monsters: int
    resumed_tick: int | None


async def serve(
    scenario: Scenario,
    settings: Settings,
    stop: asyncio.Event,
    on_ready: Callable[[Serving], None] = lambda serving: None,
) -> None:
    """Run a server until `stop` is set. A port that cannot be had raises OSError at once."""
    control = ControlPlane(settings)
    async with _listening(control, settings) as http:
        with contextlib.closing(UdpSocket((settings.host, settings.port))) as udp:
            host = settings.http_host if is_wildcard(settings.host) else udp.address[0]
            public = resolve(settings.public_address or (host, udp.address[1]))
            runtime = await _unless_stopped(lambda: Runtime(scenario, settings, udp, public), stop)
            if runtime is None:
                return
            control.runtime = runtime
            url = f"http://{format_address(http)}"
            log_event("started", scenario=scenario.name, url=url, udp=format_address(udp.address))
            on_ready(Serving(url, udp.address, runtime.core.world.monsters, runtime.resumed_tick))
            stopping = asyncio.create_task(stop.wait())
            stopping.add_done_callback(lambda _: setattr(control, "is_stopping", True))
            try:
                await runtime.run(stop)
            finally:
                stopping.cancel()


@contextlib.asynccontextmanager
async def _listening(control: ControlPlane, settings: Settings) -> AsyncIterator[Address]:
    runner = web.AppRunner(control.app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    address = settings.http_host, settings.http_port
    try:
        try:
            await web.TCPSite(runner, *resolve(address)).start()
        except OSError as error:
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else error
            raise OSError(f"cannot listen on HTTP {format_address(address)}: {cause}") from None
        yield runner.addresses[0][:2]
    finally:
        await runner.cleanup()


async def _unless_stopped(work: Callable[[], _Result], stop: asyncio.Event) -> _Result | None:
    """Do long work in a thread that exit need not wait for, so that health checks are answered."""
    outcome: Future[_Result] = Future()
    outcome.set_running_or_notify_cancel()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    done = asyncio.wrap_future(outcome)
    stopped: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
    await asyncio.wait([done, stopped], return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    return done.result() if done.done() else None
