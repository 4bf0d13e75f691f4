"""`Simulation`: one world's state and rules, put together. `schedule.py` says when each runs."""

from typing import Any

from hordegrid.server.horde.combat.combat import Combat
from hordegrid.server.horde.horde import Horde
from hordegrid.server.horde.rules import decision_ticks, horde_rules
from hordegrid.server.horde.waves import Waves
from hordegrid.server.navigation.navigator import Navigator
from hordegrid.server.scenario.behaviour_tree import STAND
from hordegrid.server.scenario.declarations import Declarations, ProtocolNeed
from hordegrid.server.scenario.map_data import MapData
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.state import motion, teams
from hordegrid.server.state.change_ticks import mark_rows
from hordegrid.server.state.collision import Collision
from hordegrid.server.state.emitted import EmittedEvents
from hordegrid.server.state.entities import Entities
from hordegrid.server.state.index.stale import ROWS_PER_PLAYER, StaleIndex
from hordegrid.server.state.live_map import LiveMap
from hordegrid.server.state.placement import POPULATION_DRAW, Placement
from hordegrid.server.state.players.roster import Roster
from hordegrid.server.state.population import Population
from hordegrid.server.state.rules import world_rules
from hordegrid.server.state.warn_once import WarnOnce
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.jit.threads import Part, ThreadPool
from hordegrid.spatial.jit.unchecked import entry_point, unchecked

RULES_VERSION = 3
"""Raise it whenever the same seed and inputs would give another world. Recordings name it."""
KNOWN_RULES = range(1, RULES_VERSION + 1)
"""The older versions still run, so that their recordings can be verified."""


