"""The control plane's routes for the world's map."""

from collections.abc import Callable

from aiohttp import web

from hordegrid.server.runtime import Runtime


def terrain_routes(running: Callable[[], Runtime]) -> list[web.RouteDef]:
    return []
