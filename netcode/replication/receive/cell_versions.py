"""Tracks which versions of a cell a client has received, and verifies the cell's checksum.

State packets apply in any order. So a checksum can be compared only while no version up to the
newest is missing, and nothing newer has changed the cell's content.
"""

from hordegrid.netcode.replication.receive.replica import NEVER, PART_SLOTS, RESYNC
from hordegrid.netcode.replication.wire import codec
from hordegrid.spatial.jit import Record, Records, helper, inline

FIRST_KEYFRAME_WAIT_S = 0.3
STALL_WAIT_S = 1.0
"""Retransmission fills a gap well within this, unless the server has given the packet up."""
_WHOLE_CHECKSUM = (1 << 32) - 1
_COVERED_MASK = (1 << codec.VERSION_WINDOW + 1) - 1


@inline
def hold(state: Record, cell: Record, version: int, now_s: float) -> None:
    """Record that the client was subscribed to the cell at a version."""
    if not cell.is_held:
        cell.is_held, cell.is_damaged = True, False
        cell.complete, cell.covered = NEVER, 0
        _request_keyframe_at(state, cell, now_s + FIRST_KEYFRAME_WAIT_S)
    cell.received_s = now_s
    if version > cell.newest:
        steps = version - cell.newest
        kept = cell.covered & _COVERED_MASK >> steps if steps <= codec.VERSION_WINDOW else 0
        cell.covered = kept << min(steps, codec.VERSION_WINDOW)
        cell.newest = version


@inline
def drop(state: Record, cell: Record, version: int, reason: int) -> None:
    """End the subscription to a cell. Its entities go in the next eviction pass."""
    cell.is_held = False
    cell.dropped = version
    cell.evict_before, cell.evict_reason = version + 1, reason
    state.needs_eviction = cell.needs_eviction = True


@helper
def record_block(
    state: Record, cell: Record, parts: Records, block: Record, version: int, now_s: float
) -> None:
    """Account for a delta, keyframe or keep-alive whose entries have been applied."""
    if block.parts and version > cell.server_version:
        cell.server_version, cell.server_checksum = version, block.checksum
        cell.checksum_mask = block.checksum_mask
    if block.kind != codec.KEYFRAME:
        if _count_part(parts[version % PART_SLOTS], block, version):
            _cover(cell, version - block.gap, version, now_s)
    elif version > cell.baseline:
        cell.request_at_s = now_s + STALL_WAIT_S
        if _count_part(parts[PART_SLOTS], block, version):
            # The eviction pass also recounts the checksum, which damage may have thrown off.
            if cell.is_damaged or not _is_sure_match(cell):
                state.needs_eviction = cell.needs_eviction = True
            if cell.evict_before < version:
                cell.evict_before, cell.evict_reason = version, RESYNC
            _set_baseline(cell, version, now_s)


@inline
def verify_checksum(state: Record, cell: Record, now_s: float) -> None:
    """Compare with the server's checksum if that is possible. A mismatch requests a keyframe."""
    if (
        cell.needs_eviction
        or not cell.compared < cell.server_version == cell.newest >= cell.changed
    ):
        return
    is_complete = cell.complete >= cell.server_version
    is_match = cell.checksum & cell.checksum_mask == cell.server_checksum
    # A sure match also closes any gap: whatever is missing has been superseded.
    if is_match and (is_complete or _is_sure_match(cell)):
        cell.compared = cell.server_version
        state.checksums_verified += 1
        _set_baseline(cell, cell.server_version, now_s)
    elif is_complete:
        cell.compared = cell.server_version
        if not cell.is_damaged:
            cell.is_damaged = True
            _request_keyframe_at(state, cell, now_s)
            state.checksum_failures += 1


@inline
def _is_sure_match(cell: Record) -> bool:
    """A short checksum would match by chance too often, among all the gaps of a lossy link."""
    return bool(cell.checksum_mask == _WHOLE_CHECKSUM and cell.checksum == cell.server_checksum)


@inline
def _request_keyframe_at(state: Record, cell: Record, time_s: float) -> None:
    cell.request_at_s = time_s
    state.request_at_s = min(state.request_at_s, time_s)


@inline
def _count_part(parts: Record, block: Record, version: int) -> bool:
    """Count a part of a block, and say whether all have arrived. No packet is applied twice."""
    if block.parts == 1:
        return True
    if version < parts.version:
        return False
    if version > parts.version:
        parts.version, parts.missing = version, 0
    parts.missing += block.parts - 1
    return bool(parts.missing == 0)


@inline
def _set_baseline(cell: Record, version: int, now_s: float) -> None:
    cell.baseline = max(cell.baseline, version)
    cell.is_damaged = False
    cell.request_at_s = now_s + STALL_WAIT_S
    _complete_through(cell, version, now_s)


@inline
def _cover(cell: Record, base: int, version: int, now_s: float) -> None:
    """Record that nothing is missing after `base` up to `version`."""
    for behind in range(cell.newest - version, min(cell.newest - base, codec.VERSION_WINDOW + 1)):
        cell.covered |= 1 << behind
    if cell.complete != NEVER and base <= cell.complete < version:
        _complete_through(cell, version, now_s)


@inline
def _complete_through(cell: Record, version: int, now_s: float) -> None:
    behind = cell.newest - max(cell.complete, version)
    while 0 < behind <= codec.VERSION_WINDOW + 1 and cell.covered >> (behind - 1) & 1:
        behind -= 1
    cell.complete = cell.newest - behind
    if not cell.is_damaged:
        cell.request_at_s = now_s + STALL_WAIT_S
