"""Interest management: the cells that a client's view touches, and its subscriptions to them."""

import math
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.cells import NONE, cell_with_key, root_at
from hordegrid.netcode.replication.publish.frame import PublishedFrame, SenderFeedback
from hordegrid.netcode.replication.send.clients import EVERY_TEAM
from hordegrid.netcode.replication.wire.grid import PUBLIC, squared_distance_to_square, versions_in
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record

HYSTERESIS = 2 * UNITS_PER_M
"""A subscription is kept until its cell is this far outside the view."""
KEYFRAME_INTERVAL_MS = 500
"""A request that comes sooner than this after a keyframe was probably sent before that arrived."""
MAX_CELLS_IN_VIEW = 1 << 16
MAX_SUBSCRIPTIONS = 1 << 20
_MAX_CELLS_TRIED = 4 * MAX_CELLS_IN_VIEW
_RINGS = 128

# The state of a subscription
UNSENT = 0  # the client does not hold the cell
LIVE = 1
STALE = 2  # the client holds the cell, but needs a keyframe
EXPIRED = 3  # it has been stale for too long, and is dropped in this send pass

SUBSCRIPTION = layout(
    key="i8",
    cell="i4",
    distance="i4",
    state="u1",
    is_kept="?",
    gets_delta="?",
    is_partial="?",  # it is stale, and the client holds only its nearest entities
    sent_version="i8",  # of its last block of any kind
    keyframe_version="i8",
    live_version="i8",
)
_CELL_MARK = layout(
    send_pass="i8",  # the last whose client was already subscribed to the cell...
    subscription="i4",  # ...and where in that client's list
    listed_pass="i8",  # the last that ran `mark_current` on a list with the cell...
    listed_at="i4",  # ...and where in the client's new list
    # Whether it is listed in this frame's feedback
    is_subscribed="?",
    is_over_budget="?",
)
_CANDIDATE = layout(cell="i4", distance="i4")
_COUNTERS = layout(
    send_pass="i8", subscriptions="i8", subscribed_cells="i8", over_budget_cells="i8"
)


class Interest(NamedTuple):
    """Each send pass writes its client's subscriptions afresh."""

    subscriptions: Records  # odd and even frames each use their own half
    marks: Records  # by cell
    counters: Records
    # This frame's feedback
    subscribed_cells: Column
    over_budget_cells: Column
    # Scratch for one search
    found: Records
    nearest_first: Records
    ring_starts: Column
    queue: Column


def new_interest(cell_count: int) -> Interest:
    return Interest(
        subscriptions=records(2 * MAX_SUBSCRIPTIONS, SUBSCRIPTION),
        marks=records(cell_count, _CELL_MARK),
        counters=records(1, _COUNTERS),
        subscribed_cells=np.zeros(cell_count, np.int32),
        over_budget_cells=np.zeros(cell_count, np.int32),
        found=records(MAX_CELLS_IN_VIEW + 1, _CANDIDATE),
        nearest_first=records(MAX_CELLS_IN_VIEW, _CANDIDATE),
        ring_starts=np.zeros(_RINGS + 1, np.int64),
        queue=np.zeros(_MAX_CELLS_TRIED + 5, np.int32),
    )


def feedback_of(interest: Interest, version: int) -> SenderFeedback:
    _, _, subscribed, over_budget = interest.counters.item()
    return SenderFeedback(
        version, interest.subscribed_cells[:subscribed], interest.over_budget_cells[:over_budget]
    )


def start_frame(interest: Interest) -> None:
    """Forget the last frame's feedback, and start the subscription list again."""
    send_pass, _, subscribed, over_budget = interest.counters.item()
    interest.marks["is_subscribed"][interest.subscribed_cells[:subscribed]] = False
    interest.marks["is_over_budget"][interest.over_budget_cells[:over_budget]] = False
    interest.counters[0] = send_pass, 0, 0, 0


@kernel
def keep_as_stale(interest: Interest, send_states: Records, frame_number: int) -> None:
    """Have every held cell sent whole again, and move each list to this frame's half."""
    for slot in range(len(send_states)):
        client = send_states[slot]
        if not client.is_active:
            continue
        held = interest.subscriptions[client.first_subscription : subscriptions_end(client)]
        for index in range(len(held)):
            held[index].state = STALE if held[index].state == LIVE else held[index].state
        if client.first_subscription // MAX_SUBSCRIPTIONS != frame_number % 2:
            clear_subscriptions(interest, client, frame_number)
            for index in range(
                min(len(held), MAX_SUBSCRIPTIONS - interest.counters[0].subscriptions)
            ):
                interest.subscriptions[subscriptions_end(client)] = held[index]
                client.subscription_count += 1
            interest.counters[0].subscriptions += client.subscription_count


