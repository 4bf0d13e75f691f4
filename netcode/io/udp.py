"""Non-blocking UDP sockets that send and receive whole batches.

A datagram that fails never blocks, raises or delays the rest: it is counted in `dropped`.
A row of size 0 stands for no datagram, unless a socket is made with `carry_empty`.
"""

import contextlib
import errno
import ipaddress
import socket
import sys

from hordegrid.netcode.datagrams import Address, Datagrams
from hordegrid.netcode.io import packet_info
from hordegrid.netcode.io.backlog import Backlog
from hordegrid.netcode.io.event_loop import portable_requested
from hordegrid.netcode.io.file_limit import make_room_for
from hordegrid.netcode.io.linux.abi import SUPPORTED
from hordegrid.netcode.io.linux.udp import LinuxIo
from hordegrid.netcode.io.portable import PortableIo

BUFFER_BYTES = 4 << 20
_REASONS = {
    errno.EADDRINUSE: "the port is in use",
    errno.EADDRNOTAVAIL: "this machine has no such address",
    errno.EACCES: "this user may not use that port",
    errno.EAFNOSUPPORT: "this machine has no IPv6",
    errno.EMFILE: "too many files are open; raise the limit with `ulimit -n`",
}


class AddressError(ValueError):
    """An address that is not a usable host and port."""


class UdpSocket:
    """One bound socket for any number of peers. Port 0 picks a free port.

    What finds the send buffer full waits in a `Backlog`. On a wildcard address, each arrival's
    envelope has the local address that it came to, and a row that has one is sent from it.
    """

    def __init__(self, address: Address, *, carry_empty: bool = False) -> None:
        self._io = _new_io(None, carry_empty)
        self._socket = _bind(address)
        self._io.add(0, self._socket)
        self.address: Address = self._socket.getsockname()[:2]
        if ipaddress.ip_address(self.address[0]).is_unspecified:
            packet_info.request(self._socket)
        self._backlog = Backlog(self._io.send, self.fileno(), 0 if carry_empty else 1)

    @property
    def dropped(self) -> int:
        """Datagrams that could not be sent, or that arrived empty or too large for a row."""
        return self.unsent + self._io.discarded

    @property
    def unsent(self) -> int:
        """Datagrams that the system refused, or that the backlog dropped."""
        return self._io.unsent + self._backlog.dropped

    @property
    def deferred(self) -> int:
        """Datagrams that have had to wait for room in the send buffer."""
        return self._backlog.deferred

    def buffer_bytes(self, option: int) -> int:
        """Return how much of BUFFER_BYTES the system granted, for SO_SNDBUF or SO_RCVBUF."""
        size_bytes = self._socket.getsockopt(socket.SOL_SOCKET, option)
        # Linux doubles what it grants, to allow for its own overhead.
        return size_bytes // 2 if sys.platform == "linux" else size_bytes

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self, batch: Datagrams) -> None:
        """Append what has arrived, with NO_PEER as the peer, until the batch is full."""
        self._io.receive(batch)

    def send(self, batch: Datagrams) -> None:
        """Send every row to its envelope's address. The batch stays as it is."""
        self._backlog.send(batch)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._backlog.close()
            self._io.remove(0, self._socket)
            self._socket.close()


