"""How inputs, dashes and status effects move a player. The server and prediction both run this.

A dash and its cooldown count *steps*, which are ticks of input, so a client predicts them exactly.
Status effects count the server's ticks, so a client cannot put them off by holding its inputs back.
"""

from hordegrid.netcode.replication.wire.inputs import MAX_ATTACKS, aim_of, attack_of, velocity_of
from hordegrid.spatial.jit import Record, Records, inline, int64, layout

FULL_SPEED = 1024
"""The speed scale that changes nothing."""
MAX_SPEED_SCALE = 8
MAX_SPEED_EFFECTS = 4

STATUS = layout(
    # Each effect lasts up to and including its tick.
    stunned_until="i8",
    pushed_until="i8",
    scaled_until=("i8", MAX_SPEED_EFFECTS),
    scales=("u2", MAX_SPEED_EFFECTS),
    push_vx="i2",
    push_vy="i2",
    own_vx="i2",  # a monster's velocity before scaling
    own_vy="i2",
)
MOVEMENT = layout(
    steps="i8",
    ready_steps=("i8", MAX_ATTACKS),  # when each dash's cooldown ends
    dash_steps="i4",  # left of the present one
    dash_vx="i2",
    dash_vy="i2",
    barred_attacks="u1",  # as bits
)
DASH = layout(distance="i8", steps="i8", cooldown_steps="i8")
"""By attack. One that does not move the player has no steps."""


@inline
def speed_scale_at(status: Record, tick: int) -> int:
    """The strongest slow and the strongest haste both apply. Weaker ones wait their turn."""
    slowest = fastest = int64(FULL_SPEED)
    for at in range(MAX_SPEED_EFFECTS):
        scale = int64(status.scales[at]) if tick <= status.scaled_until[at] else FULL_SPEED
        slowest, fastest = min(slowest, scale), max(fastest, scale)
    return 0 if tick <= status.stunned_until else slowest * fastest // FULL_SPEED


@inline
def is_pushed(status: Record, tick: int) -> bool:
    return bool(tick <= status.pushed_until)


@inline
def start_attack(movement: Record, status: Record, dashes: Records, packed: int, tick: int) -> bool:
    """Start the dash of an input, if it has one. Return whether its attack may go ahead."""
    number = attack_of(packed)
    if not 0 <= number < len(dashes) or movement.barred_attacks >> number & 1:
        return False
    if tick <= status.stunned_until:
        return False
    dash = dashes[number]
    if dash.steps:
        if movement.steps < movement.ready_steps[number] or is_pushed(status, tick):
            return False
        x, y = aim_of(packed)
        movement.dash_vx = round(x * dash.distance / dash.steps)
        movement.dash_vy = round(y * dash.distance / dash.steps)
        movement.dash_steps = dash.steps
        movement.ready_steps[number] = movement.steps + dash.cooldown_steps
    return True


@inline
def velocity_at(
    movement: Record, status: Record, packed: int, speed: int, tick: int
) -> tuple[int, int]:
    if is_pushed(status, tick):
        return int64(status.push_vx), int64(status.push_vy)
    if movement.dash_steps and tick > status.stunned_until:
        return int64(movement.dash_vx), int64(movement.dash_vy)
    return velocity_of(packed, speed * speed_scale_at(status, tick) // FULL_SPEED)


@inline
def count_steps(movement: Record, status: Record, steps: int, tick: int) -> None:
    """A stun or a knockback ends a dash."""
    is_stopped = tick <= max(status.stunned_until, status.pushed_until)
    movement.dash_steps = 0 if is_stopped else max(movement.dash_steps - steps, 0)
    movement.steps += steps