@inline
def subscriptions_end(client: Record) -> int:
    return int64(client.first_subscription + client.subscription_count)


@inline
def find_candidates(
    frame: PublishedFrame,
    interest: Interest,
    client: Record,
    view: Record,
    radius: int,
    previous: Records,
) -> int:
    """Start a send pass: list the view's cells in `nearest_first`, and return how many they are."""
    interest.counters[0].send_pass += 1
    _mark_previous(frame, interest, previous)
    _take_keyframe_requests(frame, interest, client, view, previous)

    client.granted_radius = radius
    count = _find_cells(frame, interest, view, int64(client.granted_radius))
    while count == NONE:
        client.granted_radius = client.granted_radius * 3 // 4
        count = _find_cells(frame, interest, view, int64(client.granted_radius))
    _sort_by_distance(interest, count)
    return count


@inline
def clear_subscriptions(interest: Interest, client: Record, frame_number: int) -> None:
    """Start the client's new list. Its old one stays readable, in the other half."""
    half = frame_number % 2 * MAX_SUBSCRIPTIONS
    client.first_subscription = half + interest.counters[0].subscriptions
    client.subscription_count = 0


@inline
def was_subscribed(interest: Interest, cell_index: int) -> bool:
    """Say whether the client of this send pass had the cell in its last one."""
    return bool(interest.marks[uint64(cell_index)].send_pass == interest.counters[0].send_pass)


@inline
def previous_subscription(interest: Interest, cell_index: int, previous: Records) -> Record:
    """Only for a cell that `was_subscribed`."""
    return previous[interest.marks[uint64(cell_index)].subscription]


@inline
def subscribe(
    interest: Interest, client: Record, candidate: Record, key: int, previous: Records
) -> None:
    """Add a cell to the client's new list, and ask the publisher for its deltas."""
    _add_subscription(interest, client, int64(candidate.cell), key, candidate.distance, previous)
    counters, mark = interest.counters[0], interest.marks[uint64(candidate.cell)]
    if not mark.is_subscribed:
        mark.is_subscribed = True
        interest.subscribed_cells[counters.subscribed_cells] = candidate.cell
        counters.subscribed_cells += 1


@inline
def mark_current(interest: Interest, client: Record) -> None:
    """Prepare for `holds_cell` and `subscribe_in_part`, which look cells up in the new list."""
    for index in range(client.first_subscription, subscriptions_end(client)):
        mark = interest.marks[interest.subscriptions[index].cell]
        mark.listed_pass, mark.listed_at = interest.counters[0].send_pass, index


@inline
def is_held(subscription: Record) -> bool:
    """Say whether the client holds all of the cell, once this send pass has arrived."""
    return bool(subscription.state in (LIVE, STALE) and not subscription.is_partial)


@inline
def holds_cell(interest: Interest, cell_index: int) -> bool:
    mark = interest.marks[cell_index]
    is_listed = mark.listed_pass == interest.counters[0].send_pass
    return bool(is_listed and is_held(interest.subscriptions[mark.listed_at]))


@inline
def subscribe_in_part(
    interest: Interest, client: Record, cell_index: int, key: int, previous: Records
) -> bool:
    """Make a cell that the client does not hold partial. Return False if this pass already has."""
    mark = interest.marks[cell_index]
    if mark.listed_pass != interest.counters[0].send_pass:
        mark.listed_pass, mark.listed_at = interest.counters[0].send_pass, subscriptions_end(client)
        _add_subscription(interest, client, cell_index, key, 0, previous)
    elif interest.subscriptions[mark.listed_at].state == STALE:
        return False
    subscription = interest.subscriptions[mark.listed_at]
    subscription.state, subscription.is_partial, subscription.gets_delta = STALE, True, False
    return True


@inline
def _add_subscription(
    interest: Interest, client: Record, cell_index: int, key: int, distance: int, previous: Records
) -> None:
    """Carry over the old subscription, if there was one."""
    counters, mark = interest.counters[0], interest.marks[uint64(cell_index)]
    new = interest.subscriptions[subscriptions_end(client)]
    new.cell, new.key, new.distance = cell_index, key, distance
    new.state, new.is_partial = UNSENT, False
    if mark.send_pass == counters.send_pass:
        old = previous[mark.subscription]
        old.is_kept = True
        new.state, new.is_partial = old.state, old.is_partial
        new.sent_version = old.sent_version
        new.keyframe_version = old.keyframe_version
        new.live_version = old.live_version
    client.subscription_count += 1
    counters.subscriptions += 1


