"""Client-side prediction, against a slow reference that moves one tick at a time."""

import math
from fractions import Fraction

import numpy as np
import pytest

from hordegrid.netcode.replication.receive.prediction import (
    NO_WALLS,
    new_predictor,
    predict,
    predict_all,
    reach,
)
from hordegrid.netcode.replication.receive.replica import INPUT_HISTORY, STATE
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.netcode.replication.wire.inputs import pack_move
from hordegrid.netcode.replication.wire.movement import DASH
from hordegrid.netcode.terrain.sliding import WallPatch
from hordegrid.spatial.jit import records

TICK_RATE, PERIOD = 64, 3  # a power of two keeps the times exact
GEOMETRY = Grid(24, 24).geometry(TICK_RATE, PERIOD)
PREDICTOR = new_predictor(GEOMETRY, np.zeros(0, DASH))
TILE = 1024
NOW_S = 100.0


def random_player(random, x, y):
    """Return a replica's state, and every input that its client has made."""
    states = records(1, STATE)
    state = states[0]
    directions = random.normal(size=(20, 2)).repeat(5, axis=0)[: random.integers(1, 100)]
    inputs = [pack_move(*direction) for direction in directions.tolist()]
    for number, packed in enumerate(inputs):
        state["inputs"][number % INPUT_HISTORY] = packed
    state["inputs_made"] = len(inputs)
    state["input_ticks"] = random.integers((len(inputs) - 1) * PERIOD + 1)
    state["ack_at_s"] = NOW_S + random.integers(-4, 4 * PERIOD + 4) / 4 / TICK_RATE
    state["view_x"], state["view_y"], state["speed"] = x, y, random.integers(500, 5000)
    state["packets_end"] = 1
    return states, inputs


def unapplied_moves(state, inputs):
    """Yield each unapplied tick's velocity, and the share of that tick that has passed."""
    now_tick = len(inputs) * PERIOD - np.clip((state["ack_at_s"] - NOW_S) * TICK_RATE, 0, PERIOD)
    for tick in range(state["input_ticks"], math.ceil(now_tick)):
        if tick // PERIOD >= len(inputs) - INPUT_HISTORY:
            stick = np.frombuffer(inputs[tick // PERIOD].to_bytes(2, "little"), np.int8).tolist()
            scale = int(state["speed"]) / (16 * max(127, math.hypot(*stick)))
            yield round(stick[0] * scale), round(stick[1] * scale), min(now_tick - tick, 1)


def is_open(walls, x, y, dx, dy):
    """Test a move shorter than a tile: where it ends, and any tile whose corner it touches."""
    x, y = x - walls.left, y - walls.top
    row, column, to_row, to_column = y // TILE, x // TILE, (y + dy) // TILE, (x + dx) // TILE
    tiles = [(to_row, to_column)]
    if row != to_row and column != to_column:
        column_share = Fraction(max(column, to_column) * TILE - x, dx)
        row_share = Fraction(max(row, to_row) * TILE - y, dy)
        if column_share <= row_share:
            tiles.append((row, to_column))
        if row_share <= column_share:
            tiles.append((to_row, column))
    return not any(walls.blocked[tile] for tile in tiles)


def random_walls(random):
    """Return a walled-in patch away from the origin, and an open point in it."""
    blocked = np.pad(random.random((20, 20)) < 0.3, 1, constant_values=True)
    walls = WallPatch(blocked, TILE, 2 * TILE, -TILE)
    row, column = random.choice(np.argwhere(~blocked)).tolist()
    x, y = random.integers(TILE, size=2).tolist()
    return walls, walls.left + column * TILE + x, walls.top + row * TILE + y


def test_without_walls_a_player_follows_its_inputs_and_stops_at_the_worlds_edge():
    random, stopped = np.random.default_rng(0), 0
    for _ in range(300):
        x, y = random.integers(GEOMETRY.last_x, size=2).tolist()
        states, inputs = random_player(random, x, y)
        for vx, vy, share in unapplied_moves(states[0], inputs):
            x = min(max(x + vx * share, 0), GEOMETRY.last_x)
            y = min(max(y + vy * share, 0), GEOMETRY.last_y)
        assert predict(PREDICTOR, NO_WALLS, states, 0, NOW_S) == (x, y)
        stopped += x in (0, GEOMETRY.last_x)
    assert stopped > 10


def test_among_walls_a_player_slides_along_them():
    random, slides = np.random.default_rng(1), 0
    for _ in range(300):
        walls, x, y = random_walls(random)
        states, inputs = random_player(random, x, y)
        for vx, vy, share in unapplied_moves(states[0], inputs):
            along_axes = [(vx, 0), (0, vy)] if abs(vx) >= abs(vy) else [(0, vy), (vx, 0)]
            moves = [(vx, vy), *along_axes, (0, 0)]
            dx, dy = next(move for move in moves if is_open(walls, x, y, *move))
            x, y = x + dx * share, y + dy * share
            slides += (dx, dy) != (vx, vy)
        assert predict(PREDICTOR, walls, states, 0, NOW_S) == (x, y)
    assert slides > 1000


def test_the_walls_in_range_reach_as_far_as_the_inputs_can():
    random = np.random.default_rng(2)
    for _ in range(300):
        states, inputs = random_player(random, 5000, 7000)
        distance = reach(PREDICTOR, states, 0)
        travelled = sum(math.hypot(vx, vy) for vx, vy, _ in unapplied_moves(states[0], inputs))
        assert distance >= travelled


def test_all_peers_are_predicted_in_metres_once_they_have_a_state_packet():
    random = np.random.default_rng(3)
    states = records(3, STATE)
    for peer in (0, 2):
        states[peer] = random_player(random, 9000, 12_000)[0][0]
    positions_m = np.zeros((3, 2))
    predict_all(PREDICTOR, NO_WALLS, states, NOW_S, positions_m)
    assert np.isnan(positions_m[1]).all()
    for peer in (0, 2):
        expected = predict(PREDICTOR, NO_WALLS, states, peer, NOW_S)
        assert positions_m[peer] * 1024 == pytest.approx(expected)
