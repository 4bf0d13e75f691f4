"""The client's side of forward error correction: it measures loss and rebuilds lost packets.

Every state packet and FEC packet is a linear equation: a factor for each of the latest state
packets, then their sum. Each equation is stored under its oldest unknown, which no other equation
has. An equation with a single unknown left is that state packet.
"""

import numpy as np

from hordegrid.netcode.replication.wire import codec, fec
from hordegrid.netcode.replication.wire.fec import factor_of
from hordegrid.spatial.jit import Bytes, Record, Records, helper, inline, int64, layout
from hordegrid.spatial.jit.intrinsics import lowest_bit

WINDOW = 64
"""How many of the latest state packets can be unknowns. Packet n has slot `n % WINDOW`."""
PACKET_AT = WINDOW + codec.TERM_SIZE_BYTES
NO_SLOT = -1
_EQUATION_BYTES = 1280
_ARRIVALS = codec.PACKET_WINDOW
_SMOOTHING_PACKETS = 128
_OUTAGE_PACKETS = 16
"""A longer run of losses is an outage, which says nothing about how much FEC would help."""
_MIN_LOSS = 0.004
_BURSTY_SCORE, _MAX_BURST_SCORE = 4, 32
"""The score rises when a loss follows a loss, and falls when an arrival does. On reaching the first
of these it jumps to the second, and loss counts as bursty until the score is 0 again."""

FEC_DECODER = layout(
    # Loss. A packet counts as lost two acks after a later one arrived, to allow for reordering.
    loss="f8",
    arrivals_end="i8",
    earlier_ends=("i8", 2),
    measured_end="i8",
    lost_in_a_row="i8",
    burst_score="i8",
    is_bursty="?",
    # Sets of slots, as bits
    solved="i8",
    unsolved="i8",
    rebuilt="i8",  # solved, and waiting to be applied
    end="i8",  # the window ends before this number
    laps=("u1", _ARRIVALS),  # by packet number: the lap of this ring in which it last arrived
    incoming=("u1", _EQUATION_BYTES),
    equations=("u1", (WINDOW, _EQUATION_BYTES)),
)
HOT_FEC_DECODER_BYTES = FEC_DECODER.itemsize - _ARRIVALS - (WINDOW + 1) * _EQUATION_BYTES


def reset_fec_decoder(fec_decoders: Records, peer: int) -> None:
    """Reset a peer's decoder. The equations are not touched, so they cost no memory until used."""
    fec_decoders[peer : peer + 1].view(np.uint8)[: -WINDOW * _EQUATION_BYTES] = 0


@helper
def take_packet(decoder: Record, number: int, data: Bytes) -> None:
    """Record the arrival of a well-formed state packet. On a clean link it is not stored."""
    decoder.laps[number % _ARRIVALS] = _lap_of(number)
    decoder.arrivals_end = max(decoder.arrivals_end, number + 1)
    is_useful = decoder.loss >= _MIN_LOSS and len(data) <= codec.MAX_PACKET_BYTES
    if is_useful and _advance_window(decoder, number, int64(1)):
        equation = decoder.incoming
        fec.clear(equation)
        equation[number % WINDOW] = 1
        at = codec.write_fixed(equation, int64(WINDOW), len(data), codec.TERM_SIZE_BYTES)
        codec.copy_bytes(equation, at, data)
        _solve(decoder)
        decoder.rebuilt &= ~(1 << number % WINDOW)


@helper
def take_fec_packet(decoder: Record, data: Bytes) -> bool:
    """Return False if it is malformed."""
    row, at = codec.read_fixed(data, int64(1), 1)
    first, at = codec.read_varint(data, at)
    covered, at = codec.read_varint(data, at)
    longest = len(data) - at - codec.TERM_SIZE_BYTES
    if not (0 < longest <= codec.MAX_PACKET_BYTES and 0 < covered < 1 << codec.MAX_FEC_SPAN):
        return False
    if _advance_window(decoder, first, covered):
        equation = decoder.incoming
        fec.clear(equation)
        for number in range(first, first + codec.MAX_FEC_SPAN):
            equation[number % WINDOW] = factor_of(row, number) * (covered >> number - first & 1)
        codec.copy_bytes(equation, int64(WINDOW), data[at:])
        _solve(decoder)
    return True


