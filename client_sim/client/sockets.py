"""The clients' UDP sockets, plain or behind an impaired link."""

import os
from typing import Protocol

from hordegrid.netcode.datagrams import Address, Datagrams
from hordegrid.netcode.io.udp import UdpSockets
from hordegrid.netcode.link.impaired import BatchSocket, ImpairedIo
from hordegrid.netcode.link.netem import Netem


class PeerSockets(BatchSocket, Protocol):
    @property
    def dropped(self) -> int: ...
    def close_all(self) -> None: ...


class Sockets:
    """A UDP socket for each peer."""

    def __init__(self, peers: int, instead: PeerSockets | None = None) -> None:
        """With `instead`, datagrams go through that, which its owner opens."""
        # On loopback, receive offload also saves the server work, so it can be turned off.
        uses_gro = os.getenv("HORDEGRID_RECEIVE_OFFLOAD") != "0"
        self.udp = UdpSockets(0 if instead else peers, uses_gro=uses_gro)
        self._sockets: PeerSockets = instead or self.udp

    def open(self, peer: int, towards: Address) -> None:
        self.udp.open(peer, towards)

    def receive(self, batch: Datagrams, now_s: float) -> None:
        self._sockets.receive(batch)

    def send(self, batch: Datagrams, now_s: float) -> None:
        self._sockets.send(batch)

    def close(self) -> None:
        self._sockets.close_all()

    @property
    def shed(self) -> int:
        """Unintended loss: datagrams that this side dropped, mostly because a buffer was full."""
        return self._sockets.dropped


class ImpairedSockets(Sockets):
    """The same, with `netem` applied to each peer in each direction.

    The links are bypassed until a peer is first impaired, and never after that.
    """

    def __init__(
        self, peers: int, netem: Netem, seed: int, instead: PeerSockets | None = None
    ) -> None:
        super().__init__(peers, instead)
        self._io = ImpairedIo(self._sockets, netem, peers, seed=2 * seed, sends_all_due=False)
        self.down = self._io.inbound
        self.up = self._io.outbound

    def set_netem(self, netem: Netem, peer: int) -> None:
        self._io.set_netem(netem, peer)

    def receive(self, batch: Datagrams, now_s: float) -> None:
        self._io.receive(batch, now_s)

    def send(self, batch: Datagrams, now_s: float) -> None:
        self._io.send(batch, now_s)

    @property
    def shed(self) -> int:
        return self._sockets.dropped + self._io.overflowed
