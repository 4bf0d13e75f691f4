"""One gateway's sessions, as the world holds them. Each call is an event on the link."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack
import numpy as np

from hordegrid.netcode.link.netem import Netem
from hordegrid.netcode.replication.mirror.writer import REMOTE_CLIENT
from hordegrid.netcode.replication.wire.inputs import INPUT_BYTES
from hordegrid.netcode.session.control_messages import Hello, Look, reason_text
from hordegrid.netcode.session.grants import Fallback, Grant
from hordegrid.netcode.session.message_limits import MAX_VALUES
from hordegrid.netcode.session.message_log import MessageLog
from hordegrid.netcode.transport.receiving import STALE_AFTER_S
from hordegrid.server.frontend.client_figures import CLIENT_FIGURES
from hordegrid.server.frontend.frontend import Frontend
from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.frontend.message_reader import WORK_PER_MESSAGE, WORK_PER_TICK
from hordegrid.server.frontend.terms import agreed_protocol
from hordegrid.server.gateway_link.events import BUSY_BYTES, EventStream
from hordegrid.server.logs import log_event
from hordegrid.server.net.admission import Admission
from hordegrid.server.net.local_world import LocalWorld
from hordegrid.server.state.players.outbox import BEHIND_BYTES, Outbox
from hordegrid.spatial.jit import Record, records

FULL = "the world is full"
JOINS_PER_TICK = 32
"""From all gateways. The handshake and the welcome are theirs, so a join is cheap here."""
_WORK_PER_JOIN = WORK_PER_TICK // JOINS_PER_TICK
_BYTES_PER_WORK = 4


class WorldParts(NamedTuple):
    world: LocalWorld
    admission: Admission
    frontend: Frontend
    """The world's own. A gateway's client takes one of its slots, with that slot's view."""


@dataclass
class WorkBudget:
    """What is left of one tick's share, in the units of message_reader.py."""

    left: int = WORK_PER_TICK