@inline
def report_over_budget(interest: Interest, cell_index: int) -> None:
    counters, mark = interest.counters[0], interest.marks[cell_index]
    if not mark.is_over_budget:
        mark.is_over_budget = True
        interest.over_budget_cells[counters.over_budget_cells] = cell_index
        counters.over_budget_cells += 1


@inline
def _mark_previous(frame: PublishedFrame, interest: Interest, previous: Records) -> None:
    for index in range(len(previous)):
        prefetch_record(frame.cells, int64(previous[index].cell))
        prefetch(interest.marks, previous[index].cell)
    send_pass = interest.counters[0].send_pass
    for index in range(len(previous)):
        subscription = previous[index]
        subscription.is_kept = False
        if frame.cells[subscription.cell].key == subscription.key:
            mark = interest.marks[subscription.cell]
            mark.send_pass, mark.subscription = send_pass, index


@inline
def _take_keyframe_requests(
    frame: PublishedFrame, interest: Interest, client: Record, view: Record, previous: Records
) -> None:
    for request in range(client.request_count):
        key, index = client.keyframe_requests[request], private_cell_of(frame, view)
        if index == NONE or frame.cells[index].key != key:
            index = cell_with_key(frame.geometry, frame.cells, key)
        if index != NONE and was_subscribed(interest, index):
            subscription = previous_subscription(interest, index, previous)
            waited = frame.version - subscription.keyframe_version
            is_due = waited >= versions_in(frame.geometry, KEYFRAME_INTERVAL_MS)
            if subscription.state == LIVE and is_due:
                subscription.state = STALE
    client.request_count = 0


@inline
def private_cell_of(frame: PublishedFrame, view: Record) -> int:
    return int64(NONE if view.private_cell == NONE else frame.private_cells[view.private_cell])


@inline
def _add_secret_roots(frame: PublishedFrame, view: Record, queue: Column, end: int) -> int:
    """Add the cells that only some may see to a queue of public roots. Return its new end."""
    for at in range(end if view.team_audience != PUBLIC else 0):
        index = frame.cells[queue[at]].next_root
        while index != NONE and end < _MAX_CELLS_TRIED:
            queue[end] = index
            end += view.team_audience in (int64(EVERY_TEAM), int64(frame.cells[index].audience))
            index = frame.cells[index].next_root
    queue[end] = private_cell_of(frame, view)
    return end + int64(queue[end] != NONE)


@helper
def _find_cells(frame: PublishedFrame, interest: Interest, view: Record, radius: int) -> int:
    """List the cells in view and the subscribed ones just outside. Return NONE if too many."""
    geometry, queue = frame.geometry, interest.queue
    x, y = int64(view.x), int64(view.y)
    reach = radius + HYSTERESIS
    send_pass = interest.counters[0].send_pass
    low, high = root_at(geometry, x - reach, y - reach), root_at(geometry, x + reach, y + reach)
    end = at = count = 0
    for row_start in range(low, high + 1, geometry.columns):
        for root in range(row_start, row_start + (high - low) % geometry.columns + 1):
            if end == _MAX_CELLS_TRIED:
                return NONE
            queue[uint64(end)] = root
            end += 1
    end = _add_secret_roots(frame, view, queue, end)
    # Which cells are near cannot be predicted, so each is written down and then kept or not.
    while at < end:
        index = queue[uint64(at)]
        cell, found = frame.cells[uint64(index)], interest.found[uint64(count)]
        squared = squared_distance_to_square(x, y, cell.x, cell.y, cell.shift)
        is_in_view, is_near = squared < (radius + 1) ** 2, squared < (reach + 1) ** 2
        found.cell, found.distance = index, int(math.sqrt(squared))
        count += is_in_view | (is_near & (interest.marks[uint64(index)].send_pass == send_pass))
        for quarter in range(4):
            queue[uint64(end + quarter)] = cell.quarters + quarter
        end += 4 * (is_near & (cell.quarters != NONE))
        at += 1
        if count > MAX_CELLS_IN_VIEW or end > _MAX_CELLS_TRIED:
            return NONE
    return count


@inline
def _sort_by_distance(interest: Interest, count: int) -> None:
    """A counting sort into rings: order within a 64th of the view does not matter."""
    reach = 0  # not the radius, which may be so large that one ring would hold the whole world
    for index in range(count):
        reach = max(reach, interest.found[index].distance)
    starts, shift = interest.ring_starts, 0
    while reach >> shift >= _RINGS:
        shift += 1
    for ring in range(len(starts)):
        starts[ring] = 0
    for index in range(count):
        starts[(interest.found[index].distance >> shift) + 1] += 1
    for ring in range(_RINGS):
        starts[ring + 1] += starts[ring]
    for index in range(count):
        ring = interest.found[index].distance >> shift
        interest.nearest_first[starts[ring]] = interest.found[index]
        starts[ring] += 1
