"""Batched UDP on Linux: kernels call recvmmsg and sendmmsg straight on a batch's rows.

The layouts below are the C structures of 64-bit little-endian Linux.
"""

import contextlib
import platform
import select
import socket
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types

from hordegrid.netcode.datagrams import MAX_DATAGRAM_BYTES, NO_PEER, Datagrams, new_batch, room
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    records,
)
from hordegrid.spatial.record_arrays import copy_of

SUPPORTED = sys.platform == "linux" and sys.byteorder == "little" and sys.maxsize > 2**32

_MESSAGES_PER_CALL = 64
_MAX_DISCARDS = 1024  # per receive, so that a flood of useless datagrams cannot hold the caller
_MAX_SEGMENTS = 32
_SOL_UDP, _UDP_SEGMENT = 17, 103
_CLOSED = -1
_AF_INET, _AF_INET6 = 2, 10
_MSG_TRUNC = 0x20
_EPOLLIN = _EPOLL_CTL_ADD = 1
_IPV4_MAPPED = 0xFFFF0000  # the low half of `host_low`; the IPv4 address is the high half
_IPV4_NAME_BYTES, _IPV6_NAME_BYTES = 16, 28

_MESSAGE = layout(  # mmsghdr
    name="i8",
    name_bytes="i4",
    vector="i8",
    vector_count="i8",
    control="i8",
    control_bytes="i8",
    result_flags="i4",
    padding="i4",
    received_bytes="i4",
)
_VECTOR = layout(pointer="i8", length="i8")  # iovec
_NAME = layout(  # sockaddr_in and sockaddr_in6, laid over each other
    family="u2", port="u2", ipv4="u4", host_high="i8", host_low="i8", scope="u4"
)
_SEGMENT = layout(length="i8", level="i4", kind="i4", size="u2")  # cmsghdr and its data
_EVENT = np.dtype([("kinds", "u4"), ("peer", "i8")], align=platform.machine() != "x86_64")
_SOCKET = layout(descriptor="i4", family="i4")
_STATE = layout(dropped="i8", smallest_bytes="i8", can_segment="?")


def _libc(name: str, *arguments: Any) -> Callable[..., int]:
    return cast(Callable[..., int], cast(Any, types).ExternalFunction(name, types.intc(*arguments)))


_recvmmsg = _libc("recvmmsg", types.intc, types.uintp, types.intc, types.intc, types.uintp)
_sendmmsg = _libc("sendmmsg", types.intc, types.uintp, types.intc, types.intc)
_epoll_wait = _libc("epoll_wait", types.intc, types.uintp, types.intc, types.intc)
_epoll_ctl = _libc("epoll_ctl", types.intc, types.intc, types.intc, types.uintp)


class _Scratch(NamedTuple):
    """Message `i` points at `names[i]` for good, and at `vectors[i]` or `segments[i]`."""

    messages: Records
    outgoing: Records
    segments: Records
    vectors: Records
    names: Records
    state: Records


class LinuxIo:
    """Moves batches through one socket per peer, or through one for all if `peers` is None."""

    def __init__(self, peers: int | None, smallest_bytes: int) -> None:
        self._scratch = _new_scratch(smallest_bytes)
        self._sockets = records(1 if peers is None else peers, _SOCKET)
        self._sockets["descriptor"] = _CLOSED
        self._events = records(_MESSAGES_PER_CALL, _EVENT)
        self._poller = None if peers is None else select.epoll()
        # Compile now rather than in the middle of a tick.
        self.send(new_batch(0))
        self.receive(new_batch(0))

    @property
    def dropped(self) -> int:
        return int(self._scratch.state["dropped"][0])

    def fileno(self) -> int | None:
        return self._poller.fileno() if self._poller else None

    def add(self, peer: int, udp: socket.socket) -> None:
        if self._poller and _watch(self._events, self._poller.fileno(), udp.fileno(), peer) < 0:
            raise OSError("cannot watch another UDP socket: raise fs.epoll.max_user_watches")
        self._sockets[peer] = (udp.fileno(), udp.family)

    def remove(self, peer: int, udp: socket.socket) -> None:
        self._sockets["descriptor"][peer] = _CLOSED
        if self._poller:
            self._poller.unregister(udp)

    def receive(self, batch: Datagrams) -> None:
        if self._poller:
            _receive_ready(self._scratch, self._sockets, batch, self._events, self._poller.fileno())
        else:
            _receive_all(self._scratch, self._sockets, batch, NO_PEER)

    def send(self, batch: Datagrams) -> None:
        _send(self._scratch, self._sockets, batch, self._poller is not None)


