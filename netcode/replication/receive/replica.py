"""One client's replica: its entities, an index of them by id, and a table of cells by key.

Nothing is deleted. A removed entity or cell stays as a tombstone, so that a late packet cannot
bring it back, until full tables are rehashed. Entities are contiguous because, in a swarm, each
page of memory that a packet touches costs as much as several records do.

An entity may have a record for each of three audiences. Each is in a *layer* of its own, and the
user sees the highest.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import PRIVATE, PUBLIC, Geometry
from hordegrid.netcode.replication.wire.movement import MOVEMENT, STATUS
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.hash_table import EMPTY, GOLDEN_RATIO, find, first_slot
from hordegrid.spatial.jit.intrinsics import lowest_bit, matches_in_64
from hordegrid.spatial.jit.prefetch import LINE_BYTES, prefetch

NEVER = -1
INPUT_HISTORY = 64
MAX_CELL_LOAD = 0.7
SLOT_BITS = 22
_SLOT_MASK = (1 << SLOT_BITS) - 1
_BUCKETS_PER_ENTITY = 2
TAGS = 256
SCAN_SLOTS = 4096
_PREFETCH_AHEAD_SLOTS = 24
_MAX_SELECTED_TAGS = 16
LAYER_SHIFT = codec.MAX_ID.bit_length()
_LAYERS = 3

# The state of an entity
GONE = 0
HELD = 1
MIGRATING = 2  # it has left one subscribed cell, and its record in the next is on the way

# The codes of the event log. Those up to TIMEOUT are the reasons for a removal.
DIED = codec.DIED
DESPAWNED = codec.DESPAWNED
LEFT_VIEW = 2
RESYNC = 3
TIMEOUT = 4
ARRIVED = 5
UPDATED = 6
HIT = 7
EMITTED = 8
REASONS = ("died", "despawned", "left_view", "resync", "timeout")

ENTITY = layout(
    key="i8",  # its id, and above that its layer
    version="i8",  # when its record was published
    seen="i8",  # the newest version that mentioned it; anything older is ignored
    x="i4",
    y="i4",
    vx="i2",
    vy="i2",
    cell="i4",
    hash="u4",
    state="u1",
    other_layers="u1",  # as bits, those that hold it too
    last_facing="u1",  # along its last velocity that was not zero
)
"""With up to four words it fits one cache line, and a swarm's speed follows the lines it reads."""
CELL = layout(
    key="i8",
    is_held="?",  # the client is subscribed to it
    is_damaged="?",  # its checksum has failed
    needs_eviction="?",  # the next eviction pass must visit its entities
    evict_reason="u1",
    checksum="u4",  # of the entities held in it
    server_checksum="u4",
    checksum_mask="u4",  # the bits of it that were sent
    received_s="f8",
    request_at_s="f8",  # when to request a keyframe, unless there is progress first
    # Versions
    newest="i8",
    covered="i8",  # bit i: nothing is missing of version newest - i
    complete="i8",  # nothing is missing up to here
    baseline="i8",  # the content was known to be correct here, so older records are ignored
    changed="i8",  # blocks of any cell have changed its content up to here
    server_version="i8",  # the version of server_checksum
    compared="i8",  # the last version whose checksum was compared
    dropped="i8",  # blocks up to here belong to an earlier subscription
    evict_before="i8",  # entities last seen before this go in the next eviction pass
)
PARTS = layout(version="i8", missing="i8")
PART_SLOTS = 16
"""How many of a cell's multi-part deltas can be incomplete at once. Keyframes use an extra slot."""
SMOOTHING_OFFSET = layout(x="f4", y="f4", tick="f8")
"""For error smoothing: how far an entity was drawn from its new trajectory when that arrived."""
EVENT = layout(
    id="i8", version="i8", time_s="f8", attacker="i8", code="i2", attack="i2", damage="i4"
)
"""An emitted event has its name's number as `attack`, its x and y as `id` and `attacker`, and its
value as `damage`."""
BASELINE = layout(
    tick="i8", x="i8", y="i8", input_ticks="i8", speed="i8", movement=MOVEMENT, status=STATUS
)
"""A state of the client's own player, from which prediction starts."""
STATE = layout(
    is_open="?",
    needs_eviction="?",
    logs_updates="?",
    has_layers="?",
    has_notices="?",
    extra_input_bytes="u1",
    protocol="u1",
    entities_used="i8",
    cells_used="i8",
    events="i8",
    ack_at_s="f8",
    recount_at_s="f8",
    evict_at_s="f8",  # no cell times out sooner
    request_at_s="f8",  # no keyframe request is due sooner
    # State packets: all below the floor have been received or given up
    packets_floor="i8",
    packets_end="i8",
    newest_packet_s="f8",
    # From the newest header
    tick="i8",
    version="i8",
    rtt_s="f8",
    view_x="i8",
    view_y="i8",
    granted="i8",
    # The server's tick is about now_s * tick_rate + clock_offset
    clock_offset="f8",
    clock_samples="i8",
    clock_tick="i8",
    inputs_made="i8",
    input_ticks="i8",
    speed="i8",
    # Totals
    records_applied="i8",
    packets_rebuilt="i8",
    checksums_verified="i8",
    checksum_failures="i8",
    timeouts_in_view="i8",
    malformed_packets="i8",
    unknown_items="i8",  # notices and entries of a later release, which were skipped
    # The rest is seldom read.
    inputs=("i8", INPUT_HISTORY),
    controls=("i8", INPUT_HISTORY),
    held_controls="i8",
    pressed_controls="i8",  # since the last input, so that a short press is not lost
    baseline=BASELINE,  # from the newest packet with a movement notice
    shown_baseline=BASELINE,  # behind the position last shown
    shown_s="f8",
    correction_x="f8",  # how far that was from the prediction
    correction_y="f8",
)
SCAN = layout(tag_count="i8", tags=("u1", _MAX_SELECTED_TAGS), slots=("i4", SCAN_SLOTS))
"""Scratch space for scanning a replica's entities. All replicas share one."""


