"""The audit's WebSocket: it names the audited bots, syncs the clocks and receives the samples."""

import asyncio
import time
from collections import deque

import aiohttp
import msgpack

from hordegrid.client_sim.audit.auditor import Audit
from hordegrid.client_sim.audit.replica_snapshot import snapshot_of
from hordegrid.client_sim.audit.timeline import Timeline
from hordegrid.client_sim.client.control_client import ClientError
from hordegrid.client_sim.client.core import ClientCore, Status
from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.session.audit_format import AUDIT_VERSION, Sample

_REQUEST_EVERY_S = 0.1
_MAX_SCORING_S = 0.02
_CLOCK_SAMPLES = 100


async def keep_auditing(
    audit: Audit, core: ClientCore, timeline: Timeline, socket: aiohttp.ClientWebSocketResponse
) -> None:
    """Run until cancelled. The clock offset comes from the exchange with the least round trip."""
    wanted: list[int] = []
    requesting = asyncio.create_task(_keep_requesting(audit, core, wanted, socket))
    exchanges: deque[tuple[float, float]] = deque(maxlen=_CLOCK_SAMPLES)
    scoring_s = 0.0
    try:
        async for ws_message in socket:
            if ws_message.type != aiohttp.WSMsgType.BINARY:
                break
            now_s, started_s = scaled_time.now_s(), time.perf_counter()
            message = msgpack.unpackb(ws_message.data)
            if "tick" in message:
                audit.score(Sample.from_message(message), now_s)
                # Yield by time, so that neither a backlog nor busy bots can starve the other.
                scoring_s += time.perf_counter() - started_s
                if scoring_s >= _MAX_SCORING_S:
                    scoring_s = 0.0
                    await asyncio.sleep(0)
            elif message["version"] != AUDIT_VERSION:
                raise ClientError("the server is of another release, whose audit this cannot read")
            else:
                middle_s = (message["sent_s"] + now_s) / 2
                exchanges.append((now_s - message["sent_s"], middle_s - message["server_s"]))
                audit.clock_offset_s, audit.epoch_s = min(exchanges)[1], message["epoch_s"]
                wanted[:] = message["wanted"]
                if "links" in message:
                    timeline.set_server_links(message["links"], now_s)
    finally:
        requesting.cancel()
    raise ClientError("the server closed the audit stream")


async def _keep_requesting(
    audit: Audit, core: ClientCore, wanted: list[int], socket: aiohttp.ClientWebSocketResponse
) -> None:
    while not socket.closed:
        audit.rotate(scaled_time.now_s())
        snapshots = _snapshots(core, wanted, scaled_time.now_s())
        request = {
            "clients": list(audit.windows),
            "beliefs": snapshots,
            "sent_s": scaled_time.now_s(),
        }
        try:
            await socket.send_bytes(msgpack.packb(request))
        except ConnectionError:
            return
        await scaled_time.sleep(_REQUEST_EVERY_S)


def _snapshots(core: ClientCore, wanted: list[int], now_s: float) -> list[tuple[int, bytes]]:
    return [
        (peer.welcome.client_id, snapshot_of(core.replicas, number, now_s))
        for number, peer in enumerate(core.peers if wanted else ())
        if peer.status == Status.JOINED and peer.welcome and peer.welcome.client_id in wanted
    ]
