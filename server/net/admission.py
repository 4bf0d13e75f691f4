"""Admission: which connection has each client id and its player, whichever frontend it is at."""

import copy

from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.session.control_messages import Hello
from hordegrid.netcode.session.grants import Fallback
from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.frontend.load_shedding import OVERLOADED
from hordegrid.server.frontend.terms import Terms, allowed_radius
from hordegrid.server.net.eyes import Eyes
from hordegrid.server.net.logins import NO_DATABASE, Logins
from hordegrid.server.simulation import Simulation
from hordegrid.server.storage.saved_players import DAMAGED, Claim, SavedPlayers

TAKEN_OVER = "another connection has taken over this client id"
NOTHING_TO_REPLACE = "the server no longer has this connection"


class Admission:
    """Its slots are the world's: those of the roster, and of the views in the world's sender."""

    def __init__(self, sim: Simulation, sender: Sender, saved: SavedPlayers | None) -> None:
        self.by_slot: dict[int, Session] = {}
        self.by_client_id: dict[int, Session] = {}
        """Of two with one id, this has the one that was welcomed last, or else the first."""
        self.welcomed = self.takeovers = self.failovers = self.joins_refused = 0
        self.eyes = Eyes(sender.max_clients)
        self._sim, self._sender = sim, sender
        self._logins = saved and Logins(saved, self._has_player)

    def __len__(self) -> int:
        return len(self.by_slot)

    def open(self, session: Session) -> None:
        self.by_slot[session.slot] = session
        self.by_client_id.setdefault(session.client_id, session)

    def request(self, session: Session, hello: Hello, terms: Terms, now_s: float) -> None:
        """Have a session's host welcome or kick it: now, or once the database has answered."""
        host, slot, earlier = session.host, session.slot, self._earlier_than(session)
        if session.fallback:  # `release_for` has found nothing for it to replace.
            reason = earlier and (terms.reason_to_refuse(earlier.grant, hello) or TAKEN_OVER)
            host.kick(slot, reason or NOTHING_TO_REPLACE, now_s, may_return=True)
        elif refusal := terms.reason_to_refuse(session.grant, hello):
            host.kick(slot, refusal, now_s)
        elif self._is_superseded(session, hello, now_s):
            host.kick(slot, TAKEN_OVER, now_s)
        elif host.refuses_joins and not earlier:
            self.joins_refused += 1
            host.kick(slot, OVERLOADED, now_s, may_return=True)
        elif self._logins and session.grant.role == "player":
            self._logins.start(slot, session.client_id, hello, now_s)
        else:
            self._admit(session, hello, None, now_s)

    def release_for(
        self, client_id: int, fallback: Fallback, hello: Hello, terms: Terms, now_s: float
    ) -> Session | None:
        """End the session that a fallback token names, but keep its player for `fail_over`.

        Return a copy of it. Its slot is then free, so a failover works in a full world.
        """
        earlier = self.by_client_id.get(client_id)
        if not (earlier and fallback == Fallback(earlier.host.id, earlier.number)):
            return None
        if terms.reason_to_refuse(earlier.grant, hello):
            return None
        released, earlier.player_id = copy.copy(earlier), None
        earlier.host.kick(earlier.slot, TAKEN_OVER, now_s)
        return released

    def fail_over(self, session: Session, released: Session, hello: Hello, now_s: float) -> None:
        self.failovers += 1
        session.grant, session.player_id = released.grant, released.player_id
        session.message_log, roster = released.message_log, self._sim.roster
        if session.message_log and session.message_log.resume_from(hello.messages_received):
            roster.move(released.slot, session.slot)
        elif released.player_id is not None:  # Messages are lost, so the game must be told.
            roster.transfer(released.slot, session.slot, released.grant.game_data)
        self._welcome(session, hello, now_s)

    def make_room_for(
        self, client_id: int, hello: Hello, connected_unix_s: float, now_s: float
    ) -> None:
        """In a full world, a client takes the slot of its own earlier connection."""
        earlier = self.by_client_id.get(client_id)
        if earlier and _may_replace(earlier, hello, connected_unix_s, now_s):
            earlier.host.kick(earlier.slot, TAKEN_OVER, now_s)

    def finish_logins(self, most: int, now_s: float) -> None:
        for slot, hello, claim in self._logins.take_finished(most, now_s) if self._logins else ():
            session, is_damaged = self.by_slot[slot], claim and claim.is_damaged
            if claim is None and not self._has_player(session.client_id):
                session.host.kick(slot, NO_DATABASE, now_s, may_return=True)
            elif is_damaged or self._is_superseded(session, hello, now_s):
                if self._logins and claim:
                    self._logins.saved.abandon(claim)
                session.host.kick(slot, DAMAGED if is_damaged else TAKEN_OVER, now_s)
            else:
                self._admit(session, hello, claim, now_s)

    def kick_for_game(self, now_s: float) -> None:
        while self._sim.roster.kicked:
            slot, reason = self._sim.roster.kicked.popitem()
            if session := self.by_slot.get(slot):
                session.host.kick(slot, reason, now_s)

    def leave(self, session: Session) -> None:
        """Take a session out of the world. It keeps its slot until it is closed."""
        if self._logins:
            self._logins.cancel(session.slot)
        if session.is_welcomed:
            self.welcomed -= 1
            self.eyes.close(session.slot, session.client_id, session.grant)
        if session.player_id is not None:
            self._sim.roster.leave(session.slot)

    def close(self, session: Session) -> None:
        del self.by_slot[session.slot]
        if self.by_client_id.get(session.client_id) is session:
            del self.by_client_id[session.client_id]

    def _admit(self, session: Session, hello: Hello, claim: Claim | None, now_s: float) -> None:
        """Give a client its player, which it takes from an earlier connection if that has one."""
        roster, grant, earlier = self._sim.roster, session.grant, self._earlier_than(session)
        if grant.role == "player" and earlier and earlier.player_id is not None:
            roster.transfer(earlier.slot, session.slot, grant.game_data)
            session.player_id, earlier.player_id = earlier.player_id, None
        elif grant.role == "player":
            data = claim.login.data if claim and claim.login else b""
            player = roster.join(session.slot, session.client_id, grant.game_data, saved_data=data)
            session.player_id = player.id
            if self._logins and claim:
                self._logins.saved.attach(claim, player)
        if earlier:
            self.takeovers += 1
            earlier.host.kick(earlier.slot, TAKEN_OVER, now_s)
        self._welcome(session, hello, now_s)

    def _welcome(self, session: Session, hello: Hello, now_s: float) -> None:
        grant, rules = session.grant, self._sim.rules
        self.by_client_id[session.client_id] = session
        self.welcomed += 1
        x, y = hello.centre or (rules.max_x // 2, rules.max_y // 2)
        self._sender.open_view(session.slot, x, y, allowed_radius(grant, hello.radius))
        self.eyes.open(session.slot, session.client_id, grant)
        session.host.welcome(session, hello, now_s)

    def _earlier_than(self, session: Session) -> Session | None:
        other = self.by_client_id.get(session.client_id)
        return other if other and other.is_welcomed else None

    def _is_superseded(self, session: Session, hello: Hello, now_s: float) -> bool:
        earlier = self._earlier_than(session)
        return bool(earlier and not _may_replace(earlier, hello, session.connected_unix_s, now_s))

    def _has_player(self, client_id: int) -> bool:
        session = self.by_client_id.get(client_id)
        return session is not None and session.player_id is not None


def _may_replace(earlier: Session, hello: Hello, connected_unix_s: float, now_s: float) -> bool:
    """Neither a rejoin, nor a join that a link has held up, ousts a connection that works."""
    is_newest = connected_unix_s >= earlier.connected_unix_s and not hello.is_rejoin
    return is_newest or earlier.host.is_stale(earlier.slot, now_s)
