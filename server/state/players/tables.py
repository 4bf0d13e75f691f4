"""The players as kernels see them: tables by slot. Recordings depend on the first two layouts."""

from hordegrid.netcode.replication.wire.inputs import MAX_ATTACKS, SPEED_STEPS
from hordegrid.netcode.replication.wire.movement import MOVEMENT
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import layout

PLAYER = layout(
    id="i8",  # NO_ENTITY in an empty slot
    speed="i8",
    pending_attack="i8",  # the input of an attack that is waiting for its cooldown
    pending_attack_tick="i8",
    ready_ticks=("i8", MAX_ATTACKS),  # when each attack's cooldown ends
)
COMMAND = layout(input="<i8", steps="<i8")
"""What a player does this tick. `steps` is 0 while its inputs are late, and 2 as they catch up."""
MAX_TRACKED = 63
PLAYER_STATE = layout(
    movement=MOVEMENT,
    start_x="i4",  # before this tick's move: where its client showed it when it attacked
    start_y="i4",
    aims_until="i8",
    used_attack="i8",  # its latest, and when
    used_attack_tick="i8",
    tracked_end="i8",  # no entry from here on has been used
    tracked=("i8", MAX_TRACKED),  # ids, or NO_ENTITY
)
MAX_SAVED_TICKS = 15
"""Ticks without input that a player may make up for. Over any time it gains no more than this."""


def player_speed(speed_m_per_s: float, tick_rate: int) -> int:
    """Return a speed as the `PLAYER` table and the wire have it."""
    return round(speed_m_per_s * UNITS_PER_M * SPEED_STEPS / tick_rate)
