"""`World`: the simulation as a library, and all that a game's code is handed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.replication.wire.inputs import FULL_STICK, MAX_BUTTONS
from hordegrid.server.api.columns import ColumnViews
from hordegrid.server.api.combat_calls import CombatCalls
from hordegrid.server.api.edits import Edits
from hordegrid.server.api.game import Game, load_game
from hordegrid.server.api.game_runner import GameRunner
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
from hordegrid.server.state.players.player import Player
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.jit import Column
from hordegrid.spatial.maps import MapObject

_NO_MAP = "this world has no map: give its scenario a [map], or use --map"


class World(Queries, CombatCalls, TeamCalls):
    """The same scenario, game and inputs give the same world, bit for bit.

    Lengths are metres, except in `columns`. Spawns and removals take effect at the end of a tick.
    """

    def __init__(
        self,
        scenario: Scenario | str | Path = "battlefield",
        *,
        game: Game | None = None,
        max_players: int = 4096,
        snapshot: str | Path | save.Snapshot | None = None,
        rules_version: int = RULES_VERSION,
    ) -> None:
        """`game` stands in for the scenario's module. `snapshot` resumes a saved world.

        An earlier `rules_version` gives the world that an earlier release gave.
        """
        self.scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
        game = game or load_game(self.scenario.module)
        saved = save.read(Path(snapshot)) if isinstance(snapshot, str | os.PathLike) else snapshot
        map_data = starting_map(self.scenario, saved)
        declarations = game.declarations
        self._sim = Simulation(self.scenario, declarations, max_players, map_data, rules_version)
        self._game = GameRunner(game, self, self._sim)
        self._schedule = Schedule(self._sim, self._game)
        self._views, self._unspawned = ColumnViews(self._sim), Unspawned(self._sim.population)
        self._edits = Edits(self._sim, self._unspawned, self._game.hit_handlers.resolve)
        self._masked_grid = GridHash(self.scenario.world.width, self.scenario.world.height)
        self._random_by_tick: dict[int, np.random.Generator] = {}
        if saved is None:
            self._start()
        else:
            restore(saved, self._sim)
        self._sim.rebuild_index()

    def _start(self) -> None:
        """Leave the world exactly as one restored from its snapshot, so that it replays."""
        self._sim.populate()
        self._game.start()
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

    def every(self, period_s: float) -> bool:
        """Return True on one tick in each period."""
        return self.tick % max(1, self.scenario.ticks(period_s)) == 0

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

    # Players

    @property
    def players(self) -> dict[int, Player]:
        """By entity id, the dead included."""
        return dict(self._sim.roster.present)

    @property
    def inputs(self) -> dict[str, Column]:
        """Each player's `id`, and the game's own buttons and axes as they are on this tick."""
        ids, controls, _ = self._controls()
        buttons, axes = self._sim.declarations.buttons, self._sim.declarations.axes
        columns = {name: controls >> number & 1 != 0 for number, name in enumerate(buttons)}
        for number, name in enumerate(axes):
            steps = (controls >> MAX_BUTTONS + 8 * number).astype(np.int8)
            columns[name] = np.maximum(steps / FULL_STICK, -1)
        return {"id": ids} | columns

    def pressed(self, button: str) -> Column:
        """Return the ids of the players whose button went down on this tick."""
        number = arguments.choice("button", button, list(self._sim.declarations.buttons))
        ids, controls, last_controls = self._controls()
        return np.asarray(ids[(controls & ~last_controls) >> number & 1 != 0])

    def _controls(self) -> tuple[Column, Column, Column]:
        roster = self._sim.roster
        slots = np.flatnonzero(roster.is_present[: roster.slots_used])
        return roster.table["id"][slots], roster.controls[slots], roster.last_controls[slots]

    def broadcast(self, message: Any, to: Iterable[Player | int] | None = None) -> bool:
        """Send a message, which is packed only once, to all or to some. See `Player.send`.

        `to` holds players or their ids. Ids of anything but a player are passed over.
        """
        roster = self._sim.roster
        if to is None:
            return roster.broadcast(message)
        listed: Any = (
            to if isinstance(to, np.ndarray) else [getattr(each, "id", each) for each in to]
        )
        ids = roster.present.keys() & arguments.ids(listed).tolist()
        return roster.send([roster.present[entity] for entity in sorted(ids)], message)

    def add_player(
        self, at: tuple[float, float] | None = None, *, client_id: int = 0, game_data: bytes = b""
    ) -> Player:
        """Add a player that has no client, between steps. `on_join` sees it on the second after."""
        self._check_between_steps()
        roster = self._sim.roster
        slot = next((s for s in range(len(roster.table)) if s not in roster.by_slot), None)
        if slot is None:
            raise ValueError(f"the world has its {len(roster.table)} players: raise max_players")
        xy = None if at is None else arguments.offsets(arguments.points(at, self.scenario), 1)
        return roster.join(slot, client_id, game_data, xy)

    def remove_player(self, player: Player) -> None:
        self._sim.roster.leave(self._slot_of(player))

    def deliver(self, player: Player, message: Any) -> None:
        """Hand the game a message, as if the player's client had sent it."""
        self._sim.roster.deliver(self._slot_of(player), message)

    def _slot_of(self, player: Player) -> int:
        self._check_between_steps()
        if player not in self._sim.roster.slots:
            raise ValueError(f"{player} has left")
        return self._sim.roster.slots[player]

    def _check_between_steps(self) -> None:
        if self._game.failure:
            raise self._game.failure
        if self._sim.is_stepping:
            raise RuntimeError("this cannot be done during a step")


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
