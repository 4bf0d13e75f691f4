"""`Client`: one connection, and the replica that it keeps."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from hordegrid.client_sim.client.back_off import delays_s
from hordegrid.client_sim.client.base import ClientBase
from hordegrid.client_sim.client.control_client import ClientError, RefusedError, control_client
from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.client_sim.client.frame import Frame, FrameBuilder, precompile_frames
from hordegrid.client_sim.client.sockets import Sockets
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import resolve
from hordegrid.netcode.replication.receive import replica
from hordegrid.netcode.replication.receive.event_log import EventLog
from hordegrid.netcode.replication.receive.eviction import EVICT_AFTER_S
from hordegrid.netcode.replication.receive.replica_set import ReplicaFullError
from hordegrid.netcode.replication.wire.grid import MAX_COORDINATE_M, Grid
from hordegrid.netcode.replication.wire.limits import (
    MAX_BYTES_PER_S,
    MAX_VIEW_RADIUS_M,
    MIN_BYTES_PER_S,
)
from hordegrid.netcode.session.control_messages import Welcome
from hordegrid.netcode.transport import TokenError, read_token
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Records

TokenSource = bytes | Callable[[], Awaitable[bytes]]

POLL_S = 0.004
JOIN_TIMEOUT_S = 30.0
FLUSH_TIMEOUT_S = 2.0
"""How long a closing client waits for the server to acknowledge its last messages."""
_REPLICA_EMPTY_AFTER_S = EVICT_AFTER_S + 0.25
"""After this a closed connection's entities have all timed out, at the slowest broadcast rate."""
_CHANGE = -1
_EVENT_NAMES = np.array([*replica.REASONS, "arrived"])


@dataclass(frozen=True)
class ClientStats:
    """Totals since joining. Records, checksums and messages start again at a rejoin."""

    rtt_ms: float
    bytes_received: int
    bytes_sent: int
    records_applied: int
    checksums_verified: int
    checksum_failures: int
    changes_dropped: int
    """Changes and hits that were discarded because over a million were unread."""
    messages_dropped: int = 0
    """The game's messages that were discarded before the first call of `messages`."""
    unknown_items: int = 0
    """Payloads, messages, notices and events that were skipped, as being of a later release."""


