"""The HTTP control plane. It shares the event loop with the tick, so no handler runs for long."""

import hmac
import socket
import time
from collections.abc import Callable
from typing import Annotated, Any, Literal

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Base64Bytes, Field
from yarl import URL

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.websocket import WEB_URL_HEADER
from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL, PROTOCOL_ID
from hordegrid.netcode.replication.wire.limits import MAX_BYTES_PER_S
from hordegrid.netcode.session.grants import Grant, Role
from hordegrid.server.control.admin import AdminParts, AdminRoutes
from hordegrid.server.control.audit import AuditParts, AuditRoute
from hordegrid.server.control.connections import Connections, connection_of
from hordegrid.server.control.entities import EntitiesParts, entities_route
from hordegrid.server.control.errors import http_error
from hordegrid.server.control.game import GameParts, GameRoutes
from hordegrid.server.control.large_answers import LargeAnswers
from hordegrid.server.control.monitoring import MonitoringParts, MonitoringRoutes
from hordegrid.server.control.requests import MAX_BODY_BYTES, check_body, parser_settings, read_body
from hordegrid.server.control.terrain import TerrainParts, terrain_routes
from hordegrid.server.control.view.routes import CONTENT_SECURITY_POLICY, ViewParts, ViewRoutes
from hordegrid.server.gateway_link.messages import LINK_VERSION
from hordegrid.server.gateway_link.sockets import key_fingerprint
from hordegrid.server.host.runtime import Runtime
from hordegrid.server.host.settings import Settings, is_loopback
from hordegrid.server.host.watchdog import STALLED_AFTER_S
from hordegrid.server.host.web_settings import GUEST_IDS
from hordegrid.server.scenario.model import Count, Section, Team
from hordegrid.server.telemetry.measurement import Measurement

_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_GATEWAY = "no gateway is up"
_LOCAL_PATHS: dict[str, Any] = {
    "module": True,
    "bots": {"script"},
    "map": {"file"},
    "players": {"database"},
}


class _TokenRequest(Section):
    role: Role = "player"
    view_radius: Annotated[float, Field(strict=True)] | None = None
    byte_budget: Count | Literal["unlimited"] | None = None
    game_data: Base64Bytes = b""
    sees_team: Team | Literal["all"] | None = None
    sees_client: int | None = None
    client_id: Annotated[int, Field(ge=0, lt=2**64)] | None = None
    websocket: bool = False


