"""A player's input: what it does for one broadcast period, packed as it is sent.

move x i8, move y i8     127 along an axis is full speed
attack u8                0, or 1 + its number; it happens on the input's first tick
aim u8                   in 256ths of a circle, from +x towards +y
seen tick u16            the low bits of the tick that the attacker was looking at

A game may need some of these too, and its welcome says how many bytes:

fine aim i8              added to the aim of a shot, in 256ths of the aim's step
buttons u16              the game's own
axes i8 x 6              likewise; 127 is 1

In memory the first seven bytes are one word, the input, and the rest another, the controls.
"""

import math
from collections.abc import Sequence

from hordegrid.spatial.jit import inline, rng

INPUT_BYTES = 6
INPUT_WORD_BYTES = 7
MAX_BUTTONS, MAX_AXES = 16, 6
BUTTONS_MASK = (1 << MAX_BUTTONS) - 1
MAX_INPUT_BYTES = INPUT_WORD_BYTES + MAX_BUTTONS // 8 + MAX_AXES
FULL_STICK = 127
MAX_INPUTS_PER_ACK = 16
MAX_ATTACKS = 8
SPEED_STEPS = 16
"""A player's speed is given in 16ths of a unit per tick."""
MOVE_MASK = 0xFFFF
_AIMS = _FINE_AIMS = 256
_AIM_LENGTH = 1 << 14


def pack_move(x: float, y: float) -> int:
    """Pack a direction. One longer than 1 is cut to that length."""
    if not math.isfinite(length := math.hypot(x, y)):
        raise ValueError(f"a direction must be finite, not ({x}, {y})")
    scale = FULL_STICK / max(1.0, length)
    return (round(x * scale) & 0xFF) | (round(y * scale) & 0xFF) << 8


def input_bytes(has_shots: bool, buttons: int, axes: int) -> int:
    if buttons or axes:
        return INPUT_WORD_BYTES + MAX_BUTTONS // 8 + axes
    return INPUT_WORD_BYTES if has_shots else INPUT_BYTES


def with_button(controls: int, buttons: Sequence[str], name: str, is_down: bool) -> int:
    bit = 1 << _number_of("button", buttons, name)
    return controls | bit if is_down else controls & ~bit


def with_axis(controls: int, axes: Sequence[str], name: str, value: float) -> int:
    shift = MAX_BUTTONS + 8 * _number_of("axis", axes, name)
    if not -1 <= value <= 1:
        raise ValueError(f"the axis {name!r} goes from -1 to 1, not {value}")
    packed = controls & ~(0xFF << shift) | (round(value * FULL_STICK) & 0xFF) << shift
    return (packed + (1 << 63)) % (1 << 64) - (1 << 63)


def _number_of(what: str, names: Sequence[str], name: str) -> int:
    if name not in names:
        raise ValueError(f"there is no {what} {name!r}; the game has {list(names)}")
    return names.index(name)


def pack_attack(
    attacks: Sequence[str],
    name: str,
    aim: tuple[float, float],
    seen_tick: float,
    has_fine_aim: bool = False,
) -> int:
    if name not in attacks:
        raise ValueError(f"there is no attack {name!r}; the scenario has {list(attacks)}")
    if not math.isfinite(math.hypot(*aim) + seen_tick):
        raise ValueError(f"an aim and its tick must be finite, not {aim} and {seen_tick}")
    steps = math.atan2(aim[1], aim[0]) / math.tau * _AIMS
    fine = min(round((steps - round(steps)) * _FINE_AIMS), 127) & 0xFF if has_fine_aim else 0
    packed = (attacks.index(name) + 1) << 16 | round(steps) % _AIMS << 24
    return packed | (round(seen_tick) & 0xFFFF) << 32 | fine << 48


@inline
def attack_bits(number: int, aim_step: int, seen_tick: int) -> int:
    """`pack_attack` for kernels."""
    return (number + 1) << 16 | aim_step % _AIMS << 24 | (seen_tick & 0xFFFF) << 32


@inline
def move_bits(x: int, y: int) -> int:
    """`pack_move` for kernels: each is from -FULL_STICK to FULL_STICK."""
    return (x & 0xFF) | (y & 0xFF) << 8


@inline
def velocity_of(packed: int, speed: int) -> tuple[int, int]:
    """Return the whole units per tick that an input asks for: never more than `speed` allows."""
    x, y = _signed_byte(packed), _signed_byte(packed >> 8)
    scale = speed / (SPEED_STEPS * max(float(FULL_STICK), math.sqrt(x * x + y * y)))
    return round(x * scale), round(y * scale)


@inline
def attack_of(packed: int) -> int:
    """Return the attack's number, or -1."""
    return (packed >> 16 & 0xFF) - 1


@inline
def aim_step_of(packed: int) -> int:
    return packed >> 24 & 0xFF


@inline
def aim_of(packed: int) -> tuple[float, float]:
    x, y = rng.heading(aim_step_of(packed) * (rng.HEADINGS // _AIMS), _AIM_LENGTH)
    return x / _AIM_LENGTH, y / _AIM_LENGTH


@inline
def fine_aim_of(packed: int) -> tuple[float, float]:
    x, y = aim_of(packed)
    turn = _signed_byte(packed >> 48) * math.tau / (_AIMS * _FINE_AIMS)
    return x - y * turn, y + x * turn


@inline
def seen_tick_of(packed: int, now: int) -> int:
    """Return the tick nearest to `now` that has the input's low bits."""
    return now + ((packed >> 32) - now + 0x8000 & 0xFFFF) - 0x8000


@inline
def _signed_byte(value: int) -> int:
    return ((value & 0xFF) ^ 0x80) - 0x80
