"""A client's byte budget, and how its granted view shrinks when the budget is too small.

The view is first sized by each cell's recent cost, which keeps it steady. A token bucket then
decides which of those cells get their delta or keyframe in this broadcast. If that leaves the
client with few entities, as in a pile-up, partial keyframes add its own player and the nearest.
"""

from hordegrid.netcode.replication.publish import nearest
from hordegrid.netcode.replication.publish.cells import NONE, cost_of
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.nearest import MAX_NEAREST
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.send import path_mtu
from hordegrid.netcode.replication.send.congestion import MIN_BUCKET_BYTES, is_rate_limited
from hordegrid.netcode.replication.send.encoding.cache import (
    MAX_PARTIAL_CELLS,
    BlockCache,
    encode_partial_keyframe,
    prefetch_delta,
    prepare,
)
from hordegrid.netcode.replication.send.interest import (
    EXPIRED,
    HYSTERESIS,
    LIVE,
    MAX_SUBSCRIPTIONS,
    STALE,
    UNSENT,
    Interest,
    clear_subscriptions,
    find_candidates,
    holds_cell,
    is_held,
    mark_current,
    previous_subscription,
    report_over_budget,
    subscribe,
    subscribe_in_part,
    subscriptions_end,
    was_subscribed,
)
from hordegrid.netcode.replication.wire.codec import DELTA, KEYFRAME
from hordegrid.netcode.replication.wire.grid import versions_in
from hordegrid.spatial.jit import Record, Records, helper, inline, int64

ADMIT_SHARE = 0.85
KEEP_SHARE = 0.92
"""A cell is subscribed to within one share of the budget and kept within a larger one, so that the
view does not flap. The rest is for keyframes."""
REPAIR_SHARE = 1.5
"""FEC and resends may add this many times the budget."""
FEW_MEMBERS = 2600
"""A view may use unspent budget until its cells hold this many entities, about half in view."""
STALE_MS = 400
"""A cell that cannot have its keyframe within this is dropped, so that it leaves no ghosts."""
_KEEP_ALIVE_BYTES_PER_BROADCAST = 2
_KEYFRAME_BYTES_PER_MEMBER = 12
_PROTOCOL_2_SHARE = 0.65
"""Of the bytes that protocol 1 needs. The cells' costs and the estimates here are in those."""
_SAVINGS_BROADCASTS = 10
_OVERDRAFT_BROADCASTS = 16
_SMALL_PACKETS_SHARE = 0.9
"""Smaller packets spend more of the budget on headers."""
MIN_NEAREST = 4
"""A client gets this many entities even if its budget does not cover them."""
_CONGESTED_NEAREST = 32
"""Partial keyframes cost far more than deltas, which a congested link cannot afford."""
_PARTIAL_SHARE = 0.5
"""The rest of the budget is saved up for whole keyframes."""
_PACKET_OVERHEAD_BYTES = 50
_USUAL_PARTIAL_RECORD_BYTES = 16


@inline
def refill_tokens(client: Record, periods: int) -> None:
    client.tokens = min(client.tokens + periods * client.refill_bytes, client.bucket_bytes)
    repair_tokens = client.repair_tokens + REPAIR_SHARE * periods * client.refill_bytes
    client.repair_tokens = min(repair_tokens, REPAIR_SHARE * client.bucket_bytes)


@inline
def _size_share(client: Record) -> float:
    return 1.0 if client.protocol == 1 else _PROTOCOL_2_SHARE


@inline
def _cost_bytes(frame: PublishedFrame, client: Record, cell: Record) -> float:
    return cost_of(cell, frame.version) * _size_share(client) + _KEEP_ALIVE_BYTES_PER_BROADCAST


@inline
def _keyframe_bytes(client: Record, cell: Record) -> float:
    return float(cell.members * _KEYFRAME_BYTES_PER_MEMBER * _size_share(client))


@inline
def shrink_view(client: Record, distance: int) -> None:
    """End the granted view just short of a cell that the client is not kept up to date on."""
    client.granted_radius = max(0, min(client.granted_radius, distance - 1))


