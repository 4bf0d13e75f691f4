"""The bots' WebSockets, against aiohttp's server."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hordegrid.client_sim.client.control_client import ClientError
from hordegrid.client_sim.swarm.web_sockets import BotWebSockets
from hordegrid.netcode.datagrams import address_of, append, contents, new_batch
from hordegrid.netcode.io import event_loop

SERVER = ("127.0.0.1", 40000)


async def echo_once(request):
    if request.path != "/play":
        raise web.HTTPNotFound
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.send_bytes(await socket.receive_bytes())
    await socket.close(message=b"that was all")
    return socket


@pytest.mark.parametrize("portable", ["", "1"])
def test_a_bot_opens_a_new_socket_for_as_long_as_it_wants_one(portable, monkeypatch):
    monkeypatch.setenv("HORDEGRID_PORTABLE", portable)
    sockets, inbox, reasons = BotWebSockets(2), new_batch(8), []

    def should_reopen(reason):
        reasons.append(reason)
        return len(reasons) < 2

    async def play():
        async with RawTestServer(echo_once) as server, asyncio.timeout(30):
            with pytest.raises(ClientError, match="404"):
                await sockets.open(0, f"ws://127.0.0.1:{server.port}/", SERVER, should_reopen)
            await sockets.open(1, f"ws://127.0.0.1:{server.port}/play", SERVER, should_reopen)
            while len(reasons) < 2:
                append(outbox := new_batch(1), b"x" * 1200, 1)
                sockets.send(outbox)
                await asyncio.sleep(0.02)
                sockets.receive(inbox)
            sockets.close_all()

    event_loop.run(play())
    assert reasons == ["that was all"] * 2
    assert list(contents(inbox)) == [(1, b"x" * 1200)] * 2
    assert address_of(inbox, 1) == SERVER