class RemoteSessions:
    def __init__(self, parts: WorldParts, gateway_id: int, slots: int, events: EventStream) -> None:
        self.id = gateway_id
        self.refuses_joins = self.is_silent = False
        self.by_number: dict[int, Session] = {}
        self.clients = records(slots, REMOTE_CLIENT)
        self.slots_used = 0
        self.figures = records(0, CLIENT_FIGURES)
        """By the gateway's slot, as it last reported them."""
        self.unhandled: deque[list[Any]] = deque()
        self.outboxes: dict[int, Outbox] = {}
        """By slot, those that hold messages."""
        self._world, self._admission, self._frontend = parts
        self._events = events
        self._by_slot: dict[int, Session] = {}
        self._own_slots: dict[int, int] = {}  # the gateway's, by the world's
        self._senders: set[int] = set()

    def handle_events(self, budget: WorkBudget, now_s: float) -> None:
        while self.unhandled and budget.left > 0:
            name, number, *arguments = self.unhandled.popleft()
            budget.left -= WORK_PER_MESSAGE
            if name == "join":
                budget.left -= _WORK_PER_JOIN
                self._on_join(now_s, number, *arguments)
            elif session := self.by_number.get(number):
                budget.left -= self._on_event(session, [name, *arguments])

    def welcome(self, session: Session, hello: Hello, now_s: float) -> None:
        own_slot, sender = self._own_slots[session.slot], self._frontend.sender
        self.clients[own_slot] = session.number, session.slot, agreed_protocol(hello), True
        self.slots_used = max(self.slots_used, own_slot + 1)
        sender.views["send_slot"][session.slot] = own_slot
        extra_bytes = self._world.terms.welcome.input_bytes - INPUT_BYTES
        sender.input_queues["extra_bytes"][session.slot] = extra_bytes
        session.is_welcomed = True
        if session.player_id is not None and agreed_protocol(hello) > 1:
            session.message_log = session.message_log or MessageLog()
        log, grant = session.message_log, session.grant.pack()
        self._events.add("welcome", session.number, session.player_id, grant, log and log.received)
        if log and log.kept:
            self._events.add("messages", list(log.kept), [(session.number, None)])

    def kick(self, slot: int, reason: str, now_s: float, *, may_return: bool = False) -> None:
        session, outboxes = self._by_slot[slot], self._world.mailboxes.outboxes
        outbox = outboxes.get(slot) or self.outboxes.get(slot)
        if outbox and outbox.size_bytes <= BEHIND_BYTES:  # the game's last words
            self._events.add("messages", list(outbox.messages), [(session.number, None)])
        if outbox and session.message_log:  # A failover ends a session this way too.
            for frame in outbox.messages:
                session.message_log.keep(frame)
        self._events.add("kick", session.number, reason_text(reason), may_return)
        self._end(session)

    def end_all(self, reason: str) -> None:
        """Let every player leave, without a word to the gateway."""
        for session in list(self.by_number.values()):
            log_event("client_left", client=str(session.client_id), reason=reason)
            self._end(session)
        self.unhandled.clear()

    def is_stale(self, slot: int, now_s: float) -> bool:
        return self.is_silent or bool(self.figures_of(slot, now_s)["silent_s"] >= STALE_AFTER_S)

    def figures_of(self, slot: int, now_s: float) -> Record:
        own_slot = self._own_slots[slot]
        is_reported = own_slot < len(self.figures)
        return self.figures[own_slot] if is_reported else records(1, CLIENT_FIGURES)[0]

    def set_netem(self, slot: int, netem: Netem) -> None:
        self._frontend.links.set_netem(slot, netem)  # The audit and the live view read it there.
        self._events.add("netem", self._by_slot[slot].number, str(netem))

    def add_tick_events(self) -> None:
        """Call this once the game has had its turn, and the views have moved."""
        if self.outboxes:
            self._add_messages()
        mailboxes = self._world.mailboxes
        while self._senders:
            slot = self._senders.pop()
            costs = mailboxes.take_sending_work(slot), mailboxes.take_relayed_bytes(slot)
            if any(costs):
                self._events.add("charge", self._by_slot[slot].number, *costs)
        if self._world.map:
            self._add_jumps()

    def _add_messages(self) -> None:
        """A message for many crosses the link once."""
        numbers: dict[bytes, int] = {}
        recipients, room_bytes = [], BUSY_BYTES - self._events.unacked_bytes
        while self.outboxes and room_bytes > 0:
            outbox, listed = self.outboxes.pop(slot := next(iter(self.outboxes))), []
            session = self._by_slot[slot]
            while outbox.messages and room_bytes > 0:
                frame = outbox.take_first()
                if session.message_log:
                    session.message_log.keep(frame)
                room_bytes -= 4 + len(frame) * (frame not in numbers)
                listed.append(numbers.setdefault(frame, len(numbers)))
            recipients.append((session.number, listed))
            if outbox.messages:
                self.outboxes[slot] = outbox
        if recipients:
            self._events.add("messages", list(numbers), recipients)

    def _add_jumps(self) -> None:
        views, clients = self._frontend.sender.views, self.clients[: self.slots_used]
        slots = clients["slot"][clients["is_active"]]
        for slot in slots[np.flatnonzero(views["has_jumped_or_died"][slots])].tolist():
            views["has_jumped_or_died"][slot] = False
            place = views[["player_x", "player_y", "player_row", "is_waiting"]][slot].item()
            self._events.add(
                "jump", self._by_slot[slot].number, place, self._world.respawn_point(slot)
            )

    def _on_join(
        self,
        now_s: float,
        number: int,
        own_slot: int,
        client_id: int,
        user_data: bytes,
        hello: dict[str, Any],
        connected_unix_s: float,
    ) -> None:
        if not 0 <= own_slot < len(self.clients):
            raise ValueError(f"it has no slot {own_slot}")
        fallback, greeting = Fallback.unpack(user_data.ljust(256, b"\0")), Hello(**hello)
        grant = Grant() if fallback else Grant.unpack(user_data)
        terms, transport = self._world.terms, self._frontend.transport
        released = fallback and self._admission.release_for(
            client_id, fallback, greeting, terms, now_s
        )
        if not (transport.has_free_slot or fallback):
            self._admission.make_room_for(client_id, greeting, float(connected_unix_s), now_s)
        if not transport.has_free_slot:
            self._events.add("kick", number, FULL, True)
            return
        slot = transport.reserve_slot()
        session = Session(self, number, slot, client_id, grant, fallback, float(connected_unix_s))
        self.by_number[number] = self._by_slot[slot] = session
        self._own_slots[slot] = own_slot
        self._frontend.links.open(slot)
        self._world.open(session)
        if released:
            self._admission.fail_over(session, released, greeting, now_s)
        else:
            self._world.request_admission(session, greeting, now_s)

    def _on_event(self, session: Session, event: list[Any]) -> int:
        """Return the work that it took, beyond the least."""
        world, slot = self._world, session.slot
        match event:
            case ("leave",):
                self._end(session)
            case "message", packed if session.player_id is not None:
                world.deliver(slot, msgpack.unpackb(packed, strict_map_key=False), packed)
                self._senders.add(slot)
                if session.message_log and session.message_log.note_received():
                    self._events.add("confirm", session.number, session.message_log.received)
                return min(len(packed) // _BYTES_PER_WORK, MAX_VALUES)
            case "confirm", count:
                world.confirm_messages(slot, count)
            case "look", look:
                world.look(slot, Look(**look))
            case "waits_for_terrain", waits:
                world.set_waits_for_terrain(slot, waits)
            case ("has_terrain",):
                world.end_wait_for_terrain(slot)
        return 0

    def _end(self, session: Session) -> None:
        slot, frontend = session.slot, self._frontend
        self._world.leave(session)
        self._world.close(session)
        session.is_welcomed, session.player_id = False, None
        del self.by_number[session.number], self._by_slot[slot]
        self.clients["is_active"][self._own_slots.pop(slot)] = False
        self._senders.discard(slot)
        for outboxes in (self.outboxes, self._world.mailboxes.outboxes):
            if outbox := outboxes.pop(slot, None):
                outbox.messages.clear()  # the game may keep the player, and so its outbox
        frontend.sender.remove_client(slot)
        frontend.links.close(slot)
        frontend.transport.release_slot(slot)
