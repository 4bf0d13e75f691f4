"""What format 2 adds to a snapshot: teams, status effects, lifetimes, orders and projectiles.

A snapshot of format 1 has none of these arrays, and its world gets their defaults.
"""

from typing import Any

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ATTACK
from hordegrid.netcode.replication.wire.movement import FULL_SPEED, MAX_SPEED_SCALE, STATUS
from hordegrid.netcode.replication.wire.traits import MAX_TEAMS
from hordegrid.server.horde.combat.projectiles import IMPACT
from hordegrid.server.horde.state import FLIGHT, MAX_THREATS, OPPONENT, THREAT
from hordegrid.server.scenario.behaviour_tree import FOLLOW, STAND
from hordegrid.server.simulation import Simulation
from hordegrid.server.snapshot.tables import flatten, require, unflatten
from hordegrid.server.state.entities import KIND, ROW_MASK, TRAITS
from hordegrid.server.state.teams import NO_TEAM, change_hostility
from hordegrid.spatial.jit import Column


def capture_action_state(sim: Simulation) -> tuple[dict[str, Any], dict[str, Column]]:
    """Return what goes into the header, and the arrays. Rare state is listed with its rows."""
    entities, horde, rows = sim.entities, sim.horde.state, sim.count("rows")
    affected = np.flatnonzero(entities.traits["has_status"][:rows])
    hostile = np.flatnonzero(horde.has_target[:rows])
    arrays: dict[str, Column] = {
        "hostility": np.packbits(sim.rules.hostility),
        "statuses.row": affected,
        "statuses.ends": horde.status_ticks[affected],
        "threats.row": hostile,
        "threats.count": horde.ai["threat_count"][hostile],
        **flatten("traits", entities.traits[:rows]),
        **flatten("statuses", entities.statuses[affected]),
        **flatten("threats", horde.threats.reshape(-1, MAX_THREATS)[hostile].ravel()),
        **flatten("flights", sim.combat.projectiles.in_flight),
        **flatten("impacts", sim.combat.projectiles.impacts),
    }
    if sim.horde.rules.kinds["lifetime_ticks"].any():
        arrays["lifetimes"] = horde.expiry_ticks[:rows] - np.int64(sim.tick).astype(np.int32)
    if sim.horde.count("has_followers"):
        arrays["leaders"] = sim.horde.leaders(np.arange(rows))
        arrays |= flatten("opponents", horde.opponents[:rows])
    return {"protocol_2": sim.protocol.feature, "has_teams": sim.horde.count("has_teams")}, arrays


def restore_action_state(
    header: dict[str, Any], arrays: dict[str, Column], sim: Simulation, kinds: Column
) -> None:
    """Call this once the rows are restored. `kinds` gives each saved kind's number now."""
    entities, rows = sim.entities, sim.count("rows")
    is_used = entities.fields[KIND, :rows] >= 0
    own_kinds = entities.fields[KIND, :rows] * is_used
    entities.traits["team"][:rows] = sim.rules.kind_traits["team"][own_kinds]
    if "hostility" in arrays:
        entities.traits[:rows] = unflatten(arrays, "traits", TRAITS)
        _restore_teams(header, arrays, sim)
        _restore_statuses(arrays, sim)
        _restore_threats(arrays, sim)
        _restore_flights(header, arrays, sim, kinds)
    is_untargetable = sim.rules.kind_traits["is_untargetable"][own_kinds]
    entities.traits["is_untargetable"][:rows] = is_untargetable
    entities.counts["monsters"] = np.count_nonzero(is_used & ~is_untargetable)
    _restore_lifetimes(arrays, sim, own_kinds)
    _restore_leaders(arrays, sim)


def attack_numbers(header: dict[str, Any], sim: Simulation) -> Column:
    """Return each saved attack's number now. One that is gone, or index -1, gives NO_ATTACK."""
    saved, now = header["scenario"], sim.scenario.attack_names
    then = [*saved["attacks"], *saved.get("projectiles", ())]
    if then == now:
        return np.array([*range(len(now)), NO_ATTACK])
    return np.array([*(now.index(name) if name in now else NO_ATTACK for name in then), NO_ATTACK])


