"""Bugs that the simulation must catch. Each changes what one real method takes, does or gives."""

from typing import NamedTuple

import numpy as np

from hordegrid.client_sim.client.core import ClientCore
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.receive import rehash
from hordegrid.netcode.replication.receive.replica import HIT
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.send.clients import EVERY_TEAM
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.codec import ACK_PACKET, DIED
from hordegrid.netcode.replication.wire.fields import SEEN_BY
from hordegrid.netcode.replication.wire.grid import PUBLIC
from hordegrid.netcode.transport.tickets import Tickets
from hordegrid.server.frontend.sessions import Sessions
from hordegrid.server.net import core
from hordegrid.server.net.admission import Admission
from hordegrid.server.net.audiences import Audiences
from hordegrid.server.net.eyes import Eyes
from hordegrid.server.state.emitted import EmittedEvents
from hordegrid.server.storage.saved_players import SavedPlayers


class Bug(NamedTuple):
    owner: object
    method: str
    replacement: object
    """It takes the real method, and then the call's arguments."""
    symptom: str
    """A pattern for the failure's message."""

    def plant(self, monkeypatch):
        real = getattr(self.owner, self.method)
        monkeypatch.setattr(
            self.owner, self.method, lambda *args, **named: self.replacement(real, *args, **named)
        )


def _publishing(symptom, world=lambda world: world, removals=np.copy, hits=np.copy):
    """The publisher is handed something other than the truth."""

    def publish(real, self, true_world, rows, true_removals, true_hits, *rest):
        return real(self, world(true_world), rows, removals(true_removals), hits(true_hits), *rest)

    return Bug(Publisher, "publish", publish, symptom)


def _built_with(owner, symptom, **wrong):
    return Bug(owner, "__init__", lambda real, *own, **named: real(*own, **named | wrong), symptom)


def _garbling(garble):
    def take(real, *args):
        return garble(real(*args))

    return Bug(ClientCore, "take_messages", take, "messages to the client came as")


def _publish_first_world(real, self, world, rows, *rest):
    first = vars(self).setdefault("first", (type(world)(*map(np.copy, world)), rows))
    return real(self, *first, *(each[:0] for each in rest[:2]), *rest[2:])


def _without_game_fields(world):
    fields = world.fields.copy()
    fields[2:] = 0
    return world._replace(fields=fields)


def _doubled(hits):
    hits = hits.copy()
    hits["damage"] *= 2
    return hits


def _serve_one_client(real, self, frame, slots, first, done):
    return real(self, frame, slots, first, done if slots < 2 else max(done, slots - 1))


