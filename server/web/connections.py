"""The web port's HTTP connections: the control plane's limits, a limit by address, and TLS."""

import asyncio
import contextlib
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from typing import Any, cast

from hordegrid.server.control.connections import (
    REQUEST_TIMEOUT_S,
    Connection,
    Connections,
    TakeTurn,
)
from hordegrid.server.host.settings import SettingsError
from hordegrid.server.host.web_settings import WebSettings
from hordegrid.server.web.callers import caller_of, is_proxy


class PublicConnections(Connections):
    def __init__(
        self,
        listener: socket.socket,
        take_turn: TakeTurn,
        settings: WebSettings,
        tls: ssl.SSLContext | None,
        on_refusal: Callable[[str], None],
    ) -> None:
        super().__init__(listener, take_turn)
        self._settings, self._on_refusal = settings, on_refusal
        self._tls = tls
        self._callers: dict[Connection, str] = {}
        self._counts: Counter[str] = Counter()
        self._handshakes: set[asyncio.Task[None]] = set()

    def forget(self, connection: Connection) -> None:
        super().forget(connection)
        if caller := self._callers.pop(connection, None):
            self._counts[caller] -= 1
            if not self._counts[caller]:
                del self._counts[caller]

    async def start(self, peer: socket.socket, host: str, new_protocol: Callable[[], Any]) -> None:
        caller = None if is_proxy(host, self._settings.proxies) else caller_of(host, (), ())
        if caller and self._counts[caller] >= self._settings.max_per_address:
            self._on_refusal("address_limit")
            peer.close()
            return
        connection = Connection(peer, new_protocol(), self)
        loop = asyncio.get_running_loop()
        if self._tls:
            hello = _TlsHello(connection)
            await loop.connect_accepted_socket(lambda: hello, peer)
            task = asyncio.create_task(self._shake_hands(hello, connection))
            self._handshakes.add(task)
            task.add_done_callback(self._handshakes.discard)
        else:
            await loop.connect_accepted_socket(lambda: connection, peer)
        if caller and connection in self.open:
            self._callers[connection] = caller
            self._counts[caller] += 1

    async def _shake_hands(self, hello: "_TlsHello", connection: Connection) -> None:
        assert self._tls
        loop = asyncio.get_running_loop()
        try:
            await self.take_turn("tls")
            secure = await loop.start_tls(
                hello.transport,
                connection,
                self._tls,
                server_side=True,
                ssl_handshake_timeout=REQUEST_TIMEOUT_S,
            )
        except (OSError, RuntimeError):  # The second is uvloop's, for a transport that has closed.
            secure = None
        if secure and connection in self.open:
            connection.connection_made(secure)
        else:
            connection.abort()


class _TlsHello(asyncio.Protocol):
    """Holds a connection until its TLS handshake starts. It counts, and can time out, meanwhile."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.pause_reading()
        self.transport.set_write_buffer_limits(0)  # or a queue would hide beneath TLS
        self._connection.hold(self.transport)


def tls_context(settings: WebSettings) -> ssl.SSLContext | None:
    if not (settings.cert and settings.key):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)

    def no_password() -> str:
        raise SettingsError(f"the key in {settings.key} has a password: give one without")

    try:
        context.load_cert_chain(settings.cert, settings.key, no_password)
    except ssl.SSLError as error:
        raise SettingsError(_explain(settings, error)) from None
    except OSError as error:
        raise SettingsError(
            f"cannot read {settings.cert} or {settings.key}: {error.strerror}"
        ) from None
    return context


def _explain(settings: WebSettings, error: ssl.SSLError) -> str:
    """OpenSSL says only "PEM lib" of a bad file, and does not say which."""
    if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        return f"the key in {settings.key} is not that of the certificate in {settings.cert}"
    if error.reason:
        cause = error.reason.lower().replace("_", " ")
        return f"the certificate in {settings.cert} cannot be used: {cause}"
    with contextlib.suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(settings.cert)
        return f"{settings.key} holds no private key in PEM format"
    return f"{settings.cert} holds no certificate in PEM format"
