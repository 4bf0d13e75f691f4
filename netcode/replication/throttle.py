"""Backing off when a client's link is full, so that its queue stays short and near cells fresh.

Loss alone does not show a full link, since a radio loses packets however few are sent. A round trip
that stays long does. The viewer's budget then drops below what the link has been delivering, its
view shrinks to suit, and the budget grows back, ever faster, for as long as more is wanted.
"""

import math

from hordegrid.spatial.jit import Record, helper, inline, layout

BURST_S = 0.5
"""How much unspent budget a client may save up for keyframes."""
MIN_BURST_BYTES = 16_000
MAX_BURST_BYTES = 500_000
MIN_BYTES_PER_S = 4_000

_THROTTLED_BURST_S = 0.2
_ROUND_S = 0.2
_SILENCE_S = 0.5
"""A round with such a gap spans an outage, and says nothing of the link's capacity."""
_QUEUE_S = 0.05
_JITTERS = 3
_BACKLOG_S = 1.0
"""A link with no queue shows that it is full only by repairs that fall this far behind."""
_CUT_SHARE, _DEEPEST_CUT_SHARE = 0.9, 0.4
_GROWTH_PER_CALM_ROUND = 0.035
_FORGET_S = 30.0

THROTTLE = layout(
    budget="f8",  # bytes a second
    rate="f8",  # the budget, or less while throttled
    period_s="f8",
    wants_more="?",
    # The round in progress
    round_s="f8",
    delivered_bytes="i8",
    heard_s="f8",
    least_rtt_s="f8",
    # The link while it is not full
    base_rtt_s="f8",
    last_rtt_s="f8",
    jitter_s="f8",
    calm_rounds="i8",
    suspect_rounds="i8",
    # The latest time that it was
    full_s="f8",
    capacity="f8",
    longest_queue_s="f8",
    drained_by_s="f8",
)


@inline
def start(viewer: Record, bytes_per_s: int, period_s: float) -> None:
    throttle = viewer.throttle
    throttle.budget, throttle.period_s = bytes_per_s, period_s
    throttle.base_rtt_s = throttle.least_rtt_s = math.inf
    _set_rate(viewer, throttle.budget)
    viewer.credit = viewer.repair_credit = viewer.burst


@inline
def is_throttled(viewer: Record) -> bool:
    return bool(viewer.throttle.rate < viewer.throttle.budget)


@inline
def spare(viewer: Record, cost: int) -> bool:
    """Say whether the link has room for bytes that can be done without, and if so take it."""
    if is_throttled(viewer):
        if viewer.credit - cost < viewer.burst // 2:
            viewer.throttle.wants_more = True
            return False
        viewer.credit -= cost
    return True


@helper
def note_round_trip(viewer: Record, rtt_s: float, backlog_s: float, now_s: float) -> None:
    """`backlog_s` is the age of the oldest parcel that the client still lacks."""
    throttle = viewer.throttle
    if not viewer.rtt_samples:
        throttle.base_rtt_s = rtt_s
    elif not is_throttled(viewer):
        change_s = min(abs(rtt_s - throttle.last_rtt_s), _SILENCE_S)
        throttle.jitter_s += (change_s - throttle.jitter_s) / min(viewer.rtt_samples + 4, 32)
    throttle.last_rtt_s, throttle.least_rtt_s = rtt_s, min(throttle.least_rtt_s, rtt_s)
    throttle.wants_more |= viewer.granted < viewer.radius
    was_silent, throttle.heard_s = now_s - throttle.heard_s > _SILENCE_S, now_s
    if was_silent:
        throttle.suspect_rounds = 0
    elif now_s - throttle.round_s < _ROUND_S:
        return
    else:
        _end_round(viewer, backlog_s, now_s)
    throttle.round_s, throttle.least_rtt_s, throttle.wants_more = now_s, math.inf, False
    throttle.delivered_bytes = 0


@inline
def _end_round(viewer: Record, backlog_s: float, now_s: float) -> None:
    throttle = viewer.throttle
    queue_s = throttle.least_rtt_s - throttle.base_rtt_s
    limit_s = _QUEUE_S + _JITTERS * throttle.jitter_s
    is_behind = backlog_s - throttle.least_rtt_s > _BACKLOG_S
    throttle.suspect_rounds = (throttle.suspect_rounds + 1) * (queue_s > limit_s or is_behind)
    # A first sign may be chance. On a link that has been full it is believed.
    doubt = 0 if is_throttled(viewer) else 2 * is_behind + (queue_s < 2 * limit_s)
    if throttle.suspect_rounds > doubt:
        _back_off(viewer, max(queue_s, limit_s), is_behind, now_s)
    elif not throttle.suspect_rounds:
        throttle.longest_queue_s = 0.0
        # The base rises slowly, or a queue that crept up would pass for distance.
        throttle.base_rtt_s += queue_s / (2 if queue_s < 0 else 128)
        is_calm = queue_s < _QUEUE_S / 2 and backlog_s - throttle.least_rtt_s < _BACKLOG_S / 4
        throttle.calm_rounds = (throttle.calm_rounds + 1) * (is_calm and throttle.wants_more)
        growth = 1 + _GROWTH_PER_CALM_ROUND * throttle.calm_rounds
        is_forgotten = now_s - throttle.full_s > _FORGET_S
        _set_rate(viewer, throttle.budget if is_forgotten else throttle.rate * growth)


@inline
def _back_off(viewer: Record, queue_s: float, is_behind: bool, now_s: float) -> None:
    throttle = viewer.throttle
    throttle.full_s, throttle.calm_rounds = now_s, 0
    delivery_rate = throttle.delivered_bytes / (now_s - throttle.round_s)
    if queue_s > 1.2 * throttle.longest_queue_s:
        throttle.longest_queue_s, throttle.capacity = queue_s, delivery_rate
        throttle.drained_by_s = now_s + 1 + 3 * queue_s
    throttle.capacity = max(throttle.capacity, delivery_rate)
    if now_s < throttle.drained_by_s or is_behind:
        share = _CUT_SHARE - (queue_s + is_behind * _BACKLOG_S) / 2
        _set_rate(viewer, throttle.capacity * max(share, _DEEPEST_CUT_SHARE))
    else:  # A queue would have drained by now, so the route has grown longer.
        throttle.base_rtt_s = throttle.least_rtt_s
        _set_rate(viewer, throttle.budget)


@helper
def _set_rate(viewer: Record, bytes_per_s: float) -> None:
    throttle = viewer.throttle
    throttle.rate = min(max(bytes_per_s, MIN_BYTES_PER_S), throttle.budget)
    viewer.allowance = round(throttle.rate * throttle.period_s)
    burst = max(throttle.rate * BURST_S, MIN_BURST_BYTES)
    if is_throttled(viewer):
        burst = max(throttle.rate * _THROTTLED_BURST_S, 2 * viewer.allowance)
    viewer.burst = min(burst, MAX_BURST_BYTES)
