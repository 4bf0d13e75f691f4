"""Pathfinding for bots. Each uses only the terrain that its own connection has streamed.

A bot's goal is where the default AI's straight run would end, or else the nearest reachable tile.
It does not choose a new heading until it arrives.
"""

import math
from typing import NamedTuple

import numpy as np

from hordegrid.client_sim.client.core import ClientCore
from hordegrid.netcode.replication.receive.prediction import Predictor, replay_newest
from hordegrid.netcode.replication.wire.inputs import FULL_STICK, MOVE_MASK, SPEED_STEPS, move_bits
from hordegrid.netcode.terrain.sliding import WallPatch
from hordegrid.spatial.jit import Column, Record, Records, helper, inline, kernel, layout, records
from hordegrid.spatial.paths.sight import is_line_open

PATCH_TILES = 64
"""The side of the square around a bot that it searches."""
GIVE_UP_AFTER_S = 20.0
_RECENTRE_TILES = 8
_UNVISITED = -1
_ROUTE = layout(
    left="i8",  # of its patch of walls, in tiles
    top="i8",
    turns="i8",  # the bot's count of turns when the goal was set
    inputs_made="i8",  # when it last steered
    goal_x="i8",
    goal_y="i8",
    next_x="i8",  # the next waypoint
    next_y="i8",
)


class _Navigation(NamedTuple):
    tile: int
    routes: Records
    walls: Column  # [bot, y, x]
    came_from: Column
    frontier: Column


class BotNavigator:
    def __init__(self, core: ClientCore) -> None:
        self._core, count = core, len(core.peers)
        self._navigation = _Navigation(
            tile=1,
            routes=records(count, _ROUTE),
            walls=np.zeros((count, PATCH_TILES, PATCH_TILES), np.bool_),
            came_from=np.zeros(PATCH_TILES**2, np.int32),
            frontier=np.zeros(PATCH_TILES**2, np.int32),
        )

    def steer(self, bots: Records, now_s: float) -> None:
        """Call this after `default_ai.play`, whose moves it corrects."""
        replicas, terrain = self._core.replicas, self._core.terrain
        navigation = self._navigation._replace(tile=terrain.layout.tile)
        left = replicas.states["view_x"] // navigation.tile - PATCH_TILES // 2
        top = replicas.states["view_y"] // navigation.tile - PATCH_TILES // 2
        drift = np.maximum(
            abs(left - navigation.routes["left"]), abs(top - navigation.routes["top"])
        )
        is_due = bots["is_playing"] & (terrain.has_changed | (drift > _RECENTRE_TILES))
        for peer in np.flatnonzero(is_due).tolist():
            x, y = int(left[peer]), int(top[peer])
            navigation.routes["left"][peer], navigation.routes["top"][peer] = x, y
            navigation.walls[peer], terrain.has_changed[peer] = True, False
            terrain.read(peer, "blocked", x, y, navigation.walls[peer])
        _steer_all(
            navigation, replicas.predictor, bots, replicas.states, replicas.next_inputs, now_s
        )


