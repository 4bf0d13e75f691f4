"""The audit stream, which is msgpack over a WebSocket and for the operator alone.

The auditor sends `{"clients": [client ids], "sent_s": its clock}` and is answered at once with
`{"version", "sent_s", "server_s", "epoch_s"}`. From then on it gets a `Sample` of each of those
clients on the ticks that `is_sample_tick` picks.

An answer also has `wanted`, the clients whose replica snapshots a live view is asking for. The
auditor's next request has them in `beliefs`, as `[client id, packed replica snapshot]`. If the
links that the server impairs have changed, the answer has `links`: `[client id, is cut]` for each
client impaired since the last answer.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from hordegrid.spatial.jit import Column, Records, layout

AUDIT_VERSION = 2
SAMPLES_PER_S = 6
"""At 60 Hz, every tenth tick: that visits each tick of a broadcast, and divides a second."""
MAX_AUDITED_CLIENTS = 64

SEEN = layout(id="i8", x="i4", y="i4")
DUE = layout(id="i8", version="i8", due_s="f8")
_ARRAYS = {
    "in_view": SEEN,
    "in_cells": np.dtype(np.int64),
    "visitors": np.dtype(np.int64),
    "due": DUE,
}

MAX_SNAPSHOT_ENTITIES = 24_000
MAX_REQUEST_BYTES = 8 << 20
DOT = layout(id="f8", x="i4", y="i4", vx="i2", vy="i2", kind="i2", team="u1", is_hidden="?")
"""An entity as the live view draws it. Ids are below 2**53, so a browser's number holds one."""
REPLICA_CELL = layout(x="i4", y="i4", shift="i4", status="i4")
FRESH, STALE, EVICTED = range(3)


def pack_replica_snapshot(tick: int, evictions: int, dots: Records, cells: Records) -> bytes:
    """Pack a replica snapshot for server/control/view/static/frame.js. The server relays it."""
    header = struct.pack("<ddII", tick, evictions, len(dots), len(cells))
    return header + dots.tobytes() + cells.tobytes()


def ticks_between_samples(tick_rate: int) -> int:
    return max(1, tick_rate // SAMPLES_PER_S)


def is_sample_tick(tick: int, client_id: int, tick_rate: int) -> bool:
    return (tick + client_id) % ticks_between_samples(tick_rate) == 0


@dataclass(frozen=True)
class Sample:
    """The true world around one client at one tick. Times are on the server's clock."""

    client_id: int
    tick: int
    epoch_s: float  # when tick 0 would have been due; skipping ticks moves it
    in_view: Records  # the world's entities within the radius granted since the last sample
    in_cells: Column  # the ids of those within the subscribed cells
    visitors: Column  # others announced to the client since the last sample, however briefly
    due: Records  # the records published in the granted view since the last sample

    def to_message(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name).view(np.uint8).data for name in _ARRAYS}

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> "Sample":
        arrays = {name: np.frombuffer(message[name], kind) for name, kind in _ARRAYS.items()}
        return cls(message["client_id"], message["tick"], message["epoch_s"], **arrays)
