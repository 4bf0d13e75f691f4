"""Players move by inputs, at the server's pace however fast those arrive."""

from hordegrid.netcode.replication.inputs import MAX_ATTACKS, MOVE_MASK, velocity_of
from hordegrid.netcode.replication.viewers import INPUT_QUEUE
from hordegrid.server.entities import Entities, is_alive, row_of
from hordegrid.server.rules import Rules
from hordegrid.spatial.jit import Column, Records, kernel, layout

PLAYER = layout(
    id="i8",  # NO_ENTITY in an empty slot
    speed="i8",
    wish="i8",  # the input of an attack that is waiting for its cooldown
    wish_tick="i8",
    ready_ticks=("i8", MAX_ATTACKS),
)
COMMAND = layout(input="<i8", steps="<i8")
"""What a player does this tick. `steps` is 0 while its inputs are late, and 2 as they catch up."""
MAX_SAVED_TICKS = 15
"""Ticks without input that a player may make up for. Over any time it gains no more than this."""
_CALM_BACKLOG_INPUTS = 2
_MAX_LAG_INPUTS = 3


@kernel
def pace_inputs(
    viewers: Records, commands: Records, saved_ticks: Column, period_ticks: int
) -> None:
    """Turn each client's queued inputs into its player's command for this tick."""
    for slot in range(len(commands)):
        viewer, command = viewers[slot], commands[slot]
        saved = min(saved_ticks[slot] + 1, MAX_SAVED_TICKS)
        backlog = viewer.inputs_received * period_ticks - viewer.input_ticks
        # A tick applies one input at most, so inputs of a single tick cannot be made up.
        excess = backlog - saved * (period_ticks > 1) - _MAX_LAG_INPUTS * period_ticks
        if excess > 0:
            # After an outage there is more than can be made up, and it would be lag for good.
            skipped = excess + -(viewer.input_ticks + excess) % period_ticks
            viewer.input_ticks, backlog = viewer.input_ticks + skipped, backlog - skipped
        number, done = divmod(viewer.input_ticks, period_ticks)
        pace = 2 if backlog > _CALM_BACKLOG_INPUTS * period_ticks else 1
        command.steps = min(pace, saved, backlog, period_ticks - done) if viewer.is_active else 0
        if command.steps:
            packed = viewer.inputs[number % INPUT_QUEUE]
            command.input = packed & MOVE_MASK if done else packed
        elif saved == MAX_SAVED_TICKS:
            command.input = 0
        viewer.input_ticks += command.steps
        saved_ticks[slot] = saved - command.steps


@kernel
def move_players(rules: Rules, entities: Entities, players: Records, commands: Records) -> None:
    for slot in range(len(players)):
        player, command = players[slot], commands[slot]
        if is_alive(entities, player.id):
            row = row_of(player.id)
            vx, vy = velocity_of(command.input, player.speed)
            # The velocity stands through a short wait for input, as it is still the best forecast.
            entities.vx[row], entities.vy[row] = vx, vy
            entities.x[row] = min(max(entities.x[row] + vx * command.steps, 0), rules.max_x)
            entities.y[row] = min(max(entities.y[row] + vy * command.steps, 0), rules.max_y)


@kernel
def centre_views(entities: Entities, players: Records, viewers: Records) -> None:
    """A dead player's view stays where it fell."""
    for slot in range(len(players)):
        viewers[slot].speed = 0
        if is_alive(entities, players[slot].id):
            row = row_of(players[slot].id)
            viewers[slot].x, viewers[slot].y = entities.x[row], entities.y[row]
            viewers[slot].speed = players[slot].speed
