"""The Python client, as the live judge's program: `python -m tests.clients.python_program`."""

import asyncio
import contextlib
import json
import sys

from hordegrid.client_sim import Client
from tests.conformance.files import address_from, from_base64


def sample_of(client):
    tick = client.tick
    entities = client.entities(tick)
    return {name: entities[name].tolist() for name in ("id", "x", "y")} | {
        "status": "connected" if client.is_connected else "closed",
        "close_reason": client.close_reason,
        "checksum_failures": client.stats.checksum_failures,
        "tick": tick,
    }


async def main():
    async with contextlib.AsyncExitStack() as stack:
        while text := await asyncio.to_thread(sys.stdin.readline):
            match line := json.loads(text):
                case {"op": "connect", "via": via, "spectate": centre, "view_radius": radius}:
                    view = {"spectate": centre and tuple(centre), "view_radius": radius}
                    token, via = from_base64(line["token"]), via and address_from(via)
                    joining = Client.connect(token=token, via=via, **view)
                    client = await stack.enter_async_context(joining)
                case {"op": "move", "x": x, "y": y}:
                    client.move(x, y)
                case {"op": "sample"}:
                    print(json.dumps(sample_of(client)), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
