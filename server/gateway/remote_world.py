"""The `WorldPort` of a gateway. Each call becomes an event on the link."""

from collections import Counter
from typing import Any

from hordegrid.netcode.session.control_messages import Hello, Look
from hordegrid.server.frontend.interfaces import Session, StreamedMap
from hordegrid.server.frontend.terms import Terms
from hordegrid.server.gateway_link.events import EventStream
from hordegrid.server.state.players.outbox import MAX_OUTBOX_BYTES, Outbox


class RemoteMailboxes:
    def __init__(self) -> None:
        self.outboxes: dict[int, Outbox] = {}
        self.direct_sends = 0
        self.sending_work: Counter[int] = Counter()
        self.relayed_bytes: Counter[int] = Counter()

    def add(self, slot: int, frames: list[bytes]) -> bool:
        """Return whether they all fitted."""
        outbox = self.outboxes.setdefault(slot, Outbox())
        for frame in frames:
            outbox.add(frame)
        self.direct_sends += 1
        return outbox.size_bytes <= MAX_OUTBOX_BYTES

    def take_relayed_bytes(self, slot: int) -> int:
        return self.relayed_bytes.pop(slot, 0)

    def take_sending_work(self, slot: int) -> int:
        return self.sending_work.pop(slot, 0)


class RemoteWorld:
    def __init__(self, terms: Terms, streamed: StreamedMap | None, events: EventStream) -> None:
        self.terms, self.map, self.tick = terms, streamed, 0
        self.mailboxes = RemoteMailboxes()
        self.by_number: dict[int, Session] = {}
        """Those that the world has been told of."""
        self.hellos: dict[int, Hello] = {}
        """By slot, until the world has answered."""
        self.respawn_points: dict[int, tuple[int, int] | None] = {}
        self._numbers: dict[int, int] = {}  # by slot
        self._events = events

    def open(self, session: Session) -> None:
        """The world hears of a session only once it has said hello."""

    def request_admission(self, session: Session, hello: Hello, now_s: float) -> None:
        self.by_number[session.number], self._numbers[session.slot] = session, session.number
        self.hellos[session.slot] = hello
        user_data = (session.fallback or session.grant).pack()
        details = session.client_id, user_data, hello.model_dump(), session.connected_unix_s
        self._tell("join", session.slot, session.slot, *details)

    def leave(self, session: Session) -> None:
        if self.by_number.pop(session.number, None):
            self._tell("leave", session.slot)
            mailboxes = self.mailboxes
            for by_slot in (self._numbers, self.hellos, self.respawn_points):
                by_slot.pop(session.slot, None)
            del mailboxes.sending_work[session.slot], mailboxes.relayed_bytes[session.slot]

    def close(self, session: Session) -> None:
        """The world was done with it when it left."""

    def deliver(self, slot: int, message: Any, packed: bytes) -> None:
        self._tell("message", slot, packed)

    def confirm_messages(self, slot: int, count: int) -> None:
        self._tell("confirm", slot, count)

    def look(self, slot: int, look: Look) -> None:
        self._tell("look", slot, look.model_dump())

    def set_waits_for_terrain(self, slot: int, waits: bool) -> None:
        self._tell("waits_for_terrain", slot, waits)

    def end_wait_for_terrain(self, slot: int) -> None:
        self._tell("has_terrain", slot)

    def respawn_point(self, slot: int) -> tuple[int, int] | None:
        return self.respawn_points.get(slot)

    def _tell(self, name: str, slot: int, *arguments: Any) -> None:
        self._events.add(name, self._numbers[slot], *arguments)