@helper
def choose_cells(
    frame: PublishedFrame,
    interest: Interest,
    client: Record,
    view: Record,
    radius: int,
    frame_number: int,
) -> int:
    """Subscribe the client to the nearest cells that its budget covers, and grant it that view.

    Return how many cells the whole view has.
    """
    previous = interest.subscriptions[client.first_subscription : subscriptions_end(client)]
    count = find_candidates(frame, interest, client, view, radius, previous)
    clear_subscriptions(interest, client, frame_number)
    savings_bytes = _share_of_savings(client)
    usable_share = _SMALL_PACKETS_SHARE if path_mtu.is_reduced(client) else 1.0
    max_keyframe_bytes = _max_keyframe_bytes(client)
    cost_bytes, members, is_past_pile = 0.0, 0, False
    for position in range(count):
        candidate = interest.nearest_first[position]
        cell = frame.cells[candidate.cell]
        cost_bytes += _cost_bytes(frame, client, cell)
        members += cell.members
        budget_bytes = client.refill_bytes + savings_bytes * (members < FEW_MEMBERS)
        share, is_live = ADMIT_SHARE, False
        if was_subscribed(interest, int64(candidate.cell)):
            old = previous_subscription(interest, int64(candidate.cell), previous)
            share, is_live = ADMIT_SHARE if old.is_partial else KEEP_SHARE, old.state == LIVE
        is_past_pile |= _keyframe_bytes(client, cell) > max_keyframe_bytes and not is_live
        is_list_full = interest.counters[0].subscriptions == MAX_SUBSCRIPTIONS
        if cost_bytes > share * usable_share * budget_bytes or is_past_pile or is_list_full:
            if candidate.distance <= client.granted_radius + HYSTERESIS:
                report_over_budget(interest, candidate.cell)
            shrink_view(client, candidate.distance)
        else:
            subscribe(interest, client, candidate, cell.key, previous)
    return count


@inline
def _max_keyframe_bytes(client: Record) -> int:
    """A full bucket may be overdrawn for one keyframe, but not by so much that the view stalls."""
    overdraft_bytes = _OVERDRAFT_BROADCASTS * client.refill_bytes
    return int64(max(client.bucket_bytes, MIN_BUCKET_BYTES) + overdraft_bytes)


