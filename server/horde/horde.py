"""`Horde`: the monsters' AI and life cycle as the tick calls them, on top of the engine's state."""

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.server.horde import ai, separation, spawning, threat
from hordegrid.server.horde.foe_search import FoeSearch
from hordegrid.server.horde.player_search import PlayerSearch
from hordegrid.server.horde.rules import HordeRules, kinds_that_can
from hordegrid.server.horde.state import COUNT_INDEXES, MAX_THREATS, grown, new_horde_state
from hordegrid.server.horde.turns import EVEN_ROWS, busy_turns
from hordegrid.server.scenario.behaviour_tree import CALL, FOLLOW, GO_HOME, PATROL, STAND, Program
from hordegrid.server.state.change_ticks import mark_rows
from hordegrid.server.state.entities import KIND, REMOVAL, ROW_MASK, Entities
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.server.state.lifecycle import SPAWN
from hordegrid.server.state.players.roster import Roster
from hordegrid.server.state.population import SpawnBatch
from hordegrid.spatial.jit import Column, Records, records
from hordegrid.spatial.jit.threads import Part, ThreadPool
from hordegrid.spatial.jit.unchecked import entry_point, unchecked


class Horde:
    def __init__(
        self,
        rules: HordeRules,
        program: Program,
        roster: Roster,
        stale_index: StaleIndex,
        expected_monsters: int,
        threads: ThreadPool,
    ) -> None:
        self.rules = rules
        self._list_abilities(program)
        self._population, self._roster, self._stale_index = roster.population, roster, stale_index
        self.state = new_horde_state(
            len(self._entities.id),
            separation.new_occupancy(expected_monsters),
            separation.new_batch(),
        )
        self._counts = self.state.counts.view(np.int64).data
        self.set_count("has_teams", roster.scenario.has_teams)
        self._foe_search = FoeSearch(rules, stale_index)
        self._has_lifetimes = bool(rules.kinds["lifetime_ticks"].any())
        self._fighting = [0] * rules.decision_ticks  # by tick, since each counts only its share
        self._busy_turns = busy_turns(rules.turns)
        self._player_search = PlayerSearch()
        self.has_ordered_targets = False
        self._threads, self._deferred_rows = threads, np.zeros(0, np.int32)
        self._decide = unchecked(ai.decide)
        self._decide_alone = unchecked(ai.decide_alone)
        self._decide_deferred = unchecked(ai.decide_deferred)
        self._apply_attrition = unchecked(spawning.apply_attrition)
        self._end_lifetimes = unchecked(spawning.end_lifetimes)
        self._on_spawn = unchecked(spawning.on_spawn)
        self._on_removal = unchecked(spawning.on_removal)

    @property
    def fighting(self) -> int:
        """How many monsters were fighting at their last decision."""
        return sum(self._fighting)

    def count(self, name: str) -> int:
        """Read one of `state.counts`, faster than numpy would."""
        return self._counts[COUNT_INDEXES[name]]

    def set_count(self, name: str, value: int) -> None:
        self._counts[COUNT_INDEXES[name]] = int(value)

    def take_count(self, name: str) -> int:
        count, self._counts[COUNT_INDEXES[name]] = self.count(name), 0
        return count

    def precompile(self, has_game: bool) -> None:
        """Compile every kernel that this world can need. It changes nothing."""
        world = self.rules, self._entities, self.state
        entry_point(ai.decide, *world)
        if self._threads.count > 1:
            self._decide_alone(*world, self._deferred_rows, Part(0, 0))
            self._decide_deferred(*world, self._deferred_rows[:0])
        entry_point(spawning.apply_attrition, *world)
        self._player_search.precompile(world, self._stale_index.index)
        self.on_spawn(records(0, SPAWN))
        self.on_removal(records(0, REMOVAL))
        if has_game or self._has_lifetimes:
            entry_point(spawning.end_lifetimes, *world)
        if has_game or self.count("has_teams"):
            self._foe_search.precompile(self._entities, self.state)
        if has_game:
            self.order_targets(np.zeros(0, np.int64), np.zeros(0, np.int64))

    def retune(self, rules: HordeRules, program: Program) -> None:
        """Go on under other numbers and trees, from each monster's next decision."""
        states, rows = self.state.ai, self._population.count("rows")
        has_new_speed = np.append(rules.kinds["speed"] != self.rules.kinds["speed"], [False, False])
        states["turn_in"][:rows][has_new_speed[self._entities.fields[KIND, :rows]]] = 0
        states["action"][states["action"] == PATROL] = STAND  # Its waypoint may be gone.
        mark_rows(self._entities)
        self.rules = self._foe_search.rules = rules
        self._list_abilities(program)
        self.set_count("has_teams", self.count("has_teams") or self._roster.scenario.has_teams)

    def _list_abilities(self, program: Program) -> None:
        self._calls_game = bool((self.rules.program["op"] == CALL).any())
        self.can_travel = kinds_that_can(GO_HOME, self.rules, program)
        self.can_follow = kinds_that_can(FOLLOW, self.rules, program, "follower_start")

    def make_room(self) -> None:
        """Grow the horde's columns to match the engine's."""
        if len(self.state.ai) < len(self._entities.id):
            self.state = grown(self.state, len(self._entities.id))
            self._counts = self.state.counts.view(np.int64).data

    # Phases of the tick

    def decide(self) -> None:
        world, stale = (self.rules, self._entities, self.state), self._stale_index
        turn = self._population.count("tick") % self.rules.decision_ticks
        rows = self._population.count("rows")
        if self._roster.by_slot:
            seekers, margin = self._seekers(turn, rows), self._margin
            index = stale.index_around(self._entities, seekers, self.rules.longest_sight + margin)
            self._player_search.run(world, index, seekers, margin)
        if self.count("has_teams"):
            self._foe_search.find_candidates(self._entities, self.state, self._margin)
        parts = self._threads.parts_of(min(rows, EVEN_ROWS) if turn in self._busy_turns else rows)
        is_divisible = len(parts) > 1 and not self._do_monsters_interact
        self._fighting[turn] = self._decide_in(parts) if is_divisible else self._decide(*world)

    def _seekers(self, turn: int, rows: int) -> Column:
        """Return the ids of the players whose turn it is to be noticed."""
        ids, turns = self._roster.used_table["id"], self.rules.decision_ticks
        if rows <= EVEN_ROWS:
            return ids[turn::turns].copy()
        if turn in self._busy_turns:
            return np.zeros(0, np.int64)
        busy_before = sum(busy < turn for busy in self._busy_turns)
        return ids[turn - busy_before :: turns - len(self._busy_turns)].copy()

    @property
    def _do_monsters_interact(self) -> bool:
        has_allies_or_foes = self.count("has_teams") or self.count("has_followers")
        return bool(has_allies_or_foes or self._calls_game or self.has_ordered_targets)

    def _decide_in(self, parts: list[Part]) -> int:
        if len(self._deferred_rows) < len(self._entities.id):
            self._deferred_rows = np.zeros(len(self._entities.id), np.int32)
        world, rows = (self.rules, self._entities, self.state), self._deferred_rows
        counts = self._threads.run(self._decide_alone, parts, *world, rows)
        listed = [rows[part.first :][:count] for part, count in zip(parts, counts, strict=True)]
        return self._decide_deferred(*world, np.concatenate(listed))

    def take_node_calls(self) -> tuple[Column, Column]:
        """Return the ids of the monsters that have reached named nodes, and which, as bits."""
        rows = self.state.calling_rows[: self.take_count("calling_rows")]
        nodes = self.state.called_nodes[rows]
        self.state.called_nodes[rows] = 0
        return self._entities.id[rows], nodes

    def end_lives(self) -> None:
        """Apply the scenario's random deaths, and remove what has outlived its lifetime."""
        self._apply_attrition(self.rules, self._entities, self.state)
        if self._has_lifetimes:
            self._end_lifetimes(self.rules, self._entities, self.state)

    def on_spawn(self, spawns: Records) -> None:
        self.make_room()
        self._on_spawn(self.rules, self._entities, self.state, spawns)

    def on_removal(self, removals: Records) -> None:
        respawns = records(len(removals), SPAWN)
        if count := self._on_removal(self.rules, self._entities, self.state, removals, respawns):
            self._population.pending_spawns.append(SpawnBatch(respawns[:count]))

    def on_index_rebuilt(self) -> None:
        self.state.is_recent[self.state.recent_rows[: self.take_count("recent_rows")]] = False

    # What a game can ask for

    def set_home(self, rows: Column, x: Column, y: Column) -> None:
        """Give monsters a new home, and have them travel there."""
        states = self.state.ai
        states["home_x"][rows], states["home_y"][rows] = x, y
        states["is_travelling"][rows] = self._entities.fields[KIND, rows] >= 0
        mark_rows(self._entities, rows)

    def targets(self, rows: Column) -> Column:
        targets = self.state.threats["id"][rows * MAX_THREATS]
        is_hidden = self._entities.traits["is_hidden"][targets & ROW_MASK]
        has_target = self.state.has_target[rows] & self._population.contains(targets) & ~is_hidden
        return np.where(has_target, targets, NO_ENTITY)

    def order_targets(self, ids: Column, targets: Column) -> None:
        self.has_ordered_targets |= len(ids) > 0
        threat.order_targets(self._entities, self.state, ids, targets)

    def leaders(self, rows: Column) -> Column:
        leaders = self.state.leaders[rows]
        is_there = self._population.contains(leaders) | np.isin(leaders, self._roster.present_ids)
        return np.where(self.state.ai["is_following"][rows] & is_there, leaders, NO_ENTITY)

    def set_leaders(self, rows: Column, leaders: Column) -> None:
        self.state.leaders[rows], self.state.ai["is_following"][rows] = leaders, leaders >= 0
        mark_rows(self._entities, rows)
        self.set_count("has_followers", True)

    @property
    def _entities(self) -> Entities:
        return self._population.entities

    @property
    def _margin(self) -> int:
        """How far a monster can have moved since the index was built."""
        stale = self._stale_index
        return stale.top_speed * (self._population.count("tick") - stale.tick)
