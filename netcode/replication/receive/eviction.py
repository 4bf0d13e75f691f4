"""Eviction: a client drops the cells that have timed out, and then the entities left stale.

The pass over the entities also recounts their cells' checksums, since it reads them anyway.
"""

from hordegrid.netcode.replication.receive import cell_versions
from hordegrid.netcode.replication.receive.replica import (
    GONE,
    HELD,
    RESYNC,
    SCAN_SLOTS,
    TIMEOUT,
    Replica,
    hash_of,
    is_only_layer,
    log_event,
    position_at,
    scan_selected,
    select_cell,
    selected_slot,
    set_entity_state,
)
from hordegrid.netcode.replication.wire.grid import Geometry, versions_in
from hordegrid.spatial.jit import Column, Record, Records, inline, int64

EVICT_AFTER_S = 1.0
"""A cell is evicted when nothing has arrived for it in this long."""
_MIGRATION_WAIT_MS = 800
"""How long a migrating entity waits for its record. The destination's checksum can match without
it, if it has already moved on and that event is still in flight."""


@inline
def evict_cells(state: Record, cells: Records, now_s: float) -> None:
    """Drop every cell that has timed out, and note when the next one can."""
    state.evict_at_s = now_s + EVICT_AFTER_S
    for slot in range(len(cells)):
        cell = cells[slot]
        if cell.is_held and now_s - cell.received_s >= EVICT_AFTER_S:
            cell_versions.drop(state, cell, cell.newest, TIMEOUT)
        elif cell.is_held:
            state.evict_at_s = min(state.evict_at_s, cell.received_s + EVICT_AFTER_S)


@inline
def evict_entities_and_recount(
    geometry: Geometry, replica: Replica, defaults: Column, all_cells: bool, now_s: float
) -> None:
    """In the marked cells, or in all, evict the stale entities and recount the checksum."""
    state, scan = replica.state[0], replica.scan[0]
    scan.tag_count = 0
    for slot in range(len(replica.cells)):
        cell = replica.cells[slot]
        if cell.needs_eviction or all_cells:
            cell.needs_eviction, cell.checksum = True, 0
            select_cell(scan, slot)
    for first in range(0, state.entities_used, SCAN_SLOTS):
        count = scan_selected(replica, first)
        for at in range(count):
            _evict_or_count(geometry, replica, defaults, selected_slot(replica, at, count), now_s)
    for slot in range(len(replica.cells)):
        cell = replica.cells[slot]
        cell.needs_eviction = False
        if cell.is_held:
            cell_versions.verify_checksum(state, cell, now_s)
    state.needs_eviction = False


@inline
def _evict_or_count(
    geometry: Geometry, replica: Replica, defaults: Column, slot: int, now_s: float
) -> None:
    state, entity = replica.state[0], replica.entities[slot]
    cell = replica.cells[entity.cell]
    if not cell.needs_eviction:  # a scan may list entities of other cells too
        return
    if not cell.is_held or (entity.state == HELD and entity.seen < cell.evict_before):
        reason = cell.evict_reason
    elif entity.state == HELD:
        counted = hash_of(replica, slot, defaults) & 0xFFFFFFFF
        cell.checksum += counted
        if counted != entity.hash:  # Writing only on a change keeps the cache line clean.
            entity.hash = counted
        return
    elif entity.seen > cell.baseline:
        return
    else:
        reason, last_version = RESYNC, entity.seen + versions_in(geometry, _MIGRATION_WAIT_MS)
        wait_s = (last_version - state.version) * geometry.period_ticks / geometry.tick_rate
        if wait_s > 0:  # The next regular pass may come a second after that.
            state.recount_at_s = min(state.recount_at_s, now_s + wait_s)
            return
    set_entity_state(replica, slot, GONE, int64(entity.cell))
    if not is_only_layer(replica, slot):
        return
    log_event(replica, entity.key, max(entity.seen, cell.evict_before - 1), reason, now_s)
    if reason == TIMEOUT:
        x, y = position_at(geometry, entity, float(state.tick))
        is_in_view = (x - state.view_x) ** 2 + (y - state.view_y) ** 2 <= state.granted**2
        state.timeouts_in_view += is_in_view