class Client(ClientBase):
    """Make one with `async with Client.connect(...)`. It polls in the background."""

    def __init__(self) -> None:
        self._sockets = Sockets(1)
        super().__init__(ClientCore(1, self._sockets), 0)
        precompile_frames(self._core.replicas)
        self._unread = {code: EventLog() for code in (_CHANGE, replica.HIT, replica.EMITTED)}
        self._changes_dropped = 0
        self._options = JoinOptions()
        self._last_welcome: Welcome | None = None
        self._earlier_messages: list[Any] = []
        self._rejoins = 0
        self._polling_task: asyncio.Task[None] | None = None
        self._outage_reason: str | None = None  # set while the client is rejoining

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
        terrain_pool: int | None = None,
        rejoin_s: float = 120.0,
        sees_team: int | Literal["all"] | None = None,
        client_id: int | None = None,
    ) -> AsyncIterator["Client"]:
        """Join with a `token`, or with one fetched from the control plane at `url`.

        Without `spectate` the client is a player. `byte_budget=math.inf` asks for all that the
        token allows. `grid` pins the grid instead of adopting the server's. `terrain_pool` is
        how many chunks of the map to hold. After a timeout or a shutdown the client tries to rejoin
        for `rejoin_s`, if it can get fresh tokens. A client that fetches its own token may ask for
        a `client_id`, and a spectator with `sees_team` for a team's secrets. Raises ClientError.
        """
        if sees_team is not None and (url is None or spectate is None):
            raise ValueError("sees_team is for a spectator that fetches its token from a url")
        if client_id is not None and url is None:
            raise ValueError("client_id is for a token from a url: any other already holds one")
        if (url is None) == (token is None):
            raise ValueError("give either the control plane's url or a token")
        _check_view(spectate, view_radius)
        if byte_budget is not None and not byte_budget >= MIN_BYTES_PER_S:
            raise ValueError(f"byte_budget must be at least {MIN_BYTES_PER_S:,} bytes a second")
        if terrain_pool is not None and not (isinstance(terrain_pool, int) and terrain_pool >= 0):
            raise ValueError(f"terrain_pool is a whole number of chunks, not {terrain_pool!r}")
        if not rejoin_s >= 0:
            raise ValueError(f"rejoin_s must be 0 or more, not {rejoin_s}")
        options = JoinOptions(
            spectate=spectate,
            view_radius=view_radius,
            byte_budget=None if byte_budget is None else int(min(byte_budget, MAX_BYTES_PER_S)),
            via=via and resolve(via),
            grid=grid,
            terrain_pool=terrain_pool,
            is_observed=True,
        )
        claims: dict[str, Any] = {"sees_team": sees_team, "client_id": client_id}
        get_token = partial(_get_token, url, token, admin_token, options, claims)
        # Compiling may outlast a token, so it comes first.
        client = await asyncio.to_thread(cls)
        with contextlib.closing(client):
            client._options = options
            await client._join(await get_token())
            client._options = replace(options, is_rejoin=True)
            if client.protocol >= 2:  # An older server would refuse to be asked for an id.
                claims["client_id"] = client.client_id
            can_renew = token is None or callable(token)
            client._polling_task = asyncio.create_task(
                client._poll_and_rejoin(get_token, rejoin_s if can_renew else 0)
            )
            try:
                yield client
            finally:
                client._polling_task.cancel()
            deadline_s = time.perf_counter() + FLUSH_TIMEOUT_S
            while client._core.has_unsent(0) and time.perf_counter() < deadline_s:
                await client._poll()

    @property
    def is_connected(self) -> bool:
        return super().is_connected and not self.is_rejoining

    @property
    def close_reason(self) -> str | None:
        """Why the connection ended, until the client has rejoined."""
        return self._outage_reason or super().close_reason

    @property
    def is_rejoining(self) -> bool:
        return self._outage_reason is not None

    @property
    def rejoins(self) -> int:
        """How often it has rejoined. Each time it has a new connection, perhaps to a new world."""
        return self._rejoins

    @property
    def failovers(self) -> int:
        """How often this connection has moved to another gateway, as the same player."""
        return self._core.peers[0].failovers

    @property
    def stats(self) -> ClientStats:
        state, totals = self._core.replicas.states[0], self._core.transport.totals()
        return ClientStats(
            rtt_ms=float(state["rtt_s"]) * 1000,
            bytes_received=totals["bytes_received"],
            bytes_sent=totals["bytes_sent"],
            records_applied=int(state["records_applied"]),
            checksums_verified=int(state["checksums_verified"]),
            checksum_failures=int(state["checksum_failures"]),
            changes_dropped=self._changes_dropped,
            messages_dropped=self._core.peers[0].messages_dropped,
            unknown_items=self._core.unknown_items(0),
        )

    def frame(self, tick: float | None = None) -> Frame:
        """Return the entities as they should be drawn, and indexed.

        Corrections are smoothed, and the client's own player is at its predicted position.
        """
        own = None if self.player_id is None else (self.player_id, *self.position)
        return self._frame_builder.build(self.tick if tick is None else tick, own)

    def changes(self) -> dict[str, Column]:
        """Return the arrivals and removals since the last call, in order: `id`, `tick`, `event`.

        An event is "arrived", "died", "despawned", "left_view", "resync" or "timeout".
        """
        events = self._take_events(_CHANGE)
        return {
            "id": events["id"],
            "tick": events["version"],
            "event": _EVENT_NAMES[events["code"]],
        }

    def hits(self) -> dict[str, Column]:
        """Return the hits seen since the last call: `id`, `tick`, `attacker`, `damage`, `attack`.

        An attacker or an attack that is not known is -1.
        """
        events = self._take_events(replica.HIT)
        columns = {name: events[name] for name in ("id", "attacker", "damage", "attack")}
        return {"tick": events["version"]} | columns

    def events(self) -> dict[str, Column]:
        """Return the events seen since the last call: `name`, `tick`, `x`, `y`, `value`."""
        events = self._take_events(replica.EMITTED)
        return {
            "name": self._core.replicas.event_names()[events["attack"]],
            "tick": events["version"],
            "x": events["id"] / UNITS_PER_M,
            "y": events["attacker"] / UNITS_PER_M,
            "value": events["damage"],
        }

    def messages(self) -> list[Any]:
        """Return what the game module has sent since the last call."""
        earlier, self._earlier_messages = self._earlier_messages, []
        return earlier + self._core.take_messages(0)

    def look(self, centre: tuple[float, float] | None = None, radius: float | None = None) -> None:
        """Move a spectator's view, or resize any client's, up to what its token allows.

        It may be called on every frame: calls that come close together are merged.
        """
        _check_view(centre, radius)
        if centre is not None and self.player_id is not None:
            raise ValueError("a player's view follows the player")
        self._check_connected()
        self._core.look(0, centre, radius)
        previous = self._options
        self._options = replace(
            previous,
            spectate=centre or previous.spectate,
            view_radius=radius or previous.view_radius,
        )

    def close(self) -> None:
        if self._polling_task:
            self._polling_task.cancel()
        self._outage_reason = None
        self._core.disconnect(0)
        self._core.poll(time.perf_counter())
        self._sockets.close()

    @property
    def _welcome(self) -> Welcome:
        welcome = self._core.peers[0].welcome or self._last_welcome
        assert welcome is not None
        return welcome

    def _take_events(self, code: int) -> Records:
        self._split_events()
        events, dropped = self._unread[code].take()
        self._changes_dropped += dropped
        return events

    def _split_events(self) -> None:
        """Split the replica's log by the call that reads it, with ticks in place of versions."""
        events, dropped = self._core.replicas.take_events(0)
        events["version"] *= self._core.replicas.geometry.period_ticks
        codes = np.where(events["code"] < replica.HIT, _CHANGE, events["code"])
        for code, log in self._unread.items():
            log.add(events[codes == code])
        self._changes_dropped += dropped

    async def _join(self, token: bytes) -> None:
        """Wait for the first state packet, which sets the clock, and for the view's terrain."""
        core, options = self._core, self._options
        try:
            self._sockets.open(0, options.via or read_token(token).addresses[0])
        except TokenError as error:
            raise ClientError(str(error)) from None
        self._split_events()
        self._unread[replica.EMITTED].take()  # Another world may number their names differently.
        self._earlier_messages += core.take_messages(0)
        core.connect(0, token, options, time.perf_counter())
        peer, deadline_s = core.peers[0], time.perf_counter() + JOIN_TIMEOUT_S
        while not (peer.status == Status.JOINED and self._has_world()):
            if time.perf_counter() > deadline_s:
                cause = f"the server sent no world in {JOIN_TIMEOUT_S:g} s"
                core.disconnect(0, cause, may_return=True)
            if peer.status == Status.CLOSED:
                raise ClientError(peer.close_reason)
            await self._poll()
            self._last_welcome = peer.welcome or self._last_welcome
        self._frame_builder = FrameBuilder(core.replicas, 0)

    def _has_world(self) -> bool:
        has_terrain = not self._welcome.map or self._core.terrain.views["is_counting"][0]
        return bool(self._core.replicas.states["packets_end"][0] and has_terrain)

    async def _poll_and_rejoin(
        self, get_token: Callable[[], Awaitable[bytes]], rejoin_s: float
    ) -> None:
        while True:
            await self._poll()
            peer = self._core.peers[0]
            if peer.may_return and rejoin_s:
                self._outage_reason = peer.close_reason
                await self._rejoin(get_token, time.perf_counter() + rejoin_s)
                self._outage_reason = None

    async def _rejoin(self, get_token: Callable[[], Awaitable[bytes]], deadline_s: float) -> None:
        """Return once the client has rejoined, been refused, or run out of time."""
        for delay_s in delays_s():
            # The old entities must be evicted first, because the new world may reuse their ids.
            await self._poll_for(_REPLICA_EMPTY_AFTER_S + delay_s)
            try:
                await self._join(await asyncio.wait_for(get_token(), JOIN_TIMEOUT_S))
            except Exception as error:  # a user's token function may raise anything
                peer, cause = self._core.peers[0], str(error) or type(error).__name__
                is_final = isinstance(error, RefusedError) or time.perf_counter() >= deadline_s
                if peer.may_return and is_final:
                    peer.may_return = False
                    peer.close_reason = (
                        f"{self._outage_reason}, and the client could not rejoin: {cause}"
                    )
                if not peer.may_return:
                    return
            else:
                self._rejoins += 1
                return

    async def _poll_for(self, duration_s: float) -> None:
        until_s = time.perf_counter() + duration_s
        while time.perf_counter() < until_s:
            await self._poll()

    async def _poll(self) -> None:
        await asyncio.sleep(POLL_S)
        try:
            self._core.poll(time.perf_counter())
        except ReplicaFullError as error:
            self._core.disconnect(0, str(error))


def _check_view(centre: tuple[float, float] | None, radius: float | None) -> None:
    if centre is not None and not (
        len(centre) == 2 and all(abs(c) <= MAX_COORDINATE_M for c in centre)
    ):
        raise ValueError(f"a view's centre is (x, y), within {MAX_COORDINATE_M:,} m of 0: {centre}")
    if radius is not None and not 1 <= radius <= MAX_VIEW_RADIUS_M:
        raise ValueError(f"a view's radius must be from 1 to {MAX_VIEW_RADIUS_M:,} m, not {radius}")


async def _get_token(
    url: str | None,
    token: TokenSource | None,
    admin_token: str | None,
    options: JoinOptions,
    claims: dict[str, Any],
) -> bytes:
    if token is not None:
        return await token() if callable(token) else bytes(token)
    assert url is not None
    async with control_client(url, admin_token) as control:
        return await control.token(
            role="player" if options.spectate is None else "spectator",
            view_radius=options.view_radius,
            byte_budget=options.byte_budget,
            **claims,
        )
