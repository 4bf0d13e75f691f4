"""Start a gateway, keep it attached to its world, and drain it when it is told to stop."""

import asyncio
import contextlib
import gc
import math
import socket
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from yarl import URL

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import UdpSocket, format_address, resolve
from hordegrid.server.clock import busy_s
from hordegrid.server.gateway.core import GatewayCore, RefusedError
from hordegrid.server.gateway.discovery import find_link
from hordegrid.server.gateway.service import GatewaySetup, precompile_service
from hordegrid.server.gateway_link.messages import MALFORMED
from hordegrid.server.gateway_link.sockets import GatewaySocket
from hordegrid.server.host.http_listener import bind_http
from hordegrid.server.host.settings import GatewaySettings
from hordegrid.server.host.socket_buffers import warn_of_small_buffers
from hordegrid.server.host.threads import in_thread
from hordegrid.server.logs import log_event, log_notice
from hordegrid.server.telemetry.measurement import peak_rss_mb
from hordegrid.server.web.port import WebHost, WebPort

CUT_OFF_AFTER_S = 1.0
_RETRY_S = 0.25
_LINK_PATIENCE_S = 3.0
_WAIT_S = 0.05
"""For a batch. Without a web port the event loop has little to do, so the wait blocks it."""
_MOVING_SHARE, _GOODBYE_SHARE = 0.6, 0.9
"""Of the drain's time: until the clients that have not moved are kicked, and until the exit."""


async def run_gateway(
    settings: GatewaySettings,
    stop: asyncio.Event,
    on_attached: Callable[[Address, str | None], None] = lambda address, web_url: None,
) -> None:
    """Run until `stop` is set. Raises OSError if a port cannot be had, or the world refuses."""
    gateway = _Gateway(settings, stop)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(bind_http((settings.http_host, settings.http_port)))
        udp = stack.enter_context(contextlib.closing(UdpSocket((settings.host, settings.port))))
        warn_of_small_buffers(udp)
        host, port = settings.public_address or (settings.host, 0)
        public = resolve((host, port or udp.address[1]))
        web_port = _web_port(settings, gateway, public, stack)
        web_url = web_port.url_at(host) if web_port else None

        def set_up() -> GatewaySetup:
            sockets = web_port.beside(udp) if web_port else udp
            limits = settings.max_clients, settings.grid_checksum
            setup = GatewaySetup(sockets, settings.key, public, *limits, web_url)
            precompile_service(setup)
            return setup

        async with (
            _health_checks(listener, lambda: gateway.is_ready),
            web_port.serving() if web_port else contextlib.nullcontext(),
        ):
            url = f"http://{format_address(listener.getsockname()[:2])}"
            places = {"udp": format_address(udp.address)} | ({"web": web_url} if web_url else {})
            log_event("started", url=url, **places)
            setup = await in_thread(set_up)
            gc.collect()
            gc.freeze()
            await gateway.run(setup, lambda: on_attached(public, web_url))


def _web_port(
    settings: GatewaySettings, gateway: "_Gateway", public: Address, stack: contextlib.ExitStack
) -> WebPort | None:
    if not settings.web:
        return None
    queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take_turn(queue: str) -> None:
        """One step of each queue fits in a turn of the event loop, so a batch never waits long."""
        async with queues[queue]:
            await asyncio.sleep(0)

    def address() -> Address | None:
        return public if gateway.is_ready else None

    host = WebHost(settings.key, settings.max_clients, take_turn, address, gateway.web_urls)
    return stack.enter_context(contextlib.closing(WebPort(settings.web, settings.host, host)))


