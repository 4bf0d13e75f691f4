"""`WebSockets`: connections that have been upgraded, which send and receive whole batches.

A library does the HTTP and the TLS, and then hands over its transport. On Linux, kernels read and
write a plain TCP socket themselves. Any other's bytes pass through its transport.
"""

import asyncio
import contextlib
import heapq
import secrets
import socket
from collections.abc import Callable

import numpy as np

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.datagrams import Datagrams, new_batch
from hordegrid.netcode.io.event_loop import portable_requested
from hordegrid.netcode.io.linux.abi import SUPPORTED
from hordegrid.netcode.io.websocket import FIRST_PORT, frames
from hordegrid.netcode.io.websocket.closing import BY_FAULT, LEFT, Closing, reason_in
from hordegrid.netcode.io.websocket.frames import NO_DESCRIPTOR
from hordegrid.netcode.io.websocket.linux import DirectIo
from hordegrid.spatial.jit import records
from hordegrid.spatial.jit.unchecked import entry_point

SMALL_BUFFER_BYTES, LARGE_BUFFER_BYTES = 8 << 10, 64 << 10
"""For what a client sends, and for what a server does."""
SEND_BUFFER_BYTES, UNSENT_BYTES = 128 << 10, 8 << 10
"""What the system may hold for a socket: in all, and of that what has yet to leave."""
CLOSING_S = 2.0
"""How long a peer has to read the close frame. Closing at once could reset the connection."""
_CLOSING_TLS_S = 0.25
_CLOSES_PER_RECEIVE = 16
_CLOSING_BYTES = 256 << 10
_BLANK = records(1, frames.SOCKET)[0]


class WebSockets:
    """Building one compiles its kernels."""

    def __init__(self, capacity: int, *, is_client: bool = False) -> None:
        small, large = SMALL_BUFFER_BYTES, LARGE_BUFFER_BYTES
        sizes = (large, large) if is_client else (small, large)
        self.streams = streams = frames.new_streams(capacity, *sizes, is_client)
        self.open: dict[int, WebSocket] = {}
        self._free = list(range(capacity))
        self._opened = 0
        self._indirect: dict[int, WebSocket] = {}
        self._has_new_frames = False
        self._direct = DirectIo(streams) if SUPPORTED and not portable_requested() else None
        self._read_frames = entry_point(frames.read_frames, streams, new_batch(0), 0, 0.0)
        self._write_frames = entry_point(frames.write_frames, streams, new_batch(0), 0, 0.0)
        self.full_inboxes: set[WebSocket] = set()

    @property
    def dropped(self) -> int:
        """Datagrams for which a socket had no room."""
        return int(self.streams.state["dropped"][0])

    @property
    def is_full(self) -> bool:
        return not self._free

    def accept(self, transport: asyncio.Transport) -> "WebSocket":
        """Take a client's connection, whose datagrams get an address that is never used again."""
        self._opened += 1
        index = heapq.heappop(self._free)
        accepted = self.adopt(transport, index, (FIRST_PORT + index, 0, self._opened))
        accepted.closed.add_done_callback(lambda _: heapq.heappush(self._free, index))
        return accepted

    def adopt(
        self,
        transport: asyncio.Transport,
        index: int,
        address: tuple[int, int, int],
        early: bytes = b"",
    ) -> "WebSocket":
        """Take over a transport's input, which began with `early`. `start` must follow."""
        sockets, state = self.streams.sockets, self.streams.state[0]
        sockets[index] = _BLANK
        record = sockets[index]
        record["port"], record["host_high"], record["host_low"] = address
        record["descriptor"], record["mask"] = NO_DESCRIPTOR, secrets.randbits(63)
        record["allowed_frames"], record["served_s"] = frames.JOINING_FRAMES, scaled_time.now_s()
        record["inbox_bytes"] = len(early := early[:SMALL_BUFFER_BYTES])
        self.streams.inboxes[index, : len(early)] = np.frombuffer(early, np.uint8)
        state["used"] = max(state["used"], index + 1)
        self.open[index] = adopted = WebSocket(self, index, transport)
        return adopted

    def start(self, each: "WebSocket") -> None:
        """Call this once the upgrade has been written."""
        if each.closing or each.transport.is_closing():
            each.abort()
            return
        transport, tcp = each.transport, each.transport.get_extra_info("socket")
        _keep_queue_short(tcp)
        self.streams.sockets["is_open"][each.index] = True
        is_plain = not (transport.get_extra_info("sslcontext") or transport.get_write_buffer_size())
        if self._direct and is_plain and self._direct.add(each.index, tcp.fileno()):
            self.full_inboxes.discard(each)
            transport.pause_reading()
        else:
            self._indirect[each.index] = each

    def receive(self, batch: Datagrams, most_rows: int | None = None) -> None:
        """Append what has arrived, and close the sockets that have ended or broken a rule."""
        if not self.open:
            return
        if self._has_new_frames:
            self.flush()
        if self._direct:
            self._direct.read()
        end_row = min(batch.fill.item() + (most_rows or len(batch.data)), len(batch.data))
        self._read_frames(self.streams, batch, end_row, scaled_time.now_s())
        for each in tuple(self.full_inboxes):
            each.resume_if_room()
        if self.streams.state["faults"].item():
            faults = self.streams.sockets["fault"]
            faulty = np.flatnonzero(faults).tolist()
            self.streams.state["faults"] = len(faulty[_CLOSES_PER_RECEIVE:])
            for index in faulty[:_CLOSES_PER_RECEIVE]:
                self.open[index].close(BY_FAULT[faults[index]])

    def send(self, batch: Datagrams) -> None:
        """Take the rows that are for these sockets, and give them size 0. `flush` sends them."""
        row, now_s = 0, scaled_time.now_s()
        while row < batch.fill.item():
            if (row := self._write_frames(self.streams, batch, row, now_s)) < batch.fill.item():
                self.flush()
            self._has_new_frames = True

    def flush(self) -> None:
        """Write to each socket once."""
        self._has_new_frames, now_s = False, scaled_time.now_s()
        if self._direct and self.open:
            self._direct.write(now_s)
        if self._indirect:
            for index in np.flatnonzero(self.streams.sockets["outbox_bytes"]).tolist():
                if each := self._indirect.get(index):
                    each.write_through_transport(now_s)

    def release(self, each: "WebSocket") -> None:
        """Stop reading and writing a socket that is closing."""
        if self._direct and self.streams.sockets["descriptor"][each.index] != NO_DESCRIPTOR:
            self._direct.remove(each.index)
        self.streams.sockets[each.index] = _BLANK
        self.streams.sockets["descriptor"][each.index] = NO_DESCRIPTOR
        del self.open[each.index]
        self._indirect.pop(each.index, None)
        self.full_inboxes.discard(each)


