"""What each client may know, and the checks of its packets and its replica against that.

Like `Truth`, this reads the world as a game does. Packets are read by the reference reader.
"""

from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.receive.replica import (
    DIED,
    EMITTED,
    GONE,
    HIT,
    LAYER_SHIFT,
    MIGRATING,
)
from hordegrid.netcode.replication.wire.codec import MAX_ID
from hordegrid.spatial import UNITS_PER_M
from tests.netcode.replication import protocol_2_reader as wire
from tests.netcode.replication.reference_client import DROP, Reader
from tests.netcode.replication.wire.test_fec import fec_packet_of
from tests.simulation.truth import ROUNDING_M, rounding_m, view_of

_VIEW_MOVE_M = 4
"""A cell that has only now come into view starts with a keyframe, which has no events."""
_TRAITS = ("team", "is_hidden", "is_stunned")


class Eyes(NamedTuple):
    teams: frozenset = frozenset()
    player: int = -1
    tracked: frozenset = frozenset()

    def see(self, team, is_hidden):
        return not is_hidden or team in self.teams


class SecretTruth:
    """It takes the place of `Truth`."""

    def __init__(self, rig, game, coverage):
        self._rig, self._world, self._game, self._coverage = rig, rig.world, game, coverage
        sim, self._tick = rig.world.simulation, rig.world.tick
        self._period_ticks, self._fields = sim.scenario.period_ticks, sim.fields
        self._reader = wire.PacketReader(sim.sync_grid.to_message(), self._period_ticks)
        self._payloads, self._sent = rig.tap_payloads(lambda session: session), defaultdict(dict)
        self._latest = {}
        """By id, the team and the hiddenness that it had when it was last alive."""
        self._eyes, self._broadcasts = defaultdict(Eyes), {}
        self._first_value = len(game.emitted)
        self._hits, self._removals = defaultdict(list), defaultdict(dict)
        rig.server.publish = partial(self._note_eyes_after, rig.server.publish)
        self._note_living(rig.world.columns)
        self._note_leaders()
        self._note_broadcast(self._tick // self._period_ticks)

    def follow(self):
        world = self._world
        if world.tick != self._tick:
            frame, self._tick = self._rig.server.publisher.frame, world.tick
            version = frame.version + frame.periods * (not self._is_broadcast)
            self._note_living(self._game.before_removals)
            self._note_living(world.columns)
            self._note_events(version)
            if self._is_broadcast:
                self._note_broadcast(version)
        for session, payload in self._payloads:
            self._check_payload(session, payload)
        self._payloads.clear()

    @property
    def _is_broadcast(self):
        """An overloaded server leaves some out."""
        return self._world.tick == self._rig.server.publisher.frame.version * self._period_ticks

    def _note_living(self, columns):
        states = zip(columns["team"].tolist(), columns["is_hidden"].tolist(), strict=True)
        self._latest.update(zip(columns["id"].tolist(), states, strict=True))

    def _note_events(self, version):
        world, unknown = self._world, (None, False)
        hits = (world.hits[name].tolist() for name in ("id", "attacker", "damage", "attack"))
        for hit in zip(*hits, strict=True):
            attacker = self._latest.get(hit[1], unknown) if hit[1] >= 0 else unknown
            self._hits[version].append((hit, self._latest.get(hit[0], unknown), attacker))
        for entity, reason in world.simulation.population.removals[["id", "reason"]].tolist():
            self._removals[version].setdefault(entity, (reason, self._latest.get(entity, unknown)))

    def _note_broadcast(self, version):
        world = self._world
        is_alive = world.columns["id"] >= 0
        table = {name: column[is_alive].tolist() for name, column in world.columns.items()}
        table["leader"] = self._leaders
        if world.simulation.protocol.version < 2:  # Then no traits are sent.
            table["is_stunned"] = [False] * is_alive.sum()
        rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
        entities = {entity["id"]: entity for entity in rows}
        named = {e[f.name] for e in entities.values() for f in self._fields if f.holds == "id"}
        self._broadcasts[version] = (
            entities,
            {each: self._latest.get(each) for each in named - {-1}},
        )

    def _note_eyes_after(self, publish):
        """A frame goes to those who could see it when it was made, before that tick's kicks."""
        publish()
        version = self._world.tick // self._period_ticks
        sessions = self._rig.server.admission.by_client_id
        for client_id, session in sessions.items() if self._is_broadcast else ():
            self._eyes[client_id, version] = self._eyes_of(session, sessions)
        self._note_leaders()

    def _note_leaders(self):
        ids = self._world.columns["id"]
        self._leaders = self._world.leaders(ids[ids >= 0]).tolist()

    def _eyes_of(self, session, sessions):
        grant = session.grant
        if grant.sees_team is not None:
            return Eyes(frozenset(range(256) if grant.sees_team == "all" else [grant.sees_team]))
        watched = session if grant.role == "player" else sessions.get(grant.sees_client)
        if not watched or watched.player_id is None:
            return Eyes()
        player = self._world.simulation.roster.by_slot[watched.slot]
        (team,) = self._world.get(player.id, "team").tolist()
        return Eyes(frozenset([team]), player.id, frozenset(player.tracked.tolist()))

    def _most_it_may_see(self, eyes, entity, version):
        """Return each of an entity's values, or None for one that is secret."""
        is_teammate = entity["team"] in eyes.teams
        is_pet = is_teammate and entity["leader"] == eyes.player and entity["id"] in eyes.tracked
        is_allowed = {
            "all": True,
            "team": is_teammate,
            "owner": is_pet or entity["id"] == eyes.player,
        }
        values = {name: entity[name] for name in _TRAITS}
        for field in self._fields:
            value, named = entity[field.name], self._broadcasts[version][1]
            is_unknown = field.holds == "id" and value >= 0 and not eyes.see(*named[value])
            if field.seen_by != "server":
                values[field.name] = value if is_allowed[field.seen_by] and not is_unknown else None
        return values

    def _default(self, name):
        return next((field.default for field in self._fields if field.name == name), None)

    # Packets

    def _check_payload(self, session, payload):
        client_id = session.client_id
        sent, who = self._sent[session], f"client id {client_id}"
        if payload[0] == 5:
            reader = Reader(payload[2:])
            first, mask = reader.varint(), reader.varint()
            numbers = [first + bit for bit in range(24) if mask >> bit & 1]
            total = payload[2 + reader.at :]
            is_own = fec_packet_of(sent, numbers, payload[1]).endswith(total)
            assert is_own, f"{who} got bytes that are not the sum of its own packets"
        elif payload[0] == 1 and sent.get(number := Reader(payload[1:]).varint()) != payload:
            assert number not in sent, f"{who} got a retransmission that differs"
            sent[number], packet = payload, self._reader.read(payload)
            for block in packet.blocks:
                self._check_block(block, packet.version, client_id)
            self._coverage["packets_read"] += 1

    def _check_block(self, block, version, client_id):
        eyes, who = self._eyes[client_id, version], f"a secret leaked to client id {client_id}"
        if block.kind == DROP:
            return
        is_its_own = (
            eyes.player >= 0 if block.audience == wire.PRIVATE else block.audience - 1 in eyes.teams
        )
        assert not block.audience or is_its_own, f"{who}: a cell of audience {block.audience}"
        for record in block.records:
            self._check_record(record, eyes, version, who)
            self._coverage[
                ("public", "team", "private")[np.digitize(block.audience, [1, 257])]
            ] += 1
        for entity, code in block.removals:
            previous = max(each for each in self._broadcasts if each < version)
            before = self._broadcasts[previous][0][entity]
            state = before["team"], before["is_hidden"]
            knew = eyes.see(*state) or self._eyes[client_id, previous].see(*state)
            assert knew, f"{who}: the id {entity} in a removal"
            if code >= wire.MIGRATED:
                now = self._broadcasts[version][0][entity]
                assert eyes.see(now["team"], now["is_hidden"]), f"{who}: where {entity} went"
            elif code != wire.VANISHED:
                reason, state = self._removals[version][entity]
                assert reason == code, f"client id {client_id} was told of a false death"
                assert eyes.see(*state), f"{who}: the death of {entity}"
            self._coverage["vanished"] += code == wire.VANISHED
        for entity, attacker, damage, attack in block.hits:
            assert any(
                (hit[0], hit[2], hit[3]) == (entity, damage, attack)
                and eyes.see(*victim)
                and (attacker == -1 or (attacker == hit[1] and eyes.see(*its_attacker)))
                for hit, victim, its_attacker in self._hits[version]
            ), f"{who}: a hit on {entity} by {attacker}"
        for _, x, y, value in block.emitted:
            _, *xy_m, teams = self._game.emitted[value]
            assert len(teams) <= 1 and teams <= eyes.teams, f"{who}: event {value}"  # noqa: PT018
            assert np.hypot(*np.array([x, y]) / UNITS_PER_M - xy_m) <= ROUNDING_M
            self._coverage["team_events" if teams else "public_events"] += 1

    def _check_record(self, record, eyes, version, who):
        now, then = (self._broadcasts[v][0][record["id"]] for v in (version, record["version"]))
        for entity in (now, then):
            assert eyes.see(entity["team"], entity["is_hidden"]), f"{who}: the place of {record}"
        error = np.hypot(record["x"] - then["x"], record["y"] - then["y"]) / UNITS_PER_M
        velocity = record["vx"], record["vy"]
        is_true = error <= rounding_m(*velocity) and velocity == (then["vx"], then["vy"])
        assert is_true, f"{record} is not the trajectory of {then}"
        allowed = self._most_it_may_see(eyes, now, version)
        assert allowed.keys() == record["values"].keys(), f"{who}: the name of a field"
        for name, value in record["values"].items():
            assert value in (allowed[name], self._default(name)), f"{who}: {name} in {record}"

    # Replicas. Every record and event has been checked as it was sent.

    def check_records(self, replica, who):
        """Each layer's links to the others are right."""
        held = replica.entities[replica.entities["state"] != GONE]
        layers = Counter()
        for key in held["key"].tolist():
            layers[key & MAX_ID] |= 1 << (key >> LAYER_SHIFT)
        for key, others in held[["key", "other_layers"]].tolist():
            assert others | 1 << (key >> LAYER_SHIFT) == layers[key & MAX_ID], (
                f"{who} mislinks {key}"
            )

    def check_events(self, events, who):
        for entity, version in events[events["code"] == DIED][["id", "version"]].tolist():
            assert self._removals[version][entity][0] == DIED, f"{who} was told of a false death"

    def check_view(self, client, *, only_in_view):
        version, who = int(client.state["tick"]) // self._period_ticks, f"client {client.peer}"
        eyes, (entities, _) = (
            self._eyes[client.connection.client_id, version],
            self._broadcasts[version],
        )
        columns = client.rig.replicas.entities(client.peer, version * self._period_ticks)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        shown = {row[0]: dict(zip(columns, row, strict=True)) for row in rows}
        assert len(shown) == len(columns["id"]), f"{who} shows an entity twice"
        due = self._ids_in_view(version, eyes, view_of(client.state))
        if client.state["granted"]:
            due |= {e for e in eyes.tracked & entities.keys() if eyes.see(*_state_of(entities[e]))}
        assert not due - shown.keys(), f"{who} is missing {due - shown.keys()}"
        compared = due & self._settled_ids(client) if only_in_view else shown.keys()
        for entity in compared:
            assert entity in entities, f"{who} holds a ghost: {entity}"
            true, seen = entities[entity], shown[entity]
            assert eyes.see(*_state_of(true)), f"{who} still shows {entity}, which is hidden"
            error_m = np.hypot(*(seen[axis] - true[axis] / UNITS_PER_M for axis in "xy"))
            assert error_m <= self._world.scenario.replication.tolerance + ROUNDING_M, (
                f"{who} is out"
            )
            for name, value in self._most_it_may_see(eyes, true, version).items():
                is_optional = value is None or entity not in due or name in ("master", "mark")
                is_right = seen[name] == value or (
                    is_optional and seen[name] == self._default(name)
                )
                assert is_right, f"{who} shows {name} {seen[name]} of {true}"
        return len(compared)

    def check_recent_events(self, client):
        """A client is told of the hits on what it has been watching, and of events in view."""
        version, events = int(client.state["tick"]) // self._period_ticks, client.events()
        client_id, events = client.connection.client_id, events[events["version"] == version]
        eyes, view = self._eyes[client_id, version], view_of(client.state)
        if (
            eyes.teams != self._eyes[client_id, version - 1].teams
            or version - 1 in client.connection.cut_views
            # A view jumps at a respawn, or once it has its terrain. Keyframes have no events.
            or np.hypot(*view[0] - client.connection.centres_m[version - 1]) > _VIEW_MOVE_M
        ):
            return Counter()
        watched = self._ids_in_view(version - 1, eyes, view) & client.held_before(version)
        before = self._broadcasts[version - 1][0]
        hits = Counter(
            (hit[0], hit[2], hit[3])
            for hit, victim, _ in self._hits[version]
            if hit[0] in watched and victim == _state_of(before[hit[0]])
        )
        told = Counter(events[events["code"] == HIT][["id", "damage", "attack"]].tolist())
        assert hits <= told, f"client {client.peer} was not told of a hit"
        emitted = {
            value
            for value, (tick, *xy_m, teams) in self._game.emitted.items()
            if -(-tick // self._period_ticks) == version
            and value >= self._first_value
            and len(teams) <= 1
            and teams <= eyes.teams
            and np.hypot(*(view[0] - xy_m)) < view[1] - _VIEW_MOVE_M
        }
        told = set(events["damage"][events["code"] == EMITTED].tolist())
        assert emitted <= told, f"client {client.peer} was not told of an event"
        return Counter(hits_compared=hits.total(), events_compared=len(emitted))

    def _ids_in_view(self, version, eyes, view):
        (x, y), radius = view[0] * UNITS_PER_M, max(view[1] - ROUNDING_M, 0) * UNITS_PER_M
        return {
            entity["id"]
            for entity in self._broadcasts[version][0].values()
            if (entity["x"] - x) ** 2 + (entity["y"] - y) ** 2 < radius**2
            and eyes.see(*_state_of(entity))
        }

    def _settled_ids(self, client):
        """Leave out any with a record that lies beyond the granted view, or that is on its way."""
        held, state = client.rig.replicas[client.peer].entities, client.state
        held = held[held["state"] != GONE]
        distances = np.hypot(held["x"] - state["view_x"], held["y"] - state["view_y"])
        unsettled = held["key"][(distances >= state["granted"]) | (held["state"] == MIGRATING)]
        return set((held["key"] & MAX_ID).tolist()) - set((unsettled & MAX_ID).tolist())


def _state_of(entity):
    return entity["team"], entity["is_hidden"]
