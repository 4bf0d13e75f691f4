"""What a frontend and its world ask of each other, in one process or over a gateway's link."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from hordegrid.netcode.link.netem import Netem
from hordegrid.netcode.session.control_messages import Hello, Look
from hordegrid.netcode.session.grants import Fallback, Grant
from hordegrid.netcode.session.message_log import MessageLog
from hordegrid.server.frontend.terms import Terms
from hordegrid.server.state.players.outbox import Outbox
from hordegrid.spatial.jit import Record
from hordegrid.spatial.maps import TileMap


@dataclass(eq=False)
class Session:
    """One connection. A gateway's has a copy in the world, with its number and another slot."""

    host: "SessionHost"
    number: int
    """Its host never uses it again."""
    slot: int
    client_id: int
    grant: Grant
    fallback: Fallback | None = None
    """If its token was a fallback token, the session that it is to replace."""
    connected_unix_s: float = 0.0
    """When its handshake ended, on its host's clock."""
    is_welcomed: bool = False
    player_id: int | None = None
    message_log: MessageLog | None = None
    """In the world, for a gateway's client that can fail over."""


class SessionHost(Protocol):
    """The frontend that has a client's connection, as the world sees it."""

    @property
    def id(self) -> int: ...
    @property
    def refuses_joins(self) -> bool: ...
    def welcome(self, session: Session, hello: Hello, now_s: float) -> None: ...
    def kick(self, slot: int, reason: str, now_s: float, *, may_return: bool = False) -> None: ...
    def is_stale(self, slot: int, now_s: float) -> bool: ...
    def set_netem(self, slot: int, netem: Netem) -> None: ...
    def figures_of(self, slot: int, now_s: float) -> Record: ...


class Mailboxes(Protocol):
    """The game's messages for each slot, and what its own have cost. See `Roster`."""

    outboxes: dict[int, Outbox]
    direct_sends: int

    def take_relayed_bytes(self, slot: int) -> int: ...
    def take_sending_work(self, slot: int) -> int: ...


class MapChanges(Protocol):
    """See `LiveMap`."""

    version: int

    def changed_since(self, version: int) -> Iterable[tuple[int, int, int, int]]: ...


class StreamedMap(NamedTuple):
    tiles: TileMap  # as they are now
    tile: int  # in units
    changes: MapChanges


class WorldPort(Protocol):
    """The world, as a frontend sees it. Only the world moves a view."""

    @property
    def terms(self) -> Terms: ...
    @property
    def tick(self) -> int: ...
    @property
    def mailboxes(self) -> Mailboxes: ...
    @property
    def map(self) -> StreamedMap | None: ...

    def open(self, session: Session) -> None: ...
    def request_admission(self, session: Session, hello: Hello, now_s: float) -> None:
        """The answer is a call of the host's `welcome` or `kick`, now or on a later tick."""

    def leave(self, session: Session) -> None: ...
    def close(self, session: Session) -> None: ...
    def deliver(self, slot: int, message: Any, packed: bytes) -> None: ...
    def confirm_messages(self, slot: int, count: int) -> None: ...
    def look(self, slot: int, look: Look) -> None: ...
    def set_waits_for_terrain(self, slot: int, waits: bool) -> None: ...
    def end_wait_for_terrain(self, slot: int) -> None: ...
    def respawn_point(self, slot: int) -> tuple[int, int] | None: ...
