"""Accepts HTTP connections, and limits their number and their idle time.

aiohttp has no such limits, so each of its protocols is wrapped in a `Connection`.
"""

import asyncio
import contextlib
import json
import math
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, cast

import psutil
from aiohttp import web

from hordegrid.netcode.common import scaled_time

MAX_CONNECTIONS = 1024
MIN_CONNECTIONS = 8
RESERVED_DESCRIPTORS = 64
"""Connections leave this many to the snapshot, the recording and the game."""
REQUEST_TIMEOUT_S = 10.0
"""For the first request's headers, and for any body."""
IDLE_TIMEOUT_S = 30.0
"""For the next request, and for a stalled reader. aiohttp's client gives up its own after 15 s."""
_EVICTABLE_AFTER_S = 0.25
_RETRY_S = 0.02
_SWEEP_EVERY_S = 1.0
_READ_BYTES = 8192
_STALLED_ACCEPTS = 32

_STALLED_BODY = json.dumps({"error": "ticks have stopped"})
STALLED_ANSWER = (
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(_STALLED_BODY)}\r\nCache-Control: no-store\r\nConnection: close\r\n"
    f"\r\n{_STALLED_BODY}"
).encode()

TakeTurn = Callable[[str], Awaitable[None]]


class Connection(asyncio.BufferedProtocol):
    """Hands aiohttp a little input at a time, between ticks, and times each wait for the peer."""

    def __init__(self, peer: socket.socket, http: asyncio.Protocol, owner: "Connections") -> None:
        self.socket = peer
        self.is_answering = False
        self._http, self._owner = http, owner
        self._transport: asyncio.Transport
        self._buffer = bytearray(_READ_BYTES)
        self._unparsed = b""
        self._parsing: asyncio.Task[None] | None = None
        self._handshake: asyncio.Task[None] | None = None
        self._is_made = self._is_reader_stalled = False
        self._wait_for_peer(REQUEST_TIMEOUT_S)

    @property
    def deadline_s(self) -> float:
        """When to give up on the peer: never, while the next move is the server's."""
        is_waiting = self._is_reader_stalled or not self.is_answering
        return self._deadline_s if is_waiting else math.inf

    def is_evictable(self, now_s: float) -> bool:
        is_waiting = self.deadline_s < math.inf and not self._unparsed
        return is_waiting and now_s - self._waiting_since_s >= _EVICTABLE_AFTER_S

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        self.is_answering = True
        try:
            yield
        finally:
            self.is_answering = False
            self._wait_for_peer(IDLE_TIMEOUT_S)

    @contextlib.contextmanager
    def reading_body(self) -> Iterator[None]:
        self.is_answering = False
        self._wait_for_peer(REQUEST_TIMEOUT_S)
        try:
            yield
        finally:
            self.is_answering = True

    def abort(self) -> None:
        self._owner.forget(self)
        if self._is_made:
            self._transport.abort()
        elif self._handshake:
            self._handshake.cancel()

    def await_handshake(self, handshake: asyncio.Task[None]) -> None:
        """Count it as open, and let it time out, while TLS has yet to give it a transport."""
        self._handshake = handshake
        self._owner.open.add(self)

    def hand_over(self) -> None:
        """Leave the input and the limits to another protocol."""
        self._owner.forget(self)
        if self._parsing:
            self._parsing.cancel()
        self._transport.resume_reading()

    def _wait_for_peer(self, timeout_s: float) -> None:
        self._waiting_since_s = time.perf_counter()
        self._deadline_s = self._waiting_since_s + timeout_s

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._is_made = cast(asyncio.Transport, transport), True
        self._owner.open.add(self)
        self._http.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._owner.forget(self)
        if self._parsing:
            self._parsing.cancel()
        if self._is_made:
            self._http.connection_lost(error)

    def get_buffer(self, size_hint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, size: int) -> None:
        self._transport.pause_reading()
        if not self._unparsed:
            self._parsing = asyncio.get_running_loop().create_task(self._parse())
        self._unparsed += self._buffer[:size]

    async def _parse(self) -> None:
        await self._owner.take_turn("parse")
        data, self._unparsed = self._unparsed, b""
        try:
            self._transport.resume_reading()  # first, since aiohttp may pause it again
        except RuntimeError:  # how uvloop says that the connection has just failed
            return
        self._http.data_received(data)

    def pause_writing(self) -> None:
        self._is_reader_stalled = True
        self._wait_for_peer(IDLE_TIMEOUT_S)
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._is_reader_stalled = False
        self._http.resume_writing()


