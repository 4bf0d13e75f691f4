"""Collision with walls: a move slides along them, and an entity inside one is pushed out."""

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.terrain.sliding import slide
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import Entities, is_monster
from hordegrid.server.state.lag_compensation import reset_history
from hordegrid.server.state.lifecycle import SPAWN
from hordegrid.server.state.live_map import LiveMap
from hordegrid.server.state.population import Population
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.jit import Column, Records, helper, inline, int64, kernel, records, uint64
from hordegrid.spatial.jit.unchecked import unchecked
from hordegrid.spatial.paths.terrain import DX, DY

_INVERSE_BITS = 44
"""Enough for a multiplication to divide any position by any tile size, exactly."""
_NEARBY_TILES = 3


class Collision:
    def __init__(self, rules: WorldRules, live_map: LiveMap, population: Population) -> None:
        self.live_map = live_map
        self._rules, self._population = rules, population
        self._scratch = np.zeros(0, np.int32)
        self._slide_monsters = unchecked(_slide_monsters)
        self._place_spawns = unchecked(_place_spawns)

    def precompile(self) -> None:
        self.depenetrate()
        self._place_spawns(self._rules, records(0, SPAWN), self.live_map.fallback_tile)

    def slide_monsters(self) -> None:
        """Take from each velocity whatever would carry its monster into a wall on this tick."""
        entities = self._population.entities
        if len(self._scratch) < len(entities.id):
            self._scratch = np.zeros(len(entities.id), np.int32)
        self._slide_monsters(self._rules, entities, self._scratch)

    def place_spawns(self) -> None:
        """Move the pending spawns that lie in walls to open points nearby."""
        for batch in self._population.pending_spawns:
            self._place_spawns(self._rules, batch.spawns, self.live_map.fallback_tile)

    def depenetrate(self) -> None:
        _depenetrate(self._rules, self._population.entities, self.live_map.fallback_tile)


@kernel
def _slide_monsters(rules: WorldRules, entities: Entities, scratch: Column) -> None:
    inverse = tile_inverse(rules)
    for at in range(_list_tile_crossings(entities, inverse, scratch)):
        row = int64(scratch[at])
        x, y = int64(entities.x[row]), int64(entities.y[row])
        vx, vy = int64(entities.vx[row]), int64(entities.vy[row])
        if not is_short_move_open(rules.walls, inverse, x, y, vx, vy) and is_monster(entities, row):
            entities.vx[row], entities.vy[row] = slide(rules.walls, rules.tile, x, y, vx, vy)


@kernel
def _depenetrate(rules: WorldRules, entities: Entities, fallback_tile: int) -> None:
    inverse = tile_inverse(rules)
    for row in range(entities.counts[0].rows):
        x, y = int64(entities.x[row]), int64(entities.y[row])
        is_open = _is_open(rules.walls, _tile_of(x, inverse), _tile_of(y, inverse))
        if not is_open and entities.id[row] != NO_ENTITY:
            x, y = open_point_near(rules.walls, rules.tile, x, y, fallback_tile)
            entities.x[row], entities.y[row] = x, y
            reset_history(entities, row)
            mark_changed(entities, row)


@kernel
def _place_spawns(rules: WorldRules, spawns: Records, fallback_tile: int) -> None:
    for index in range(len(spawns)):
        spawn = spawns[index]
        x, y = int64(spawn.x), int64(spawn.y)
        spawn.x, spawn.y = open_point_near(rules.walls, rules.tile, x, y, fallback_tile)


@helper
def open_point_near(
    walls: Column, tile: int, x: int, y: int, fallback_tile: int
) -> tuple[int, int]:
    """Return the point itself if it is open. `fallback_tile` is the flat index of any open tile.

    Past the nearby tiles it looks only in eight directions, so that a huge wall stays cheap.
    """
    height, width = walls.shape
    x, y = min(max(x, 0), width * tile - 1), min(max(y, 0), height * tile - 1)
    column, line = x // tile, y // tile
    if not walls[line, column]:
        return x, y
    best, least = (x, y), int64(-1)
    for near_line in range(line - _NEARBY_TILES, line + _NEARBY_TILES + 1):
        for near_column in range(column - _NEARBY_TILES, column + _NEARBY_TILES + 1):
            if _is_open(walls, near_column, near_line):
                near_x = min(max(x, near_column * tile), near_column * tile + tile - 1)
                near_y = min(max(y, near_line * tile), near_line * tile + tile - 1)
                squared = (near_x - x) ** 2 + (near_y - y) ** 2
                if least < 0 or squared < least:
                    best, least = (near_x, near_y), squared
    if least >= 0:
        return best
    for steps in range(_NEARBY_TILES + 1, max(width, height)):
        for direction in range(8):
            dx, dy = steps * DX[direction], steps * DY[direction]
            if _is_open(walls, column + dx, line + dy):
                return x + dx * tile, y + dy * tile
    return fallback_tile % width * tile + x % tile, fallback_tile // width * tile + y % tile


@inline
def tile_inverse(rules: WorldRules) -> int:
    return (1 << _INVERSE_BITS) // rules.tile + 1


@inline
def is_short_move_open(walls: Column, inverse: int, x: int, y: int, dx: int, dy: int) -> bool:
    """Say whether a move stays in a box of at most 2 x 2 open tiles. Most do, and this is quick."""
    x0, x1 = uint64(_tile_of(x, inverse)), uint64(_tile_of(x + dx, inverse))
    y0, y1 = uint64(_tile_of(y, inverse)), uint64(_tile_of(y + dy, inverse))
    is_short = (abs(int64(x1 - x0)) | abs(int64(y1 - y0))) <= 1
    is_inside = (max(x0, x1) < uint64(walls.shape[1])) & (max(y0, y1) < uint64(walls.shape[0]))
    return is_short & is_inside and not (walls[y0, x1] | walls[y1, x0] | walls[y1, x1])


@inline
def _list_tile_crossings(entities: Entities, inverse: int, rows: Column) -> int:
    """List the rows that leave their tile on this tick, in two loops that have no branch."""
    used, count = uint64(entities.counts[0].rows), uint64(0)
    for row in range(used):
        x, y = int64(entities.x[row]), int64(entities.y[row])
        across = x * inverse ^ (x + entities.vx[row]) * inverse
        down = y * inverse ^ (y + entities.vy[row]) * inverse
        rows[row] = (across | down) >> _INVERSE_BITS != 0
    for row in range(used):
        leaves, rows[count] = uint64(rows[row]), row
        count += leaves
    return int64(count)


@inline
def _tile_of(position: int, inverse: int) -> int:
    return position * inverse >> _INVERSE_BITS


@inline
def _is_open(walls: Column, column: int, line: int) -> bool:
    is_inside = uint64(line) < uint64(walls.shape[0]) and uint64(column) < uint64(walls.shape[1])
    return is_inside and not walls[uint64(line), uint64(column)]
