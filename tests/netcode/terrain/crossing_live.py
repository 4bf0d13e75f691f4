"""The same crossing in real time: a server process, a lossy proxy and a `Client`, on loopback.

`python -m tests.netcode.terrain.crossing_live` takes seven minutes. A door beside the road opens or
shuts every second, and at the end all that the client holds is compared with the server's map.
"""

import asyncio
import base64
import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
from psutil import Process

from hordegrid.client_sim import Client
from hordegrid.netcode import Netem, Proxy
from tests.processes import serving
from tests.rig import LOSSY

SIDE, ROAD = 4096, 2058
SCENARIO = f"""
format = 1
name = "crossing"
map = {{ streets = [{SIDE}, {SIDE}] }}
areas.gate = {{ shape = "square", size = 1, centre = [3, {2 * ROAD + 1}] }}
players = {{ speed = 20, area = "gate" }}
kinds.minion = {{ speed = 1 }}
monsters = {{ count = 0 }}
"""


async def edit(server, **box):
    status, reply = await asyncio.to_thread(server.request, "/v1/terrain", json.dumps(box).encode())
    assert status == 200, reply


def walls_of(server):
    packed = zlib.decompress(base64.b64decode(server.json("/v1/terrain")["patches"][0]["blocked"]))
    return np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(SIDE, SIDE).view(bool)


async def cross(server):
    for x in range(0, SIDE, 128):
        await edit(server, x=x, y=ROAD - 1, width=128, height=3, blocked=False)
    random, memory_mb = np.random.default_rng(0), []
    async with (
        Proxy(("127.0.0.1", 0), server.udp, Netem.parse(LOSSY)) as proxy,
        Client.connect(server.url, via=proxy.address, terrain_pool=327, rejoin_s=0) as client,
    ):
        client.move(1, 0)
        while (at_m := client.position[0]) < 2 * SIDE - 10:
            assert client.is_connected, client.close_reason
            x = int(np.clip(at_m / 2 + random.integers(-300, 60), 0, SIDE - 3))
            await edit(
                server,
                x=x,
                y=ROAD + 4,
                width=3,
                blocked=not client.terrain.blocked(x, ROAD + 4, 1, 1).item(),
            )
            await asyncio.sleep(1)
            memory_mb.append(Process().memory_info().rss // 10**6)
        await asyncio.sleep(3)
        terrain, walls = client.terrain, await asyncio.to_thread(walls_of, server)
        corners = [(32 * x, 32 * y) for x, y in np.ndindex(SIDE // 32, SIDE // 32)]
        held = [(x, y) for x, y in corners if terrain.detail(x, y) == 1]
        wrong = sum(
            (terrain.blocked(x, y, 32, 32) != walls[y : y + 32, x : x + 32]).sum() for x, y in held
        )
        print(terrain.stats)
        print("the client's MB along the way:", *memory_mb[:: len(memory_mb) // 10])
        print(f"{wrong} wrong tiles in the {len(held)} chunks held in full")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "crossing.toml").write_text(SCENARIO)
        with serving(Path(folder, "crossing.toml")) as served:
            asyncio.run(cross(served))