@inline
def _share_of_savings(client: Record) -> int:
    """A cell's cost is an estimate with brief peaks. Unspent budget carries a view through them."""
    if is_rate_limited(client):
        return 0
    return int64(max(client.tokens - client.bucket_bytes // 2, 0) // _SAVINGS_BROADCASTS)


@inline
def spend_budget(
    frame: PublishedFrame,
    cache: BlockCache,
    scratch: Record,
    client: Record,
    subscriptions: Records,
) -> int:
    """Decide what each cell gets, before any packet states the granted view. Return the bytes.

    Deltas come first, since a missed one costs a keyframe. Keyframes leave a reserve for the next
    broadcast's deltas, and stop at the first that does not fit, so the nearest is never starved.
    One deep inside the view, as after a split, may use the reserve: the edge should give way first.
    """
    version = frame.version
    tokens = int64(client.tokens)
    is_bucket_full = tokens == client.bucket_bytes
    farthest_live = 0
    for index in range(len(subscriptions)):
        prefetch_delta(frame, cache, int64(subscriptions[index].cell), int64(client.protocol))
    for index in range(len(subscriptions)):
        subscription = subscriptions[index]
        cell = frame.cells[subscription.cell]
        is_whole = subscription.state != UNSENT and not subscription.is_partial
        is_new = cell.opened_version == version  # It may hold events, which a keyframe lacks.
        subscription.gets_delta = (is_whole or is_new) and cell.changed_version == version
        if subscription.gets_delta:
            size_bytes = 0
            if tokens > 0 and cell.delta.version == version:
                size_bytes = prepare(frame, cache, subscription.cell, client.protocol, DELTA)
            tokens -= size_bytes
            if not size_bytes:
                subscription.gets_delta = False
                subscription.state = STALE if is_whole else subscription.state
        farthest_live = subscription.distance if subscription.state == LIVE else farthest_live

    can_send = True
    for index in range(len(subscriptions)):
        subscription = subscriptions[index]
        if subscription.state == LIVE:
            subscription.live_version = version
            continue
        cell = frame.cells[subscription.cell]
        reserve = 0 if subscription.distance < farthest_live * 3 // 4 else client.bucket_bytes // 4
        fits = tokens - _keyframe_bytes(client, cell) >= reserve
        can_send = can_send and (fits or is_bucket_full) and scratch.keyframe_bytes_left > 0
        size_bytes = 0
        if can_send:
            size_bytes = prepare(frame, cache, subscription.cell, client.protocol, KEYFRAME)
        if size_bytes:
            subscription.state, subscription.is_partial = LIVE, False
            subscription.keyframe_version = subscription.live_version = version
            tokens -= size_bytes
            scratch.keyframe_bytes_left -= size_bytes
            is_bucket_full = False
        else:
            shrink_view(client, subscription.distance)
            waited = version - subscription.live_version
            is_overdue = subscription.is_partial or waited > versions_in(frame.geometry, STALE_MS)
            if subscription.state == STALE and is_overdue:
                subscription.state = EXPIRED
    return int64(client.tokens - tokens)


@helper
def add_nearest(
    frame: PublishedFrame,
    interest: Interest,
    cache: BlockCache,
    client: Record,
    view: Record,
    radius: int,
    previous: Records,
    cells_in_view: int,
) -> int:
    """Encode partial keyframes of what a cut view must not lack. Return their bytes."""
    own_cell = _own_cell(frame, view)
    mark_current(interest, client)
    held, spare_bytes = _held_and_spare_bytes(frame, interest, client, cells_in_view)
    record_bytes = client.partial_record_bytes or _USUAL_PARTIAL_RECORD_BYTES
    affordable = max(spare_bytes // record_bytes, MIN_NEAREST - held)
    most = _CONGESTED_NEAREST if is_rate_limited(client) else MAX_NEAREST
    wanted = min(affordable, most - held) if client.granted_radius < radius else 0
    lacks_player = own_cell != NONE and not holds_cell(interest, own_cell)
    is_list_full = interest.counters[0].subscriptions + MAX_PARTIAL_CELLS > MAX_SUBSCRIPTIONS
    if (wanted <= 0 and not lacks_player) or is_list_full:
        return 0

    search = cache.search
    nearest.start(search, frame.version, max(wanted, 1))
    if lacks_player:
        nearest.offer(search, int64(-1), int64(view.player_row), own_cell)
    _search_missing_cells(frame, interest, cache, view, cells_in_view)
    found, size_bytes = search.found[: search.state[0].found], 0
    for at in range(len(found)):
        cell_index = int64(found[at].cell)
        if subscribe_in_part(interest, client, cell_index, frame.cells[cell_index].key, previous):
            size_bytes += encode_partial_keyframe(frame, cache, cell_index, int64(client.protocol))
    if len(found):
        _update_record_bytes(client, size_bytes // len(found) + 1)
    # A debt for the least that a client gets would never be paid off.
    client.tokens += max(size_bytes - spare_bytes, 0) * (len(found) <= MIN_NEAREST)
    return size_bytes


@inline
def _own_cell(frame: PublishedFrame, view: Record) -> int:
    """A player that has only just spawned has no public record yet, and a hidden one has none."""
    if view.player_row == NONE or frame.records[view.player_row].id == NO_ENTITY:
        return int64(NONE)
    return int64(frame.records[view.player_row].cell)


@inline
def _held_and_spare_bytes(
    frame: PublishedFrame, interest: Interest, client: Record, cells_in_view: int
) -> tuple[int, int]:
    """Estimate how many of a client's entities are nearer than any cell that it lacks.

    Also return what partial keyframes may take of this broadcast's budget.
    """
    reach = 1 << 62
    for position in range(cells_in_view):
        candidate = interest.nearest_first[position]
        if frame.cells[candidate.cell].members and not holds_cell(interest, int64(candidate.cell)):
            reach = min(reach, candidate.distance)
    held = cost_bytes = 0.0
    for index in range(client.first_subscription, subscriptions_end(client)):
        subscription = interest.subscriptions[index]
        cell = frame.cells[subscription.cell]
        if is_held(subscription):
            depth = min(max(reach - subscription.distance, 0) / (1 << cell.shift), 1.0)
            held += cell.members * depth**2
            cost_bytes += _cost_bytes(frame, client, cell)
    spare_bytes = (client.refill_bytes - _PACKET_OVERHEAD_BYTES - cost_bytes) * _PARTIAL_SHARE
    return int64(held), max(int64(spare_bytes), 0)


@inline
def _search_missing_cells(
    frame: PublishedFrame, interest: Interest, cache: BlockCache, view: Record, count: int
) -> None:
    search, cells_left = cache.search, MAX_PARTIAL_CELLS - 1  # one is for its own player
    x, y = int64(view.x), int64(view.y)
    for position in range(count):
        candidate = interest.nearest_first[position]
        index = int64(candidate.cell)
        is_near = cells_left > 0 and nearest.would_take(search, int64(candidate.distance) ** 2)
        if is_near and frame.cells[index].members and not holds_cell(interest, index):
            nearest.search_cell(frame, search, index, x, y, int64(view.player_row))
            cells_left -= 1


@inline
def _update_record_bytes(client: Record, measured_bytes: int) -> None:
    """It ignores small changes, since each would make some entities come or go."""
    if not measured_bytes <= client.partial_record_bytes <= measured_bytes * 5 // 4:
        client.partial_record_bytes = measured_bytes * 9 // 8