def _restore_teams(header: dict[str, Any], arrays: dict[str, Column], sim: Simulation) -> None:
    """The scenario's own list wins where it has changed since."""
    hostility = sim.rules.hostility
    hostility[:] = np.unpackbits(arrays["hostility"]).reshape(hostility.shape)
    change_hostility(hostility, header["scenario"]["teams"]["hostile"], sim.scenario.teams.hostile)
    sim.horde.set_count("has_teams", bool(header["has_teams"]) or sim.scenario.has_teams)
    if header["protocol_2"]:
        sim.protocol.use(str(header["protocol_2"]))


def _restore_statuses(arrays: dict[str, Column], sim: Simulation) -> None:
    rows, statuses = arrays["statuses.row"], unflatten(arrays, "statuses", STATUS)
    require((statuses["scales"] <= MAX_SPEED_SCALE * FULL_SPEED).all(), "speed effects")
    sim.entities.statuses[rows], sim.horde.state.status_ticks[rows] = (
        statuses,
        arrays["statuses.ends"],
    )
    sim.horde.state.run_status_ticks[:] = sim.tick + 1
    ends = (statuses[name].max(initial=-1) for name in ("stunned_until", "scaled_until"))
    sim.combat.statuses_until = int(max(ends))


def _restore_threats(arrays: dict[str, Column], sim: Simulation) -> None:
    """Players are not saved, so their entries go."""
    horde, rows = sim.horde.state, arrays["threats.row"]
    tables = unflatten(arrays, "threats", THREAT).reshape(-1, MAX_THREATS)
    is_kept = np.arange(MAX_THREATS) < arrays["threats.count"][:, None]
    is_kept &= sim.population.contains(tables["id"])
    order = np.argsort(~is_kept, axis=1, kind="stable")
    tables[~is_kept] = np.zeros(1, THREAT)
    horde.threats.reshape(-1, MAX_THREATS)[rows] = np.take_along_axis(tables, order, axis=1)
    horde.ai["threat_count"][rows], horde.has_target[rows] = (
        is_kept.sum(axis=1),
        is_kept.any(axis=1),
    )
    sim.horde.has_ordered_targets = bool(tables["is_ordered"].any())


def _restore_flights(
    header: dict[str, Any], arrays: dict[str, Column], sim: Simulation, kinds: Column
) -> None:
    projectiles, flights = sim.combat.projectiles, unflatten(arrays, "flights", FLIGHT)
    flights = flights[sim.population.contains(flights["id"])]
    numbers = sim.entities.fields[KIND, flights["id"] & ROW_MASK] - sim.count("monster_kinds")
    are_teams = (flights["team"] >= NO_TEAM) & (flights["team"] < MAX_TEAMS)
    require((are_teams & (numbers >= 0)).all() and len(flights) <= projectiles.room, "projectiles")
    flights["number"], flights["attack"] = numbers, attack_numbers(header, sim)[flights["attack"]]
    projectiles.state.flights[: len(flights)] = flights
    projectiles.state.counts["flights"] = len(flights)
    projectiles.impacts = unflatten(arrays, "impacts", IMPACT)
    projectiles.impacts["kind"] = kinds[projectiles.impacts["kind"]]


def _restore_lifetimes(arrays: dict[str, Column], sim: Simulation, own_kinds: Column) -> None:
    """A kind that has only now been given a lifetime starts it afresh."""
    whole = sim.horde.rules.kinds["lifetime_ticks"][own_kinds]
    if whole.any():
        left = arrays.get("lifetimes", whole)
        left = np.where((left > 0) & (left <= whole), left, whole)
        sim.horde.state.expiry_ticks[: len(left)] = (sim.tick + left).astype(np.int32)


def _restore_leaders(arrays: dict[str, Column], sim: Simulation) -> None:
    horde, rows = sim.horde.state, sim.count("rows")
    if "leaders" in arrays:
        require((arrays["leaders"] & ROW_MASK < rows)[arrays["leaders"] >= 0].all(), "leaders")
        sim.horde.set_leaders(np.arange(rows), arrays["leaders"])
        horde.opponents[:rows] = unflatten(arrays, "opponents", OPPONENT)
    # Steering would otherwise look for the row of a leader that it no longer has.
    horde.ai["action"][(horde.ai["action"] == FOLLOW) & ~horde.ai["is_following"]] = STAND
