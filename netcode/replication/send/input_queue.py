"""A client's inputs, in a ring by number. The ack reader appends, and input pacing consumes.

An input lasts a broadcast period and is applied tick by tick, so the cursor counts ticks.
"""

from hordegrid.spatial.jit import Record, inline, int64, layout

QUEUED_INPUTS = 32
INPUT_QUEUE = layout(
    cursor_ticks="i8",  # only input pacing writes this; the ack reader writes the rest
    expired_ticks="i8",  # the inputs before this tick are never to be applied
    received="i8",  # the number of the next input
    extra_bytes="i8",  # that each of its inputs has, beyond the usual six
    inputs=("i8", QUEUED_INPUTS),
    controls=("i8", QUEUED_INPUTS),
)
HOT_INPUT_QUEUE_BYTES = INPUT_QUEUE.itemsize - 2 * INPUT_QUEUE["inputs"].itemsize


@inline
def consumed_ticks(queue: Record) -> int:
    """Return how many ticks of input have been applied or skipped."""
    return int64(max(queue.cursor_ticks, queue.expired_ticks))


@inline
def skip_to(queue: Record, number: int, period_ticks: int) -> None:
    """Inputs before this one are lost for good. Those still queued are as old, so they go too."""
    if number > queue.received:
        queue.received, queue.expired_ticks = number, number * period_ticks


@inline
def append(queue: Record, number: int, packed: int, controls: int, period_ticks: int) -> None:
    """Queue an input if it is the next one, and there is room."""
    if number == queue.received and number < consumed_ticks(queue) // period_ticks + QUEUED_INPUTS:
        queue.inputs[number % QUEUED_INPUTS] = packed
        if queue.extra_bytes:
            queue.controls[number % QUEUED_INPUTS] = controls
        queue.received += 1
