"""A WebSocket for each bot, in place of its UDP socket."""

import asyncio
import base64
import secrets
import ssl
from collections.abc import Callable
from typing import cast

from yarl import URL

from hordegrid.client_sim.client.control_client import ClientError
from hordegrid.netcode.datagrams import Address, Datagrams
from hordegrid.netcode.io.file_limit import make_room_for
from hordegrid.netcode.io.websocket.closing import LEFT
from hordegrid.netcode.io.websocket.sockets import WebSocket, WebSockets
from hordegrid.netcode.transport.endpoint import pack_address

_UPGRADE_TIMEOUT_S = 15.0
_REOPEN_AFTER_S = 0.25


class BotWebSockets:
    def __init__(self, peers: int) -> None:
        make_room_for(peers, "WebSockets")
        self._sockets = WebSockets(peers, is_client=True)
        self._tls = ssl.create_default_context()
        self._keeping_open: list[asyncio.Task[None]] = []

    @property
    def dropped(self) -> int:
        return self._sockets.dropped

    async def open(
        self, peer: int, url: str, server: Address, should_reopen: Callable[[str], bool]
    ) -> None:
        """Its datagrams seem to come from `server`. `should_reopen` gets each close's reason."""
        try:
            opened = await self._connect(peer, URL(url), server)
        except OSError as error:
            is_refused = isinstance(error, ConnectionRefusedError)
            cause = "nothing is listening there" if is_refused else error
            raise ClientError(f"cannot open a WebSocket to {url}: {cause}") from None

        async def keep_open(socket: WebSocket) -> None:
            await asyncio.shield(socket.closed)
            while should_reopen(socket.peer_reason):
                try:
                    await asyncio.sleep(_REOPEN_AFTER_S)
                    socket = await self._connect(peer, URL(url), server)
                except OSError:
                    continue
                await asyncio.shield(socket.closed)

        self._keeping_open.append(asyncio.create_task(keep_open(opened)))

    def receive(self, batch: Datagrams) -> None:
        self._sockets.receive(batch)

    def send(self, batch: Datagrams) -> None:
        if batch.fill.item():
            self._sockets.send(batch)
            self._sockets.flush()

    def close_all(self) -> None:
        for task in self._keeping_open:
            task.cancel()
        for each in list(self._sockets.open.values()):
            each.close(LEFT)

    async def _connect(self, peer: int, url: URL, server: Address) -> WebSocket:
        """aiohttp's client would not give up its transport, so this asks for the upgrade itself."""
        tls = self._tls if url.scheme == "wss" else None
        try:
            async with asyncio.timeout(_UPGRADE_TIMEOUT_S):
                reader, writer = await asyncio.open_connection(url.raw_host, url.port, ssl=tls)
                writer.write(_upgrade_request(url))
                head = await reader.readuntil(b"\r\n\r\n")
        except TimeoutError:
            raise ConnectionError("it did not answer in time") from None
        except (EOFError, asyncio.LimitOverrunError):
            raise ConnectionError("it closed the connection, or does not speak HTTP") from None
        if not head.startswith(b"HTTP/1.1 101"):
            writer.close()
            raise ConnectionError(f"it answered {head.splitlines()[0].decode('latin-1')!r:.80}")
        reader.feed_eof()
        early = await reader.read()  # A refusal comes at once.
        transport = cast(asyncio.Transport, writer.transport)
        socket = self._sockets.adopt(transport, peer, pack_address(server), early)
        socket.closed.add_done_callback(lambda _: writer.close())
        self._sockets.start(socket)
        return socket


def _upgrade_request(url: URL) -> bytes:
    return (
        f"GET {url.raw_path_qs} HTTP/1.1\r\nHost: {url.host_port_subcomponent}\r\n"
        "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {base64.b64encode(secrets.token_bytes(16)).decode()}\r\n\r\n"
    ).encode()
