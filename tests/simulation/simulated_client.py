"""One client of a trial. It joins, talks to the game, and comes back whenever it is dropped."""

import math
import re
from dataclasses import dataclass, field, replace

import numpy as np

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.replication.receive.replica import ARRIVED, HIT, MIGRATING, NEVER
from hordegrid.netcode.replication.wire.inputs import MOVE_MASK, pack_attack
from hordegrid.server.gateway.core import DRAINING
from hordegrid.server.net.logins import NO_DATABASE
from hordegrid.spatial.fixed import to_units
from tests.simulation.truth import view_of
from tests.simulation.worlds import ATTACKS

LEFT = "the test left"
KICKED = "the test kicked it"
RESTARTING = "the test is restarting the server"
_SILENCE = re.compile(
    "was silent for|did not answer in|did not finish the handshake in|no longer has"
)
_FIRST_SAVED_ID = 2**63
_HUNG_UP = "closed the connection"


@dataclass
class MessageLog:
    """The game's messages in one direction of one connection."""

    direction: str
    key: int
    sent: list = field(default_factory=list)
    received: list = field(default_factory=list)

    def write(self, random):
        size = random.choice((0, 0, 0, 30, 1100, 5000))  # the last is several fragments
        self.sent.append([len(self.sent), random.randbytes(size), self.key])
        return self.sent[-1]

    def check(self, *, is_complete):
        """A connection that was cut may lack the last ones, but no others."""
        due = self.sent if is_complete else self.sent[: len(self.received)]
        numbers = [number for number, *_ in self.received]
        assert self.received == due, f"{len(self.sent)} messages {self.direction} came as {numbers}"


@dataclass
class Connection:
    """One connection, from its token to its end."""

    client_id: int
    key: int
    """It tells apart the connections of one client id."""
    centre: tuple[float, float] | None
    radius: int
    allowed_reasons: set[str] = field(default_factory=set)
    """The reasons for an end that the schedule has given, besides silence."""
    truth: object = None
    """The history of the world that admitted it."""
    events: list = field(default_factory=list)
    cut_views: dict = field(default_factory=dict)
    """The centre and granted radius, by version, of each view that was cut short."""
    centres_m: dict = field(default_factory=dict)
    """The centre of each view, by version."""
    has_ticket: bool = False
    player_id: int | None = None

    def __post_init__(self):
        self.up = MessageLog("to the server", self.key)
        self.down = MessageLog("to the client", self.key)