class Replica(NamedTuple):
    state: Records
    received: Bytes  # a ring of flags, by packet number
    entities: Records
    fields: Column  # [entity, field]; each row lies beside its entity, in the same cache line
    tags: Bytes  # by entity, for fast scans: 0 if it is gone, or else its cell's `tag_of`
    buckets: Column  # an open-addressed index by id: 0, or fingerprint << SLOT_BITS | slot
    cells: Records
    parts: Records  # [cell, slot]
    smoothing_offsets: Records  # by entity; empty unless someone draws frames
    events: Records  # empty unless someone reads them
    scan: Records


class TableSizes(NamedTuple):
    entities: int  # a power of two, from 64
    cells: int  # likewise
    fields: int

    @property
    def entity_bytes(self) -> int:
        return -(-(ENTITY.itemsize + 4 * self.fields) // LINE_BYTES) * LINE_BYTES

    @property
    def index_bytes(self) -> int:
        return self.entities * _BUCKETS_PER_ENTITY * 4

    @property
    def slab_bytes(self) -> int:
        return (
            self.entities * (self.entity_bytes + 1) + self.index_bytes + self.cells * CELL.itemsize
        )


def new_replica(
    state: Records,
    received: Bytes,
    scan: Records,
    sizes: TableSizes,
    slab: Bytes,
    is_observed: bool,
) -> Replica:
    """Return empty tables. Those that every packet touches lie in `slab`, which must be zeroed."""
    entities, cells, stride = sizes.entities, sizes.cells, sizes.entity_bytes
    rows = slab[: entities * stride].reshape(entities, stride)
    rest = slab[rows.size + entities :]
    replica = Replica(
        state=state,
        received=received,
        entities=rows[:, : ENTITY.itemsize].view(ENTITY)[:, 0],
        fields=rows[:, ENTITY.itemsize :].view(np.int32)[:, : sizes.fields],
        tags=slab[rows.size :][:entities],
        buckets=rest[: sizes.index_bytes].view(np.uint32),
        cells=rest[sizes.index_bytes :].view(CELL),
        parts=records(cells * (PART_SLOTS + 1), PARTS).reshape(cells, -1),
        smoothing_offsets=records(entities if is_observed else 0, SMOOTHING_OFFSET),
        events=records(2 * entities if is_observed else 0, EVENT),
        scan=scan,
    )
    replica.cells["key"] = EMPTY
    return replica


@inline
def tag_of(cell_slot: int) -> int:
    return cell_slot % (TAGS - 1) + 1


@inline
def set_entity_state(replica: Replica, slot: int, state: int, cell_slot: int) -> None:
    """Make an entity HELD in a cell, MIGRATING to one, or GONE."""
    entity = replica.entities[slot]
    if entity.state != state or entity.cell != cell_slot:
        replica.tags[slot] = 0 if state == GONE else tag_of(cell_slot)
    entity.state, entity.cell = state, cell_slot


@inline
def select_all(scan: Record) -> None:
    scan.tag_count = _MAX_SELECTED_TAGS + 1


@inline
def select_cell(scan: Record, cell_slot: int) -> None:
    """Make scans list a cell's entities. Cells share tags, so scans may list others too."""
    if scan.tag_count < _MAX_SELECTED_TAGS:
        scan.tags[scan.tag_count] = tag_of(cell_slot)
    scan.tag_count += 1


@helper
def scan_selected(replica: Replica, first: int) -> int:
    """Scan SCAN_SLOTS slots from `first`. Return how many entities `selected_slot` can give."""
    scan = replica.scan[0]
    count = 0
    for start in range(first, min(first + SCAN_SLOTS, replica.state[0].entities_used), 64):
        bits = 0
        if scan.tag_count > _MAX_SELECTED_TAGS:
            bits = ~matches_in_64(replica.tags, start, 0)
        else:
            for number in range(scan.tag_count):
                bits |= matches_in_64(replica.tags, start, scan.tags[number])
        while bits:
            scan.slots[uint64(count)] = start + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    for at in range(min(count, _PREFETCH_AHEAD_SLOTS)):
        prefetch(replica.entities, scan.slots[at])
    return count


@inline
def selected_slot(replica: Replica, at: int, count: int) -> int:
    slots = replica.scan[0].slots
    prefetch(replica.entities, slots[uint64(min(at + _PREFETCH_AHEAD_SLOTS, count - 1))])
    return uint64(slots[uint64(at)])


@inline
def prefetch_entity(replica: Replica, entry: Record) -> None:
    """Advance an entry's search to the bucket that is probably its own, and prefetch the entity."""
    buckets = replica.buckets
    at = int64(entry.bucket)
    fingerprint = _fingerprint_of(entry.id)
    at += not _is_empty_or_match(buckets[uint64(at)], fingerprint)  # too common to branch on
    while not _is_empty_or_match(buckets[uint64(at & len(buckets) - 1)], fingerprint):
        at += 1
    entry.bucket = at & len(buckets) - 1
    prefetch(replica.entities, buckets[uint64(entry.bucket)] & _SLOT_MASK)


@inline
def entity_slot(replica: Replica, entity_id: int, at: int) -> int:
    """Return an entity's slot, searching from bucket `at`. An unknown one is added as GONE."""
    buckets = replica.buckets
    fingerprint = _fingerprint_of(entity_id)
    while buckets[uint64(at)]:
        slot = uint64(buckets[uint64(at)] & _SLOT_MASK)
        is_match = int64(buckets[uint64(at)]) >> SLOT_BITS == fingerprint
        if is_match and replica.entities[slot].key == entity_id:
            return slot
        at = at + 1 & len(buckets) - 1
    state = replica.state[0]
    slot = uint64(state.entities_used)
    buckets[uint64(at)] = fingerprint << SLOT_BITS | state.entities_used
    replica.entities[slot].key, replica.entities[slot].seen = entity_id, NEVER
    state.entities_used += 1
    return slot


@inline
def layer_bits(audience: int) -> int:
    return (int64(audience != PUBLIC) + int64(audience == PRIVATE)) << LAYER_SHIFT


@inline
def is_top_layer(entity: Record) -> bool:
    return bool(entity.other_layers >> (entity.key >> LAYER_SHIFT) == 0)


@inline
def is_only_layer(replica: Replica, slot: int) -> bool:
    """Call this when a layer has gained or lost an entity. If no other has it, tell the user."""
    return not (replica.state[0].has_layers and _link_layers(replica, int64(slot)))


@helper
def _link_layers(replica: Replica, slot: int) -> bool:
    entity, buckets = replica.entities[slot], replica.buckets
    bit, entity.other_layers = 1 << (entity.key >> LAYER_SHIFT), 0
    for layer in range(_LAYERS):
        key = entity.key & codec.MAX_ID | layer << LAYER_SHIFT
        at = first_slot(buckets, key)
        while buckets[at] and key != entity.key:
            other = replica.entities[buckets[at] & _SLOT_MASK]
            if other.key == key and other.state != GONE:
                other.other_layers = other.other_layers & ~bit | bit * (entity.state != GONE)
                entity.other_layers |= 1 << layer
            at = at + 1 & len(buckets) - 1
    return bool(entity.other_layers)


@inline
def _is_empty_or_match(bucket: int, fingerprint: int) -> bool:
    return (bucket == 0) | (int64(bucket) >> SLOT_BITS == fingerprint)


@inline
def _fingerprint_of(entity_id: int) -> int:
    """Return the top bits of the id's hash. The result is never 0."""
    return int64(uint64(entity_id) * uint64(GOLDEN_RATIO) >> uint64(32 + SLOT_BITS)) | 1


@helper
def cell_slot(replica: Replica, key: int) -> int:
    """Return a cell's slot. An unknown cell is added as not held."""
    slot = find(replica.cells, key)
    cell = replica.cells[slot]
    if cell.key == EMPTY:
        cell.key = key
        cell.newest = cell.baseline = cell.server_version = cell.compared = cell.dropped = NEVER
        replica.state[0].cells_used += 1
    return slot


@inline
def has_room(replica: Replica, entities: int, cells: int) -> bool:
    """Say whether this many more fit, and the event log has room for all to arrive and leave."""
    state = replica.state[0]
    used = state.entities_used + entities
    log_fits = len(replica.events) == 0 or state.events + entities + used <= len(replica.events)
    cells_fit = state.cells_used + cells <= MAX_CELL_LOAD * len(replica.cells)
    return bool(used <= len(replica.entities) and cells_fit and log_fits)


@inline
def hash_of(replica: Replica, slot: int, defaults: Column) -> int:
    entity = replica.entities[slot]
    state = codec.trajectory_hash(
        entity.key & codec.MAX_ID, entity.version, entity.x, entity.y, entity.vx, entity.vy
    )
    return codec.fold_fields(state, replica.fields[slot], defaults)


@inline
def position_at(geometry: Geometry, entity: Record, tick: float) -> tuple[float, float]:
    """Extrapolate, in units. At a whole tick this is exactly what the server tests against."""
    elapsed = tick - entity.version * geometry.period_ticks
    return entity.x + entity.vx * elapsed, entity.y + entity.vy * elapsed


@inline
def log_event(replica: Replica, entity_id: int, version: int, code: int, now_s: float) -> None:
    state = replica.state[0]
    if len(replica.events) and (code != UPDATED or state.logs_updates):
        event = replica.events[state.events]
        event.id, event.version, event.time_s, event.code = (
            entity_id & codec.MAX_ID,
            version,
            now_s,
            code,
        )
        state.events += 1
