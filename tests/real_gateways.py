"""A tiny world, its gateways and its players, with real processes and sockets."""

import asyncio
import contextlib
import re
import secrets
import threading
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from hordegrid.client_sim import Client
from hordegrid.netcode.io.udp import parse_address
from tests.processes import Served, serving, started
from tests.waiting import wait_until

SCENARIO = Path(__file__).with_name("meadow.toml")
ADMIN_TOKEN = secrets.token_hex(16)
SECRETS = {"HORDEGRID_KEY": secrets.token_hex(32), "HORDEGRID_ADMIN_TOKEN": ADMIN_TOKEN}
AUTHORIZED = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
_CENTRE_M = 10


def world(*flags, **env):
    return serving(SCENARIO, *flags, **SECRETS | env)


def gateway(url, *flags, **env):
    return started("gateway", url, "--port=0", "--log=text", *flags, **SECRETS | env)


def listening(process):
    """Return a `gateway`, with the URL of its health checks. It may have yet to attach."""
    lines = []
    for line in process.stderr:
        if found := re.search(r'started url="(\S+)" udp="(\S+)"', line):
            return Served(process, found[1], parse_address(found[2]))
        lines.append(line)
    raise AssertionError("".join(lines))


def gateways_up(server):
    """Return the number of clients at each address."""
    listed = server.json("/v1/gateways", **AUTHORIZED)["gateways"]
    return {parse_address(g["address"]): g["clients"] for g in listed if g["state"] == "up"}


def process_at(address, ancestor):
    """Return the descendant that listens on a UDP address."""
    for process in psutil.Process(ancestor).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if any(each.laddr == address for each in process.net_connections("udp")):
                return process
    return None


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Players:
    """Real clients, which a thread keeps running. It notes when the world's state reaches each."""

    def __init__(self, url, count):
        self.clients, self._url = [], url
        self.arrivals = [{} for _ in range(count)]
        """For each client, how often it had failed over by each time that a packet came."""
        self._loop, self._stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._join())
        self.check_playing()
        return self

    def __exit__(self, *_):
        self._run(self._leave())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def each(self, read):
        async def read_all():
            return [read(client) for client in self.clients]

        return self._run(read_all())

    def identities(self):
        return self.each(lambda client: (client.client_id, client.player_id, client.rejoins))

    def failovers(self):
        return np.array(self.each(lambda client: client.failovers))

    def check_playing(self):
        """Each player walks across the centre line, and the world tells its client so."""
        wait_until(lambda: None not in self.each(_true_offset_m))
        ways = {client: -1 if m > 0 else 1 for client, m in self._offsets_m().items()}
        self.each(lambda client: client.move(ways[client], 0))
        wait_until(lambda: all((m or 0) * ways[c] > 0.5 for c, m in self._offsets_m().items()))
        self.each(lambda client: client.move(0, 0))

    def _offsets_m(self):
        return dict(zip(self.clients, self.each(_true_offset_m), strict=True))

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _join(self):
        for _ in self.arrivals:
            joining = Client.connect(self._url, admin_token=ADMIN_TOKEN)
            self.clients.append(await self._stack.enter_async_context(joining))
        self._watching = asyncio.create_task(self._watch())

    async def _leave(self):
        self._watching.cancel()
        await self._stack.aclose()

    async def _watch(self):
        while True:
            for client, arrivals in zip(self.clients, self.arrivals, strict=True):
                state = client._core.replicas.states[0]
                if state["packets_end"] and _true_offset_m(client) is not None:
                    arrivals.setdefault(float(state["newest_packet_s"]), client.failovers)
            await asyncio.sleep(0.01)


def _true_offset_m(client):
    """Where the world says that its player is. `position` would be the client's prediction."""
    entities = client.entities()
    own = entities["x"][entities["id"] == client.player_id]
    return float(own[0]) - _CENTRE_M if len(own) else None


class Outage(NamedTuple):
    began_s: float
    back_after_s: list[float]
    """For each client that moved, until its new gateway had sent it its own player."""
    others_gap_s: float
    """The longest that any other client went without a packet."""


def check_failover(server, players, address, fault):
    """After `fault`, the clients at `address` alone move, and all play on as the same players."""
    identities, before = players.identities(), players.failovers()
    affected = gateways_up(server)[address]
    assert 0 < affected < len(identities)
    players.each(Client.changes)
    began_s = time.perf_counter()
    fault()
    wait_until(lambda: (players.failovers() - before).sum() >= affected)
    players.check_playing()
    moves = players.failovers() - before
    assert sorted(moves) == [0] * (len(moves) - affected) + [1] * affected
    assert players.identities() == identities
    assert server.json("/v1/info", **AUTHORIZED)["clients"] == len(identities)
    player_ids = [player_id for _, player_id, _ in identities]
    back_after_s, gaps_s = [], []
    for number, changes in enumerate(players.each(Client.changes)):
        arrivals = players.arrivals[number].copy()
        if moves[number]:
            back_s = min(at_s for at_s, count in arrivals.items() if count > before[number])
            back_after_s.append(back_s - began_s)
        else:
            assert not np.isin(changes["id"], player_ids).any(), "it saw a player come or go"
            gaps_s += [late - early for early, late in pairwise(arrivals) if late > began_s]
    return Outage(began_s, back_after_s, max(gaps_s))
