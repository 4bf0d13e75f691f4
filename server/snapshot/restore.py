"""From a snapshot back to a world. Kinds and fields are matched by name, so a game may grow."""

import logging

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import HIT, NO_ATTACK, NO_ENTITY
from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.server.simulation import Simulation
from hordegrid.server.snapshot.action_state import attack_numbers, restore_action_state
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.snapshot.game_state import unpack_state
from hordegrid.server.snapshot.save import AI_KEYS, COLUMNS, KNOCKBACK_KEYS, Snapshot
from hordegrid.server.snapshot.saved_map import check_same_map, unpack_map
from hordegrid.server.snapshot.tables import require, unflatten
from hordegrid.server.state.change_ticks import mark_rows
from hordegrid.server.state.entities import EMPTY_KIND, KIND, MAX_ROWS, NO_ROW, REMOVAL, ROW_MASK
from hordegrid.server.state.lag_compensation import reset_histories
from hordegrid.server.state.lifecycle import SPAWN
from hordegrid.server.state.population import SpawnBatch
from hordegrid.spatial.jit import Column

_ADDED_SINCE: dict[str, Column] = {"minds.is_travelling": np.array(False)}
"""What stands in for the arrays that the first snapshots lack."""

_log = logging.getLogger("hordegrid")


def restore(snapshot: Snapshot, sim: Simulation) -> None:
    """Fill an empty simulation."""
    try:
        kinds = _check_fit(snapshot, sim)
        if sim.navigator and (walls := unpack_map(snapshot.arrays, "map.now")) is not None:
            sim.navigator.set_blocked(0, 0, walls)
        _restore_rows(snapshot, sim, kinds)
        _restore_horde(snapshot, sim)
        restore_action_state(snapshot.header, snapshot.arrays, sim, kinds)
        _restore_pending(snapshot, sim, kinds)
        _restore_free_rows(snapshot, sim)
        sim.game_state = unpack_state(snapshot.header["state"])
    except ArchiveError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise ArchiveError(f"{snapshot.name} is damaged: {error!r}") from None
    if omitted := snapshot.header.get("omitted"):
        _log.warning("%s lacks part of the game's state: %s", snapshot.name, omitted)


def _check_fit(snapshot: Snapshot, sim: Simulation) -> Column:
    """Return each saved kind's number now. Players, at index -1, leave empty rows."""
    saved, scenario = snapshot.header["scenario"], sim.scenario
    check_same_map(snapshot.name, saved, snapshot.arrays, scenario, sim.live_map)
    width, height = saved["world"]["width"], saved["world"]["height"]
    if (width, height) != (scenario.world.width, scenario.world.height):
        raise ArchiveError(
            f"{snapshot.name} holds a world of {width:g} x {height:g} m ({saved['name']!r}, with"
            f" {saved['monsters']['count']:,} monsters), and this scenario's is"
            f" {scenario.world.width:g} x {scenario.world.height:g} m"
        )
    if saved["world"]["tick_rate"] != scenario.world.tick_rate:
        raise ArchiveError(f"{snapshot.name} needs a tick rate of {saved['world']['tick_rate']}")
    fields = [field.name for field in sim.fields]
    for what, then, now in (
        ("kind", saved["kinds"], scenario.kinds),
        ("projectile", saved.get("projectiles", ()), scenario.projectiles),
        ("field", snapshot.header["fields"], fields),
    ):
        if lost := [name for name in then if name not in now]:
            raise ArchiveError(f"{snapshot.name} has the {what} {lost[0]!r}, which this game lacks")
    for field in sim.fields:
        _check_holds(snapshot, field)
    names = [*saved["kinds"], *saved.get("projectiles", ())]
    return np.array([*map(scenario.kind_names.index, names), EMPTY_KIND, EMPTY_KIND])


def _check_holds(snapshot: Snapshot, field: Field) -> None:
    """An integer field may become a float or an id. Any other change would lose its values."""
    if (saved := snapshot.arrays.get(f"fields.{field.name}")) is not None:
        held = "float" if saved.dtype.kind == "f" else "id" if saved.itemsize == 8 else "int"
        if held not in ("int", field.holds):
            raise ArchiveError(
                f"{snapshot.name} has the field {field.name!r} with holds={held!r},"
                f" and this game with holds={field.holds!r}"
            )