@kernel
def _steer_all(
    navigation: _Navigation,
    predictor: Predictor,
    bots: Records,
    states: Records,
    inputs: Column,
    now_s: float,
) -> None:
    for peer in range(len(bots)):
        bot, state, route, tile = bots[peer], states[peer], navigation.routes[peer], navigation.tile
        is_new = route.turns != bot.turns
        is_due = is_new or route.inputs_made != state.inputs_made
        if not (bot.is_playing and bot.steers and state.speed and is_due):
            continue
        route.inputs_made = state.inputs_made
        patch = WallPatch(navigation.walls[peer], tile, route.left * tile, route.top * tile)
        # The input that is being chosen starts where all the earlier ones end.
        at_x, at_y = replay_newest(predictor, patch, state, math.inf)
        geometry = predictor.geometry
        x, y = round(at_x), round(at_y)
        stride = state.speed * geometry.period_ticks / SPEED_STEPS
        if is_new:
            run_length = (bot.turn_at_s - now_s) * geometry.tick_rate * state.speed / SPEED_STEPS
            route.goal_x = x + round(bot.x * run_length)
            route.goal_y = y + round(bot.y * run_length)
            route.turns, bot.turn_at_s = bot.turns, now_s + GIVE_UP_AFTER_S
        has_arrived = math.hypot(route.next_x - x, route.next_y - y) <= stride
        if is_new or has_arrived or not _has_line_of_sight(patch, x, y, route.next_x, route.next_y):
            _choose_waypoint(navigation, patch, route, x, y)
        dx, dy = route.next_x - x, route.next_y - y
        if math.hypot(route.goal_x - x, route.goal_y - y) <= stride:
            bot.turn_at_s = now_s
        scale = FULL_STICK / max(math.hypot(dx, dy), stride)
        inputs[peer] = inputs[peer] & ~MOVE_MASK | move_bits(round(dx * scale), round(dy * scale))


@inline
def _has_line_of_sight(patch: WallPatch, x: int, y: int, to_x: int, to_y: int) -> bool:
    left, top = patch.left, patch.top
    return is_line_open(patch.blocked, patch.tile, x - left, y - top, to_x - left, to_y - top)


@helper
def _choose_waypoint(
    navigation: _Navigation, patch: WallPatch, route: Record, x: int, y: int
) -> None:
    """Choose the furthest point in sight on the path to the goal. An unreachable goal moves."""
    route.next_x, route.next_y = route.goal_x, route.goal_y
    if _has_line_of_sight(patch, x, y, route.goal_x, route.goal_y):
        return
    column, row = (x - patch.left) // patch.tile, (y - patch.top) // patch.tile
    if not (0 <= column < PATCH_TILES and 0 <= row < PATCH_TILES):
        route.goal_x, route.goal_y = route.next_x, route.next_y = x, y
        return
    start = row * PATCH_TILES + column
    goal = (route.goal_x - patch.left) // patch.tile, (route.goal_y - patch.top) // patch.tile
    at = breadth_first_search(patch.blocked, navigation.came_from, navigation.frontier, start, goal)
    route.goal_x, route.goal_y = route.next_x, route.next_y = _centre_of(patch, at)
    while at != start and not _has_line_of_sight(patch, x, y, route.next_x, route.next_y):
        at = navigation.came_from[at]
        route.next_x, route.next_y = _centre_of(patch, at)


@kernel
def breadth_first_search(
    walls: Column, came_from: Column, frontier: Column, start: int, goal: tuple[int, int]
) -> int:
    """Return the flat index of the goal, or else of the nearest reachable tile."""
    for index in range(len(came_from)):
        came_from[index] = _UNVISITED
    came_from[start], frontier[0] = start, start
    head, tail, best, best_squared = 0, 1, start, 1 << 62
    while head < tail and best_squared:
        at = frontier[head]
        head += 1
        row, column = divmod(at, PATCH_TILES)
        if (column - goal[0]) ** 2 + (row - goal[1]) ** 2 < best_squared:
            best, best_squared = at, (column - goal[0]) ** 2 + (row - goal[1]) ** 2
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            x, y = column + dx, row + dy
            is_open = 0 <= x < PATCH_TILES and 0 <= y < PATCH_TILES and not walls[y, x]
            if is_open and came_from[y * PATCH_TILES + x] == _UNVISITED:
                came_from[y * PATCH_TILES + x], frontier[tail] = at, y * PATCH_TILES + x
                tail += 1
    return best


@inline
def _centre_of(patch: WallPatch, at: int) -> tuple[int, int]:
    (row, column), tile = divmod(at, PATCH_TILES), patch.tile
    return patch.left + column * tile + tile // 2, patch.top + row * tile + tile // 2
