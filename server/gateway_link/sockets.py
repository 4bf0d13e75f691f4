"""The link's ZeroMQ sockets. Neither end ever blocks: what does not fit a queue is dropped.

CURVE encrypts and authenticates the link. Both key pairs come from the server's key, so only a
process that could mint tokens anyway can attach.
"""

import contextlib
from collections.abc import Iterator

import zmq
import zmq.asyncio
from nacl.encoding import RawEncoder
from nacl.hash import blake2b
from nacl.public import PrivateKey

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import format_address, listen_error, resolve
from hordegrid.server.gateway_link.messages import MAX_MESSAGE_BYTES

MAX_QUEUED_MESSAGES = 256
MAX_READS_PER_TICK = 512
_ZAP_ENDPOINT = "inproc://zeromq.zap.01"
_HEARTBEAT_MS, _HEARTBEAT_TIMEOUT_MS = 1000, 5000
"""They end a connection whose other end has vanished, so that a gateway makes a new one."""


def key_fingerprint(key: bytes) -> str:
    """Return what a gateway compares its key by, since CURVE gives no reason for a failure."""
    return _derive(key, b"fingerprint")[:8].hex()


class WorldSocket:
    """Port 0 picks a free port."""

    def __init__(self, address: Address, key: bytes) -> None:
        self._context = zmq.Context()
        self._gateway_key = bytes(PrivateKey(_derive(key, b"gateway")).public_key)
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind(_ZAP_ENDPOINT)
        host, port = resolve(address)
        self._socket = socket = _new_socket(self._context, zmq.ROUTER, host)
        socket.curve_secretkey, socket.curve_server = _derive(key, b"world"), True
        socket.zap_domain, socket.zap_enforce_domain = b"gateways", True
        try:
            socket.bind(f"tcp://{format_address((host, port))}")
        except zmq.ZMQError as error:
            self.close()
            raise listen_error("gateways", address, OSError(error.errno, error.strerror)) from None
        self.port = int(socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def receive(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield each message that has arrived, after the route by which to answer it."""
        self._answer_handshakes()
        with contextlib.suppress(zmq.Again):
            for _ in range(MAX_READS_PER_TICK):
                route, *_, message = self._socket.recv_multipart(zmq.NOBLOCK)
                yield route, message

    def send(self, route: bytes, message: bytes) -> None:
        self._socket.send(route, zmq.SNDMORE)  # A router drops what it cannot queue.
        self._socket.send(message)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _answer_handshakes(self) -> None:
        """ZeroMQ's RFC 27. Without it, CURVE would let in a peer that has any key."""
        with contextlib.suppress(zmq.Again):
            for _ in range(MAX_READS_PER_TICK):
                version, request, *_, public_key = self._authenticator.recv_multipart(zmq.NOBLOCK)
                status = b"200" if public_key == self._gateway_key else b"400"
                self._authenticator.send_multipart([version, request, status, b"", b"", b""])


class GatewaySocket:
    """It connects in the background, and again whenever its connection breaks."""

    def __init__(self, address: Address, key: bytes) -> None:
        self.address = address
        self._context = zmq.Context()
        self._socket = socket = _new_socket(self._context, zmq.DEALER, address[0])
        own = PrivateKey(_derive(key, b"gateway"))
        socket.curve_secretkey, socket.curve_publickey = bytes(own), bytes(own.public_key)
        socket.curve_serverkey = bytes(PrivateKey(_derive(key, b"world")).public_key)
        self._waitable: zmq.asyncio.Socket | None = None
        socket.immediate = True  # Nothing is queued for a connection that is down.
        socket.connect(f"tcp://{format_address(address)}")

    async def wait(self, timeout_ms: int) -> None:
        """Let the event loop run until a message has arrived."""
        self._waitable = self._waitable or zmq.asyncio.Socket.from_socket(self._socket)
        await self._waitable.poll(timeout_ms)

    def receive(self, timeout_ms: int) -> bytes | None:
        return self._socket.recv() if self._socket.poll(timeout_ms) else None

    def send(self, message: bytes) -> None:
        with contextlib.suppress(zmq.Again):
            self._socket.send(message, zmq.NOBLOCK)

    def close(self) -> None:
        if self._waitable:
            self._waitable.close(linger=100)  # It stops the event loop's watch.
        self._context.destroy(linger=100)


def _new_socket(
    context: "zmq.Context[zmq.Socket[bytes]]", kind: int, host: str
) -> "zmq.Socket[bytes]":
    socket = context.socket(kind)
    socket.ipv6 = ":" in host
    socket.sndhwm = socket.rcvhwm = MAX_QUEUED_MESSAGES
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    socket.heartbeat_ivl, socket.heartbeat_timeout = _HEARTBEAT_MS, _HEARTBEAT_TIMEOUT_MS
    return socket


def _derive(key: bytes, purpose: bytes) -> bytes:
    return blake2b(purpose, 32, key=key, person=b"hordegrid link", encoder=RawEncoder)
