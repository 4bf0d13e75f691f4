"""Reads and writes plain TCP sockets from kernels, so that a tick runs no Python for each."""

import select
import socket as sockets
from collections.abc import Callable
from typing import Any, cast

from numba import types

from hordegrid.netcode.io.linux import abi
from hordegrid.netcode.io.websocket.frames import (
    NO_DESCRIPTOR,
    PEER_LEFT,
    Streams,
    discard_front,
    set_fault,
)
from hordegrid.spatial.jit import Records, int64, kernel, records
from hordegrid.spatial.jit.unchecked import entry_point

_EPOLLIN = _EPOLL_CTL_ADD = 1
_FLAGS = int(getattr(sockets, "MSG_NOSIGNAL", 0))
_SIGNATURE = cast(Any, types).intp(types.intc, types.uintp, types.intp, types.intc)
_recv = cast(Callable[..., int], cast(Any, types).ExternalFunction("recv", _SIGNATURE))
_send = cast(Callable[..., int], cast(Any, types).ExternalFunction("send", _SIGNATURE))


class DirectIo:
    """Moves bytes between `streams` and those of its sockets that have been added."""

    def __init__(self, streams: Streams) -> None:
        self._streams, self._poller = streams, select.epoll()
        self._events = events = records(len(streams.sockets), abi.EPOLL_EVENT)
        self._register = entry_point(_register, events, 0, 0, 0)
        self._read = entry_point(_read_ready, streams, events, 0)
        self._write = entry_point(_write_outboxes, streams, 0.0)

    def add(self, index: int, descriptor: int) -> bool:
        """Return whether the system could watch it."""
        if self._register(self._events, self._poller.fileno(), descriptor, index) < 0:
            return False
        self._streams.sockets["descriptor"][index] = descriptor
        return True

    def remove(self, index: int) -> None:
        self._poller.unregister(int(self._streams.sockets["descriptor"][index]))
        self._streams.sockets["descriptor"][index] = NO_DESCRIPTOR

    def read(self) -> None:
        self._read(self._streams, self._events, self._poller.fileno())

    def write(self, now_s: float) -> None:
        self._write(self._streams, now_s)


@kernel
def _register(events: Records, poller: int, descriptor: int, index: int) -> int:
    events[0].kinds, events[0].peer = _EPOLLIN, index
    return abi.epoll_ctl(poller, _EPOLL_CTL_ADD, descriptor, events.ctypes.data)


@kernel
def _read_ready(streams: Streams, events: Records, poller: int) -> None:
    for number in range(abi.epoll_wait(poller, events.ctypes.data, len(events), 0)):
        socket = streams.sockets[events[number].peer]
        free = streams.inboxes[events[number].peer, socket.inbox_bytes :]
        if len(free):
            count = _recv(socket.descriptor, free.ctypes.data, len(free), 0)
            if count > 0:
                socket.inbox_bytes += count
            elif count == 0 or not abi.found_no_room():
                set_fault(streams, socket, int64(PEER_LEFT))


@kernel
def _write_outboxes(streams: Streams, now_s: float) -> None:
    for index in range(streams.state[0].used):
        socket, outbox = streams.sockets[index], streams.outboxes[index]
        if not socket.outbox_bytes or socket.descriptor == NO_DESCRIPTOR:
            continue
        count = _send(socket.descriptor, outbox.ctypes.data, socket.outbox_bytes, _FLAGS)
        if count < 0 and not abi.found_no_room():
            set_fault(streams, socket, int64(PEER_LEFT))
        socket.outbox_bytes = discard_front(outbox, max(count, 0), int64(socket.outbox_bytes))
        if not socket.is_blocked:
            socket.blocked_s = now_s
        socket.is_blocked = socket.outbox_bytes > 0