def _new_scratch(smallest_bytes: int) -> _Scratch:
    messages, vectors, names = (records(_MESSAGES_PER_CALL, x) for x in (_MESSAGE, _VECTOR, _NAME))
    messages["name"] = _pointers(names)
    messages["vector"] = _pointers(vectors)
    messages["vector_count"] = 1
    outgoing, segments = copy_of(messages), records(_MESSAGES_PER_CALL, _SEGMENT)
    segments[:] = socket.CMSG_LEN(2), _SOL_UDP, _UDP_SEGMENT, 0
    outgoing["control"] = _pointers(segments)
    state = np.array([(0, smallest_bytes, _can_segment())], _STATE)
    return _Scratch(messages, outgoing, segments, vectors, names, state)


def _can_segment() -> bool:
    """A kernel that does not know of it would send the datagrams as one."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp, contextlib.suppress(OSError):
        return udp.getsockopt(_SOL_UDP, _UDP_SEGMENT) == 0
    return False


def _pointers(array: Records) -> Column:
    return array.ctypes.data + array.itemsize * np.arange(len(array))


@kernel
def _watch(events: Records, poller: int, descriptor: int, peer: int) -> int:
    events[0].kinds = _EPOLLIN
    events[0].peer = peer
    return _epoll_ctl(poller, _EPOLL_CTL_ADD, descriptor, events.ctypes.data)


@kernel
def _receive_all(scratch: _Scratch, sockets: Records, batch: Datagrams, peer: int) -> None:
    state = scratch.state[0]
    give_up_at = state.dropped + _MAX_DISCARDS
    while room(batch) > 0 and state.dropped < give_up_at:
        wanted = min(room(batch), _MESSAGES_PER_CALL)
        if _read(scratch, sockets[0].descriptor, batch, peer, wanted) < wanted:
            break


@kernel
def _receive_ready(
    scratch: _Scratch, sockets: Records, batch: Datagrams, events: Records, poller: int
) -> None:
    state = scratch.state[0]
    give_up_at = state.dropped + _MAX_DISCARDS
    more = True
    while more and room(batch) > 0 and state.dropped < give_up_at:
        most = min(room(batch), len(events))
        ready = _epoll_wait(poller, events.ctypes.data, most, 0)
        more = ready == most
        for i in range(ready):
            peer = events[i].peer
            # The room is shared out, so that a busy socket cannot starve the others.
            wanted = min(room(batch) // (ready - i), _MESSAGES_PER_CALL)
            if _read(scratch, sockets[peer].descriptor, batch, peer, wanted) == wanted:
                more = True


@helper
def _read(scratch: _Scratch, descriptor: int, batch: Datagrams, peer: int, wanted: int) -> int:
    """Take up to `wanted` datagrams from a socket, append the usable ones, and return how many."""
    first = int64(batch.fill[0])
    for i in range(wanted):
        scratch.vectors[i].pointer = _row_pointer(batch, first + i)
        scratch.vectors[i].length = batch.data.shape[1]
        scratch.messages[i].name_bytes = _IPV6_NAME_BYTES
    count = _recvmmsg(descriptor, scratch.messages.ctypes.data, wanted, 0, 0)
    state = scratch.state[0]
    for i in range(count):
        size = scratch.messages[i].received_bytes
        if scratch.messages[i].result_flags & _MSG_TRUNC or size < state.smallest_bytes:
            state.dropped += 1
            continue
        row = int64(batch.fill[0])
        if row != first + i:  # close the gap that a dropped one left
            for k in range(size):
                batch.data[row, k] = batch.data[first + i, k]
        envelope = batch.envelopes[row]
        envelope.start = 0
        envelope.size = size
        envelope.peer = peer
        _read_name(scratch.names[i], envelope)
        batch.fill[0] = row + 1
    return count


@kernel
def _send(scratch: _Scratch, sockets: Records, batch: Datagrams, by_peer: bool) -> None:
    state = scratch.state[0]
    descriptor = sockets[0].descriptor
    messages = vectors = int64(0)
    for row in range(batch.fill[0]):
        envelope = batch.envelopes[row]
        if envelope.size < state.smallest_bytes:
            continue
        index = envelope.peer if by_peer else 0
        inside = 0 <= envelope.start <= batch.data.shape[1] - envelope.size
        if not (inside and 0 <= index < len(sockets) and _reaches(sockets[index], envelope)):
            state.dropped += 1
            continue
        if vectors == _MESSAGES_PER_CALL or sockets[index].descriptor != descriptor:
            _flush(scratch, descriptor, messages)
            descriptor = sockets[index].descriptor
            messages = vectors = 0
        scratch.vectors[vectors].pointer = _row_pointer(batch, row) + envelope.start
        scratch.vectors[vectors].length = envelope.size
        message = scratch.outgoing[messages]
        message.name_bytes = _write_name(scratch.names[messages], sockets[index].family, envelope)
        if messages and _continues(scratch, messages - 1, vectors):
            scratch.outgoing[messages - 1].vector_count += 1
            scratch.outgoing[messages - 1].control_bytes = scratch.segments.itemsize
        else:
            message.vector = int64(scratch.vectors.ctypes.data) + vectors * scratch.vectors.itemsize
            message.vector_count, message.control_bytes = 1, 0
            scratch.segments[messages].size = envelope.size
            messages += 1
        vectors += 1
    _flush(scratch, descriptor, messages)


@inline
def _continues(scratch: _Scratch, message: int, vector: int) -> bool:
    """Say whether a datagram can go through the network stack as one with those before it.

    The kernel cuts them apart again, so all but the last must be of one size.
    """
    size, name, other = (
        scratch.segments[message].size,
        scratch.names[message],
        scratch.names[message + 1],
    )
    return bool(
        scratch.state[0].can_segment
        and (name.port, name.host_high, name.host_low)
        == (other.port, other.host_high, other.host_low)
        and 0 < scratch.vectors[vector].length <= size == scratch.vectors[vector - 1].length
        and size <= MAX_DATAGRAM_BYTES
        and scratch.outgoing[message].vector_count < _MAX_SEGMENTS
    )


@helper
def _flush(scratch: _Scratch, descriptor: int, count: int) -> None:
    done = 0
    while done < count:
        first = int64(scratch.outgoing.ctypes.data) + done * scratch.outgoing.itemsize
        sent = _sendmmsg(descriptor, first, count - done, 0)
        if sent <= 0:  # sendmmsg fails only on its first message
            _send_apart(scratch, descriptor, scratch.outgoing[done], first)
        done += max(sent, 1)


@inline
def _send_apart(scratch: _Scratch, descriptor: int, message: Record, address: int) -> None:
    """Some devices cannot segment. What fails by itself too is given up."""
    count, message.vector_count, message.control_bytes = message.vector_count, 1, 0
    for _ in range(count):
        scratch.state[0].dropped += count == 1 or _sendmmsg(descriptor, address, 1, 0) <= 0
        message.vector += scratch.vectors.itemsize


@inline
def _reaches(udp: Record, envelope: Record) -> bool:
    is_ipv4 = envelope.host_high == 0 and envelope.host_low & 0xFFFFFFFF == _IPV4_MAPPED
    return bool(udp.descriptor != _CLOSED and (is_ipv4 or udp.family == _AF_INET6))


@inline
def _read_name(name: Record, envelope: Record) -> None:
    envelope.port = _swap_bytes(int64(name.port))
    if name.family == _AF_INET:
        envelope.host_high = 0
        envelope.host_low = int64(name.ipv4) << 32 | _IPV4_MAPPED
    else:
        envelope.host_high = name.host_high
        envelope.host_low = name.host_low


@inline
def _write_name(name: Record, family: int, envelope: Record) -> int:
    """Fill in a destination and return its length."""
    name.family = family
    name.port = _swap_bytes(int64(envelope.port))
    name.ipv4 = envelope.host_low >> 32 if family == _AF_INET else 0
    name.host_high = envelope.host_high
    name.host_low = envelope.host_low
    name.scope = 0
    return _IPV4_NAME_BYTES if family == _AF_INET else _IPV6_NAME_BYTES


@inline
def _swap_bytes(port: int) -> int:
    return (port & 0xFF) << 8 | port >> 8 & 0xFF


@inline
def _row_pointer(batch: Datagrams, row: int) -> int:
    return int64(batch.data.ctypes.data) + row * batch.data.strides[0]
