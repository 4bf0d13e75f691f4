"""`Client`: one connection, and the replica that it keeps."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hordegrid.client_sim.control_client import ClientError, control_client
from hordegrid.client_sim.frame import Frame, Framer
from hordegrid.client_sim.network import Sockets
from hordegrid.client_sim.peers import Peers, Wishes
from hordegrid.client_sim.seat import Seat
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.replication import replica
from hordegrid.netcode.replication.grid import MAX_COORDINATE_M, Grid
from hordegrid.netcode.replication.replicas import EventLog, ReplicaFullError
from hordegrid.netcode.replication.viewers import (
    MAX_BYTES_PER_S,
    MAX_VIEW_RADIUS_M,
    MIN_BYTES_PER_S,
)
from hordegrid.netcode.transport import TokenError, read_token
from hordegrid.netcode.udp import resolve
from hordegrid.spatial.jit import Column, Records

TokenSource = bytes | Callable[[], Awaitable[bytes]]

POLL_S = 0.004
JOIN_TIMEOUT_S = 30.0
LAST_WORDS_S = 2.0
"""How long leaving waits for the server to have all that was sent."""
_EVENT_NAMES = np.array([*replica.REASONS, "arrived"])


@dataclass(frozen=True)
class ClientStats:
    """Totals since joining."""

    rtt_ms: float
    bytes_received: int
    bytes_sent: int
    records_applied: int
    checksums_verified: int
    checksum_failures: int
    changes_dropped: int
    """Changes and hits forgotten because over a million waited to be taken."""


class Client(Seat):
    """Make one with `async with Client.connect(...)`. It keeps itself up to date meanwhile."""

    def __init__(self) -> None:
        self._network = Sockets(1)
        super().__init__(Peers(1, self._network), 0)
        Framer(self._peers.replicas, 0).frame(0)
        self._unread = {is_hits: EventLog() for is_hits in (False, True)}
        self._changes_dropped = 0

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(
        cls,
        url: str | None = None,
        *,
        token: TokenSource | None = None,
        admin_token: str | None = None,
        spectate: tuple[float, float] | None = None,
        view_radius: float | None = None,
        byte_budget: float | None = None,
        via: Address | None = None,
        grid: Grid | None = None,
    ) -> AsyncIterator["Client"]:
        """Join with a `token`, or with one fetched from the control plane at `url`.

        Without `spectate` the client is a player. `byte_budget=math.inf` asks for all that the
        token allows. `grid` pins the grid instead of adopting the server's. Raises ClientError.
        """
        if (url is None) == (token is None):
            raise ValueError("give either the control plane's url or a token")
        _check_view(spectate, view_radius)
        if byte_budget is not None and not byte_budget >= MIN_BYTES_PER_S:
            raise ValueError(f"byte_budget must be at least {MIN_BYTES_PER_S:,} bytes a second")
        wishes = Wishes(
            spectate=spectate,
            view_radius=view_radius,
            byte_budget=None if byte_budget is None else int(min(byte_budget, MAX_BYTES_PER_S)),
            via=via and resolve(via),
            grid=grid,
            is_observed=True,
        )
        # Compiling may outlast a token, so it comes first.
        client = await asyncio.to_thread(cls)
        with contextlib.closing(client):
            await client._join(await _get_token(url, token, admin_token, wishes), wishes)
            polling = asyncio.create_task(client._keep_polling())
            try:
                yield client
            finally:
                polling.cancel()
            give_up_s = time.monotonic() + LAST_WORDS_S
            while client._peers.has_unsent(0) and time.monotonic() < give_up_s:
                await client._poll()

    @property
    def stats(self) -> ClientStats:
        state, totals = self._peers.replicas.states[0], self._peers.transport.totals()
        return ClientStats(
            rtt_ms=float(state["rtt_s"]) * 1000,
            bytes_received=totals["bytes_received"],
            bytes_sent=totals["bytes_sent"],
            records_applied=int(state["records_applied"]),
            checksums_verified=int(state["checksums_verified"]),
            checksum_failures=int(state["checksum_failures"]),
            changes_dropped=self._changes_dropped,
        )

    def frame(self, tick: float | None = None) -> Frame:
        """Return the entities as they should be drawn, and indexed.

        Corrections are eased in, and the client's own player is where its inputs put it now.
        """
        own = None if self.player_id is None else (self.player_id, *self.position)
        return self._framer.frame(self.tick if tick is None else tick, own)

    def changes(self) -> dict[str, Column]:
        """Return the arrivals and removals since the last call, in order: `id`, `tick`, `event`.

        An event is "arrived", "died", "despawned", "left_view", "resync" or "timeout".
        """
        events = self._take_events(hits=False)
        ticks = events["version"] * self._welcome.period_ticks
        return {"id": events["id"], "tick": ticks, "event": _EVENT_NAMES[events["code"]]}

    def hits(self) -> dict[str, Column]:
        """Return the hits seen since the last call: `id`, `tick`, `attacker` or -1, `damage`."""
        events = self._take_events(hits=True)
        ticks = events["version"] * self._welcome.period_ticks
        return {"tick": ticks} | {name: events[name] for name in ("id", "attacker", "damage")}

    def messages(self) -> list[Any]:
        """Return what the game module has sent since the last call."""
        return self._peers.take_messages(0)

    def look(self, centre: tuple[float, float] | None = None, radius: float | None = None) -> None:
        """Move a spectator's view, or resize any client's, up to what its token allows."""
        _check_view(centre, radius)
        if centre is not None and self.player_id is not None:
            raise ValueError("a player's view follows the player")
        self._check_connected()
        self._peers.look(0, centre, radius)

    def close(self) -> None:
        self._peers.disconnect(0)
        self._peers.poll(time.monotonic())
        self._network.close()

    def _take_events(self, hits: bool) -> Records:
        """Hits and changes share one log, so taking either sets the other aside."""
        events, dropped = self._peers.replicas.take_events(0)
        is_hit = events["code"] == replica.HIT
        self._unread[True].add(events[is_hit])
        self._unread[False].add(events[~is_hit])
        events, dropped_here = self._unread[hits].take()
        self._changes_dropped += dropped + dropped_here
        return events

    async def _join(self, token: bytes, wishes: Wishes) -> None:
        """Return once the first parcel is in, so that the clock is set."""
        try:
            self._network.open(0, wishes.via or read_token(token).addresses[0])
        except TokenError as error:
            raise ClientError(str(error)) from None
        self._peers.connect(0, token, wishes, time.monotonic())
        give_up_s = time.monotonic() + JOIN_TIMEOUT_S
        while not (self.is_connected and self._peers.replicas.states["parcels_end"][0]):
            if time.monotonic() > give_up_s:
                self._peers.disconnect(0, f"the server sent no world in {JOIN_TIMEOUT_S:g} s")
            if self.close_reason:
                raise ClientError(self.close_reason)
            await self._poll()
        self._framer = Framer(self._peers.replicas, 0)

    async def _keep_polling(self) -> None:
        while True:
            await self._poll()

    async def _poll(self) -> None:
        await asyncio.sleep(POLL_S)
        try:
            self._peers.poll(time.monotonic())
        except ReplicaFullError as error:
            self._peers.disconnect(0, str(error))


def _check_view(centre: tuple[float, float] | None, radius: float | None) -> None:
    if centre is not None and not (
        len(centre) == 2 and all(abs(c) <= MAX_COORDINATE_M for c in centre)
    ):
        raise ValueError(f"a view's centre is (x, y), within {MAX_COORDINATE_M:,} m of 0: {centre}")
    if radius is not None and not 1 <= radius <= MAX_VIEW_RADIUS_M:
        raise ValueError(f"a view's radius must be from 1 to {MAX_VIEW_RADIUS_M:,} m, not {radius}")


async def _get_token(
    url: str | None, token: TokenSource | None, admin_token: str | None, wishes: Wishes
) -> bytes:
    if token is not None:
        return await token() if callable(token) else bytes(token)
    assert url is not None
    async with control_client(url, admin_token) as control:
        return await control.token(
            role="player" if wishes.spectate is None else "spectator",
            view_radius=wishes.view_radius,
            byte_budget=wishes.byte_budget,
        )