class _Gateway:
    def __init__(self, settings: GatewaySettings, stop: asyncio.Event) -> None:
        self._settings, self._stop = settings, stop
        self._core: GatewayCore  # It is cut off until `run` has made this.
        self._socket: GatewaySocket | None = None
        self._ticked_s = self._greeted_s = -math.inf
        self._found_s: float | None = None
        """Since when the control plane has answered while the link has not."""
        self._cpu_s = time.process_time()

    @property
    def is_ready(self) -> bool:
        return not (self._is_cut_off or self._stop.is_set()) and self._core.is_synced

    def web_urls(self) -> list[str]:
        service = self.is_ready and self._core.service
        return list(service.web_urls.values()) if service else []

    @property
    def _is_cut_off(self) -> bool:
        return time.perf_counter() - self._ticked_s > scaled_time.real_s(CUT_OFF_AFTER_S)

    async def run(self, setup: GatewaySetup, on_attached: Callable[[], None]) -> None:
        self._core = GatewayCore(setup, self._send, peak_rss_mb)
        finding, attached_as = asyncio.create_task(self._keep_finding_world()), None
        try:
            while not self._stop.is_set():
                if finding.done():
                    finding.result()
                await self._serve_one_message()
                if self._core.is_synced and attached_as != self._core.id:
                    attached_as = self._core.id
                    log_event("attached", world=self._settings.url)
                    on_attached()
            await self._drain()
        finally:
            finding.cancel()
            if self._socket:
                self._socket.close()

    async def _drain(self) -> None:
        core, started_s = self._core, time.perf_counter()
        log_event("stopping", reason="the gateway is draining", clients=core.connections)
        core.drain()
        while not self._is_cut_off:
            share = (time.perf_counter() - started_s) / self._settings.drain_timeout_s
            if share > _MOVING_SHARE or not core.has_peers:
                core.kick_all(scaled_time.now_s())
            if await self._serve_one_message() and (not core.connections or share > _GOODBYE_SHARE):
                return

    async def _serve_one_message(self) -> bool:
        """Return whether it was a tick."""
        packed = await self._next_message()
        started_s = time.perf_counter()
        if not packed:
            if self._is_cut_off and started_s - self._greeted_s >= _RETRY_S:
                self._greeted_s = started_s
                self._core.say_hello()
            return False
        try:
            if not self._core.read(packed, scaled_time.now_s(), scaled_time.unix_s()):
                return False
        except MALFORMED as error:
            raise RefusedError(f"the world's messages cannot be used: {error}") from error
        self._ticked_s, cpu_s = time.perf_counter(), time.process_time()
        spent_s = cpu_s - self._cpu_s, self._ticked_s - started_s
        self._core.note_cost(*spent_s, busy_s(*spent_s[::-1]))
        self._cpu_s = cpu_s
        return True

    async def _next_message(self) -> bytes | None:
        wait_ms = round(self._real_wait_s(_WAIT_S) * 1000)
        await asyncio.sleep(0 if self._socket else wait_ms / 1000)
        if self._socket and self._settings.web:
            await self._socket.wait(wait_ms)
            return self._socket.receive(0)
        return self._socket.receive(wait_ms) if self._socket else None

    def _real_wait_s(self, wait_s: float) -> float:
        """Waking counts in a tick's CPU, so a slowed clock must not bring more of it a tick."""
        return wait_s if self._is_cut_off else scaled_time.real_s(wait_s)

    async def _keep_finding_world(self) -> None:
        """A world that has been restarted may have its link at another address."""
        reported = None
        while True:
            if not self._is_cut_off:
                reported = self._found_s = None
            elif (cause := await self._find_world()) and cause != reported:
                sentence = f"waiting for the world at {self._settings.url}: {cause}"
                log_notice("waiting_for_world", sentence, cause=cause)
                reported = cause
            await asyncio.sleep(self._real_wait_s(_RETRY_S))

    async def _find_world(self) -> str | None:
        """Return what is in the way, if that is known."""
        settings = self._settings
        try:
            link = await find_link(URL(settings.url), settings.key, settings.admin_token)
        except RefusedError:
            raise
        except OSError as error:
            self._found_s = None
            return str(error) or "it did not answer in time"
        scaled_time.set_scale(link.time_scale)
        self._connect(link.address)
        self._found_s = self._found_s or scaled_time.now_s()
        if scaled_time.now_s() - self._found_s < _LINK_PATIENCE_S:
            return None
        return (
            f"its link, on TCP {format_address(link.address)}, does not answer:"
            " give the world a --link-port that this machine can reach"
        )

    def _connect(self, address: Address) -> None:
        if not self._socket or self._socket.address != address:
            if self._socket:
                self._socket.close()
            self._socket = GatewaySocket(address, self._settings.key)

    def _send(self, message: bytes) -> None:
        if self._socket:
            self._socket.send(message)


@contextlib.asynccontextmanager
async def _health_checks(
    listener: socket.socket, is_ready: Callable[[], bool]
) -> AsyncIterator[None]:
    async def answer(request: web.Request) -> web.Response:
        if request.path == "/readyz" and not is_ready():
            return web.json_response({"error": "the gateway is not serving a world"}, status=503)
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", answer), web.get("/readyz", answer)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        yield
    finally:
        await runner.cleanup()
