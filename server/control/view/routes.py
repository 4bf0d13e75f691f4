"""The live view's routes: its files, which need no admin token, its status and its frames."""

import uuid
from collections.abc import Callable
from importlib import resources
from pathlib import PurePath
from typing import Annotated, NamedTuple

from aiohttp import web
from pydantic import Field

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.server.clock import TickClock
from hordegrid.server.control.requests import read_query
from hordegrid.server.net.admission import Admission
from hordegrid.server.scenario.model import Section
from hordegrid.server.simulation import Simulation
from hordegrid.server.telemetry.client_table import ClientTable
from hordegrid.server.telemetry.replica_snapshots import ReplicaSnapshots
from hordegrid.server.telemetry.view_frames import ViewFrame, window_over
from hordegrid.spatial.fixed import to_units

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'"
)
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]


class _FrameQuery(Section):
    left: _Coordinate = 0
    top: _Coordinate = 0
    right: _Coordinate = 1e7
    bottom: _Coordinate = 1e7
    monsters: bool = True
    client: int | None = None


class _StatusQuery(Section):
    client: int | None = None


class ViewParts(NamedTuple):
    sim: Simulation
    publisher: Publisher
    admission: Admission
    clients: ClientTable
    replica_snapshots: ReplicaSnapshots
    clock: TickClock


class ViewRoutes:
    def __init__(self, parts: Callable[[], ViewParts]) -> None:
        self._parts = parts
        self._instance = uuid.uuid4().hex
        self.files = {
            "/" if file.name == "index.html" else f"/view/{file.name}": (file.read_bytes(), kind)
            for file in (resources.files("hordegrid.server.control.view") / "static").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        """By path."""
        self.routes = [
            *(web.get(path, self._file) for path in self.files),
            web.get("/v1/view/status", self._status),
            web.get("/v1/view/frame", self._frame),
        ]

    async def _file(self, request: web.Request) -> web.Response:
        content, kind = self.files[request.path]
        return web.Response(body=content, content_type=kind, charset="utf-8")

    async def _status(self, request: web.Request) -> web.Response:
        """Say which process this is, what link is in force, and how one client is doing."""
        parts = self._parts()
        wanted, connected = read_query(request, _StatusQuery).client, parts.admission.by_client_id
        place = list(connected).index(wanted) if wanted in connected else len(connected)
        page = parts.clients.page(place, 1, scaled_time.now_s())
        client = next(iter(page["clients"]), None)
        status = {"instance": self._instance, "netem": page["netem"], "client": client}
        return web.json_response(status)

    async def _frame(self, request: web.Request) -> web.Response:
        parts = self._parts()
        query = read_query(request, _FrameQuery)
        geometry = parts.publisher.geometry
        left, right = sorted(_clamp_to_units(x, geometry.last_x) for x in (query.left, query.right))
        top, bottom = sorted(_clamp_to_units(y, geometry.last_y) for y in (query.top, query.bottom))
        frame = ViewFrame(
            parts.sim, parts.publisher, window_over(left, top, right, bottom), query.monsters
        )
        while not frame.scan():
            await parts.clock.wait_for_idle("view frames")
        session = None if query.client is None else parts.admission.by_client_id.get(query.client)
        if session is None:
            return web.Response(body=frame.to_bytes(None, b""))
        client = {
            "view": parts.clients.view_of(session, scaled_time.now_s()),
            "player_id": session.player_id,
        }
        snapshot = parts.replica_snapshots.ask(session.client_id, scaled_time.now_s())
        return web.Response(body=frame.to_bytes(client, snapshot))


def _clamp_to_units(metres: float, last: int) -> int:
    return min(to_units(max(metres, 0)), last)