class ControlPlane:
    """It answers health checks from the start. Most other routes need a `runtime`.

    Each group of routes gets a function that returns the parts it needs, or raises an HTTP error
    while the server is starting or stopping.
    """

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self.runtime: Runtime | None = None
        self.is_stopping = False
        self.is_start_stuck: Callable[[], bool] = lambda: False
        self.connections = Connections(listener, self.take_turn)
        self._settings = settings
        self.app = web.Application(
            middlewares=[self._guard],
            client_max_size=MAX_BODY_BYTES,
            handler_args=parser_settings(),
        )
        # They may take long, so they must leave connections for health checks.
        large_answers = LargeAnswers(max_count=lambda: self.connections.limit // 2)
        audit = AuditRoute(self._audit_parts)
        view = ViewRoutes(self._view_parts)
        self._open_paths = {"/healthz", "/readyz", *view.files}
        self.app.on_response_prepare.append(self._add_headers)
        self.app.on_shutdown.append(audit.close_all)
        self.app.add_routes(
            [
                web.get("/healthz", self._health),
                web.get("/readyz", self._readiness),
                web.get("/v1/info", self._info),
                web.post("/v1/token", self._token),
                web.post("/v1/gateways/link", self._open_link),
                entities_route(self._entities_parts, large_answers),
                web.post("/v1/measurements", self._start_measurement),
                web.get(r"/v1/measurements/{number:\d{1,18}}", self._read_measurement),
                web.delete(r"/v1/measurements/{number:\d{1,18}}", self._end_measurement),
                web.get("/v1/audit", audit.handle),
                *view.routes,
                *MonitoringRoutes(self._monitoring_parts).routes,
                *AdminRoutes(self._admin_parts).routes,
                *GameRoutes(self._game_parts).routes,
                *terrain_routes(self._terrain_parts, large_answers),
            ]
        )

    def begin_stopping(self) -> None:
        self.is_stopping = True
        if self.runtime:
            self.runtime.clock.stop()

    @property
    def _running(self) -> Runtime:
        if self.runtime is None or self.is_stopping:
            cause = "the server is stopping" if self.is_stopping else "the server is starting"
            raise http_error(web.HTTPServiceUnavailable, cause)
        return self.runtime

    def _monitoring_parts(self) -> MonitoringParts:
        runtime = self._running
        return MonitoringParts(
            runtime.core.sim,
            runtime.metrics,
            runtime.history,
            runtime.clients,
            runtime.core.gateways,
        )

    def _admin_parts(self) -> AdminParts:
        core = self._running.core
        return AdminParts(
            core.world, core.sim, core.admission, core.links, core.gateways, self._running.clock
        )

    def _game_parts(self) -> GameParts:
        runtime, core = self._running, self._running.core
        return GameParts(
            core.world.game_runner.outside, runtime.reloads, core.admission, runtime.clock
        )

    def _terrain_parts(self) -> TerrainParts:
        core = self._running.core
        return TerrainParts(core.world, core.sim, self._running.clock)

    def _entities_parts(self) -> EntitiesParts:
        return EntitiesParts(self._running.core.sim, self._running.clock)

    def _audit_parts(self) -> AuditParts:
        runtime = self._running
        return AuditParts(
            new_feed=runtime.new_audit_feed,
            tick_observers=runtime.core.schedule.observers,
            replica_snapshots=runtime.replica_snapshots,
            admission=runtime.core.admission,
            links=runtime.core.links,
            clock=runtime.clock,
        )

    def _view_parts(self) -> ViewParts:
        runtime = self._running
        return ViewParts(
            sim=runtime.core.sim,
            publisher=runtime.core.publisher,
            admission=runtime.core.admission,
            clients=runtime.clients,
            replica_snapshots=runtime.replica_snapshots,
            clock=runtime.clock,
        )

    async def take_turn(self, queue: object) -> None:
        if self.runtime:
            await self.runtime.clock.wait_for_idle(queue)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = connection_of(request)
        with connection.answering():
            await self.take_turn("requests")
            if request.path not in self._open_paths:
                self._check_access(request)
                check_body(request)
                if request.body_exists:
                    with connection.reading_body():
                        await request.read()
                # Each route has a queue, so that tokens never wait behind a crowd of pollers.
                await self.take_turn(request.match_info.route.resource)
            return await handler(request)

    def _check_access(self, request: web.Request) -> None:
        if token := self._settings.admin_token:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {token}".encode()):
                cause = "this route needs the admin token, as a bearer token"
                raise http_error(web.HTTPUnauthorized, cause, **{"WWW-Authenticate": "Bearer"})
        elif not _is_local(request):
            raise http_error(
                web.HTTPForbidden, "without an admin token, Host and Origin must be local"
            )

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        self.connections.close_after_if_full(response)

    async def _health(self, request: web.Request) -> web.Response:
        silent_s = time.perf_counter() - self.runtime.clock.last_tick_s if self.runtime else 0
        if silent_s > STALLED_AFTER_S or self.is_start_stuck():
            raise http_error(web.HTTPServiceUnavailable, "ticks have stopped")
        return web.Response(text="ok\n")

    async def _readiness(self, request: web.Request) -> web.Response:
        gateways = self._running.core.gateways.attached.values()
        if self._settings.gateways and not any(each.state == "up" for each in gateways):
            raise http_error(web.HTTPServiceUnavailable, _NO_GATEWAY)
        return await self._health(request)

    async def _info(self, request: web.Request) -> web.Response:
        core = self._running.core
        scenario = core.world.scenario
        return web.json_response(
            {
                "protocol_id": PROTOCOL_ID,
                "protocol_version": core.sim.protocol.version,
                "max_protocol_version": NEWEST_PROTOCOL,
                "grid_checksum": core.sim.sync_grid.checksum,
                "tick": core.world.tick,
                "tick_rate": scenario.world.tick_rate,
                "monsters": core.world.monsters,
                "clients": len(core.admission),
                "time_scale": scaled_time.scale(),
                "max_clients": self._settings.max_clients,
                "scenario": scenario.model_dump(mode="json", exclude=_LOCAL_PATHS),
            }
        )

    async def _token(self, request: web.Request) -> web.Response:
        body, core = await read_body(request, _TokenRequest), self._running.core
        default = core.world.scenario.player_grant
        try:
            budget = MAX_BYTES_PER_S if body.byte_budget == "unlimited" else body.byte_budget
            grant = Grant(
                body.role,
                default.view_radius if body.view_radius is None else body.view_radius,
                default.byte_budget if budget is None else min(budget, MAX_BYTES_PER_S),
                body.game_data,
                body.sees_team,
                body.sees_client,
            )
        except ValueError as error:
            raise http_error(web.HTTPBadRequest, str(error)) from None
        has_guests = self._settings.web and self._settings.web.allows_guests
        if has_guests and (body.client_id or 0) in GUEST_IDS:
            cause = f"the client ids from {GUEST_IDS[0]:#x} to {GUEST_IDS[-1]:#x} are the guests'"
            raise http_error(web.HTTPBadRequest, cause)
        addresses, headers = self._web_route() if body.websocket else (self._udp_route(), {})
        token = core.mint_token(grant, addresses, scaled_time.unix_s(), body.client_id)
        return web.Response(body=token, headers=headers)

    def _udp_route(self) -> list[Address]:
        if not (addresses := self._running.token_addresses()):
            raise http_error(web.HTTPServiceUnavailable, _NO_GATEWAY)
        return addresses

    def _web_route(self) -> tuple[list[Address], dict[str, str]]:
        if not (place := self._running.web_place()):
            cause = "no web port is up: start the server, or a gateway, with --web-port"
            raise http_error(web.HTTPServiceUnavailable, cause)
        return [place[0]], {WEB_URL_HEADER: place[1]}

    async def _open_link(self, request: web.Request) -> web.Response:
        """Tell a gateway how to attach, and enough to say why it cannot."""
        try:
            port = self._running.open_link()
        except OSError as error:
            raise http_error(web.HTTPInternalServerError, str(error)) from None
        return web.json_response(
            {
                "version": LINK_VERSION,
                "port": port,
                "key_fingerprint": key_fingerprint(self._settings.key),
                "time_scale": scaled_time.scale(),
            }
        )

    async def _start_measurement(self, request: web.Request) -> web.Response:
        await self._wait_for_whole_gap()
        return web.json_response({"id": self._running.start_measurement()}, status=201)

    async def _read_measurement(self, request: web.Request) -> web.Response:
        return web.json_response(
            self._measurement(request).figures(scaled_time.now_s(), brief=True)
        )

    async def _end_measurement(self, request: web.Request) -> web.Response:
        await self._wait_for_whole_gap()
        figures: dict[str, Any] = self._measurement(request).figures(scaled_time.now_s())
        del self._running.measurements[int(request.match_info["number"])]
        return web.json_response(figures)

    async def _wait_for_whole_gap(self) -> None:
        """Making or summarising a measurement's histograms takes a few milliseconds."""
        await self._running.clock.wait_for_idle("measurements", whole_gap=True)

    def _measurement(self, request: web.Request) -> Measurement:
        number = int(request.match_info["number"])
        if number not in self._running.measurements:
            raise http_error(web.HTTPNotFound, f"there is no measurement {number}")
        return self._running.measurements[number]


def _is_local(request: web.Request) -> bool:
    """Tell a local tool from a web page that reaches loopback through the operator's browser."""
    try:
        host, origin = URL(f"http://{request.host}"), request.headers.get("Origin")
        return is_loopback(host.host or "") and (origin is None or URL(origin) == host)
    except ValueError:
        return False
