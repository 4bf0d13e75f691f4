"""The Linux backend of `UdpSocket` and `UdpSockets`: their sockets, buffers and epoll set."""

import contextlib
import select
import socket

from hordegrid.netcode.datagrams import Datagrams, new_batch
from hordegrid.netcode.io.linux import abi, receiving, sending
from hordegrid.spatial.jit import records
from hordegrid.spatial.jit.unchecked import unchecked


class LinuxIo:
    """Moves batches through one socket per peer, or through one for all if `peers` is None."""

    def __init__(self, peers: int | None, min_bytes: int, uses_gro: bool) -> None:
        self._recv_buffer = receiving.new_recv_buffer(min_bytes, uses_gro)
        self._send_buffer = sending.new_send_buffer(min_bytes)
        self._sockets = records(1 if peers is None else peers, abi.SOCKET)
        self._sockets["descriptor"] = abi.CLOSED
        self._poller = None if peers is None else select.epoll()
        self._send = unchecked(sending.send)
        self._receive_ready = unchecked(receiving.receive_ready)
        self._receive_all = unchecked(receiving.receive_all)
        # Compile now rather than in the middle of a tick.
        self._send(self._send_buffer, self._sockets, new_batch(0), False)
        self.receive(new_batch(0))

    @property
    def discarded(self) -> int:
        return int(self._recv_buffer.state["dropped"][0])

    @property
    def unsent(self) -> int:
        return int(self._send_buffer.state["dropped"][0])

    def fileno(self) -> int | None:
        return self._poller.fileno() if self._poller else None

    def add(self, peer: int, udp: socket.socket) -> None:
        poller = self._poller
        if (
            poller
            and receiving.register(self._recv_buffer, poller.fileno(), udp.fileno(), peer) < 0
        ):
            raise OSError("cannot watch another UDP socket: raise fs.epoll.max_user_watches")
        if self._recv_buffer.state["uses_gro"][0]:
            with contextlib.suppress(OSError):  # An older Linux has no GRO.
                udp.setsockopt(abi.SOL_UDP, abi.UDP_GRO, 1)
        self._sockets[peer] = (udp.fileno(), udp.family)

    def remove(self, peer: int, udp: socket.socket) -> None:
        self._sockets["descriptor"][peer] = abi.CLOSED
        receiving.discard_buffered(self._recv_buffer, peer)
        if self._poller:
            self._poller.unregister(udp)

    def receive(self, batch: Datagrams) -> None:
        if self._poller:
            self._receive_ready(self._recv_buffer, self._sockets, batch, self._poller.fileno())
        else:
            self._receive_all(self._recv_buffer, self._sockets, batch)

    def send(self, batch: Datagrams) -> int:
        """Return how many rows were sent or dropped. A shared socket stops when it has no room."""
        if not batch.fill.item():
            return 0
        return self._send(self._send_buffer, self._sockets, batch, self._poller is not None)
