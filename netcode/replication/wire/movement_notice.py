"""The movement notice: what prediction needs beyond a state packet's header. It is a `varint` mask,
then each part that has its bit set, in order. Times are counted from the header's.

bit 0        barred attacks, as bits
bit 1        ticks of stun
bit 2        ticks of knockback, vx and vy signed
bit 3        steps of dash, vx and vy signed
bits 4 to 7  ticks of a speed effect, and its scale
bits 8 to 15 steps until a dash is ready, by attack
"""

from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.inputs import MAX_ATTACKS
from hordegrid.netcode.replication.wire.movement import MAX_SPEED_EFFECTS
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64

MOVEMENT_NOTICE = 0
MAX_NOTICE_BYTES = 112
ALL_ATTACKS = (1 << MAX_ATTACKS) - 1
_BARRED, _STUNNED, _PUSHED, _DASHING, _SCALED, _COOLING = 1, 2, 4, 8, 1 << 4, 1 << 8
_MAX_TICKS = (1 << 28) - 1


@helper
def write_movement(data: Bytes, movement: Record, status: Record, tick: int, is_still: bool) -> int:
    """Return the size. A player that is dead, or waits for terrain, is not to move at all."""
    mask = _BARRED if is_still else _mask_of(movement, status, tick)
    at = codec.write_varint(data, int64(0), mask)
    if mask & _BARRED:
        at = _write(data, at, ALL_ATTACKS if is_still else int64(movement.barred_attacks))
    if mask & _STUNNED:
        at = _write(data, at, status.stunned_until - tick)
    if mask & _PUSHED:
        at = _write_move(data, at, status.pushed_until - tick, status.push_vx, status.push_vy)
    if mask & _DASHING:
        at = _write_move(data, at, int64(movement.dash_steps), movement.dash_vx, movement.dash_vy)
    for effect in range(MAX_SPEED_EFFECTS):
        if mask & _SCALED << effect:
            at = _write(data, at, status.scaled_until[effect] - tick)
            at = _write(data, at, int64(status.scales[effect]))
    for attack in range(MAX_ATTACKS):
        if mask & _COOLING << attack:
            at = _write(data, at, movement.ready_steps[attack] - movement.steps)
    return at


@helper
def read_movement(data: Bytes, movement: Record, status: Record) -> bool:
    """Read a notice, with its tick and its step as 0. Return False if it is malformed."""
    mask, at = codec.read_varint(data, int64(0))
    movement.steps = 0
    movement.barred_attacks, at = _read(data, at, mask & _BARRED)
    status.stunned_until, at = _read(data, at, mask & _STUNNED)
    status.pushed_until, status.push_vx, status.push_vy, at = _read_move(data, at, mask & _PUSHED)
    move = _read_move(data, at, mask & _DASHING)
    movement.dash_steps, movement.dash_vx, movement.dash_vy, at = move
    for effect in range(MAX_SPEED_EFFECTS):
        status.scaled_until[effect], at = _read(data, at, mask & _SCALED << effect)
        status.scales[effect], at = _read(data, at, mask & _SCALED << effect)
    for attack in range(MAX_ATTACKS):
        movement.ready_steps[attack], at = _read(data, at, mask & _COOLING << attack)
    return at <= len(data)


@inline
def _mask_of(movement: Record, status: Record, tick: int) -> int:
    mask = _BARRED * (movement.barred_attacks != 0) | _STUNNED * (status.stunned_until > tick)
    mask |= _PUSHED * (status.pushed_until > tick) | _DASHING * (movement.dash_steps > 0)
    for effect in range(MAX_SPEED_EFFECTS):
        mask |= (_SCALED << effect) * (status.scaled_until[effect] > tick)
    for attack in range(MAX_ATTACKS):
        mask |= (_COOLING << attack) * (movement.ready_steps[attack] > movement.steps)
    return int64(mask)


@helper
def _write(data: Bytes, at: int, value: int) -> int:
    return codec.write_varint(data, at, min(value, _MAX_TICKS))


@inline
def _write_move(data: Bytes, at: int, ticks: int, vx: int, vy: int) -> int:
    at = _write(data, _write(data, at, ticks), codec.zigzag(int64(vx)))
    return _write(data, at, codec.zigzag(int64(vy)))


@helper
def _read(data: Bytes, at: int, is_present: int) -> tuple[int, int]:
    return codec.read_varint(data, at) if is_present else (int64(0), at)


@inline
def _read_move(data: Bytes, at: int, is_present: int) -> tuple[int, int, int, int]:
    ticks, at = _read(data, at, is_present)
    vx, at = _read(data, at, is_present)
    vy, at = _read(data, at, is_present)
    return min(ticks, _MAX_TICKS), codec.unzigzag(vx), codec.unzigzag(vy), at
