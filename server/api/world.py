"""`World`: the simulation as a library, and all that a game's code is handed."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.common.scripts import ScriptError, plain
from hordegrid.server.api.columns import ColumnViews
from hordegrid.server.api.combat_calls import CombatCalls
from hordegrid.server.api.edits import Edits
from hordegrid.server.api.game import Game, load_game
from hordegrid.server.api.game_runner import GameRunner
from hordegrid.server.api.jobs import Jobs
from hordegrid.server.api.player_calls import PlayerCalls
from hordegrid.server.api.queries import Queries
from hordegrid.server.api.team_calls import TeamCalls
from hordegrid.server.api.unspawned import Unspawned
from hordegrid.server.scenario.loader import load_scenario
from hordegrid.server.scenario.map_data import area_names
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.schedule import Schedule
from hordegrid.server.simulation import RULES_VERSION, Simulation
from hordegrid.server.snapshot import save
from hordegrid.server.snapshot.restore import restore
from hordegrid.server.snapshot.starting_map import starting_map
from hordegrid.server.state import arguments, teams
from hordegrid.server.state.entities import KIND
from hordegrid.server.state.lag_compensation import reset_histories
from hordegrid.server.state.placement import GAME_DRAW
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.jit import Column
from hordegrid.spatial.maps import MapObject

_NO_MAP = "this world has no map: give its scenario a [map], or use --map"


class World(Queries, CombatCalls, TeamCalls, PlayerCalls):
    """The same scenario, game and inputs give the same world, bit for bit.

    Lengths are metres, except in `columns`. Spawns and removals take effect at the end of a tick.
    """

    _is_replay = False

    def __init__(
        self,
        scenario: Scenario | str | Path = "battlefield",
        *,
        game: Game | None = None,
        max_players: int = 4096,
        snapshot: str | Path | save.Snapshot | None = None,
        rules_version: int = RULES_VERSION,
        threads: int = 1,
    ) -> None:
        """`game` stands in for the scenario's module. `snapshot` resumes a saved world.

        An earlier `rules_version` gives the world that an earlier release gave. Any number of
        `threads` gives the same world.
        """
        self.scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
        game = game or load_game(self.scenario.module)
        saved = save.read(Path(snapshot)) if isinstance(snapshot, str | os.PathLike) else snapshot
        map_data = starting_map(self.scenario, saved)
        declarations = game.declarations
        self._sim = Simulation(
            self.scenario, declarations, max_players, map_data, rules_version, threads
        )
        self._game = GameRunner(game, self, self._sim, Jobs(are_run=not self._is_replay))
        self._schedule = Schedule(self._sim, self._game)
        self._views, self._unspawned = ColumnViews(self._sim), Unspawned(self._sim.population)
        self._edits = Edits(self._sim, self._unspawned, self._game.hit_handlers.resolve)
        self._masked_grid = GridHash(self.scenario.world.width, self.scenario.world.height)
        self._random_by_tick: dict[int, np.random.Generator] = {}
        if saved is None:
            self._sim.populate()
            self._start("start")
        else:
            restore(saved, self._sim)
            if game.handlers["resume"] and not self._is_replay:
                self._start("resume")
        self._sim.rebuild_index()

    def _start(self, event: str) -> None:
        """Leave the world exactly as one restored from its snapshot, so that it replays."""
        self._game.start(event)
        outside = self._game.outside
        try:
            outside.restore_first_jobs(*outside.pack_first_jobs()[1:])
        except ValueError as error:
            cause = error.__cause__ or error
            raise ScriptError(
                f"a tag in on_{event} must be one that msgpack holds: {cause}"
            ) from None
        self.state = save.unpack_state(save.pack_state(self.state))
        self._sim.flush_spawns()
        self._sim.depenetrate()
        reset_histories(self._sim.entities)
        self._random_by_tick = {}

    def step(self, ticks: int = 1) -> None:
        """Advance. After a GameError the world is half stepped, and refuses to go on."""
        for _ in range(ticks):
            self._check_between_steps()
            self._schedule.run_tick()

    def save(self, path: str | Path) -> None:
        """Write a snapshot of all but the players, atomically."""
        self._check_between_steps()
        if self._sim.population.after_spawns:  # A snapshot cannot hold a deferred change.
            self._views.spawn_early()
        save.check_replaceable(Path(path))
        save.write(Path(path), save.capture(self._sim))

    @property
    def state(self) -> dict[str, Any]:
        """The game's own memory. Snapshots keep it, so it must hold only what msgpack can."""
        return self._sim.game_state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._sim.game_state = state

    # Time and randomness

    @property
    def tick(self) -> int:
        return self._sim.tick

    @property
    def time_s(self) -> float:
        return self.tick / self.scenario.world.tick_rate

    def every(self, period_s: float, offset_ticks: int = 0) -> bool:
        """Return True on one tick in each period. Offsets keep periodic work off the same tick."""
        return (self.tick - offset_ticks) % max(1, self.scenario.ticks(period_s)) == 0

    @property
    def random(self) -> np.random.Generator:
        """Seeded by the scenario and the tick. A game that uses only this one replays exactly."""
        if self.tick not in self._random_by_tick:
            self._random_by_tick = {self.tick: self._sim.placement.random(GAME_DRAW, self.tick)}
        return self._random_by_tick[self.tick]

    # Reading

    @property
    def monsters(self) -> int:
        return self._sim.count("monsters")

    def kind(self, name: str) -> int:
        """Return a monster's or a projectile's number in the `kind` field. Players have -1."""
        return arguments.choice("kind", name, self.scenario.kind_names)

    # Changing

    def points_in(self, area: str, count: int) -> Column:
        """Return (count, 2) random points of one of the scenario's areas, or of the map's."""
        if not (isinstance(area, str) and self._sim.placement.has_area(area)):
            arguments.choice("area", area, area_names(self.scenario, self.map_objects))
        return self._sim.placement.points(area, count, self.random)

    def spawn(self, kind: str, xy: ArrayLike, **fields: ArrayLike) -> Column:
        """Add monsters at (n, 2) points, with any field values of their own. Return their ids."""
        points = arguments.points(xy, self.scenario)
        values = self._field_values(fields, len(points))
        number = arguments.choice("kind", kind, list(self.scenario.kinds))
        return self._sim.population.spawn(number, points, values)

    def set(self, ids: ArrayLike, **fields: ArrayLike) -> None:
        """Write fields, by one value or by one each. Any health above 0 undoes a lethal hit."""
        targets = self._known(ids)
        for number, values in self._field_values(fields, len(targets)).items():
            self._edits.set_field(number, targets, values)

    def _field_values(self, fields: dict[str, ArrayLike], count: int) -> dict[int, Column]:
        known = self._sim.fields
        settable = [field.name for field in known[KIND + 1 :]]
        numbers = (arguments.choice("field", name, settable) + KIND + 1 for name in fields)
        return {n: arguments.field_values(known[n], fields[known[n].name], count) for n in numbers}

    def despawn(self, ids: ArrayLike) -> None:
        """Remove monsters for good. A player respawns. Ids that are not alive are ignored."""
        self._sim.population.despawn(arguments.ids(ids))

    def teleport(self, ids: ArrayLike, xy: ArrayLike) -> None:
        """Move entities at once. A dead player will respawn there."""
        targets = self._known(ids)
        self._edits.teleport(targets, *self._to_units(xy, len(targets)))

    def send_to(self, ids: ArrayLike, xy: ArrayLike) -> None:
        """Give monsters a new home, one for all or one each, and have them travel there."""
        targets = self._known(ids)
        self._edits.send_to(targets, *self._to_units(xy, len(targets)))

    def is_travelling(self, ids: ArrayLike) -> Column:
        column = self._sim.horde.state.ai["is_travelling"]
        return self._unspawned.read(self._known(ids), "is_travelling", column)

    # The map

    @property
    def blocked(self) -> Column:
        """A read-only view of the walls as they stand, by tile [y, x]."""
        if self._sim.live_map is None:
            raise ValueError(_NO_MAP)
        return self._sim.live_map.finder.blocked

    @property
    def tile_size(self) -> float:
        """Metres, or 0 in a world without a map."""
        return self._sim.rules.tile / UNITS_PER_M

    @property
    def map_objects(self) -> tuple[MapObject, ...]:
        """The map's points and regions, in metres. A world without a map has none."""
        return self._sim.live_map.map_data.objects if self._sim.live_map else ()

    def set_blocked(self, x: int, y: int, mask: ArrayLike) -> None:
        """Paste a 2-D bool array at tile x, y, at once. An entity under it is put beside it."""
        if self._sim.navigator is None:
            raise ValueError(_NO_MAP)
        self._sim.navigator.set_blocked(x, y, mask)
        self._sim.invalidate_exact_grid()
        if not self._sim.is_stepping:
            walls = np.asarray(mask, np.bool_)
            self._sim.roster.record("set_blocked", int(x), int(y), walls.shape[1], walls.tobytes())

    # The outside world

    def submit(self, function: Callable[..., object], *args: Any, tag: Any = None) -> bool:
        """Call `function(*args)` on another thread. `on_result` gets the tag and the result.

        If too many jobs are pending, this does nothing and returns False.
        """
        if not callable(function):
            raise ValueError(f"submit takes a function, not {function!r:.60}")
        return self._game.outside.jobs.submit(plain(function), args, tag)

    def wait_for_jobs(self, timeout_s: float = 10.0) -> bool:
        """Between steps, wait until every job has ended. The next step hands over the results."""
        self._check_between_steps()
        return self._game.outside.jobs.wait(timeout_s)

    def command(self, name: str, body: Any = None) -> Any:
        """Step once, with a command in that step, and return the command's answer."""
        self._check_between_steps()
        body_json = json.dumps({} if body is None else body).encode()
        answer = self._game.outside.queue_command(name, body_json)
        self.step()
        return answer.result()

    def stop(self) -> None:
        """Step once, with `on_stop` in that step."""
        self._check_between_steps()
        self._game.outside.queue_stop()
        self.step()


class HostedWorld(World):
    """A world as the server, replay and the benchmarks hold it. Games see only `World`."""

    @property
    def simulation(self) -> Simulation:
        return self._sim

    def precompile_queries(self) -> None:
        nobody, nowhere = np.zeros(0, np.int64), [(0, 0), (0, 0)]
        self.positions(nobody, self.tick)
        self.facing(nobody)
        self.nearest(nowhere, 0)
        self.can_see(nowhere, nowhere)
        teams.keep_secrets(self._sim.entities, self._sim.emitted.last_tick, nobody)

    @property
    def game_runner(self) -> GameRunner:
        return self._game


class ReplayedWorld(HostedWorld):
    """Its recording already has what `on_resume` and the game's jobs did."""

    _is_replay = True