@inline
def next_rebuilt(decoder: Record) -> tuple[int, int]:
    """Return the slot and size of a rebuilt packet that is yet to be applied, or NO_SLOT."""
    if not decoder.rebuilt:
        return int64(NO_SLOT), int64(0)
    slot = lowest_bit(decoder.rebuilt)
    size = codec.read_fixed(decoder.equations[slot], WINDOW, codec.TERM_SIZE_BYTES)[0]
    return slot, min(size, codec.MAX_PACKET_BYTES)


@helper
def measure_loss(decoder: Record) -> int:
    """Call this once for each ack packet. Return the recent packet loss, in 256ths."""
    end = decoder.earlier_ends[0]
    if end and not decoder.measured_end:  # Packets before the welcome were discarded, not lost.
        decoder.measured_end = decoder.arrivals_end
    for number in range(max(decoder.measured_end, decoder.arrivals_end - _ARRIVALS), end):
        is_lost = decoder.laps[number % _ARRIVALS] != _lap_of(number)
        if 0 < decoder.lost_in_a_row <= _OUTAGE_PACKETS:
            _score_burst(decoder, is_lost)
        decoder.lost_in_a_row = (decoder.lost_in_a_row + 1) * is_lost
        if decoder.lost_in_a_row <= _OUTAGE_PACKETS:
            samples = min(number + _OUTAGE_PACKETS, _SMOOTHING_PACKETS)
            decoder.loss += (is_lost - decoder.loss) / samples
    decoder.measured_end = max(decoder.measured_end, end)
    decoder.earlier_ends[0] = decoder.earlier_ends[1]
    decoder.earlier_ends[1] = decoder.arrivals_end
    return min(round(decoder.loss * 256), 255) if decoder.loss >= _MIN_LOSS else 0


@inline
def _score_burst(decoder: Record, goes_on: bool) -> None:
    decoder.burst_score = min(max(decoder.burst_score + 2 * goes_on - 1, 0), _MAX_BURST_SCORE)
    if decoder.burst_score == _BURSTY_SCORE and not decoder.is_bursty:
        decoder.burst_score, decoder.is_bursty = _MAX_BURST_SCORE, True
    decoder.is_bursty &= decoder.burst_score > 0


@inline
def _lap_of(number: int) -> int:
    return number // _ARRIVALS % 255 + 1


@helper
def _advance_window(decoder: Record, first: int, covered: int) -> bool:
    """Advance the window to include these packets, and say whether any of them is unknown."""
    slots, end = 0, first
    while covered >> end - first:
        slots |= (covered >> end - first & 1) << end % WINDOW
        end += 1
    for number in range(max(decoder.end, end - WINDOW), end):
        others = ~(1 << number % WINDOW)
        decoder.solved &= others
        decoder.unsolved &= others
        decoder.rebuilt &= others
    decoder.end = max(decoder.end, end)
    return bool(first >= decoder.end - WINDOW and slots & ~decoder.solved)


@helper
def _solve(decoder: Record) -> None:
    """One step of Gauss-Jordan elimination, on the incoming equation."""
    incoming, equations = decoder.incoming, decoder.equations
    kept = decoder.solved | decoder.unsolved
    pivot = int64(NO_SLOT)
    for number in range(decoder.end, decoder.end + WINDOW):
        slot = number % WINDOW
        if incoming[slot] and kept >> slot & 1:
            fec.add_multiple(incoming, equations[slot], int64(incoming[slot]))
        elif incoming[slot] and pivot == NO_SLOT:
            pivot = slot
    if pivot == NO_SLOT:
        return
    fec.clear(equations[pivot])
    fec.add_multiple(equations[pivot], incoming, fec.inverse(int64(incoming[pivot])))
    decoder.unsolved |= 1 << pivot
    for slot in range(WINDOW):
        if decoder.unsolved >> slot & 1:
            equation = equations[slot]
            if slot != pivot and equation[pivot]:
                fec.add_multiple(equation, equations[pivot], int64(equation[pivot]))
            if _count_unknowns(equation) == 1:
                decoder.unsolved &= ~(1 << slot)
                decoder.solved |= 1 << slot
                decoder.rebuilt |= 1 << slot


@inline
def _count_unknowns(equation: Bytes) -> int:
    count = 0
    for slot in range(WINDOW):
        count += equation[slot] != 0
    return count
