"""`WebPort`: the public port's routes. It shares the event loop with the tick, and takes turns."""

import asyncio
import base64
import contextlib
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.file_limit import raise_file_limit
from hordegrid.netcode.io.udp import UdpSocket
from hordegrid.netcode.io.websocket.closing import (
    GOING_AWAY,
    LEFT,
    POLICY_VIOLATION,
    TRY_AGAIN_LATER,
    Closing,
)
from hordegrid.netcode.io.websocket.sockets import CLOSING_S, WebSockets
from hordegrid.netcode.replication.wire.grid import PROTOCOL_ID
from hordegrid.netcode.transport import mint_token
from hordegrid.server.control.connections import MAX_CONNECTIONS, TakeTurn, connection_of
from hordegrid.server.control.errors import http_error
from hordegrid.server.control.requests import MAX_BODY_BYTES, check_body, parser_settings, read_body
from hordegrid.server.frontend.client_sockets import ClientSockets
from hordegrid.server.host.http_listener import bind_http
from hordegrid.server.host.web_settings import WebSettings
from hordegrid.server.scenario.model import Section
from hordegrid.server.web.callers import caller_of, is_origin_allowed
from hordegrid.server.web.connections import PublicConnections, tls_context
from hordegrid.server.web.files import serve_file
from hordegrid.server.web.guests import GuestRates, identify

JOIN_TIMEOUT_S = 10.0
"""A socket is closed once it has had no connection for so long, or has been unable to send."""
SPARE_SOCKETS = 1024
"""Beyond the most clients, for those that are joining, resuming or closing."""
_SWEEP_EVERY_S = 0.5

_BAD_ORIGIN = Closing(
    "origin", POLICY_VIOLATION, "this page's origin is not allowed: see the server's --web-origin"
)
_NOT_READY = Closing("not_ready", TRY_AGAIN_LATER, "the server is starting or stopping")
_FULL = Closing("full", TRY_AGAIN_LATER, "the server has too many connections")
_ADDRESS_FULL = Closing("address_limit", TRY_AGAIN_LATER, "your address has too many connections")
_NOT_JOINED = Closing(
    "join_timeout",
    POLICY_VIOLATION,
    f"no valid connect token within {JOIN_TIMEOUT_S:g} s: it may be old, used, or another server's",
)
_ENDED = Closing(LEFT.name, LEFT.code, "the connection has ended or moved")
_STALLED = Closing("stalled", POLICY_VIOLATION, "the client has stopped reading")
_STOPPING = Closing(LEFT.name, GOING_AWAY, "the server is shutting down")


class WebHost(NamedTuple):
    """What the port needs of the server or the gateway that it belongs to."""

    key: bytes
    max_clients: int
    take_turn: TakeTurn
    address: Callable[[], Address | None]  # for guests' tokens, or None while nobody can join
    gateway_urls: Callable[[], Sequence[str]] = tuple


class _GuestRequest(Section):
    key: str | None = None


