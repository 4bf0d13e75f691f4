"""The web port's HTTP connections: the control plane's limits, a limit by address, and TLS."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable
from typing import Any

from hordegrid.server.control.connections import Connection, Connections, TakeTurn
from hordegrid.server.host.settings import SettingsError
from hordegrid.server.host.web_settings import WebSettings
from hordegrid.server.web.callers import caller_of, is_proxy

_LEAST_PER_ADDRESS = 32
"""A browser loads one page over several connections."""


class PublicConnections(Connections):
    def __init__(
        self,
        listener: socket.socket,
        take_turn: TakeTurn,
        settings: WebSettings,
        tls: ssl.SSLContext | None,
        on_refusal: Callable[[], None],
    ) -> None:
        super().__init__(listener, take_turn)
        self._proxies, self._tls, self._on_refusal = settings.proxies, tls, on_refusal
        self._most_per_address = max(settings.max_per_address, _LEAST_PER_ADDRESS)
        self._callers: dict[Connection, str] = {}
        self._by_caller: dict[str, set[Connection]] = {}

    def forget(self, connection: Connection) -> None:
        super().forget(connection)
        if caller := self._callers.pop(connection, None):
            self._by_caller[caller].remove(connection)
            if not self._by_caller[caller]:
                del self._by_caller[caller]

    async def start(self, peer: socket.socket, host: str, new_protocol: Callable[[], Any]) -> None:
        caller = caller_of(host, (), ())
        own = self._by_caller.get(caller, set())
        if len(own) >= self._most_per_address and not self.evict_one(own):
            self._on_refusal()
            peer.close()
            return
        connection = Connection(peer, new_protocol(), self)
        handshake = asyncio.create_task(self._connect(connection))
        await asyncio.sleep(0)  # so that its transport owns the socket before it can be cancelled
        if not handshake.done():
            connection.await_handshake(handshake)
        if connection in self.open and not is_proxy(host, self._proxies):
            self._callers[connection] = caller
            self._by_caller.setdefault(caller, set()).add(connection)

    async def _connect(self, connection: Connection) -> None:
        loop = asyncio.get_running_loop()
        try:
            await loop.connect_accepted_socket(lambda: connection, connection.socket, ssl=self._tls)
        except OSError:
            self.forget(connection)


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
