"""Client-side prediction: where a client's own player is now, in a world with or without walls.

It starts from the last state that the server sent, and replays the inputs that the server had not
yet applied. Every broadcast resets that start, so a misprediction lasts only until the next.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from hordegrid.netcode.replication.receive.extrapolation import SNAP_DISTANCE_UNITS
from hordegrid.netcode.replication.receive.replica import BASELINE, INPUT_HISTORY
from hordegrid.netcode.replication.wire import movement
from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.netcode.replication.wire.inputs import SPEED_STEPS
from hordegrid.netcode.terrain.sliding import WallPatch, slide
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Record, Records, helper, inline, int64, kernel, records

NO_WALLS = WallPatch(np.zeros((0, 0), np.bool_), 1, 0, 0)
"""Stands for a world without a map, where only the world's edge stops a player."""
_CORRECTION_S = 0.1
_MAX_CORRECTION_UNITS_PER_S = 12 * UNITS_PER_M
_LONGEST_FRAME_S = 0.2
"""A position that is read less often than this is not being drawn, and needs no smoothing."""


class WallSource(Protocol):
    def walls_around(self, peer: int, x: int, y: int, distance: float) -> WallPatch:
        """Return the walls that a peer holds within a distance of a point, all in units."""


class Predictor(NamedTuple):
    geometry: Geometry
    dashes: Records  # of movement.DASH
    scratch: Records  # the baseline being stepped, and one that is all zeros


def new_predictor(geometry: Geometry, dashes: Records) -> Predictor:
    return Predictor(geometry, dashes, records(2, BASELINE))


@kernel
def reach(predictor: Predictor, states: Records, peer: int) -> float:
    """Return how far from its view's centre a peer's unapplied inputs could take its player."""
    state = states[peer]
    period = predictor.geometry.period_ticks
    if not state.has_notices:
        ticks = min(max(state.inputs_made * period - state.input_ticks, 0), INPUT_HISTORY * period)
        return float(ticks * (abs(state.speed) / SPEED_STEPS + 1))
    baseline, status = state.baseline, state.baseline.status
    ticks = max(state.inputs_made * period - baseline.input_ticks, 0) + 2 * period
    speed = max(abs(status.push_vx), abs(status.push_vy), abs(baseline.speed) / SPEED_STEPS)
    for scale in status.scales:
        speed = max(speed, baseline.speed / SPEED_STEPS * scale / movement.FULL_SPEED)
    for number in range(len(predictor.dashes)):
        dash = predictor.dashes[number]
        speed = max(speed, dash.distance / max(dash.steps, 1))
    lag = max(abs(baseline.x - state.view_x), abs(baseline.y - state.view_y))
    return float(min(ticks, INPUT_HISTORY * period) * (speed + 1) + min(lag, SNAP_DISTANCE_UNITS))


@kernel
def predict(
    predictor: Predictor, walls: WallPatch, states: Records, peer: int, now_s: float
) -> tuple[float, float]:
    """Return the position to show, in units. With movement notices, corrections are smoothed."""
    state = states[peer]
    x, y = replay_newest(predictor, walls, state, now_s)
    if not state.has_notices:
        return x, y
    elapsed_s = max(now_s - state.shown_s, 0.0)
    dx, dy = state.correction_x, state.correction_y
    if state.shown_baseline.tick != state.baseline.tick and elapsed_s < _LONGEST_FRAME_S:
        predictor.scratch[0] = state.shown_baseline
        old_x, old_y = _replay(predictor, walls, state, now_s)
        dx, dy = dx + old_x - x, dy + old_y - y
    length = math.hypot(dx, dy)
    mended = min(
        length * -math.expm1(-elapsed_s / _CORRECTION_S), _MAX_CORRECTION_UNITS_PER_S * elapsed_s
    )
    is_smoothed = 1 < length <= SNAP_DISTANCE_UNITS and elapsed_s < _LONGEST_FRAME_S
    share = 1 - mended / length if is_smoothed else 0.0
    state.correction_x, state.correction_y = dx * share, dy * share
    state.shown_baseline, state.shown_s = state.baseline, now_s
    return x + dx * share, y + dy * share


@kernel
def predict_all(
    predictor: Predictor, walls: WallPatch, states: Records, now_s: float, positions_m: Column
) -> None:
    """Fill in [peer, axis]. A peer that has had no state packet gets NaN."""
    for peer in range(len(states)):
        x = y = math.nan
        if states[peer].packets_end:
            x, y = replay_newest(predictor, walls, states[peer], now_s)
        positions_m[peer, 0], positions_m[peer, 1] = x / UNITS_PER_M, y / UNITS_PER_M


@inline
def replay_newest(
    predictor: Predictor, walls: WallPatch, state: Record, now_s: float
) -> tuple[float, float]:
    """Return the predicted position itself, with no smoothing."""
    if state.has_notices:
        predictor.scratch[0] = state.baseline
    else:
        predictor.scratch[0] = predictor.scratch[1]
        start = predictor.scratch[0]
        start.x, start.y = state.view_x, state.view_y
        start.input_ticks, start.speed = state.input_ticks, state.speed
    return _replay(predictor, walls, state, now_s)


@helper
def _replay(
    predictor: Predictor, walls: WallPatch, state: Record, now_s: float
) -> tuple[float, float]:
    """Step the scratch baseline as the server will. The newest input lasts the period after it."""
    geometry, start = predictor.geometry, predictor.scratch[0]
    period, x, y = geometry.period_ticks, float(start.x), float(start.y)
    ticks_to_come = min(max((state.ack_at_s - now_s) * geometry.tick_rate, 0.0), period)
    now_step = state.inputs_made * period - ticks_to_come
    first = max(start.input_ticks, (state.inputs_made - INPUT_HISTORY) * period)
    for step in range(first, math.ceil(now_step)):
        packed, tick = state.inputs[step // period % INPUT_HISTORY], step - start.input_ticks + 1
        if step % period == 0:
            movement.start_attack(start.movement, start.status, predictor.dashes, packed, tick)
        dx, dy = movement.velocity_at(start.movement, start.status, packed, start.speed, tick)
        movement.count_steps(start.movement, start.status, 1, tick)
        if len(walls.blocked):
            from_x, from_y = int64(x) - walls.left, int64(y) - walls.top
            dx, dy = slide(walls.blocked, walls.tile, from_x, from_y, dx, dy)
        share = min(now_step - step, 1.0)
        x = min(max(x + dx * share, geometry.origin_x), geometry.last_x)
        y = min(max(y + dy * share, geometry.origin_y), geometry.last_y)
    return x, y
