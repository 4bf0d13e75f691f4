"""A player's input: what it does for one broadcast period, packed as it lies on the wire.

input   move x i8, move y i8        127 along an axis is full speed
"""

import math

from hordegrid.spatial.jit import inline, kernel

INPUT_BYTES = 2
FULL_STICK = 127
MAX_INPUTS_PER_RECEIPT = 16


@kernel
def pack_input(move_x: float, move_y: float) -> int:
    """Pack a direction. One longer than 1 is cut to that length."""
    scale = FULL_STICK / max(1.0, math.hypot(move_x, move_y))
    return (round(move_x * scale) & 0xFF) | (round(move_y * scale) & 0xFF) << 8


@inline
def velocity_of(packed: int, speed: float) -> tuple[int, int]:
    """Return the whole units per tick that an input asks for: never more than `speed` allows."""
    x, y = _signed_byte(packed), _signed_byte(packed >> 8)
    scale = speed / max(float(FULL_STICK), math.sqrt(x * x + y * y))
    return round(x * scale), round(y * scale)


@inline
def _signed_byte(value: int) -> int:
    return ((value & 0xFF) ^ 0x80) - 0x80
