"""The traits word: what the engine keeps of an entity for clients to draw, as a record's last word.

bits 0 to 8     0 for the default team of its kind, or 1 + its team
bits 9 to 17    0 if it faces the way that it moves, or 1 + its facing, in 256ths of a circle
bit 18          it is hidden
bit 19          it is stunned
"""

import math

import numpy as np

from hordegrid.spatial.jit import inline, int64

MAX_TEAMS = 256
MONSTERS_TEAM, PLAYERS_TEAM = 0, MAX_TEAMS - 1
"""Where each starts. At first, the monsters' team is hostile to every other."""

FACINGS = 256
FACING_SHIFT = 9
PART_MASK = (1 << FACING_SHIFT) - 1
IS_HIDDEN, IS_STUNNED = 1 << 18, 1 << 19

_SLOPES = 128
# Rounded to integers, so that no machine's arctangent differs from another's.
_OCTANT = np.round(np.arctan(np.arange(_SLOPES + 1) / _SLOPES) / math.tau * FACINGS).astype(
    np.uint8
)


@inline
def default_team(kind: int) -> int:
    return PLAYERS_TEAM if kind < 0 else MONSTERS_TEAM


@inline
def facing_of(x: int, y: int) -> int:
    """Return a vector's direction, from +x towards +y. That of the zero vector is 0."""
    across, down = abs(int64(x)), abs(int64(y))
    slope = np.float32(min(across, down) * _SLOPES) / np.float32(max(across, down, 1))
    facing = int64(_OCTANT[int64(slope + 0.5)])
    facing = FACINGS // 4 - facing if down > across else facing
    facing = FACINGS // 2 - facing if x < 0 else facing
    return (-facing if y < 0 else facing) & FACINGS - 1
