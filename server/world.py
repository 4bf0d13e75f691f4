"""The simulation. It needs no network: the same seed and inputs give the same world."""

import numpy as np

from hordegrid.netcode.replication import wire
from hordegrid.netcode.replication.publisher import NO_ENTITY
from hordegrid.server import lifecycle, monsters, players
from hordegrid.server.entities import MAX_ROWS, PLAYER_KIND, new_entities
from hordegrid.server.lifecycle import BIRTH
from hordegrid.server.phases import Phases
from hordegrid.server.placement import Placement
from hordegrid.server.rules import rules_of
from hordegrid.server.scenario import Scenario
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid_hash import GridHash
from hordegrid.spatial.jit import Column, Records, records

# What each random draw of the placement is for
_POPULATION, _WAVE, _PLAYER = 1, 2, 3


class World:
    def __init__(
        self,
        scenario: Scenario,
        *,
        max_players: int = 4096,
        holds_waves: bool = False,
        tick: int = 0,
    ) -> None:
        self.scenario = scenario
        self.rules = rules_of(scenario)
        self.grid = GridHash(scenario.world.width, scenario.world.height)
        self.phases = Phases()
        expected = scenario.monsters.count + sum(wave.count for wave in scenario.waves)
        self.entities = new_entities(
            min(expected + max_players + 1, MAX_ROWS), len(self.rules.defaults)
        )
        self.entities.counts["tick"] = tick
        self.departures = self.entities.leaving[:0]
        """Those who left in the last tick."""
        self.moved = 0
        self._chasing = [0] * self.rules.decision_ticks
        self._players = records(max_players, players.PLAYER)
        self._players["id"] = NO_ENTITY
        self._slots_used = 0
        self._births: list[Records] = []
        self._leavers: list[Column] = []
        self._placement = place = Placement(scenario)
        # Drawn now, so that a wave's tick only has to copy them in.
        self._waves = [
            (scenario.ticks(wave.at), place.arrivals(wave, place.random(_WAVE, number)))
            for number, wave in enumerate(scenario.waves)
        ]
        self._waves.sort(key=lambda wave: wave[0])
        self._waves_from_tick = None if holds_waves else tick

        first = place.arrivals(scenario.monsters, place.random(_POPULATION))
        self.spawn(first.kinds, first.xy)
        self.despawn(np.zeros(0, np.int64))
        self._change_hands()
        self._index()

    @property
    def tick(self) -> int:
        return int(self.entities.counts["tick"][0])

    @property
    def rows(self) -> int:
        return int(self.entities.counts["rows"][0])

    @property
    def monsters(self) -> int:
        return int(self.entities.counts["monsters"][0])

    @property
    def chasing(self) -> int:
        return sum(self._chasing)

    @property
    def players(self) -> Records:
        return self._players[: self._slots_used]

    def step(self) -> None:
        """Advance one tick."""
        self.entities.counts["tick"] += 1
        self.phases.run("decide", self._decide)
        self.phases.run("move", self._move)
        self.phases.run("spawn", self._change_hands)
        self.phases.run("index", self._index)

    def spawn(self, kinds: Column, xy: Column) -> Column:
        """Return the ids of entities that will appear at the end of the tick."""
        counts = self.entities.counts[0]
        needed = counts["rows"] + max(len(xy) - counts["free"], 0)
        if needed > MAX_ROWS:
            raise ValueError(f"a world holds at most {MAX_ROWS:,} entities")
        if needed > len(self.entities.id):
            capacity = min(needed * 3 // 2, MAX_ROWS)
            self.entities = new_entities(capacity, len(self.rules.defaults), self.entities)
        ids, births = np.empty(len(xy), np.int64), records(len(xy), BIRTH)
        lifecycle.reserve_ids(self.entities, ids)
        births["id"], births["kind"] = ids, kinds
        births["x"], births["y"] = np.rint(xy * UNITS_PER_M).T
        self._births.append(births)
        return ids

    def despawn(self, ids: Column) -> None:
        """Have entities removed at the end of the tick. Ids that are gone are ignored."""
        self._leavers.append(np.array(ids, np.int64))

    def add_player(self, slot: int) -> int:
        random = self._placement.random(_PLAYER, self.tick, slot)
        xy = self._placement.points(self.scenario.players.area, 1, random)
        player = int(self.spawn(np.array([PLAYER_KIND]), xy)[0])
        self._players[slot] = (player, 0, 0)
        self._slots_used = max(self._slots_used, slot + 1)
        return player

    def remove_player(self, slot: int) -> None:
        self.despawn(self._players["id"][slot : slot + 1])
        self._players["id"][slot] = NO_ENTITY

    def start_waves(self) -> None:
        """Start the clock of the scenario's waves, if the world was told to hold them."""
        if self._waves_from_tick is None:
            self._waves_from_tick = self.tick

    def _decide(self) -> None:
        monsters.notice_players(self.rules, self.entities, self.grid.index, self.players)
        self._chasing[self.tick % len(self._chasing)] = monsters.decide(self.rules, self.entities)

    def _move(self) -> None:
        players.move_players(self.rules, self.entities, self.players)
        self.moved = monsters.walk(self.rules, self.entities)
        lifecycle.strike_at_random(self.rules, self.entities)

    def _change_hands(self) -> None:
        """The one point in a tick where entities come and go."""
        while self._waves and self._is_wave_due(self._waves[0][0]):
            wave = self._waves.pop(0)[1]
            self.spawn(wave.kinds, wave.xy)
        for births in self._births:
            lifecycle.bear(self.rules, self.entities, births)
        for ids in self._leavers:
            lifecycle.mark_all_leaving(self.entities, ids, wire.DESPAWNED)
        self.departures = self.entities.leaving[: self.entities.counts["leaving"][0]]
        heirs = records(len(self.departures), BIRTH)
        self._births = [heirs[: lifecycle.bury(self.rules, self.entities, heirs)]]
        self._leavers = []

    def _is_wave_due(self, after_ticks: int) -> bool:
        return (
            self._waves_from_tick is not None and self.tick >= self._waves_from_tick + after_ticks
        )

    def _index(self) -> None:
        entities, rows = self.entities, self.rows
        self.grid.rebuild_units(entities.x[:rows], entities.y[:rows], entities.id[:rows])
