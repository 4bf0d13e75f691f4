"""The audit's connection to the server: it names the bots, times the clocks, brings the truth."""

import asyncio
import time
from collections import deque

import aiohttp
import msgpack

from hordegrid.client_sim.audit import Audit
from hordegrid.client_sim.control_client import ClientError
from hordegrid.netcode.audit_format import AUDIT_VERSION, Sample

_ASK_EVERY_S = 0.1
_CLOCK_SAMPLES = 100


async def keep_auditing(audit: Audit, socket: aiohttp.ClientWebSocketResponse) -> None:
    """Run until cancelled. The ends need not share a clock: the quickest exchange relates them."""
    asking = asyncio.create_task(_keep_asking(audit, socket))
    exchanges: deque[tuple[float, float]] = deque(maxlen=_CLOCK_SAMPLES)
    try:
        async for frame in socket:
            if frame.type != aiohttp.WSMsgType.BINARY:
                break
            now_s, message = time.monotonic(), msgpack.unpackb(frame.data)
            if "tick" in message:
                audit.judge(Sample.from_message(message), now_s)
                await asyncio.sleep(0)  # a backlog of samples must not keep the bots waiting
            elif message["version"] != AUDIT_VERSION:
                raise ClientError("the server is of another release, whose audit this cannot read")
            else:
                middle_s = (message["sent_s"] + now_s) / 2
                exchanges.append((now_s - message["sent_s"], middle_s - message["server_s"]))
                audit.to_our_clock_s, audit.epoch_s = min(exchanges)[1], message["epoch_s"]
    finally:
        asking.cancel()
    raise ClientError("the server closed the audit stream")


async def _keep_asking(audit: Audit, socket: aiohttp.ClientWebSocketResponse) -> None:
    while not socket.closed:
        audit.rotate(time.monotonic())
        request = {"clients": list(audit.shifts), "sent_s": time.monotonic()}
        try:
            await socket.send_bytes(msgpack.packb(request))
        except ConnectionError:
            return
        await asyncio.sleep(_ASK_EVERY_S)
