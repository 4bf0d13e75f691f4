"""`/v1/audit`: the WebSocket that carries an audit feed."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Annotated, NamedTuple

import msgpack
from aiohttp import WSCloseCode, web
from pydantic import BaseModel, Field

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.session.audit_format import (
    AUDIT_VERSION,
    MAX_AUDITED_CLIENTS,
    MAX_REQUEST_BYTES,
    Sample,
)
from hordegrid.server.clock import TickClock
from hordegrid.server.control.errors import http_error
from hordegrid.server.frontend.links import ClientLinks
from hordegrid.server.net.admission import Admission
from hordegrid.server.telemetry.audit_feed import AuditFeed
from hordegrid.server.telemetry.replica_snapshots import MAX_WANTED, ReplicaSnapshots

MAX_AUDITORS = 64
MAX_UNSENT_BYTES = 128 << 20
"""An auditor this far behind is disconnected, since dropping samples would bias its figures."""
_PING_AFTER_S = 30.0


class _Request(BaseModel):
    clients: Annotated[list[int], Field(max_length=MAX_AUDITED_CLIENTS)]
    sent_s: float
    beliefs: Annotated[list[tuple[int, bytes]], Field(max_length=MAX_WANTED)] = []
    """Replica snapshots, each with its client id. The key is released."""


class AuditParts(NamedTuple):
    new_feed: Callable[[], AuditFeed]
    tick_observers: list[Callable[[], None]]
    replica_snapshots: ReplicaSnapshots
    admission: Admission
    links: ClientLinks
    clock: TickClock


class AuditRoute:
    def __init__(self, parts: Callable[[], AuditParts]) -> None:
        self._parts = parts
        self._sockets: set[web.WebSocketResponse] = set()

    async def handle(self, request: web.Request) -> web.WebSocketResponse:
        parts = self._parts()
        if len(self._sockets) >= MAX_AUDITORS:
            raise http_error(web.HTTPTooManyRequests, f"there are {MAX_AUDITORS} auditors already")
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=MAX_REQUEST_BYTES, timeout=1, heartbeat=_PING_AFTER_S
        )
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            await _Stream(parts, socket, request).run()
        finally:
            self._sockets.discard(socket)
        return socket

    async def close_all(self, app: web.Application) -> None:
        await asyncio.gather(*(each.close(code=WSCloseCode.GOING_AWAY) for each in self._sockets))


class _Stream:
    def __init__(
        self, parts: AuditParts, socket: web.WebSocketResponse, request: web.Request
    ) -> None:
        self._parts = parts
        self._socket = socket
        self._request = request
        self._feed = parts.new_feed()
        self._unsent: asyncio.Queue[Sample] = asyncio.Queue()
        self._unsent_bytes = 0
        self._links_revision = 0

    async def run(self) -> None:
        self._parts.tick_observers.append(self._take_samples)
        sending = asyncio.create_task(self._send_samples())
        try:
            with contextlib.suppress(ConnectionError):
                await self._answer_requests()
        finally:
            self._parts.tick_observers.remove(self._take_samples)
            sending.cancel()

    async def _answer_requests(self) -> None:
        async for message in self._socket:
            await self._parts.clock.wait_for_idle("audit")
            try:
                request = _Request.model_validate(msgpack.unpackb(message.data))
            except (ValueError, TypeError):
                await self._socket.close(
                    code=WSCloseCode.INVALID_TEXT, message=b"bad audit request"
                )
                return
            self._feed.follow(request.clients)
            for client_id, snapshot in request.beliefs:
                self._parts.replica_snapshots.give(client_id, snapshot, scaled_time.now_s())
            reply = {
                "version": AUDIT_VERSION,
                "sent_s": request.sent_s,
                "server_s": scaled_time.now_s(),
                "epoch_s": self._parts.clock.epoch_s,
                "wanted": self._parts.replica_snapshots.wanted(scaled_time.now_s()),
                **self._link_changes(),
            }
            await self._socket.send_bytes(msgpack.packb(reply))

    def _link_changes(self) -> dict[str, list[tuple[int, bool]]]:
        links = self._parts.links
        if links.revision == self._links_revision:
            return {}
        since, self._links_revision = self._links_revision, links.revision
        changes = []
        for client_id, session in self._parts.admission.by_client_id.items():
            netem = links.impaired.get(session.slot)
            if netem or links.changed_at.get(session.slot, 0) > since:
                changes.append((client_id, bool(netem and netem.mean_loss >= 1)))
        return {"links": changes}

    def _take_samples(self) -> None:
        if self._unsent_bytes > MAX_UNSENT_BYTES:
            if self._request.transport:
                self._request.transport.abort()
            return
        for sample in self._feed.after_tick(self._parts.clock.epoch_s):
            self._unsent_bytes += _size_bytes(sample)
            self._unsent.put_nowait(sample)

    async def _send_samples(self) -> None:
        with contextlib.suppress(ConnectionError):
            while sample := await self._unsent.get():
                await self._socket.send_bytes(msgpack.packb(sample.to_message()))
                self._unsent_bytes -= _size_bytes(sample)


def _size_bytes(sample: Sample) -> int:
    return 256 + sample.in_view.nbytes + sample.in_cells.nbytes + sample.due.nbytes
