"""Clients' inputs become players' commands at the server's pace, however fast they arrive."""

from hordegrid.netcode.replication.send.input_queue import QUEUED_INPUTS, consumed_ticks
from hordegrid.netcode.replication.wire.inputs import MOVE_MASK
from hordegrid.server.state.players.tables import MAX_SAVED_TICKS
from hordegrid.spatial.jit import Column, Records, kernel

_CATCH_UP_ABOVE_INPUTS = 2
_MAX_LAG_INPUTS = 3


@kernel
def pace_inputs(
    queues: Records, commands: Records, controls: Column, saved_ticks: Column, period_ticks: int
) -> None:
    """Turn each client's queued inputs into its player's command for this tick."""
    for slot in range(len(commands)):
        queue, command = queues[slot], commands[slot]
        cursor = consumed_ticks(queue)
        saved = min(saved_ticks[slot] + 1, MAX_SAVED_TICKS)
        backlog = queue.received * period_ticks - cursor
        # A tick applies one input at most, so inputs of a single tick cannot be made up.
        excess = backlog - saved * (period_ticks > 1) - _MAX_LAG_INPUTS * period_ticks
        if excess > 0:
            # After an outage there is more than can be made up, and it would be lag for good.
            skipped = excess + -(cursor + excess) % period_ticks
            cursor += skipped
            backlog -= skipped
        number, done = divmod(cursor, period_ticks)
        pace = 2 if backlog > _CATCH_UP_ABOVE_INPUTS * period_ticks else 1
        command.steps = min(pace, saved, backlog, period_ticks - done)
        if command.steps:
            packed = queue.inputs[number % QUEUED_INPUTS]
            command.input = packed & MOVE_MASK if done else packed
            if queue.extra_bytes:
                controls[slot] = queue.controls[number % QUEUED_INPUTS]
        elif saved == MAX_SAVED_TICKS:
            command.input = controls[slot] = 0
        queue.cursor_ticks = cursor + command.steps
        saved_ticks[slot] = saved - command.steps