class SimulatedClient:
    def __init__(self, trial, peer, plan):
        self.trial, self.rig, self.peer, self.plan = trial, trial.rig, peer, plan
        self.away_until_s = self.rig.now_s + plan.joins_at_s
        self.connection = None

    @property
    def state(self):
        return self.rig.replicas.states[self.peer]

    @property
    def is_view_cut(self):
        return self.state["granted"] < to_units(self.connection.radius)

    @property
    def is_moving(self):
        return self.rig.peers.peers[self.peer].is_moving

    def migrations_while_cut(self):
        """Return the id and version of each entity whose new cell may have waited for budget.

        Its record there may never come, and the protocol has the client show it a while longer.
        """
        entities = self.rig.replicas[self.peer].entities
        is_early = entities["seen"] <= max(self.connection.cut_views, default=NEVER)
        return set(entities[["key", "seen"]][(entities["state"] == MIGRATING) & is_early].tolist())

    def after_poll(self):
        """Do what a client's own code would after a poll."""
        if self.connection:
            self.connection.centres_m[int(self.state["version"])] = view_of(self.state)[0]
            if self.is_view_cut:
                self.connection.cut_views[int(self.state["version"])] = view_of(self.state)
            attempt = self.rig.peers.transport._attempts.get(self.peer)
            self.connection.has_ticket |= bool(attempt and attempt.ticket)
            self._check_player_id()
            self.connection.down.received += self.rig.peers.take_messages(self.peer)
            if self.rig.status(self.peer) == Status.CLOSED:
                self._end_connection()
        if not self.connection and self.rig.now_s >= self.away_until_s:
            if self.trial.schedule.gateways:  # As `Client` does. A failover may hold the old one.
                self.rig.change_port(self.peer)
            plan, key = self.plan, len(self.trial.connections)
            grant = replace(self.trial.grant_for(plan), game_data=str(key).encode())
            is_saved = self.trial.schedule.has_saved_players and not plan.spectate
            own_id = _FIRST_SAVED_ID + self.peer if is_saved else 0
            protocol = self.trial.schedule.protocol_of(self.peer)
            client_id = self.rig.connect(
                self.peer, plan.spectate, grant=grant, client_id=own_id, max_protocol=protocol
            )
            self.connection = Connection(client_id, key, plan.spectate, plan.radius)
            self.trial.connections.append(self.connection)
            if self.trial.is_restarting:  # A gateway may have yet to hear of it.
                self.connection.allowed_reasons.add(RESTARTING)

    def play(self, random):
        if self.rig.status(self.peer) == Status.JOINED and not self.plan.spectate:
            self.rig.peers.send(self.peer, self.connection.up.write(random))
            self.rig.move(random.uniform(-1, 1), random.uniform(-1, 1), self.peer)

    def attack(self, random):
        if self.rig.status(self.peer) == Status.JOINED and not self.plan.spectate:
            aim, inputs = (random.uniform(-1, 1), 0.5), self.rig.replicas.next_inputs
            bits = pack_attack(list(ATTACKS), random.choice(list(ATTACKS)), aim, self.state["tick"])
            inputs[self.peer] = max(int(inputs[self.peer]), 0) & MOVE_MASK | bits

    def events(self):
        """Return all of this connection's."""
        self.connection.events.append(self.rig.replicas.take_events(self.peer)[0])
        return np.concatenate(self.connection.events)

    def held_before(self, version):
        """Return the ids that a user would hold who had followed the events up to a version's."""
        events, held = self.events(), set()
        for entity, code, event_version in events[["id", "code", "version"]].tolist():
            if event_version >= version:
                break
            if code < HIT:
                assert (code == ARRIVED) != (entity in held), f"{entity} has event {code} twice"
                held ^= {entity}
        return held

    def look(self, centre, radius):
        self.connection.centre, self.connection.radius = self.plan.spectate and centre, radius
        self.rig.peers.look(self.peer, self.connection.centre, radius)

    def check_history(self):
        """However bad the link was, a replica is only ever behind: it is never wrong."""
        for count in ("checksum_failures", "malformed_packets"):
            assert self.state[count] == 0, f"client {self.peer} has {count}"
        is_faithful = self.held_before(math.inf) == self.rig.held_ids(self.peer)
        assert is_faithful, f"client {self.peer}'s events do not add up to what it holds"
        self.connection.truth.check_records(self.rig.replicas[self.peer], f"client {self.peer}")
        self.connection.truth.check_events(self.events(), f"client {self.peer}")
        self.trial.coverage["evictions"] += int(self.state["timeouts_in_view"])

    def _check_player_id(self):
        peer, connection = self.rig.peers.peers[self.peer], self.connection
        if peer.failovers:
            assert peer.welcome.player_id == connection.player_id, "it moved as another player"
        connection.player_id = peer.welcome and peer.welcome.player_id

    def _end_connection(self):
        peer, allowed_reasons = self.rig.peers.peers[self.peer], self.connection.allowed_reasons
        reason = peer.close_reason
        # A goodbye may be lost, and the disconnect that follows it arrive.
        is_true = reason in allowed_reasons or (allowed_reasons - {LEFT} and _HUNG_UP in reason)
        is_timeout = _SILENCE.search(reason)
        if self.trial.coverage["database"] and not peer.welcome:
            is_true = is_true or reason == NO_DATABASE or _HUNG_UP in reason
        if self.trial.coverage["gateway_drain"] and not is_true:
            is_true = reason == DRAINING or _HUNG_UP in reason
        if is_timeout and self.connection.has_ticket and self.trial.schedule.linger_s > 30:
            is_timeout = (
                self.plan.spectate or allowed_reasons or self.trial.is_gone(self.connection)
            )
        assert is_true or is_timeout, f"client {self.peer} was dropped with the reason {reason!r}"
        self.trial.note("timed_out" if is_timeout else "told", f"client {self.peer}", reason)
        if peer.welcome:
            self.check_history()
        self.connection = None
