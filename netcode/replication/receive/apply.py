"""Applies state packets to a replica. They arrive in any order, and each entity's newest wins."""

from hordegrid.netcode.replication.receive import cell_versions
from hordegrid.netcode.replication.receive.clock_sync import server_tick
from hordegrid.netcode.replication.receive.decoding.decoded import (
    PREFETCH_LAG_ENTRIES,
    DecodedPacket,
)
from hordegrid.netcode.replication.receive.decoding.packets import decode_blocks, decode_header
from hordegrid.netcode.replication.receive.extrapolation import set_smoothing_offset
from hordegrid.netcode.replication.receive.fec_decoder import (
    NO_SLOT,
    PACKET_AT,
    next_rebuilt,
    take_fec_packet,
    take_packet,
)
from hordegrid.netcode.replication.receive.replica import (
    ARRIVED,
    EMITTED,
    GONE,
    HELD,
    HIT,
    LEFT_VIEW,
    MIGRATING,
    UPDATED,
    Replica,
    cell_slot,
    entity_slot,
    has_room,
    is_only_layer,
    log_event,
    prefetch_entity,
    set_entity_state,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import (
    Geometry,
    distance_to_square,
    key_count,
    square_of,
)
from hordegrid.netcode.replication.wire.traits import facing_of
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64, uint64
from hordegrid.spatial.jit.hash_table import find
from hordegrid.spatial.jit.intrinsics import lowest_bit

_NOT_SUBSCRIBED = -1


@helper
def apply_payload(
    geometry: Geometry,
    replica: Replica,
    fec_decoder: Record,
    decoded: DecodedPacket,
    data: Bytes,
    now_s: float,
) -> bool:
    """Apply a state or FEC packet. Return False if it must be retried with larger tables."""
    state = replica.state[0]
    if data[0] == codec.FEC_PACKET:
        state.malformed_packets += not take_fec_packet(fec_decoder, data)
    else:
        malformed = state.malformed_packets
        if not apply_packet(geometry, replica, decoded, data, now_s):
            return False
        if state.malformed_packets == malformed:
            take_packet(fec_decoder, decoded.header[0].number, data)
    slot, size = next_rebuilt(fec_decoder)
    while slot != NO_SLOT:
        rebuilt = fec_decoder.equations[slot][PACKET_AT : PACKET_AT + size]
        if not apply_packet(geometry, replica, decoded, rebuilt, now_s):
            return False
        fec_decoder.rebuilt &= ~(1 << slot)
        state.packets_rebuilt += 1
        slot, size = next_rebuilt(fec_decoder)
    return True


@helper
def apply_packet(
    geometry: Geometry, replica: Replica, decoded: DecodedPacket, data: Bytes, now_s: float
) -> bool:
    """Apply a state packet, unless it is malformed or a duplicate.

    Return False if the replica needs larger tables first.
    """
    state, header = replica.state[0], decoded.header[0]
    at = decode_header(geometry, int64(state.protocol), data, header)
    if at <= len(data) and _is_duplicate(replica, header.number):
        return True
    if not decode_blocks(geometry, data, at, decoded, replica):
        state.malformed_packets += 1
        return True
    if not has_room(replica, header.entries, header.blocks + header.migrations):
        header.migrations = _count_new_destinations(geometry, replica, decoded)
        if not has_room(replica, header.entries, header.blocks + header.migrations):
            return False
    for index in range(max(header.entries - PREFETCH_LAG_ENTRIES, 0), header.entries):
        prefetch_entity(replica, decoded.entries[index])
    _mark_received(replica, header, now_s)
    _apply_header(state, header)
    if header.version >= state.version - codec.VERSION_WINDOW:
        for index in range(header.blocks):
            _apply_block(geometry, replica, decoded, decoded.blocks[index], now_s)
        for index in range(header.blocks):
            cell = replica.cells[find(replica.cells, decoded.blocks[index].key)]
            if cell.is_held:
                cell_versions.verify_checksum(state, cell, now_s)
    return True


@inline
def _count_new_destinations(geometry: Geometry, replica: Replica, decoded: DecodedPacket) -> int:
    """Count the cells that migrations may add. Most go to a known cell, or out of view."""
    header = decoded.header[0]
    count = 0
    for index in range(header.entries):
        entry = decoded.entries[index]
        key = entry.destination
        is_new = entry.code == codec.MIGRATED and replica.cells[find(replica.cells, key)].key != key
        for earlier in range(index if is_new else 0):
            other = decoded.entries[earlier]
            is_new &= other.code != codec.MIGRATED or other.destination != key
        count += is_new and _is_in_granted_view(geometry, header, key)
    return count


@helper
def _is_in_granted_view(geometry: Geometry, header: Record, key: int) -> bool:
    left, top, shift = square_of(geometry, key)
    distance = distance_to_square(header.view_x, header.view_y, left, top, shift)
    return bool(header.granted and distance <= header.granted)


@inline
def _is_duplicate(replica: Replica, number: int) -> bool:
    state = replica.state[0]
    is_marked = number < state.packets_end and replica.received[number % codec.PACKET_WINDOW] != 0
    return bool(number < state.packets_floor or is_marked)


@inline
def _mark_received(replica: Replica, header: Record, now_s: float) -> None:
    state, received = replica.state[0], replica.received
    floor = max(state.packets_floor, header.oldest_kept, header.number + 1 - codec.PACKET_WINDOW)
    if header.number >= state.packets_end:
        for number in range(max(state.packets_end, floor), header.number):
            received[number % codec.PACKET_WINDOW] = 0
        state.packets_end, state.newest_packet_s = header.number + 1, now_s
    received[header.number % codec.PACKET_WINDOW] = 1
    while floor < state.packets_end and received[floor % codec.PACKET_WINDOW]:
        floor += 1
    state.packets_floor = floor


@inline
def _apply_header(state: Record, header: Record) -> None:
    if header.tick >= state.tick:
        state.tick, state.version = header.tick, header.version
        state.rtt_s = header.rtt_ms / 1000
        state.view_x, state.view_y, state.granted = header.view_x, header.view_y, header.granted
        state.input_ticks, state.speed = header.input_ticks, header.speed
    state.unknown_items += header.unknown_items
    if header.has_notice and header.tick >= state.baseline.tick:
        new = header.baseline
        new.tick, new.x, new.y = header.tick, header.view_x, header.view_y
        new.input_ticks, new.speed = header.input_ticks, header.speed
        state.baseline, state.has_notices = new, True


@inline
def _apply_block(
    geometry: Geometry, replica: Replica, decoded: DecodedPacket, block: Record, now_s: float
) -> None:
    state, version = replica.state[0], decoded.header[0].version
    cell_index = uint64(cell_slot(replica, block.key))
    cell = replica.cells[cell_index]
    if version <= max(cell.dropped, cell.baseline) and state.logs_updates:
        _log_superseded(replica, decoded, block, now_s)
    if version <= cell.dropped:
        return
    if block.kind == codec.DROP:
        if version > cell.newest:
            cell_versions.drop(state, cell, version, LEFT_VIEW)
        return
    cell_versions.hold(state, cell, version, now_s)
    state.has_layers |= block.key >= key_count(geometry)
    for index in range(uint64(block.first_entry), uint64(block.first_entry + block.entries)):
        code = decoded.entries[index].code
        if code == codec.RECORD:
            if version > cell.baseline:
                _apply_record(geometry, replica, decoded, index, cell_index, now_s)
        elif code == codec.HIT or code == codec.EMITTED:
            _log_hit_or_emitted(replica, decoded.entries[index], version, now_s)
        else:
            _apply_removal(geometry, replica, decoded, index, now_s)
    cell_versions.record_block(state, cell, replica.parts[cell_index], block, version, now_s)


@inline
def _apply_record(
    geometry: Geometry,
    replica: Replica,
    decoded: DecodedPacket,
    index: int,
    cell_index: int,
    now_s: float,
) -> None:
    entry = decoded.entries[index]
    version = decoded.header[0].version
    cell = replica.cells[cell_index]
    slot = entity_slot(replica, entry.id, int64(entry.bucket))
    entity = replica.entities[slot]
    if version < entity.seen:
        cell.changed = max(cell.changed, entity.seen)
        return
    _remove_from_cell(replica, slot, version)
    if len(replica.smoothing_offsets):
        tick = server_tick(geometry, replica.state[0], now_s)
        set_smoothing_offset(geometry, replica.smoothing_offsets[slot], entity, entry, tick)
    was_gone = entity.state == GONE
    set_entity_state(replica, slot, HELD, int64(cell_index))
    has_arrived = was_gone and is_only_layer(replica, slot)
    log_event(replica, entry.id, version, ARRIVED if has_arrived else UPDATED, now_s)

    if not entry.vx | entry.vy and entity.vx | entity.vy:
        entity.last_facing = facing_of(entity.vx, entity.vy)
    entity.seen, entity.version = version, entry.version
    entity.x, entity.y, entity.vx, entity.vy = entry.x, entry.y, entry.vx, entry.vy
    unset = (1 << len(decoded.defaults)) - 1
    while unset:  # A counted loop would be vectorised, which for so few costs more than it saves.
        field, unset = uint64(lowest_bit(unset)), unset & unset - 1
        given, default = decoded.fields[index, field], decoded.defaults[field]
        replica.fields[slot, field] = given if entry.mask >> int64(field) & 1 else default
    entity.hash = entry.hash
    cell.checksum += entity.hash
    replica.state[0].records_applied += 1


@inline
def _apply_removal(
    geometry: Geometry, replica: Replica, decoded: DecodedPacket, index: int, now_s: float
) -> None:
    entry, header = decoded.entries[index], decoded.header[0]
    slot = entity_slot(replica, entry.id, int64(entry.bucket))
    entity = replica.entities[slot]
    if header.version <= entity.seen:
        return  # its record in the destination came first, or something newer did
    _remove_from_cell(replica, slot, header.version)
    entity.seen = header.version
    is_migration = entry.code == codec.MIGRATED
    destination = _NOT_SUBSCRIBED
    if is_migration and entity.state != GONE:
        destination = _subscribed_slot(geometry, replica, header, entry.destination, now_s)
    if destination != _NOT_SUBSCRIBED:
        set_entity_state(replica, slot, MIGRATING, destination)
    elif entity.state != GONE:
        set_entity_state(replica, slot, GONE, destination)
        if is_only_layer(replica, slot):
            reason = LEFT_VIEW if entry.code >= codec.VANISHED else entry.code
            log_event(replica, entry.id, header.version, reason, now_s)
            return
    # The user sees no change, but the audit must know that earlier records are superseded.
    log_event(replica, entry.id, header.version - 1, UPDATED, now_s)


@helper
def _log_superseded(replica: Replica, decoded: DecodedPacket, block: Record, now_s: float) -> None:
    """Tell the audit of late records that are skipped. It may hear nothing else of the entity."""
    for index in range(block.first_entry, block.first_entry + block.entries):
        entry = decoded.entries[index]
        if entry.code == codec.RECORD:
            log_event(replica, entry.id, decoded.header[0].version, int64(UPDATED), now_s)


@inline
def _log_hit_or_emitted(replica: Replica, entry: Record, version: int, now_s: float) -> None:
    log_event(replica, entry.id, version, HIT if entry.code == codec.HIT else EMITTED, now_s)
    if len(replica.events):
        event = replica.events[replica.state[0].events - 1]
        event.attacker, event.damage, event.attack = entry.attacker, entry.damage, entry.attack
        if entry.code == codec.EMITTED:
            event.id, event.attacker = entry.x, entry.y


@inline
def _remove_from_cell(replica: Replica, slot: int, version: int) -> None:
    entity = replica.entities[slot]
    if entity.state == HELD:
        cell = replica.cells[uint64(entity.cell)]
        cell.checksum -= entity.hash
        cell.changed = max(cell.changed, version)


@helper
def _subscribed_slot(
    geometry: Geometry, replica: Replica, header: Record, key: int, now_s: float
) -> int:
    """Return the slot of a migration's destination, if the entity's record will arrive there."""
    slot = find(replica.cells, key)
    if not replica.cells[slot].is_held and _is_in_granted_view(geometry, header, key):
        # Every cell that the granted view touches is subscribed, so its keyframe is on its way.
        slot = cell_slot(replica, key)
        if header.version > replica.cells[slot].dropped:
            cell_versions.hold(replica.state[0], replica.cells[slot], header.version, now_s)
    return slot if replica.cells[slot].is_held else _NOT_SUBSCRIBED
