"""Start a server, and keep it going until it is told to stop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import UdpSocket, format_address, resolve
from hordegrid.server.control.app import ControlPlane
from hordegrid.server.control.connections import STALLED_ANSWER
from hordegrid.server.host.agones import Sidecar, sidecar_at
from hordegrid.server.host.gateways.failures import Failures
from hordegrid.server.host.gateways.supervisor import own_gateways
from hordegrid.server.host.http_listener import bind_http
from hordegrid.server.host.native_watchdog import NativeWatchdog
from hordegrid.server.host.precompile import precompile_in_background
from hordegrid.server.host.runtime import Runtime
from hordegrid.server.host.settings import Settings
from hordegrid.server.host.threads import in_thread
from hordegrid.server.host.watchdog import STALLED_AFTER_S, Watchdog
from hordegrid.server.logs import log_event
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.web.port import WebHost, WebPort

_CLOSING_SHARE = 0.125
"""Of the drain's time, for the control plane's open requests; and as much for telling Agones."""

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Serving:
    """Where a running server is to be found."""

    url: str
    udp: Address
    monsters: int
    resumed_tick: int | None
    map_summary: str | None = None
    gateways: tuple[Address, ...] = ()
    web_url: str | None = None
    """Of the WebSocket, or of the first gateway's."""


async def run_server(
    scenario: Scenario,
    settings: Settings,
    stop: asyncio.Event,
    on_ready: Callable[[Serving], None] = lambda serving: None,
    signals: socket.socket | None = None,
) -> None:
    """Run a server until `stop` is set. A port that cannot be had raises OSError at once.

    `signals` receives the number of each signal. With it, a drain that is stuck ends the process.
    """
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(bind_http((settings.http_host, settings.http_port)))
        udp = stack.enter_context(contextlib.closing(UdpSocket(_own_udp_address(settings))))
        control = ControlPlane(settings, listener)
        web_port = _own_web_port(settings, control, stack)
        watchdog = stack.enter_context(_watching(control, listener, settings, signals))
        async with (
            _sidecar(settings) as sidecar,
            _serving_http(control, settings),
            web_port.serving() if web_port else contextlib.nullcontext(),
        ):
            starting = _start(scenario, settings, udp, web_port, sidecar, watchdog)
            runtime = await _unless_stopped(starting, stop)
            if runtime is None:
                return
            control.runtime = runtime
            if sidecar:
                sidecar.follow(
                    runtime.next_tick, lambda: len(runtime.clients), settings.max_clients
                )
            await _run(runtime, settings, control, listener, udp.address, stop, on_ready)


async def _run(
    runtime: Runtime,
    settings: Settings,
    control: ControlPlane,
    listener: socket.socket,
    udp: Address,
    stop: asyncio.Event,
    on_ready: Callable[[Serving], None],
) -> None:
    host, port = listener.getsockname()[:2]

    def announce() -> None:
        world, url = runtime.core.world, f"http://{format_address((host, port))}"
        listed = runtime.core.gateways.listed
        gateways = tuple(sorted(each.address for each in listed))
        first = gateways[0] if settings.gateways else udp
        web_url = runtime.web_url
        if settings.gateways:
            web_url = min((each.web_url for each in listed if each.web_url), default=None)
        places = {"udp": format_address(first)} | ({"web": web_url} if web_url else {})
        log_event("started", scenario=world.scenario.name, url=url, **places)
        live_map = world.simulation.live_map
        summary = live_map.map_data.summary if live_map else None
        resumed_tick = runtime.resumed_tick
        on_ready(Serving(url, first, world.monsters, resumed_tick, summary, gateways, web_url))

    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: control.begin_stopping())
    tasks: list[asyncio.Task[Any]] = [stopping]
    if settings.reloads_on_change:
        tasks.append(asyncio.create_task(runtime.reloads.watch_files()))
    attaching = None
    try:
        async with own_gateways(settings, (host, port)) as failures:
            if settings.gateways:
                attaching = asyncio.create_task(
                    _attach(runtime, settings, failures, announce, stop)
                )
                tasks.append(attaching)
            else:
                announce()
            await runtime.run(stop)
        if attaching and attaching.done():
            attaching.result()
    finally:
        for task in tasks:
            task.cancel()


