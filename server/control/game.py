"""The routes that reach into the game: its commands, and reloading it."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from aiohttp import web

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.common.scripts import GameError
from hordegrid.server.api.operations.outside_calls import OutsideCalls
from hordegrid.server.api.operations.reloadable import ReloadError
from hordegrid.server.clock import TickClock
from hordegrid.server.control.errors import http_error
from hordegrid.server.control.requests import read_body
from hordegrid.server.host.reloads import Reloads
from hordegrid.server.logs import log_error, log_event
from hordegrid.server.net.admission import Admission
from hordegrid.server.scenario.model import Section
from hordegrid.server.scenario.quantities import suggest

_CALLERS_FAULTS = ValueError, LookupError, TypeError
"""What a command raises when its body is not as it expects."""


class _Kick(Section):
    client_id: int
    reason: str = "an operator has kicked this client"


class GameParts(NamedTuple):
    outside: OutsideCalls
    reloads: Reloads
    admission: Admission
    clock: TickClock


class GameRoutes:
    def __init__(self, parts: Callable[[], GameParts]) -> None:
        self._parts = parts
        self.routes = [
            web.post("/v1/game/{name}", self._command),
            web.post("/v1/reload", self._reload),
        ]

    async def _command(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], (await request.read()).strip() or b"{}"
        await self._parts().clock.wait_for_idle("commands", whole_gap=True)  # one a tick
        outside = self._parts().outside
        if name not in outside.commands:
            if name == "kick":  # It is not the world's, since it also reaches spectators.
                return self._kick(await read_body(request, _Kick))
            hint = suggest(name, [*outside.commands, "kick"])
            raise http_error(web.HTTPNotFound, f"there is no command {name!r}; {hint}")
        try:
            answer = outside.queue_command(name, body)
        except (ValueError, RecursionError) as error:
            raise http_error(web.HTTPBadRequest, f"the body is not JSON: {error}") from None
        log_event("command", name=name)
        try:
            return _json_response(name, await asyncio.wrap_future(answer))
        except GameError as error:
            if isinstance(error.__cause__, _CALLERS_FAULTS):
                raise http_error(web.HTTPBadRequest, str(error)) from None
            log_error("command_failed", str(error), name=name, cause=str(error))
            raise http_error(web.HTTPInternalServerError, str(error)) from None

    def _kick(self, kick: _Kick) -> web.Response:
        if not (session := self._parts().admission.by_client_id.get(kick.client_id)):
            raise http_error(web.HTTPNotFound, f"client {kick.client_id} is not connected")
        session.host.kick(session.slot, kick.reason, scaled_time.now_s())
        return web.json_response({"client_id": str(kick.client_id)})

    async def _reload(self, request: web.Request) -> web.Response:
        try:
            # A caller that hangs up must not leave the game's modules half imported.
            return web.json_response({"tick": await asyncio.shield(self._parts().reloads.reload())})
        except ReloadError as error:
            raise http_error(web.HTTPConflict, str(error)) from None


def _json_response(name: str, answer: object) -> web.Response:
    try:
        text = json.dumps(answer, default=_plain, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        cause = f"{name} has run, but its answer is not JSON: {error}"
        raise http_error(web.HTTPInternalServerError, cause) from None
    return web.json_response(text=text)


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