class Simulation:
    def __init__(
        self,
        scenario: Scenario,
        declarations: Declarations,
        max_players: int,
        map_data: MapData | None,
        rules_version: int = RULES_VERSION,
        threads: int = 1,
    ) -> None:
        if rules_version not in KNOWN_RULES:
            raise ValueError(f"rules_version is from 1 to {RULES_VERSION}, not {rules_version!r}")
        self.scenario, self.rules_version = scenario, int(rules_version)
        self.declarations, self.fields = declarations, declarations.fields
        self.sync_grid = scenario.sync_grid(self.fields)
        self.protocol = ProtocolNeed(scenario, declarations)
        self.game_state: dict[str, Any] = {}
        """What a game keeps in `World.state`."""
        self.warn = WarnOnce()
        self.threads = ThreadPool(threads)
        self.is_stepping, self._tracks_changes = False, True
        self._moved_tick = -1
        self.moved = 0
        """How many monsters changed position in the last tick."""

        # The engine
        self.live_map = LiveMap(map_data) if map_data else None
        walls = self.live_map.terrain.blocked if self.live_map else None
        self.rules = world_rules(scenario, self.fields, walls, rules_version)
        self.placement = Placement(scenario, walls, map_data.objects if map_data else ())
        monsters = scenario.monsters.count + sum(wave.count for wave in scenario.waves)
        self.population = Population(
            self.rules,
            self.fields,
            len(scenario.kinds),
            monsters + max_players + 1,
            heeds_pending=rules_version >= 2,
        )
        self.roster = Roster(
            scenario, declarations, self.protocol, self.population, self.placement, max_players
        )
        self.emitted = EmittedEvents(self.warn)
        self._move_players = unchecked(motion.move_players)
        self._move_monsters = unchecked(motion.move_monsters)
        self._exact_grid = GridHash(scenario.world.width, scenario.world.height)
        self._is_exact_grid_fresh = False

        # The horde's rules
        span_ticks = self.rules.rewind_ticks + self.rules.frame_ticks + decision_ticks(scenario)
        self._stale_index = StaleIndex(
            scenario.world.width, scenario.world.height, span_ticks, self.threads
        )
        rules, program = horde_rules(scenario, declarations, self.rules, rules_version)
        self.horde = Horde(rules, program, self.roster, self._stale_index, monsters, self.threads)
        self.combat = Combat(self.horde, self.roster, self._stale_index, self.warn)
        if rules_version >= 3:
            self.placement.stands_still = rules.kinds["idle_action"] == STAND
        self.waves = Waves(scenario, self.population, self.placement)

        # What a map adds
        self._collision: Collision | None = None
        self.navigator: Navigator | None = None
        if self.live_map:
            self._collision = Collision(self.rules, self.live_map, self.population)
            self.navigator = Navigator(
                scenario,
                self._collision,
                self.horde,
                self.population,
                self.placement,
                self._stale_index,
            )

    @property
    def entities(self) -> Entities:
        """Do not keep it: the columns are replaced when they grow."""
        return self.population.entities

    @property
    def tick(self) -> int:
        return self.count("tick")

    def count(self, name: str) -> int:
        return self.population.count(name)

    def precompile(self) -> None:
        """Compile every kernel. It changes nothing."""
        self.population.precompile()
        entry_point(motion.move_monsters, self.rules, self.entities, 0, Part(0, 0))
        self._move_first_players(0)
        self._stale_index.precompile(self.entities)
        self.horde.precompile(has_game=self.scenario.module is not None)
        self.combat.precompile(has_game=self.scenario.module is not None)
        if self._collision and self.navigator:
            self._collision.precompile()
            self.navigator.precompile()

    def populate(self) -> None:
        """Spawn the scenario's first monsters."""
        random = self.placement.random(POPULATION_DRAW)
        group = self.placement.spawn_group(self.scenario.monsters, random)
        self.population.spawn(group.kinds, group.xy)
        self.flush_spawns()
        if self.navigator:
            self.rebuild_index()
            self.navigator.start_travel()

    def retune(self, scenario: Scenario, declarations: Declarations) -> None:
        """Take on what api/operations/reloadable.py lets change. An error changes nothing."""
        world = world_rules(scenario, self.fields, self.rules.walls, self.rules_version)
        world = world._replace(hostility=self.rules.hostility)
        rules, program = horde_rules(scenario, declarations, world, self.rules_version)
        if scenario.waves != self.scenario.waves:
            elapsed_ticks = self.waves.elapsed_ticks
            self.waves = Waves(scenario, self.population, self.placement)
            self.waves.elapsed_ticks = elapsed_ticks
        teams.change_hostility(world.hostility, self.scenario.teams.hostile, scenario.teams.hostile)
        self.scenario, self.declarations = scenario, declarations
        self.rules = self.population.rules = world
        self.roster.retune(scenario)
        self.horde.retune(rules, program)
        self.combat.retune()

    def start_waves(self) -> None:
        """Start timing the waves, if that was put off until a measurement begins."""
        if self.waves.elapsed_ticks is None:
            self.roster.record("start_waves")
            self.waves.elapsed_ticks = 0

    # Phases of the tick

    def begin_tick(self) -> None:
        self.is_stepping = True
        self.population.advance_tick()
        if not self._tracks_changes:
            mark_rows(self.entities)

    def move(self) -> None:
        self.combat.before_movement()
        if self.roster.by_slot:
            self._move_first_players(self.roster.slots_used)
        if self._collision:
            self._collision.slide_monsters()
        parts = self.threads.parts_of(self.count("rows"))
        since, self._moved_tick = self._moved_tick, self.tick
        results = self.threads.run(self._move_monsters, parts, self.rules, self.entities, since)
        moved, top_speeds = zip(*results, strict=True)
        self.moved = sum(moved)
        self._stale_index.note_top_speed(max(top_speeds))
        self.combat.after_movement()
        self.invalidate_exact_grid()

    def _move_first_players(self, slots: int) -> None:
        roster = self.roster
        tables = roster.table[:slots], roster.states[:slots], roster.commands[:slots]
        self._move_players(self.rules, self.entities, *tables)

    def spawn_and_remove(self) -> None:
        self.waves.spawn_due()
        self.roster.respawns.spawn_due()
        self.combat.spawn_shots()
        self.flush_spawns()
        self.roster.after_spawns()

    def update_index(self) -> None:
        # Just after a broadcast's tick, so that the two costs fall on different ticks.
        if (self.tick - 1) % self.horde.rules.decision_ticks == 0:
            self.rebuild_index()

    def end_tick(self) -> None:
        self.emitted.end_tick()
        self.is_stepping = False

    # Keeping the parts in step

    def stop_tracking_changes(self) -> None:
        """Whoever has the columns may write to any row from now on, and marks none."""
        if self._tracks_changes:
            self._tracks_changes = False
            mark_rows(self.entities)

    def flush_spawns(self) -> None:
        """Apply the spawns and removals that are pending."""
        self.apply_spawns()
        self.combat.cancel_healed_deaths()
        self.population.apply_removals(self.horde.on_removal)
        self.invalidate_exact_grid()

    def apply_spawns(self) -> None:
        if self._collision:
            self._collision.place_spawns()
        self.population.apply_spawns(self.horde.on_spawn)
        self.invalidate_exact_grid()

    def depenetrate(self) -> None:
        """Push out of the walls any entity that has been put in one."""
        if self._collision:
            self._collision.depenetrate()

    def rebuild_index(self) -> None:
        players, rows = len(self.roster.by_slot), self.count("rows")
        # Teams and projectiles, which need protocol 2, query it anywhere, as a map's travel does.
        has_few_players = self.protocol.version < 2 and players * ROWS_PER_PLAYER < rows
        is_lazy = (not players or has_few_players) and not self.navigator
        self._stale_index.rebuild(self.entities, rows, self.tick, lazily=is_lazy)
        self.horde.on_index_rebuilt()

    @property
    def exact_grid(self) -> GridHash:
        """Every entity's present position. It is rebuilt when first asked for after a change."""
        if not self._is_exact_grid_fresh:
            entities, rows = self.entities, self.count("rows")
            self._exact_grid.rebuild_units(entities.x[:rows], entities.y[:rows], entities.id[:rows])
            self._is_exact_grid_fresh = True
        return self._exact_grid

    def invalidate_exact_grid(self) -> None:
        self._is_exact_grid_fresh = False
