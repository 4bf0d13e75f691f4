"""Spawn points, drawn from a scenario's areas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hordegrid.server.scenario.model import Area, Group, Scenario
from hordegrid.server.state.map_areas import MapArea
from hordegrid.spatial.jit import Column
from hordegrid.spatial.maps.objects import MapObject, objects_called

# Random streams. Each is the first of the numbers that seed a generator.
CAMPS_DRAW, POPULATION_DRAW, WAVE_DRAW, PLAYER_DRAW, GAME_DRAW, DOOR_DRAW, TRAVEL_DRAW = range(7)

_WHOLE_WORLD = Area(shape="world")
_REDRAWS, _REDRAWS_ON_A_MAP = 16, 64
_SORT_CELL_M = 16


@dataclass(frozen=True)
class SpawnGroup:
    kinds: Column
    xy: Column  # metres


class Placement:
    """Every draw depends only on the scenario's seed and on the numbers that name its stream."""

    def __init__(
        self, scenario: Scenario, walls: Column | None = None, objects: Sequence[MapObject] = ()
    ) -> None:
        """Without the map's `objects`, an area from the map is the whole world."""
        self._scenario, self._walls = scenario, walls
        self._size = np.array([scenario.world.width, scenario.world.height])
        self._camps = {
            name: self._uniform(area, area.camps, self.random(CAMPS_DRAW, number))
            for number, (name, area) in enumerate(scenario.areas.items())
        }
        self.stands_still = np.zeros(len(scenario.kind_names), np.bool_)
        """By kind. Those that do are given rows apart from the rest, so that their chunks sleep."""
        self._objects, self._map_areas = objects, dict[str, MapArea]()
        for name in scenario.map_areas():
            self._map_area(name)

    def has_area(self, name: str) -> bool:
        return name in self._scenario.areas or self._map_area(name) is not None

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._scenario.seed, *stream])

    def points(self, area_name: str | None, count: int, random: np.random.Generator) -> Column:
        """Return (count, 2) points of an area, or of the world. None lies outside the world."""
        xy = self._draw(area_name, count, random)
        for _ in range(_REDRAWS if self._walls is None else _REDRAWS_ON_A_MAP):
            outside = np.flatnonzero(self._is_invalid(xy))
            if not len(outside):
                break
            xy[outside] = self._draw(area_name, len(outside), random)
        return np.asarray(np.clip(xy, 0, self._size))

    def spawn_group(self, group: Group, random: np.random.Generator) -> SpawnGroup:
        """Return a group's monsters, neighbours side by side so that their rows are too."""
        names = list(self._scenario.kinds)
        usual = [name for name in names if self._scenario.kinds[name].targetable] or names
        kinds = group.kinds or self._scenario.monsters.kinds or dict.fromkeys(usual, 1 / len(usual))
        xy = self.group_points(group, random)
        numbers = [names.index(name) for name in kinds]
        kind = np.repeat(numbers, _apportion(group.count, list(kinds.values())))
        column, row = (xy // _SORT_CELL_M).T
        kind, xy = random.permutation(kind), xy[np.lexsort((column, row))]
        order = np.argsort(self.stands_still[kind], kind="stable")
        return SpawnGroup(kind[order], xy[order])

    def group_points(self, group: Group, random: np.random.Generator) -> Column:
        """Return a point for each of a group, area by area."""
        areas = group.areas or self._scenario.monsters.areas
        names: list[str | None] = [*areas] if areas else [None]
        counts = _apportion(group.count, list(areas.values()) if areas else [1.0])
        return np.concatenate(
            [self.points(a, n, random) for a, n in zip(names, counts, strict=True)]
        )

    def _is_invalid(self, xy: Column) -> Column:
        """Say which points lie outside the world, or in a wall."""
        is_invalid = np.asarray(((xy < 0) | (xy >= self._size)).any(axis=1))
        if self._walls is not None and self._scenario.map:
            column, line = (xy // self._scenario.map.tile_size).astype(np.int64).T
            is_invalid |= self._walls.take(line * self._walls.shape[1] + column, mode="clip")
        return is_invalid

    def _draw(self, area_name: str | None, count: int, random: np.random.Generator) -> Column:
        if area_name is None or not self.has_area(area_name):
            return self._uniform(_WHOLE_WORLD, count, random)
        if area_name not in self._scenario.areas:
            return self._map_areas[area_name].points(count, random)
        area, camps = self._scenario.areas[area_name], self._camps[area_name]
        if not area.camps:
            return self._uniform(area, count, random)
        centres: Column = camps[random.integers(len(camps), size=count)]
        return centres + random.normal(0, area.camp_sigma, (count, 2))

    def _map_area(self, name: str) -> MapArea | None:
        settings = self._scenario.map
        if (
            settings
            and name not in self._map_areas
            and (found := objects_called(name, self._objects))
        ):
            self._map_areas[name] = MapArea(found, settings.tile_size)
        return self._map_areas.get(name)

    def _uniform(self, area: Area, count: int, random: np.random.Generator) -> Column:
        centre = self._size / 2 if area.centre is None else np.array(area.centre)
        size = self._size if area.size is None else np.array([area.size, area.size])
        if area.shape != "disc":
            return np.asarray(centre + (random.random((count, 2)) - 0.5) * size)
        angle, reach = random.random(count) * 2 * np.pi, np.sqrt(random.random(count)) / 2
        return np.asarray(
            centre + np.stack([np.cos(angle), np.sin(angle)], 1) * reach[:, None] * size
        )


def _apportion(count: int, shares: list[float]) -> list[int]:
    """Split a count into whole numbers that add up to it."""
    ends = np.rint(np.cumsum(shares) / sum(shares) * count).astype(int)
    return list(np.diff(ends, prepend=0))
