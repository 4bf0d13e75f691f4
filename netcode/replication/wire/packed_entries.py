"""What both ends know of protocol 2's bit-packed entries. docs/protocol.md has their layout."""

from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS
from hordegrid.netcode.replication.wire.grid import POSITION_BITS, Geometry, quantum_shift
from hordegrid.spatial.jit import inline, int64

# An entry's type is in unary, so the commonest come first. Later types give their size in bits.
SHORT_RECORD, MIGRATION, END, FULL_RECORD, HIT, REMOVAL, EMITTED = range(7)

ID_LOW_MASK = (1 << ID_LOW_BITS) - 1
ORDER_BITS = 4
# The orders of the Golomb codes
FIRST_ID_ORDER = 16
AGE_ORDER = 3
DAMAGE_ORDER = SIZE_ORDER = 5
ROOT_ORDER = 6
VELOCITY_ORDER = 7

COARSE_BITS = 2
"""A short record leaves so many bits out of each coordinate."""
COARSE_STEP = 1 << COARSE_BITS - 1
"""What those bits hold."""
SHORT_VELOCITY_BITS = 7
MAX_SHORT_SPEED = (1 << SHORT_VELOCITY_BITS - 1) - 1

DEFAULT_WORDS, NEW_WORDS, FIRST_WORD_SET = range(3)
MAX_WORD_SETS = 14
"""A record can refer to the words of one of a block's first so many that had new words."""
WORD_CLASS_BITS = 2
WORD_CLASSES = (4, 8, 20, 32)
"""The widths in which a word's difference from its default can be written."""
REMOVAL_BITS = 2
NAME_SIZE_BITS = 5


@inline
def position_bits(geometry: Geometry, cell_shift: int) -> int:
    """A private cell counts from a root's corner."""
    return min(int64(cell_shift) - quantum_shift(geometry), POSITION_BITS)


@inline
def is_short_velocity(vx: int, vy: int) -> bool:
    return 0 < max(abs(int64(vx)), abs(int64(vy))) <= MAX_SHORT_SPEED
