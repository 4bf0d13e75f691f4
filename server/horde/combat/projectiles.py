"""Projectiles. Each is an entity, which replicates like any other, with a `FLIGHT` beside it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire import codec
from hordegrid.server.horde.combat import target_grid
from hordegrid.server.horde.combat.bodies import Bodies
from hordegrid.server.horde.combat.damage import strike
from hordegrid.server.horde.combat.shots import fill_shots, fill_spawns
from hordegrid.server.horde.combat.sweep import first_touched, open_share
from hordegrid.server.horde.combat.target_grid import USE_INDEX, TargetGrid, new_target_grid
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import FLIGHT, MAX_PROJECTILES, MAX_SHOTS_PER_TICK, HordeState
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import (
    ATTRITION,
    Entities,
    queue_removal,
    row_of,
)
from hordegrid.server.state.lifecycle import SPAWN
from hordegrid.server.state.population import Population, SpawnBatch
from hordegrid.server.state.teams import NO_TEAM, is_latest_in_row
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.arrays import copy_of
from hordegrid.spatial.jit.unchecked import entry_point, unchecked

IMPACT = layout(id="i8", attacker="i8", target="i8", kind="i4", x="i4", y="i4")
_COUNTS = layout(flights="i8", impacts="i8")


class Flights(NamedTuple):
    flights: Records
    impacts: Records  # of this tick
    counts: Records
    grid: TargetGrid


class Projectiles:
    def __init__(self, rules: HordeRules, population: Population) -> None:
        self.rules, self._population = rules, population
        most = MAX_PROJECTILES if len(rules.projectiles) else 0
        # One that strikes a hidden body flies on, so it can have two impacts.
        impacts = records(2 * (most + MAX_SHOTS_PER_TICK) if most else 0, IMPACT)
        self.state = Flights(
            records(most, FLIGHT), impacts, records(1, _COUNTS), new_target_grid(0)
        )
        self.impacts = records(0, IMPACT)
        """Those of the last whole tick."""
        self._unspawned = 0
        self._fly, self._launch = unchecked(_fly), unchecked(_launch)
        self._fill_shots, self._fill_spawns = unchecked(fill_shots), unchecked(fill_spawns)

    @property
    def in_flight(self) -> Records:
        return self.state.flights[: self.state.counts["flights"].item()]

    @property
    def room(self) -> int:
        return len(self.state.flights) - len(self.in_flight) - self._unspawned

    def precompile(self, horde: HordeState, bodies: Bodies) -> None:
        entities = self._population.entities
        entry_point(_fly, self.rules, entities, horde, bodies, self.state, 0)
        none, nobody, nowhere = records(0, FLIGHT), np.zeros(0, np.int64), np.zeros((0, 2))
        self._launch(entities, self.state, none, self._population.removals)
        self.aim(0, nowhere, nowhere, nobody)
        self._fill_spawns(entities, none, nobody, records(0, SPAWN))

    def grid_margin(self, top_speed: int) -> int:
        rows = self._population.count("rows")
        return target_grid.margin_for(self.rules, top_speed, len(self.in_flight), rows)

    def fly(self, horde: HordeState, bodies: Bodies) -> None:
        entities = self._population.entities
        margin = self.grid_margin(max(bodies.top_speed, bodies.recent_speed))
        if len(self.state.grid.targets) < len(entities.id):
            self.state = self.state._replace(grid=new_target_grid(len(entities.id)))
        self._fly(self.rules, entities, horde, bodies, self.state, margin)

    def aim(self, number: int, xy: Column, aims: Column, attackers: Column) -> Records:
        """Return a game's shots from points in metres, up to the first that has a bad value."""
        if len(xy) > self.room:
            raise ValueError(f"a world holds at most {MAX_PROJECTILES:,} projectiles")
        fired = records(len(xy), FLIGHT)
        return fired[: self._fill_shots(self.rules, fired, number, xy, aims, attackers)]

    def spawn(self, shots: Records) -> Column:
        ids, spawns = np.empty(len(shots), np.int64), records(len(shots), SPAWN)
        self._population.reserve_ids(ids)
        self._fill_spawns(self._population.entities, shots, ids, spawns)
        self._population.pending_spawns.append(SpawnBatch(spawns))
        self._unspawned += len(shots)
        start = partial(self._start_flights, shots, self._population.removals)
        self._population.after_spawns.append(start)
        return ids

    def end_tick(self) -> None:
        self.impacts = copy_of(self.state.impacts[: self.state.counts["impacts"].item()])
        self.state.counts["impacts"] = 0

    def _start_flights(self, shots: Records, removals: Records) -> None:
        self._unspawned -= len(shots)
        self._launch(self._population.entities, self.state, shots, removals)


@kernel
def _launch(entities: Entities, state: Flights, shots: Records, removals: Records) -> None:
    """A projectile joins its attacker's team. It is hidden if that is, or it would give it away."""
    counts, found = state.counts[0], 0
    for at in range(len(shots)):
        shot, row = shots[at], row_of(shots[at].id)
        entities.vx[row], entities.vy[row] = shot.vx, shot.vy
        traits = entities.traits[row]
        if is_latest_in_row(entities, shot.attacker):
            shot.team = traits.team = entities.traits[row_of(shot.attacker)].team
            traits.is_hidden = entities.traits[row_of(shot.attacker)].is_hidden
        elif shot.attacker >= 0:  # Its row has been reused, perhaps by this very shot.
            found = _find_removal(removals, shot.attacker, max(found, 0))
            if found >= 0:
                shot.team = traits.team = removals[found].team
                traits.is_hidden = removals[found].is_hidden
        traits.has_been_hidden |= traits.is_hidden
        state.flights[counts.flights] = shot
        counts.flights += 1


