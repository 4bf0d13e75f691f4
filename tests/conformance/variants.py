"""Changed Python clients: some that the protocol allows, and some with a bug planted."""

import math
from typing import NamedTuple

from hordegrid.client_sim.client import core
from hordegrid.netcode.channels import channel
from hordegrid.netcode.datagrams import NO_PEER, contents
from hordegrid.netcode.replication.receive import replica_set
from hordegrid.netcode.replication.receive.replica import MIGRATING, NEVER
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.session.message_log import MessageLog
from hordegrid.netcode.terrain import streams
from hordegrid.netcode.terrain.pool import ChunkPool
from hordegrid.netcode.transport import ClientTransport
from tests.conformance.packets import FEC, LAST_PART, STATE, BlockReader, header_of
from tests.conformance.python_player import PythonPlayer
from tests.netcode.replication.reference_client import KEYFRAME


class OtherChoices(PythonPlayer):
    """It differs from the recorded client in what docs/protocol-client.md leaves free."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(channel, "SENT_FRAGMENT_BYTES", 200)
        monkeypatch.setattr(channel, "RESEND_AFTER_RTTS", 3)
        monkeypatch.setattr(streams, "MARGIN_M", 1.0)
        monkeypatch.setattr(streams, "FAR_M", 0.0)
        super().__init__()
        self.core._next_resume_s = 100.07

    def receive(self, batch, now_s):
        """It evicts and recounts in every update, and reads one datagram at a time."""
        self.core.replicas._has_received[0] = True
        self.core.replicas.states["recount_at_s"] = 0
        inbox, self.inbox = self.inbox, self.inbox[:1]
        super().receive(batch, now_s)
        self.inbox = inbox[1:]

    def do(self, line):
        while line["op"] == "update" and len(self.inbox) > 1:
            self.core._receive(line["t"])
        super().do(line)


class Bug(NamedTuple):
    trace: str
    symptom: str
    owner: object
    method: str
    replacement: object
    """It takes the real method, and then the call's arguments."""

    def plant(self, monkeypatch):
        real = getattr(self.owner, self.method)
        monkeypatch.setattr(
            self.owner, self.method, lambda *args, **named: self.replacement(real, *args, **named)
        )


def _overwriting(trace, symptom, table, **values):
    """After each batch of packets, these columns of one of the replica's tables are wrong."""

    def receive(real, replicas, batch, now_s):
        real(replicas, batch, now_s)
        for name, value in values.items():
            table(replicas)[name] = value

    return Bug(trace, symptom, ReplicaSet, "receive", receive)


def _skipping(trace, symptom, owner, method):
    return Bug(trace, symptom, owner, method, lambda *args, **named: None)


def _state(replicas):
    return replicas.states


def _cells(replicas):
    return replicas[0].cells


def _entities(replicas):
    return replicas[0].entities


def _status(replicas):
    return replicas.states["baseline"]["status"]


def _without_fec(real, replicas, batch, now_s):
    for row, (_, payload) in enumerate(contents(batch)):
        if payload[:1] == bytes([FEC]):
            batch.envelopes["peer"][row] = NO_PEER
    real(replicas, batch, now_s)


def _without_lag(real, replicas, batch, now_s):
    for row, (peer, payload) in enumerate(contents(batch)):
        if peer != NO_PEER and payload[0] == STATE:
            batch.data[row, batch.envelopes["start"][row] + header_of(payload).end - 1] = 0
    real(replicas, batch, now_s)


def _without_counting_parts(real, replicas, batch, now_s):
    reader = BlockReader(replicas.grid.to_message(), replicas.geometry.period_ticks)
    for row, (peer, payload) in enumerate(contents(batch)):
        if peer != NO_PEER and payload[0] == STATE and replicas.states["is_open"][0]:
            for block in reader.read(payload).blocks:
                if block.flags & LAST_PART and block.kind == KEYFRAME:
                    batch.data[row, batch.envelopes["start"][row] + block.end - 5] = 1
    real(replicas, batch, now_s)


def _ignoring_drops(real, replicas, batch, now_s):
    real(replicas, batch, now_s)
    cells = replicas[0].cells
    dropped = cells["needs_eviction"] & ~cells["is_held"]
    cells["is_held"][dropped], cells["evict_before"][dropped] = True, 0


