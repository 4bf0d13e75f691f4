"""Start a gateway, keep it attached to its world, and drain it when it is told to stop."""

import asyncio
import contextlib
import gc
import math
import socket
import time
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

CUT_OFF_AFTER_S = 1.0
_RETRY_S = 0.25
_LINK_PATIENCE_S = 3.0
_WAIT_MS = 50
"""The event loop is blocked for so long while waiting for a batch. It has little else to do."""
_MOVING_SHARE, _GOODBYE_SHARE = 0.6, 0.9
"""Of the drain's time: until the clients that have not moved are kicked, and until the exit."""


async def run_gateway(
    settings: GatewaySettings,
    stop: asyncio.Event,
    on_attached: Callable[[Address], None] = lambda address: None,
) -> None:
    """Run until `stop` is set. Raises OSError if a port cannot be had, or the world refuses."""
    with (
        bind_http((settings.http_host, settings.http_port)) as listener,
        contextlib.closing(UdpSocket((settings.host, settings.port))) as udp,
    ):
        warn_of_small_buffers(udp)
        host, port = settings.public_address or (settings.host, 0)
        public = resolve((host, port or udp.address[1]))
        setup = GatewaySetup(
            udp, settings.key, public, settings.max_clients, settings.grid_checksum
        )
        gateway = _Gateway(settings, setup)
        async with _health_checks(listener, lambda: gateway.is_ready and not stop.is_set()):
            url = f"http://{format_address(listener.getsockname()[:2])}"
            log_event("started", url=url, udp=format_address(udp.address))
            await in_thread(lambda: precompile_service(setup))
            gc.collect()
            gc.freeze()
            await gateway.run(stop, lambda: on_attached(public))


class _Gateway:
    def __init__(self, settings: GatewaySettings, setup: GatewaySetup) -> None:
        self._settings = settings
        self._core = GatewayCore(setup, self._send, peak_rss_mb)
        self._socket: GatewaySocket | None = None
        self._ticked_s = self._greeted_s = -math.inf
        self._found_s: float | None = None
        """Since when the control plane has answered while the link has not."""
        self._cpu_s = time.process_time()

    @property
    def is_ready(self) -> bool:
        return self._core.is_synced and not self._is_cut_off

    @property
    def _is_cut_off(self) -> bool:
        return time.perf_counter() - self._ticked_s > scaled_time.real_s(CUT_OFF_AFTER_S)

    async def run(self, stop: asyncio.Event, on_attached: Callable[[], None]) -> None:
        finding, attached_as = asyncio.create_task(self._keep_finding_world()), None
        try:
            while not stop.is_set():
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
        await asyncio.sleep(0 if self._socket else _WAIT_MS / 1000)
        packed = self._socket and self._socket.receive(_WAIT_MS)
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
            await asyncio.sleep(_RETRY_S)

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
