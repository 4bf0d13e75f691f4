"""Relays clients' inputs from a gateway's queues to the world's, where they are paced."""

from hordegrid.netcode.replication.send.input_queue import QUEUED_INPUTS, append, skip_to
from hordegrid.spatial.jit import Column, Records, kernel, layout

RELAYED_INPUT = layout(slot="<i4", session="<u4", number="<i8", input="<i8", controls="<i8")
"""It has the gateway's slot, and the low bits of the session's number."""
_SESSION_MASK = (1 << 32) - 1
_MAX_NUMBER = 1 << 49


@kernel
def take_new_inputs(
    queues: Records, session_numbers: Column, relayed: Column, period_ticks: int, out: Records
) -> int:
    """`relayed` has each slot's next input to take. Return how many were written to `out`."""
    count = 0
    for slot in range(len(relayed)):
        queue = queues[slot]
        first = max(relayed[slot], queue.expired_ticks // period_ticks)
        for number in range(first, min(queue.received, first + len(out) - count)):
            row, at = out[count], number % QUEUED_INPUTS
            row.slot, row.session, row.number = slot, session_numbers[slot], number
            row.input = queue.inputs[at]
            row.controls = queue.controls[at] if queue.extra_bytes else 0
            relayed[slot], count = number + 1, count + 1
    return count


@kernel
def queue_inputs(inputs: Records, clients: Records, queues: Records, period_ticks: int) -> None:
    """`clients` is of REMOTE_CLIENT. Inputs that were lost are skipped, as an ack packet's are."""
    for index in range(len(inputs)):
        row = inputs[index]
        if not (0 <= row.slot < len(clients) and row.number < _MAX_NUMBER):
            continue
        client = clients[row.slot]
        if not client.is_active or client.session & _SESSION_MASK != row.session:
            continue
        queue = queues[client.slot]
        skip_to(queue, row.number, period_ticks)
        append(queue, row.number, row.input, row.controls, period_ticks)