def _applying_duplicates(real, replicas, batch, now_s):
    received, floors = replicas[0].received, replicas.states["packets_floor"]
    were_received, floor = received.copy(), floors[0]
    received[:] = floors[0] = 0
    real(replicas, batch, now_s)
    received |= were_received
    floors[0] = max(floors[0], floor)


def _with_short_ids(real, *args):
    columns = real(*args)
    return columns | {"id": columns["id"] % 2**52}


def _with_short_id_fields(real, fields, words):
    words[len(fields) : -1] = 0
    return real(fields, words)


def _without_walls(real, replicas, peer, now_s, terrain):
    return real(replicas, peer, now_s)


def _with_first_dashes(real, replicas, dashes):
    real(replicas, vars(replicas).setdefault("first", dashes) if dashes else dashes)


def _without_cooldowns(real, replicas, dashes):
    real(replicas, [(distance, steps, 0) for distance, steps, _ in dashes])


def _waiting_for_good(real, replicas, batch, now_s):
    real(replicas, batch, now_s)
    entities = replicas[0].entities
    entities["seen"][entities["state"] == MIGRATING] = 2**40


def _keeping_old_chunks(real, pool, chunk, *args, **named):
    if chunk not in pool.held:
        real(pool, chunk, *args, **named)


def _strictly(real, message):
    if (control := real(message)) is None:
        raise channel.MessageError("an unknown message")
    return control


def _forgetting_messages(real, log, count):
    log.kept.clear()
    return True


BUGS = {
    "no FEC": Bug("fec", "only FEC.*entities", ReplicaSet, "receive", _without_fec),
    "no loss reported": _overwriting(
        "fec", "sent_loss", lambda r: r._fec_decoders, measured_end=2**40
    ),
    "no lag": Bug("horde", "checksum_failures", ReplicaSet, "receive", _without_lag),
    "52-bit ids": Bug("horde", "entities differ", ReplicaSet, "entities", _with_short_ids),
    "late records win": _overwriting("horde", "changes", _entities, seen=NEVER),
    "no drops": Bug("horde", "changes", ReplicaSet, "receive", _ignoring_drops),
    "endless migration": Bug(
        "outages", "stopped waiting", ReplicaSet, "receive", _waiting_for_good
    ),
    "no timeout": _overwriting("outages", "1.4 s into", _state, evict_at_s=math.inf),
    "no checksums": _overwriting("outages", "checksum_failures", _cells, compared=2**60),
    "no requests": _overwriting("outages", "sent_requests", _state, request_at_s=math.inf),
    "keyframes only add": _overwriting("pile", "changes", _cells, evict_before=0),
    "no part count": Bug("crowd", "changes", ReplicaSet, "receive", _without_counting_parts),
    "duplicates apply": Bug("secrets", "hits", ReplicaSet, "receive", _applying_duplicates),
    "no layers": _overwriting("secrets", "entities", _entities, other_layers=0),
    "24-bit id fields": Bug(
        "secrets", "entities", replica_set, "columns_of", _with_short_id_fields
    ),
    "short presses lost": _overwriting("secrets", "sent_inputs", _state, pressed_controls=0),
    "no walls": Bug("prediction", "walls.*position", ReplicaSet, "own_position", _without_walls),
    "no stun": _overwriting("prediction", "stunned.*position", _status, stunned_until=0),
    "no knockback": _overwriting("prediction", "back.*position", _status, pushed_until=0),
    "no slow": _overwriting("prediction", "slowed.*position", _status, scaled_until=0),
    "no cooldown": Bug("prediction", "position", ReplicaSet, "set_dashes", _without_cooldowns),
    "no retune": Bug("prediction", "shorter dash", ReplicaSet, "set_dashes", _with_first_dashes),
    "old chunks": Bug("prediction", "blocked", ChunkPool, "receive", _keeping_old_chunks),
    "no round trip": _overwriting("clock", "tick", _state, rtt_s=0),
    "a clock that is set once": _overwriting("clock", "drift", _state, clock_samples=32, tick=0),
    "strict": Bug("messages", "status", core, "read_control", _strictly),
    "no tickets": _skipping("resume", "resumed", ClientTransport, "set_ticket"),
    "no fallback": _skipping("failover", "kill", ClientTransport, "set_fallback"),
    "no resending": Bug(
        "failover", "sent_messages", MessageLog, "resume_from", _forgetting_messages
    ),
}
