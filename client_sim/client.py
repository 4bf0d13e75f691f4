"""`Client`: one connection, and the replica that it keeps."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from hordegrid.client_sim.control_client import ClientError, control_client
from hordegrid.client_sim.frame import Frame, Framer
from hordegrid.client_sim.network import Sockets
from hordegrid.client_sim.peers import Peers, Status, Wishes
from hordegrid.netcode.control_messages import Welcome
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.replication import replica
from hordegrid.netcode.replication.grid import MAX_COORDINATE_M, Grid
from hordegrid.netcode.replication.inputs import pack_input
from hordegrid.netcode.replication.replicas import ReplicaFullError
from hordegrid.netcode.replication.viewers import (
    MAX_BYTES_PER_S,
    MAX_VIEW_RADIUS_M,
    MIN_BYTES_PER_S,
)
from hordegrid.netcode.transport import read_token
from hordegrid.netcode.udp import resolve
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column

TokenSource = bytes | Callable[[], Awaitable[bytes]]

POLL_S = 0.004
JOIN_TIMEOUT_S = 30.0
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
    """Arrivals and removals forgotten because over a million waited for `changes`."""


class Client:
    """Make one with `async with Client.connect(...)`. It keeps itself up to date meanwhile."""

    def __init__(self) -> None:
        self._network = Sockets(1)
        self._peers = Peers(1, self._network)
        Framer(self._peers.replicas, 0).frame(0)
        pack_input(0.0, 0.0)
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

    @property
    def is_connected(self) -> bool:
        return self._peers.peers[0].status == Status.JOINED

    @property
    def close_reason(self) -> str | None:
        """Why the connection ended, once it has."""
        return self._peers.peers[0].close_reason or None

    @property
    def tick(self) -> float:
        """The tick that the server is at now, as near as the client can tell."""
        return self._peers.replicas.server_tick(0, time.monotonic())

    @property
    def tick_rate(self) -> int:
        return self._welcome.tick_rate

    @property
    def grid(self) -> Grid:
        return self._peers.replicas.grid

    @property
    def player_id(self) -> int | None:
        """The player's own entity. None for a spectator."""
        return self._welcome.player_id

    @property
    def granted_radius(self) -> float:
        """How far the client is kept up to date: less than it asked when its budget runs short."""
        return int(self._peers.replicas.states["granted"][0]) / UNITS_PER_M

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

    def entities(self, tick: float | None = None) -> dict[str, Column]:
        """Return what it believes now of a tick: `id`, `x`, `y` in metres, and each field."""
        return self._peers.replicas.entities(0, self.tick if tick is None else tick)

    def frame(self, tick: float | None = None) -> Frame:
        """Return the entities as they should be drawn, with corrections eased in, and indexed."""
        return self._framer.frame(self.tick if tick is None else tick)

    def changes(self) -> dict[str, Column]:
        """Return the arrivals and removals since the last call, in order: `id`, `tick`, `event`.

        An event is "arrived", "died", "despawned", "left_view", "resync" or "timeout".
        """
        events, dropped = self._peers.replicas.take_events(0)
        self._changes_dropped += dropped
        ticks = events["version"] * self._welcome.period_ticks
        return {"id": events["id"], "tick": ticks, "event": _EVENT_NAMES[events["code"]]}

    def move(self, x: float, y: float) -> None:
        """Steer the player until further notice. A direction of length 1 or more is full speed."""
        if self.player_id is None:
            raise ValueError("a spectator has no player to move: use look()")
        if not (math.isfinite(x) and math.isfinite(y)):
            raise ValueError(f"a direction must be finite, not ({x}, {y})")
        self._peers.replicas.next_inputs[0] = pack_input(float(x), float(y))

    def look(self, centre: tuple[float, float] | None = None, radius: float | None = None) -> None:
        """Move a spectator's view, or resize any client's, up to what its token allows."""
        _check_view(centre, radius)
        if centre and self.player_id is not None:
            raise ValueError("a player's view follows the player")
        self._check_connected()
        self._peers.look(0, centre, radius)

    def close(self) -> None:
        self._peers.disconnect(0)
        self._peers.poll(time.monotonic())
        self._network.close()

    @property
    def _welcome(self) -> Welcome:
        welcome = self._peers.peers[0].welcome
        assert welcome is not None
        return welcome

    def _check_connected(self) -> None:
        if not self.is_connected:
            raise ClientError(self.close_reason)

    async def _join(self, token: bytes, wishes: Wishes) -> None:
        """Return once the first parcel is in, so that the clock is set."""
        self._network.open(0, wishes.via or read_token(token).addresses[0])
        self._peers.connect(0, token, wishes, time.monotonic())
        give_up_s = time.monotonic() + JOIN_TIMEOUT_S
        while not (self.is_connected and self._peers.replicas.states["parcels_end"][0]):
            if time.monotonic() > give_up_s:
                self._peers.disconnect(0, f"the server sent no world in {JOIN_TIMEOUT_S:g} s")
            if self.close_reason:
                raise ClientError(self.close_reason)
            await self._poll()
        self._framer = Framer(self._peers.replicas, 0)
        if self.player_id is not None:
            self.move(0, 0)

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