class UdpSockets:
    """A socket of its own for each of the peers `0..capacity`.

    `uses_gro` turns on Linux's generic receive offload, which is faster. The end of a segment batch
    may then wait in a buffer that `fileno` does not show, so receive again whenever a batch fills.
    """

    def __init__(self, capacity: int, *, carry_empty: bool = False, uses_gro: bool = False) -> None:
        make_room_for(capacity, "UDP sockets")
        self._capacity = capacity
        self._io = _new_io(max(capacity, 1), carry_empty, uses_gro)
        self._sockets: dict[int, socket.socket] = {}

    @property
    def dropped(self) -> int:
        """Datagrams that could not be sent, or that arrived empty or too large for a row."""
        return self._io.unsent + self._io.discarded

    def fileno(self) -> int | None:
        """Return a descriptor that is readable when any socket is; None in the portable code."""
        return self._io.fileno()

    def open(self, peer: int, towards: Address) -> None:
        """Give a peer a new socket, on a free port, that can reach `towards`."""
        if not 0 <= peer < self._capacity:
            raise ValueError(
                f"peer {peer} is not one of the {self._capacity} that there is room for"
            )
        host = ipaddress.ip_address(resolve(towards)[0])
        loopback, anywhere = ("127.0.0.1", "0.0.0.0") if host.version == 4 else ("::1", "::")
        # Bound before the old one closes, so that the port differs and no late reply finds it.
        udp = _bind((loopback if host.is_loopback else anywhere, 0))
        self.close(peer)
        try:
            self._io.add(peer, udp)
        except OSError:
            udp.close()
            raise
        self._sockets[peer] = udp

    def receive(self, batch: Datagrams) -> None:
        """Append what has arrived, each with its socket's peer, until the batch is full."""
        self._io.receive(batch)

    def send(self, batch: Datagrams) -> None:
        """Send every row through its peer's socket. The batch stays as it is."""
        self._io.send(batch)

    def close(self, peer: int) -> None:
        if udp := self._sockets.pop(peer, None):
            self._io.remove(peer, udp)
            udp.close()

    def close_all(self) -> None:
        for peer in list(self._sockets):
            self.close(peer)


def parse_address(text: str) -> Address:
    """Read `host:port` or `[IPv6]:port`."""
    host, colon, port = text.strip().rpartition(":")
    if "/" in text:
        raise AddressError(f"{text!r} is a URL or a path: write host:port, as in 127.0.0.1:40000")
    if not colon or not host or not port or port.endswith("]"):
        raise AddressError(
            f"{text!r} needs a host and a port, as in 127.0.0.1:40000 or [::1]:40000"
        )
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
        try:
            ipaddress.IPv6Address(host)
        except ValueError:
            raise AddressError(f"{text!r} has no IPv6 address between its brackets") from None
    elif any(mark in host for mark in ":[]"):
        raise AddressError(f"{text!r}: put an IPv6 address in brackets, as in [::1]:40000")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise AddressError(f"{text!r}: the port must be a number from 0 to 65535")
    return host, int(port)


def listen_error(protocol: str, address: Address, error: OSError) -> OSError:
    """Return an error for a failed bind, with a message that says what to change."""
    reason = _REASONS.get(error.errno or 0) or error.strerror or error
    return OSError(f"cannot listen on {protocol} {format_address(address)}: {reason}")


def format_address(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def resolve(address: Address) -> Address:
    """Return the address with a numeric host, IPv4 if the name has both kinds. It may block."""
    name, port = address
    if not 0 <= port <= 65535:
        raise OSError(f"the port must be from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_DGRAM)
    except (socket.gaierror, UnicodeError) as error:
        raise OSError(f"the host name {name!r} does not resolve") from error
    first = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    host = ipaddress.ip_address(first[4][0])
    return str(getattr(host, "ipv4_mapped", None) or host), port


def _new_io(peers: int | None, carry_empty: bool, uses_gro: bool = False) -> LinuxIo | PortableIo:
    min_bytes = 0 if carry_empty else 1
    if SUPPORTED and not portable_requested():
        return LinuxIo(peers, min_bytes, uses_gro)
    return PortableIo(peers, min_bytes)


def _bind(address: Address) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        try:
            host, port = resolve(address)
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            udp = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            _configure(udp)
            udp.bind((host, port))
        except OSError as error:
            raise listen_error("UDP", address, error) from error
        on_failure.pop_all()
    return udp


def _configure(udp: socket.socket) -> None:
    udp.setblocking(False)
    if udp.family == socket.AF_INET6:
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        # Linux grants as much as it allows; macOS refuses a request for more.
        for size_bytes in (BUFFER_BYTES, BUFFER_BYTES // 4, BUFFER_BYTES // 16):
            with contextlib.suppress(OSError):
                udp.setsockopt(socket.SOL_SOCKET, option, size_bytes)
                break


def same_family(addresses: list[Address]) -> list[Address]:
    """Keep those of the first one's IP version, since a client has one socket for them all."""
    return [each for each in addresses if (":" in each[0]) == (":" in addresses[0][0])]