class WebPort:
    def __init__(self, settings: WebSettings, listen_on: str, host: WebHost) -> None:
        """Raises OSError if the port cannot be had, and SettingsError for a bad certificate."""
        tls = tls_context(settings)
        self._listener = bind_http((listen_on, settings.port), "the web port")
        self._settings, self._host = settings, host
        # Half of what the system allows is kept for the rest, if it does not allow all.
        wanted = host.max_clients + SPARE_SOCKETS
        granted = raise_file_limit(wanted + 2 * MAX_CONNECTIONS)
        self._capacity = min(wanted, max(granted - 2 * MAX_CONNECTIONS, granted // 2, 1))
        self._refusals: Counter[str] = Counter()
        self._connections = PublicConnections(
            self._listener,
            self._take_turn,
            settings,
            tls,
            partial(self._refuse, _ADDRESS_FULL.name),
        )
        self._sockets: WebSockets | None = None
        self._by_caller: Counter[str] = Counter()
        self._guest_rates = GuestRates()

    def url_at(self, public_host: str) -> str:
        return self._settings.url_at(public_host, self._listener.getsockname()[1])

    def close(self) -> None:
        self._listener.close()

    def beside(self, udp: UdpSocket) -> ClientSockets:
        """Return the socket for a frontend. It compiles, so call it off the loop."""
        self._sockets = WebSockets(self._capacity)
        return ClientSockets(udp, self._sockets, self._refusals)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(
            middlewares=[self._guard],
            client_max_size=MAX_BODY_BYTES,
            handler_args=parser_settings(),
        )
        app.on_response_prepare.append(self._add_headers)
        app.router.add_get("/play", self._play, allow_head=False)
        app.router.add_post("/guest", self._guest)
        app.router.add_options("/guest", self._preflight)
        if self._settings.root:
            app.router.add_get("/{path:.*}", partial(serve_file, self._settings.root))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        assert runner.server
        work = self._connections.serve(runner.server), self._keep_sweeping()
        tasks = [asyncio.create_task(each) for each in work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            for each in list(self._sockets.open.values()) if self._sockets else []:
                each.close(_STOPPING)
            await runner.cleanup()

    async def _take_turn(self, queue: str) -> None:
        """Its queues are its own, so that a flood here delays no health check."""
        await self._host.take_turn(f"web {queue}")

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = connection_of(request)
        with connection.answering():
            await self._take_turn("requests")
            check_body(request)
            if request.body_exists:
                with connection.reading_body():
                    await request.read()
            return await handler(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers["Vary"] = ", ".join([*response.headers.getall("Vary", []), "Origin"])
        if (origin := request.headers.get("Origin")) and self._is_allowed(request):
            response.headers["Access-Control-Allow-Origin"] = origin
        self._connections.close_after_if_full(response)

    async def _play(self, request: web.Request) -> web.StreamResponse:
        upgrade = web.WebSocketResponse(compress=False, timeout=CLOSING_S, max_msg_size=4096)
        if not upgrade.can_prepare(request):
            raise http_error(web.HTTPBadRequest, "/play is a WebSocket")
        caller = self._caller_of(request)
        if refusal := self._refusal_for(request, caller):
            self._refuse(refusal.name)
            await upgrade.prepare(request)
            await upgrade.close(code=refusal.code, message=refusal.reason.encode())
            return upgrade
        self._by_caller[caller] += 1
        try:
            await self._carry_packets(request, upgrade)
        finally:
            self._by_caller[caller] -= 1
            if not self._by_caller[caller]:
                del self._by_caller[caller]
        return upgrade

    def _refusal_for(self, request: web.Request, caller: str) -> Closing | None:
        if not self._is_allowed(request):
            return _BAD_ORIGIN
        if not (self._sockets and self._host.address()):
            return _NOT_READY
        if self._by_caller[caller] >= self._settings.max_per_address:
            return _ADDRESS_FULL
        return _FULL if self._sockets.is_full else None

    async def _carry_packets(self, request: web.Request, upgrade: web.WebSocketResponse) -> None:
        assert self._sockets
        connection_of(request).hand_over()
        accepted = self._sockets.accept(cast(asyncio.Transport, request.transport))
        try:
            await upgrade.prepare(request)
            await asyncio.sleep(0)  # The event loop may not have written the answer yet.
            self._sockets.start(accepted)
            await asyncio.shield(accepted.closed)
        finally:
            accepted.abort()
        if accepted.closing and accepted.closing.name != LEFT.name:
            self._refuse(accepted.closing.name)

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_EVERY_S)
            await self._take_turn("sweep")
            while self._close_one_overdue():
                await self._take_turn("sweep")

    def _close_one_overdue(self) -> bool:
        if not self._sockets:
            return False
        table, since_s = self._sockets.streams.sockets, scaled_time.now_s() - JOIN_TIMEOUT_S
        is_stalled = table["is_blocked"] & (table["blocked_s"] < since_s)
        overdue = np.flatnonzero(table["is_open"] & (is_stalled | (table["served_s"] < since_s)))
        for index in overdue[:1].tolist():
            unused = _ENDED if table["has_joined"][index] else _NOT_JOINED
            self._sockets.open[index].close(_STALLED if is_stalled[index] else unused)
        return len(overdue) > 0

    async def _guest(self, request: web.Request) -> web.Response:
        if not self._settings.allows_guests:
            raise http_error(web.HTTPNotFound, "this server takes no guests: see --web-guests")
        if not self._is_allowed(request):
            self._refuse(_BAD_ORIGIN.name)
            raise http_error(web.HTTPForbidden, _BAD_ORIGIN.reason)
        body = await read_body(request, _GuestRequest)
        if not (address := self._host.address()):
            raise http_error(web.HTTPServiceUnavailable, _NOT_READY.reason)
        if wait_s := math.ceil(
            self._guest_rates.take(self._caller_of(request), time.perf_counter())
        ):
            self._refuse("guest_rate")
            cause = f"too many guest tokens were asked for: try again in {wait_s} s"
            raise http_error(web.HTTPTooManyRequests, cause, **{"Retry-After": str(wait_s)})
        key = self._host.key
        guest = identify(key, body.key)
        # Without user data, a token is that of the scenario's ordinary player.
        token = mint_token(
            key, PROTOCOL_ID, guest.client_id, [address], unix_s=scaled_time.unix_s()
        )
        return web.json_response({"token": base64.b64encode(token).decode(), "key": guest.key})

    async def _preflight(self, request: web.Request) -> web.Response:
        return web.Response(status=204, headers={"Access-Control-Allow-Headers": "Content-Type"})

    def _is_allowed(self, request: web.Request) -> bool:
        origin, host = request.headers.get("Origin"), request.headers.get("Host", "")
        return is_origin_allowed(origin, host, self._settings.origins, self._host.gateway_urls())

    def _caller_of(self, request: web.Request) -> str:
        forwarded_for = request.headers.getall("X-Forwarded-For", ())
        return caller_of(request.remote or "", forwarded_for, self._settings.proxies)

    def _refuse(self, reason: str) -> None:
        self._refusals[reason] += 1