class WebSocket(asyncio.BufferedProtocol):
    """It takes the place of a transport's protocol, which it tells only of the connection's end."""

    def __init__(self, owner: WebSockets, index: int, transport: asyncio.Transport) -> None:
        self.index, self.transport = index, transport
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.closing: Closing | None = None
        self.peer_reason = ""
        """What the server's close frame said."""
        self._owner, self._record = owner, owner.streams.sockets[index]
        self._inbox, self._outbox = owner.streams.inboxes[index], owner.streams.outboxes[index]
        self._discarded_bytes, self._is_lost = 0, False
        self._tell_lost: Callable[[Exception | None], None] = (
            transport.get_protocol().connection_lost
        )
        transport.set_protocol(self)

    def close(self, closing: Closing) -> None:
        """Send what is left and a close frame, and give the peer a moment to read them."""
        if self.closing:
            return
        is_client = bool(self._owner.streams.state["is_client"][0])
        last = self._outbox[: self._record["outbox_bytes"]].tobytes() + closing.frame(is_client)
        self._stop(closing)
        if self._is_lost or self.transport.is_closing():
            self.abort()
            return
        self.transport.write(last)
        self.transport.resume_reading()
        if self.transport.can_write_eof():
            with contextlib.suppress(OSError):
                self.transport.write_eof()
        else:
            self._call_unless_closed(_CLOSING_TLS_S, self.transport.close)
        self._call_unless_closed(CLOSING_S, self.abort)

    def abort(self) -> None:
        self._stop(LEFT)
        if not self._is_lost:
            self.transport.abort()
        if not self.closed.done():
            self.closed.set_result(None)

    def write_through_transport(self, now_s: float) -> None:
        record = self._record
        if not record["is_blocked"]:
            record["blocked_s"] = now_s
        is_blocked = (
            self._is_lost
            or self.transport.is_closing()
            or self.transport.get_write_buffer_size() > 0
        )
        record["is_blocked"] = is_blocked
        if not is_blocked:
            self.transport.write(self._outbox[: record["outbox_bytes"]].tobytes())
            record["outbox_bytes"] = 0

    def resume_if_room(self) -> None:
        if self._record["inbox_bytes"] < len(self._inbox) and not self.transport.is_closing():
            self._owner.full_inboxes.discard(self)
            self.transport.resume_reading()

    def get_buffer(self, size_hint: int) -> memoryview | bytearray:
        if self.closing:
            return bytearray(SMALL_BUFFER_BYTES)
        return memoryview(self._inbox[self._record["inbox_bytes"] :])

    def buffer_updated(self, size: int) -> None:
        if self.closing:
            self._discarded_bytes += size
            if self._discarded_bytes > _CLOSING_BYTES:
                self.transport.pause_reading()
            return
        self._record["inbox_bytes"] += size
        if self._record["inbox_bytes"] == len(self._inbox):
            self._owner.full_inboxes.add(self)
            self.transport.pause_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = True
        self._tell_lost(error)
        record = self._record
        if self.closing or not record["is_open"] or record["descriptor"] != NO_DESCRIPTOR:
            self.abort()
        else:  # Its last packets may say goodbye, so the next `receive` reads them first.
            record["fault"] = record["fault"] or frames.PEER_LEFT
            self._owner.streams.state["faults"] += 1

    def _call_unless_closed(self, delay_s: float, call: Callable[[], None]) -> None:
        timer = asyncio.get_running_loop().call_later(delay_s, call)
        self.closed.add_done_callback(lambda _: timer.cancel())

    def _stop(self, closing: Closing) -> None:
        if not self.closing:
            self.closing = closing
            self.peer_reason = reason_in(self._inbox[: self._record["inbox_bytes"]].tobytes())
            self._owner.release(self)


def _keep_queue_short(tcp: socket.socket) -> None:
    """A long queue would hide a slow reader from congestion control, and make its state stale."""
    with contextlib.suppress(OSError):  # The peer may have gone.
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
