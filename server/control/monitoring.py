"""The routes that show how the server is doing: metrics, ticks, clients and gateways."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from aiohttp import web
from pydantic import Field

from hordegrid.netcode.common import scaled_time
from hordegrid.server.control.requests import read_query
from hordegrid.server.net.gateways.hub import GatewayHub
from hordegrid.server.scenario.model import Section
from hordegrid.server.simulation import Simulation
from hordegrid.server.telemetry.client_table import ClientTable
from hordegrid.server.telemetry.gateway_figures import list_gateways
from hordegrid.server.telemetry.metrics import CONTENT_TYPE, Metrics
from hordegrid.server.telemetry.tick_history import TickHistory
from hordegrid.server.telemetry.trace import trace_of

SLOWEST_TICKS = 20
MAX_LISTED_CLIENTS = 100


class _Since(Section):
    after: int = -1


class _Page(Section):
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0
    limit: Annotated[int, Field(ge=1, le=MAX_LISTED_CLIENTS)] = MAX_LISTED_CLIENTS


class MonitoringParts(NamedTuple):
    sim: Simulation
    metrics: Metrics
    history: TickHistory
    clients: ClientTable
    gateways: GatewayHub


class MonitoringRoutes:
    def __init__(self, parts: Callable[[], MonitoringParts]) -> None:
        self._parts = parts
        self.routes = [
            web.get("/metrics", self._metrics),
            web.get("/v1/ticks", self._ticks),
            web.get("/v1/ticks/slowest", self._slowest),
            web.get("/v1/ticks/trace", self._trace),
            web.get("/v1/clients", self._clients),
            web.get("/v1/gateways", self._gateways),
        ]

    async def _metrics(self, request: web.Request) -> web.Response:
        text = self._parts().metrics.to_text()
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE})

    async def _ticks(self, request: web.Request) -> web.Response:
        sim, _, history, clients, gateways = self._parts()
        after = read_query(request, _Since).after
        return web.json_response(
            {
                "time_s": scaled_time.now_s(),
                "monsters": sim.count("monsters"),
                "clients": len(clients),
                "gateways": list_gateways(gateways),
                "skipped": history.skipped,
                "totals": clients.traffic_totals(),
                "ticks": [tick.to_message() for tick in history.latest if tick.number > after],
            }
        )

    async def _slowest(self, request: web.Request) -> web.Response:
        slowest = self._parts().history.slowest(SLOWEST_TICKS)
        return web.json_response({"ticks": [slow.to_message() for slow in slowest]})

    async def _trace(self, request: web.Request) -> web.Response:
        parts = self._parts()
        trace = trace_of(parts.history.slowest(SLOWEST_TICKS), parts.sim.scenario.name)
        saved_as = 'attachment; filename="slowest-ticks.json"'
        return web.json_response(trace, headers={"Content-Disposition": saved_as})

    async def _clients(self, request: web.Request) -> web.Response:
        clients = self._parts().clients
        page = read_query(request, _Page)
        return web.json_response(clients.page(page.offset, page.limit, scaled_time.now_s()))

    async def _gateways(self, request: web.Request) -> web.Response:
        return web.json_response({"gateways": list_gateways(self._parts().gateways)})
