"""The horde's own columns. They lie beside the engine's, and use the same rows."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import HIT, chunk_count
from hordegrid.server.state.entities import MAX_HITS_PER_TICK
from hordegrid.spatial.jit import Column, Records, layout, records
from hordegrid.spatial.jit.arrays import copy_into

RUN_ROWS = 1024
"""Runs of rows take turns to decide, so a monster's turn stays the same as the population grows."""
MAX_THREATS = 3
MAX_PROJECTILES = 1 << 18
MAX_SHOTS_PER_TICK = 1 << 15
"""By attacks and behaviour trees."""

# Recordings hash these bytes, so a change to the layout needs a new RULES_VERSION.
AI_STATE = layout(
    home_x="i4",
    home_y="i4",
    candidate="i4",  # the row of the nearest foe that has come by since its last decision
    candidate_distance="u2",  # in 16ths of a metre
    turn_in="u2",  # decisions until its next heading
    pending_sighting="i4",  # the row of a foe that it saw at its last decision
    occupancy_cell="i4",  # where it stands in the separation grid, or NO_ROW
    attack_in="u2",  # decisions until it can attack again
    action="u1",
    waypoint="u1",
    threat_count="u1",
    is_following="?",
    is_knocked_back="?",
    is_travelling="?",  # It has been sent to a new home, and has yet to get there.
)
THREAT = layout(id="i8", threat="i4", forget_in="i2", is_ordered="?")
"""A foe in a monster's threat table. The first is its target, which a game may have ordered."""
OPPONENT = layout(id="i8", tick="i8")
"""Whom an entity last hit or was hit by. Its followers join in."""
FLIGHT = layout(
    id="i8",
    attacker="i8",
    range_left="i4",
    number="i2",  # among the scenario's projectiles
    attack="i2",
    team="i2",  # NO_TEAM if it hurts everyone
    has_hit_hidden="?",
    # Until it has spawned
    lag_ticks="u1",
    x="i4",
    y="i4",
    vx="i2",
    vy="i2",
)
"""A projectile's own state."""
KNOCKBACK = layout(ticks="i4", vx="i2", vy="i2")
"""What is left of a knockback, and the velocity to go back to."""
_COUNTS = layout(
    # The lengths of the lists in `HordeState`
    knocked_back_rows="i8",
    recent_rows="i8",
    calling_rows="i8",
    unscaled_rows="i8",
    queued_hits="i8",
    shots="i8",
    # What did not fit in them
    lost_hits="i8",
    lost_shots="i8",
    # Whether the game uses these, as 0 or 1
    has_teams="i8",
    has_followers="i8",
    queues_hits="i8",
    deaths_owed="f8",
)
COUNT_INDEXES = {name: index for index, name in enumerate(_COUNTS.names or ())}


class HordeState(NamedTuple):
    ai: Records
    threats: Records  # MAX_THREATS for each row
    has_target: Column  # the same as `ai.threat_count > 0`, but small enough to stay in the cache
    knockbacks: Records
    patrol_points: Column  # which of the rules' waypoints a patroller is heading for
    leaders: Column  # ids, where `ai.is_following`
    opponents: Records
    is_recent: Column  # it has spawned or been teleported since the index was built
    called_nodes: Column  # as bits, the named nodes that it has reached in this tick
    asleep_ticks: Column  # by chunk: when all its monsters were found standing idle, or 0
    # The low bits of a tick, so that a scan for them is quick
    status_ticks: Column  # when its next status effect ends
    expiry_ticks: Column  # when its lifetime does
    run_status_ticks: Column  # by run of rows: the soonest of its `status_ticks`, in full
    # Lists, with their lengths in `counts`
    knocked_back_rows: Column
    recent_rows: Column
    calling_rows: Column
    unscaled_rows: Column
    queued_hits: Records  # waiting for the game's `on_hits`
    shots: Records  # of FLIGHT, waiting to spawn
    counts: Records
    awake_rows: Column  # scratch: those of one run that need a full decision, or are near a player
    occupancy: Column  # these two are separation's
    separation_batch: Records


def new_horde_state(capacity: int, occupancy: Column, separation_batch: Records) -> HordeState:
    return HordeState(
        ai=records(capacity, AI_STATE),
        threats=records(MAX_THREATS * capacity, THREAT),
        has_target=np.zeros(capacity, np.bool_),
        knockbacks=records(capacity, KNOCKBACK),
        patrol_points=np.zeros(capacity, np.int32),
        leaders=np.zeros(capacity, np.int64),
        opponents=records(capacity, OPPONENT),
        is_recent=np.zeros(capacity, np.bool_),
        called_nodes=np.zeros(capacity, np.uint32),
        asleep_ticks=np.zeros(chunk_count(capacity), np.int64),
        status_ticks=np.zeros(capacity, np.int32),
        expiry_ticks=np.zeros(capacity, np.int32),
        run_status_ticks=np.zeros(capacity // RUN_ROWS + 1, np.int64),
        knocked_back_rows=np.zeros(capacity, np.int32),
        recent_rows=np.zeros(capacity, np.int32),
        calling_rows=np.zeros(capacity, np.int32),
        unscaled_rows=np.zeros(capacity, np.int32),
        queued_hits=records(capacity + MAX_HITS_PER_TICK, HIT),
        shots=records(MAX_SHOTS_PER_TICK, FLIGHT),
        counts=records(1, _COUNTS),
        awake_rows=np.zeros(RUN_ROWS, np.int32),
        occupancy=occupancy,
        separation_batch=separation_batch,
    )


def grown(old: HordeState, capacity: int) -> HordeState:
    new = new_horde_state(capacity, old.occupancy, old.separation_batch)
    for target, source in zip(new, old, strict=True):
        if target is not source:
            copy_into(target, source)
    return new
