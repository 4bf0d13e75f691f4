"""The admin routes, which spawn a wave of monsters or impair the clients' links."""

import asyncio
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from aiohttp import web
from pydantic import Field

from hordegrid.netcode.link import Netem
from hordegrid.server.api.world import World
from hordegrid.server.clock import TickClock
from hordegrid.server.control.errors import http_error
from hordegrid.server.control.requests import read_body
from hordegrid.server.frontend.links import ClientLinks
from hordegrid.server.logs import log_event
from hordegrid.server.net.admission import Admission
from hordegrid.server.net.gateways.hub import GatewayHub
from hordegrid.server.scenario.model import MAX_MONSTERS, Count, Metres, Section
from hordegrid.server.simulation import Simulation
from hordegrid.spatial.jit import Column

MAX_WAVE = 20_000
MAX_DELAY_S = 10.0
_LINKS_PER_SLICE = 16


class _Wave(Section):
    count: Annotated[Count, Field(gt=0, le=MAX_WAVE)]
    kind: str | None = None
    centre: tuple[float, float] | None = None
    radius: Metres = 20.0


class _LinkChange(Section):
    netem: Annotated[str, Field(max_length=500)]
    client: int | None = None


class AdminParts(NamedTuple):
    world: World
    sim: Simulation
    admission: Admission
    links: ClientLinks
    gateways: GatewayHub
    clock: TickClock


class AdminRoutes:
    def __init__(self, parts: Callable[[], AdminParts]) -> None:
        self._parts = parts
        self._changing_links = asyncio.Lock()
        self._random = np.random.default_rng()
        self.routes = [web.post("/v1/waves", self._spawn), web.put("/v1/link", self._change_link)]

    async def _spawn(self, request: web.Request) -> web.Response:
        wave = await read_body(request, _Wave)
        # One wave a tick, since the tick does most of its work.
        await self._parts().clock.wait_for_idle("waves", whole_gap=True)
        parts = self._parts()
        world = parts.world
        kind = next(iter(world.scenario.kinds)) if wave.kind is None else wave.kind
        try:
            if world.monsters + wave.count > MAX_MONSTERS:
                raise ValueError(f"a world holds at most {MAX_MONSTERS:,} monsters")
            xy = self._scatter(wave, world)
            world.spawn(kind, xy)
        except ValueError as error:
            raise http_error(web.HTTPBadRequest, str(error)) from None
        parts.sim.roster.record("spawn", kind, xy.tobytes())
        log_event("wave_spawned", kind=kind, count=wave.count, tick=world.tick + 1)
        return web.json_response({"count": wave.count, "tick": world.tick + 1}, status=201)

    def _scatter(self, wave: _Wave, world: World) -> Column:
        """Return random points in a disc. Those outside the world are reflected back into it."""
        width, height = size = world.scenario.world.width, world.scenario.world.height
        x, y = wave.centre or (width / 2, height / 2)
        if not (0 <= x <= width and 0 <= y <= height):
            raise ValueError(f"({x:g}, {y:g}) is outside the world of {width:g} x {height:g} m")
        turn, area = self._random.random((2, wave.count), np.float32)
        angle, distance = turn * 2 * np.pi, np.sqrt(area) * wave.radius
        xy = np.empty((wave.count, 2))
        for axis, position in enumerate(
            (x + np.cos(angle) * distance, y + np.sin(angle) * distance)
        ):
            reflected = size[axis] - np.abs(size[axis] - np.abs(position.astype(np.float64)))
            xy[:, axis] = np.clip(reflected, 0, size[axis])
        return xy

    async def _change_link(self, request: web.Request) -> web.Response:
        change = await read_body(request, _LinkChange)
        parts = self._parts()
        netem = _parse_netem(change.netem)
        links, sessions = parts.links, parts.admission.by_client_id
        async with self._changing_links:
            if change.client is None:
                links.usual = netem
                parts.gateways.set_usual_netem(netem)
            elif change.client not in sessions:
                raise http_error(web.HTTPNotFound, f"client {change.client} is not connected")
            client_ids = list(sessions) if change.client is None else [change.client]
            for done, client_id in enumerate(client_ids, 1):
                if session := sessions.get(client_id):
                    session.host.set_netem(session.slot, netem)
                if done % _LINKS_PER_SLICE == 0:
                    await parts.clock.wait_for_idle("links")
        client = None if change.client is None else str(change.client)
        log_event("link_changed", netem=str(netem), client=client)
        return web.json_response({"netem": str(netem), "clients": len(client_ids)})


def _parse_netem(text: str) -> Netem:
    try:
        netem = Netem.parse(text)
    except ValueError as error:
        raise http_error(web.HTTPBadRequest, str(error)) from None
    # Packets in flight keep their delay, so a longer one would clog the link after it was undone.
    if max(netem.delay_s, netem.jitter_s) > MAX_DELAY_S:
        raise http_error(web.HTTPBadRequest, f"delay and jitter can be at most {MAX_DELAY_S:g} s")
    return netem