async def _attach(
    runtime: Runtime,
    settings: Settings,
    failures: Failures,
    announce: Callable[[], None],
    stop: asyncio.Event,
) -> None:
    """Wait for the server's own gateways. If one of them cannot start, the server stops."""
    try:
        while sum(each.state == "up" for each in runtime.core.gateways.listed) < settings.gateways:
            await runtime.next_tick()
            failures.check_start()
        failures.is_starting = False
        announce()
    except Exception:
        stop.set()
        raise


def _own_udp_address(settings: Settings) -> Address:
    """With gateways, the ports are theirs, and no token leads to the world's own socket."""
    return ("127.0.0.1", 0) if settings.gateways else (settings.host, settings.port)


def _own_web_port(
    settings: Settings, control: ControlPlane, stack: contextlib.ExitStack
) -> WebPort | None:
    if not settings.web or settings.gateways:
        return None

    def address() -> Address | None:
        return control.runtime.public if control.runtime and not control.is_stopping else None

    host = WebHost(settings.key, settings.max_clients, control.take_turn, address)
    return stack.enter_context(contextlib.closing(WebPort(settings.web, settings.host, host)))


async def _start(
    scenario: Scenario,
    settings: Settings,
    udp: UdpSocket,
    web_port: WebPort | None,
    sidecar: Sidecar | None,
    watchdog: Watchdog,
) -> Runtime:
    if sidecar and not settings.public_address:
        host, port = await sidecar.public_address()
    else:
        host, port = settings.public_address or (settings.public_host, 0)
    public = udp.address if settings.gateways else (host, port or udp.address[1])

    def build() -> Runtime:
        with watchdog.watching_start():
            sockets = web_port.beside(udp) if web_port else udp
            runtime = Runtime(scenario, settings, sockets, resolve(public), background)
        runtime.web_url = web_port.url_at(host) if web_port else None
        return runtime

    with precompile_in_background() as background:
        return await in_thread(build)


@contextlib.contextmanager
def _watching(
    control: ControlPlane,
    listener: socket.socket,
    settings: Settings,
    signals: socket.socket | None,
) -> Iterator[Watchdog]:
    drain_s = settings.drain_timeout_s
    native = NativeWatchdog(listener, STALLED_ANSWER, signals, STALLED_AFTER_S + 0.5, drain_s)
    watchdog = Watchdog(drain_s, signals, control.connections.answer_while_stalled, native)
    control.is_start_stuck = lambda: watchdog.is_start_stuck
    with watchdog.running():
        yield watchdog


def _sidecar(settings: Settings) -> contextlib.AbstractAsyncContextManager[Sidecar | None]:
    if settings.agones_port is None:
        return contextlib.nullcontext()
    return sidecar_at(settings.agones_port, settings.drain_timeout_s * _CLOSING_SHARE)


@contextlib.asynccontextmanager
async def _serving_http(control: ControlPlane, settings: Settings) -> AsyncIterator[None]:
    closing_s = settings.drain_timeout_s * _CLOSING_SHARE
    runner = web.AppRunner(control.app, access_log=None, shutdown_timeout=closing_s / 4)
    await runner.setup()
    assert runner.server
    accepting = asyncio.create_task(control.connections.serve(runner.server))
    try:
        yield
    finally:
        accepting.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(runner.cleanup(), closing_s)


async def _unless_stopped(work: Awaitable[_Result], stop: asyncio.Event) -> _Result | None:
    working = asyncio.ensure_future(work)
    stopped: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
    await asyncio.wait([working, stopped], return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    return None if working.cancel() else working.result()