@inline
def _find_removal(removals: Records, entity: int, start: int) -> int:
    """Return its place, or -1. Shots tend to come in the order of the deaths, hence `start`."""
    for step in range(len(removals)):
        if removals[(start + step) % len(removals)].id == entity:
            return (start + step) % len(removals)
    return -1


@kernel
def _fly(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    bodies: Bodies,
    state: Flights,
    margin: int,
) -> None:
    """Move every projectile, and have this tick's shots catch up with the lag of their shooters."""
    flights, now, kept = (
        state.flights[: _read_entities(entities, state)],
        entities.counts[0].tick,
        0,
    )
    if margin != USE_INDEX:
        target_grid.fill(rules, entities, state.grid, flights)
    for at in range(len(flights)):
        flight, row = flights[uint64(at)], uint64(row_of(flights[uint64(at)].id))
        is_flying = _advance(rules, entities, horde, bodies, state, flight, margin, now)
        entities.x[row], entities.y[row] = flight.x, flight.y
        mark_changed(entities, row)
        if not is_flying:
            queue_removal(entities, row, codec.DESPAWNED, ATTRITION)
        elif kept != at:
            flights[uint64(kept)] = flight
        kept += is_flying
    state.counts[0].flights = kept
    _catch_up(rules, entities, horde, bodies, state)


@inline
def _read_entities(entities: Entities, state: Flights) -> int:
    """A game may have steered, moved or removed any of them. Return how many are left."""
    kept = 0
    for at in range(state.counts[0].flights):
        flight, row = state.flights[at], row_of(state.flights[at].id)
        flight.x, flight.y = entities.x[row], entities.y[row]
        flight.vx, flight.vy = entities.vx[row], entities.vy[row]
        flight.team = NO_TEAM if flight.team == NO_TEAM else entities.traits[row].team
        is_left = entities.id[row] == flight.id
        if kept != at:
            state.flights[kept] = flight
        kept += is_left
    return kept


@helper
def _catch_up(
    rules: HordeRules, entities: Entities, horde: HordeState, bodies: Bodies, state: Flights
) -> None:
    now, kept = entities.counts[0].tick, 0
    for at in range(horde.counts[0].shots):
        shot, is_flying = horde.shots[at], True
        tick = now - shot.lag_ticks
        while is_flying and tick < now:
            tick += 1
            is_flying = _advance(
                rules, entities, horde, bodies, state, shot, int64(USE_INDEX), tick
            )
        horde.shots[kept] = shot
        kept += is_flying
    horde.counts[0].shots = kept


@inline
def _advance(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    bodies: Bodies,
    state: Flights,
    flight: Record,
    margin: int,
    tick: int,
) -> bool:
    """Fly for one tick. Return whether the projectile goes on."""
    x, y, vx, vy = int64(flight.x), int64(flight.y), int64(flight.vx), int64(flight.vy)
    speed = max(math.sqrt(vx * vx + vy * vy), 1.0)
    in_range, in_open = min(flight.range_left / speed, 1.0), open_share(rules.world, x, y, vx, vy)
    until = min(in_range, in_open)
    while True:
        if margin == USE_INDEX:
            row, time = first_touched(rules, entities, horde, bodies, flight, tick)
        else:
            row, time = target_grid.first_in_grid(
                rules, entities, state.grid, flight, margin, speed
            )
        if time > until or not entities.traits[row].is_hidden:
            break
        # To stop here would show everyone where the hidden one is.
        _hit(rules, entities, horde, state, flight, row, time)
        flight.has_hit_hidden = True
    flight.range_left -= int(speed + 0.5)
    is_spent = flight.range_left <= 0
    if time <= until:
        _hit(rules, entities, horde, state, flight, row, time)
    elif in_open < in_range or (is_spent and rules.projectiles[flight.number].impact_at_range):
        _note_impact(entities, state, flight, int64(NO_ENTITY), until)
    flight.x, flight.y = x + int(vx * min(time, until)), y + int(vy * min(time, until))
    return time > until and in_open == 1 and not is_spent


@inline
def _hit(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    state: Flights,
    flight: Record,
    row: int,
    time: float,
) -> None:
    damage = rules.projectiles[flight.number].damage
    strike(rules, entities, horde, row, damage, flight.attacker, int64(flight.attack))
    _note_impact(entities, state, flight, entities.id[row], time)


@inline
def _note_impact(
    entities: Entities, state: Flights, flight: Record, target: int, time: float
) -> None:
    impact = state.impacts[state.counts[0].impacts]
    state.counts[0].impacts += 1
    impact.id, impact.attacker, impact.target = flight.id, flight.attacker, target
    impact.kind = entities.counts[0].monster_kinds + flight.number
    impact.x, impact.y = flight.x + int(flight.vx * time), flight.y + int(flight.vy * time)
