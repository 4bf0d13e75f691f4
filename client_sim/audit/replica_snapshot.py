"""Reads a bot's replica: as a snapshot for the live view, and to see whether it has converged."""

import numpy as np

from hordegrid.netcode.replication.receive.replica import GONE, LAYER_SHIFT, TIMEOUT
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.wire.codec import MAX_ID
from hordegrid.netcode.replication.wire.grid import (
    Geometry,
    distance_to_square,
    key_count,
    root_count,
    square_of,
)
from hordegrid.netcode.session.audit_format import (
    DOT,
    EVICTED,
    FRESH,
    MAX_SNAPSHOT_ENTITIES,
    REPLICA_CELL,
    STALE,
    pack_replica_snapshot,
)
from hordegrid.spatial.jit import Record, Records, helper, inline, int64, kernel, records
from hordegrid.spatial.jit.hash_table import find

STALE_AFTER_S = 0.3
"""On a healthy link, every cell gets a delta or a keep-alive every 0.2 s."""


def snapshot_of(replicas: ReplicaSet, peer: int, now_s: float) -> bytes:
    replica, geometry, state = replicas[peer], replicas.geometry, replicas.states[peer]
    tick = int(replicas.server_tick(peer, now_s))
    is_top_layer = replica.entities["other_layers"] >> (replica.entities["key"] >> LAYER_SHIFT) == 0
    slots = np.flatnonzero((replica.entities["state"] != GONE) & is_top_layer)[
        :MAX_SNAPSHOT_ENTITIES
    ]
    held, dots = replica.entities[slots], records(len(slots), DOT)
    elapsed = tick - held["version"] * geometry.period_ticks
    dots["id"], dots["vx"], dots["vy"] = held["key"] & MAX_ID, held["vx"], held["vy"]
    dots["x"], dots["y"] = held["x"] + held["vx"] * elapsed, held["y"] + held["vy"] * elapsed
    cells = records(min(len(replica.cells), MAX_SNAPSHOT_ENTITIES), REPLICA_CELL)
    count = _list_cells(geometry, replica.state, replica.cells, now_s, cells)
    return pack_replica_snapshot(tick, int(state["timeouts_in_view"]), dots, cells[:count])


def has_converged(replicas: ReplicaSet, peer: int, version: int) -> bool:
    """Say whether a bot holds every cell of its view, each verified at `version` or later."""
    return _has_converged(replicas.geometry, replicas[peer].state, replicas[peer].cells, version)


def precompile_replica_snapshots(replicas: ReplicaSet) -> None:
    snapshot_of(replicas, 0, 0.0)
    has_converged(replicas, 0, 0)


@kernel
def _list_cells(
    geometry: Geometry, states: Records, cells: Records, now_s: float, out: Records
) -> int:
    count = 0
    for slot in range(len(cells)):
        cell = cells[slot]
        if not 0 <= cell.key < key_count(geometry) or count == len(out):
            continue
        if cell.is_held:
            has_gap = cell.complete < cell.newest or cell.is_damaged
            out[count].status = (
                STALE if has_gap or now_s - cell.received_s > STALE_AFTER_S else FRESH
            )
        elif cell.evict_reason == TIMEOUT and _is_in_view(geometry, states[0], cell.key):
            out[count].status = EVICTED
        else:
            continue
        out[count].x, out[count].y, out[count].shift = square_of(geometry, cell.key)
        count += 1
    return count


@kernel
def _has_converged(geometry: Geometry, states: Records, cells: Records, version: int) -> bool:
    state, shift, roots = states[0], geometry.root_shift, root_count(geometry)
    x, y, radius = state.view_x - geometry.origin_x, state.view_y - geometry.origin_y, state.granted
    for row in range(max((y - radius) >> shift, 0), min((y + radius >> shift) + 1, geometry.rows)):
        first, last = max((x - radius) >> shift, 0), min(x + radius >> shift, geometry.columns - 1)
        for column in range(first, last + 1):
            if _is_unconverged(geometry, state, cells, row * geometry.columns + column, version):
                return False
    # A client learns of a split only from the quarters. If it holds one, it needs all in view.
    for slot in range(len(cells)):
        key = int64(cells[slot].key)
        if cells[slot].is_held and roots <= key < key_count(geometry):
            first = key - (key - roots) % 4
            for quarter in range(first, first + 4):
                if _is_unconverged(geometry, state, cells, quarter, version):
                    return False
    return bool(state.version >= version)


@helper
def _is_unconverged(
    geometry: Geometry, state: Record, cells: Records, key: int, version: int
) -> bool:
    cell = cells[find(cells, key)]
    is_correct = cell.is_held and not cell.is_damaged and cell.baseline >= version
    return not is_correct and _is_in_view(geometry, state, key)


@inline
def _is_in_view(geometry: Geometry, state: Record, key: int) -> bool:
    left, top, shift = square_of(geometry, key)
    return bool(distance_to_square(state.view_x, state.view_y, left, top, shift) <= state.granted)