def connection_of(request: web.BaseRequest) -> Connection:
    connection = request.transport and request.transport.get_protocol()
    if not isinstance(connection, Connection):
        raise ConnectionResetError("the peer has gone")
    return connection


class Connections:
    def __init__(self, listener: socket.socket, take_turn: TakeTurn) -> None:
        listener.setblocking(False)
        listener.listen(MAX_CONNECTIONS)
        self.open: set[Connection] = set()
        self.take_turn = take_turn
        self.limit = self._affordable()
        self._listener = listener

    @property
    def is_full(self) -> bool:
        return len(self.open) >= self.limit

    def forget(self, connection: Connection) -> None:
        self.open.discard(connection)

    def close_after_if_full(self, response: web.StreamResponse) -> None:
        """Otherwise pollers that never pause would keep their connections for ever."""
        if self.is_full and not isinstance(response, web.WebSocketResponse):
            response.force_close()
            response.headers["Connection"] = "close"

    async def start(self, peer: socket.socket, host: str, new_protocol: Callable[[], Any]) -> None:
        """Serve a socket that has been accepted, and for which there is room."""
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(lambda: Connection(peer, new_protocol(), self), peer)

    async def serve(self, new_protocol: Callable[[], Any]) -> None:
        """Run until cancelled."""
        await asyncio.gather(self._keep_accepting(new_protocol), self._keep_sweeping())

    async def _keep_accepting(self, new_protocol: Callable[[], Any]) -> None:
        while True:
            try:
                await self._accept(new_protocol)
            except (OSError, MemoryError):  # out of descriptors, or the peer has gone
                self.evict_one(self.open)
                await asyncio.sleep(_RETRY_S)

    async def _accept(self, new_protocol: Callable[[], Any]) -> None:
        peer, address = await asyncio.get_running_loop().sock_accept(self._listener)
        try:
            await self.take_turn("accept")
            while self.is_full:
                if not self.evict_one(self.open):
                    await asyncio.sleep(_RETRY_S)
                await self.take_turn("accept")
        except BaseException:
            peer.close()
            raise
        await self.start(peer, address[0], new_protocol)

    def evict_one(self, among: Iterable[Connection]) -> bool:
        """Close the waiting connection that is nearest to its timeout, if there is one."""
        now_s = time.perf_counter()
        waiting = [each for each in among if each.is_evictable(now_s)]
        if waiting:
            min(waiting, key=lambda each: each.deadline_s).abort()
        return bool(waiting)

    async def _keep_sweeping(self) -> None:
        while True:
            await scaled_time.sleep(_SWEEP_EVERY_S)
            await self.take_turn("sweep")
            self.limit = self._affordable()
            now_s = time.perf_counter()
            for connection in [each for each in self.open if each.deadline_s <= now_s]:
                connection.abort()
                await self.take_turn("sweep")

    def _affordable(self) -> int:
        """Return how many connections the limit on open files allows."""
        if sys.platform == "win32":
            return MAX_CONNECTIONS
        import resource

        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if allowed == resource.RLIM_INFINITY:
            return MAX_CONNECTIONS
        try:
            spare = allowed - psutil.Process().num_fds() - RESERVED_DESCRIPTORS
        except (OSError, psutil.Error):  # counting takes a descriptor too
            spare = -RESERVED_DESCRIPTORS
        return min(max(len(self.open) + spare, MIN_CONNECTIONS), MAX_CONNECTIONS)

    def answer_while_stalled(self) -> None:
        """Answer the waiting requests with 503. Another thread calls it, with the loop blocked."""
        for connection in tuple(self.open):
            if not connection.is_answering:
                _answer_if_asked(connection.socket)
        with contextlib.ExitStack() as closing:
            peers = []
            with contextlib.suppress(OSError):
                for _ in range(_STALLED_ACCEPTS):
                    peers.append(closing.enter_context(self._listener.accept()[0]))
            time.sleep(_RETRY_S)  # for the newest one's request
            for peer in peers:
                _answer_if_asked(peer)


def _answer_if_asked(peer: socket.socket) -> None:
    with contextlib.suppress(OSError):
        peer.setblocking(False)
        if peer.recv(_READ_BYTES):
            peer.send(STALLED_ANSWER)
            peer.shutdown(socket.SHUT_RDWR)