def _flip_a_bit(real, *args):
    for batch in real(*args):
        for row, envelope in enumerate(batch.envelopes[: batch.fill[0]]):
            batch.data[row, envelope["start"] + envelope["size"] // 2] ^= 4
        yield batch


def _discard_acks(real, self, batch, now_s):
    rows = np.arange(batch.fill[0])
    is_ack = batch.data[rows, batch.envelopes["start"][rows]] == ACK_PACKET
    batch.envelopes["size"][rows[is_ack]] = 1  # too short to say anything
    real(self, batch, now_s)


def _copy_without_fields(real, new, old):
    real(new, old)
    new.fields[:] = 0


def _never_centre(real, kernel):
    return (lambda *_: None) if kernel is core.centre_views else real(kernel)


def _swap_fields(real, *args):
    shown = real(*args)
    return shown | {"kind": shown["health"], "health": shown["kind"]}


def _without_hits(real, *args):
    events, dropped = real(*args)
    return events[events["code"] != HIT], dropped


BUGS = {
    "publish: frozen": Bug(Publisher, "publish", _publish_first_world, "missing|ghosts|m out"),
    "publish: x and y swapped": _publishing(
        "missing|m out", world=lambda world: world._replace(x=world.y, y=world.x)
    ),
    "publish: a tolerance of 100 m": _built_with(Publisher, "missing|m out", tolerance_m=100),
    "publish: no velocity along x": _publishing(
        "wrong velocities", world=lambda world: world._replace(vx=np.zeros_like(world.vx))
    ),
    "publish: no fields of the game": _publishing("fields", world=_without_game_fields),
    "publish: no hits": _publishing("not told of a hit", hits=lambda hits: hits[:0]),
    "publish: double damage": _publishing("a hit|hits that never were", hits=_doubled),
    "publish: deaths as despawns": _publishing("not told of a death", removals=lambda r: r[:0]),
    "send: no repair": _built_with(Sender, "records|a hit|a death", repairs=False),
    "send: acks unread": Bug(
        Sender, "read_acks", _discard_acks, "records|inputs lag|lately|cut short"
    ),
    "send: one client a tick": Bug(Sender, "_serve", _serve_one_client, "records|lately"),
    "send: a flipped bit": Bug(
        Sender, "send", _flip_a_bit, "records|checksum|malformed|lately|elsewhere"
    ),
    "send: views do not follow players": Bug(core, "unchecked", _never_centre, "looks elsewhere"),
    "receive: drawn a tick late": Bug(
        ReplicaSet, "entities", lambda real, self, peer, tick: real(self, peer, tick - 1), "m out"
    ),
    "receive: fields swapped": Bug(ReplicaSet, "entities", _swap_fields, "stale fields"),
    "receive: hits unreported": Bug(ReplicaSet, "take_events", _without_hits, "not told of a hit"),
    "receive: a rehash loses fields": Bug(
        rehash, "copy_into", _copy_without_fields, "fields|records|checksum"
    ),
    "receive: messages lost": _garbling(lambda sent: sent[:1]),
    "receive: messages repeated": _garbling(lambda sent: sent + sent[1:]),
    "receive: messages reordered": _garbling(lambda sent: sent[::-1]),
    "receive: no reason for a drop": Bug(
        ClientCore,
        "_close",
        lambda real, self, peer, _, **rest: real(self, peer, "", **rest),
        "dropped with the reason ''",
    ),
}


def _widening(seen_by, to):
    def field_map(real, self):
        fields = real(self)
        fields["seen_by"][fields["seen_by"] == SEEN_BY.index(seen_by)] = SEEN_BY.index(to)
        return fields

    return Bug(Audiences, "_field_map", field_map, "leaked.*: (gold|heat|mark) in")


def _after_sorting(change, symptom):
    """Change the audiences' rows, or the tick's hits, before the publisher gets them."""

    def update(real, self, **options):
        hits = real(self, **options)
        change(self._sim, self.rows, hits)
        return hits

    return Bug(Audiences, "update", update, symptom)


def _name_attackers(sim, rows, hits):
    hits["attacker"] = sim.population.hits["attacker"]


def _publish_hidden(sim, rows, hits):
    rows.columns.id[: sim.count("rows")] = sim.entities.id[: sim.count("rows")]


def _name_masters(sim, rows, hits):
    for word, field in enumerate(rows.field_map):
        if field["second_word"] >= 0 and field["seen_by"] == SEEN_BY.index("all"):
            ids = sim.entities.id_fields[field["source"], : sim.count("rows")]
            rows.columns.fields[word, : len(ids)] = np.where(ids < 0, -1, ids & 0xFFFFFF)
            rows.columns.fields[field["second_word"], : len(ids)] = np.maximum(ids, 0) >> 24


def _tell_of_hidden_deaths(sim, rows, hits):
    rows.departures["is_hidden"] &= rows.departures["reason"] != DIED


def _open_all_eyes(real, self, slot, client_id, grant):
    real(self, slot, client_id, grant)
    self.table["team_audience"][slot] = EVERY_TEAM


def _emit_to_all(real, self, events):
    events["audience"] = PUBLIC
    real(self, events)


LEAKS = {
    "a team's fields go to all": _widening("team", to="all"),
    "an owner's fields go to its team": _widening("owner", to="team"),
    "hidden entities are public": _after_sorting(_publish_hidden, "leaked.*: the (place|id)"),
    "hits name hidden attackers": _after_sorting(_name_attackers, "leaked.*: a hit"),
    "id fields name hidden entities": _after_sorting(_name_masters, "leaked.*: master in"),
    "hidden deaths are told": _after_sorting(_tell_of_hidden_deaths, "leaked.*: the death"),
    "spectators see every team": Bug(Eyes, "open", _open_all_eyes, "leaked.*: a cell of"),
    "a team's events go to all": Bug(EmittedEvents, "add", _emit_to_all, "leaked.*: event"),
}


def _forget_failed_writes(real, self):
    batch, _ = self._running
    batch.writes = {} if batch.failure else batch.writes
    real(self)


def _skip_last_save(real, self, player):
    self._claims[player.client_id].is_over = True
    real(self, player)


def _restart_channels(real, self, session, needs_ticket):
    real(self, session, needs_ticket)
    self._channels.open(session.slot)


PLAYER_BUGS = {
    "failed writes are dropped": Bug(
        SavedPlayers, "finish_batch", _forget_failed_writes, "loaded|not saved"
    ),
    "no save on leaving": Bug(SavedPlayers, "_on_removed", _skip_last_save, "loaded"),
    "no sweep": Bug(SavedPlayers, "sweep", lambda *_: None, "not saved"),
    "tickets are not known": Bug(Tickets, "slot_of", lambda *_: None, "no longer has"),
    "resuming restarts the channels": Bug(
        Sessions, "_on_resumed", _restart_channels, "came as|dropped"
    ),
    "nobody is taken over": Bug(Admission, "_earlier_than", lambda *_: None, "two players"),
}