def _restore_rows(snapshot: Snapshot, sim: Simulation, kinds: Column) -> None:
    header, arrays = snapshot.header, snapshot.arrays
    rows = len(arrays["id"])
    unspawned = sum(len(arrays[f"births{number}.id"]) for number in range(header["litters"]))
    most_rows = min(rows + unspawned + len(arrays["free_rows"]), MAX_ROWS)
    require(rows <= header["reserved_rows"] <= most_rows and 0 <= header["tick"] < 2**53, "counts")
    sim.population.make_room(header["reserved_rows"] + len(sim.roster.table))
    entities, counts = sim.entities, sim.entities.counts[0]
    for name in COLUMNS:
        getattr(entities, name)[:rows] = arrays[name]
    for number, field in enumerate(sim.fields):
        sim.population.field_column(number)[:rows] = arrays.get(
            f"fields.{field.name}", field.default
        )
    entities.fields[KIND, :rows] = kinds[arrays["fields.kind"]]

    is_monster = entities.fields[KIND, :rows] >= 0
    entities.id[:rows][~is_monster] = NO_ENTITY
    require(_are_in_their_rows(entities.id[:rows][is_monster], np.flatnonzero(is_monster)), "ids")
    require(_are_in_their_rows(entities.next_id[:rows], np.arange(rows)), "generations")
    entities.next_id[rows:] = np.arange(rows, len(entities.id))
    reset_histories(entities)
    counts["tick"], counts["reserved_rows"] = header["tick"], header["reserved_rows"]
    counts["rows"] = rows
    mark_rows(entities)


def _restore_horde(snapshot: Snapshot, sim: Simulation) -> None:
    header, arrays, rows = snapshot.header, _ADDED_SINCE | snapshot.arrays, sim.count("rows")
    sim.horde.make_room()
    horde = sim.horde.state
    for table, keys in ((horde.ai, AI_KEYS), (horde.knockbacks, KNOCKBACK_KEYS)):
        for key, field in keys.items():
            table[field][:rows] = arrays[key]
    for field in ("candidate", "pending_sighting", "occupancy_cell"):
        horde.ai[field] = NO_ROW
    knocked_back = np.flatnonzero(horde.ai["is_knocked_back"])
    horde.knocked_back_rows[: len(knocked_back)] = knocked_back
    horde.counts["knocked_back_rows"] = len(knocked_back)

    require(header["deaths_owed"] >= 0, "deaths owed")
    # Each death owed costs a tick some work, whether or not there is anyone left to die.
    horde.counts["deaths_owed"] = min(header["deaths_owed"], header["reserved_rows"] + 1)
    sim.waves.elapsed_ticks = None if header["wave_ticks"] is None else int(header["wave_ticks"])


def _restore_pending(snapshot: Snapshot, sim: Simulation, kinds: Column) -> None:
    population, entities = sim.population, sim.entities
    population.removals = unflatten(snapshot.arrays, "departures", REMOVAL)
    population.hits = unflatten(snapshot.arrays, "hits", HIT)
    for name, rows in (
        ("departures", population.removals["row"]),
        ("hits", population.hits["row"]),
    ):
        require(((rows >= 0) & (rows < sim.count("rows"))).all(), name)
    saved_attacks = snapshot.arrays.get("hits.attack", NO_ATTACK)
    population.hits["attack"] = attack_numbers(snapshot.header, sim)[saved_attacks]
    population.pending_despawns = [snapshot.arrays["despawns"].astype(np.int64)]

    removals = unflatten(snapshot.arrays, "leaving", REMOVAL)
    removals = removals[entities.id[removals["row"]] == removals["id"]]
    require(
        _are_in_their_rows(removals["id"], removals["row"]) and _are_distinct(removals["row"]),
        "deaths",
    )
    entities.pending_removals[: len(removals)] = removals
    entities.counts["pending_removals"] = len(removals)
    entities.is_pending_removal[removals["row"]] = True

    for number in range(snapshot.header["litters"]):
        spawns = unflatten(snapshot.arrays, f"births{number}", SPAWN)
        spawns["kind"] = kinds[spawns["kind"]]
        is_monster = spawns["kind"] >= 0
        named = ((n, f"values{number}.{field.name}") for n, field in enumerate(sim.fields))
        values = {
            n: snapshot.arrays[name][is_monster]
            for n, name in named
            if n != KIND and name in snapshot.arrays
        }
        population.pending_spawns.append(SpawnBatch(spawns[is_monster], values))


def _restore_free_rows(snapshot: Snapshot, sim: Simulation) -> None:
    """Keep their order, which decides future ids, and add the rows that players had."""
    entities, reserved = sim.entities, sim.count("reserved_rows")
    unspawned = np.concatenate(
        [np.zeros(0, np.int64), *(batch.spawns["id"] for batch in sim.population.pending_spawns)]
    )
    saved = snapshot.arrays["free_rows"]
    taken = np.concatenate([np.flatnonzero(entities.id != NO_ENTITY), unspawned & ROW_MASK, saved])
    require(
        (unspawned >= 0).all()
        and ((taken >= 0) & (taken < reserved)).all()
        and _are_distinct(taken),
        "rows",
    )
    free = np.concatenate([saved, np.setdiff1d(np.arange(reserved), taken, assume_unique=True)])
    entities.free_rows[: len(free)], entities.counts["free_rows"] = free, len(free)


def _are_in_their_rows(ids: Column, rows: Column) -> bool:
    return bool(((ids >= 0) & (ids < 2**53) & (ids & ROW_MASK == rows)).all())


def _are_distinct(rows: Column) -> bool:
    return not len(rows) or np.bincount(rows).max() == 1
