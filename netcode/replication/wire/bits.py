"""The bit streams of protocol 2, lowest bit first. Positions count bits.

Each function needs `data` to have SPARE_BYTES after its content. A read past the end stays inside
`data`, so a decoder may check its position once, after several reads.
"""

from hordegrid.netcode.replication.wire.codec import read_word
from hordegrid.spatial.jit import Bytes, inline, int64, uint64
from hordegrid.spatial.jit.intrinsics import highest_bit, lowest_bit, put_word

MAX_BITS = 56
"""In one read or write."""
MALFORMED = 1 << 24
"""A position beyond the end of any packet."""


@inline
def bit_length(value: int) -> int:
    return highest_bit(int64(value) << 1 | 1)


@inline
def write_bits(data: Bytes, at: int, value: int, count: int) -> int:
    """`value` must fit. The rest of its last byte is cleared."""
    kept = int64(data[uint64(at >> 3)]) & (1 << (at & 7)) - 1
    put_word(data, at >> 3, kept | int64(value) << (at & 7))
    return at + count


@inline
def peek(data: Bytes, at: int) -> int:
    """Return the next MAX_BITS bits, with any others above them."""
    return read_word(data, at >> 3) >> (at & 7)


@inline
def read_bits(data: Bytes, at: int, count: int) -> tuple[int, int]:
    return peek(data, at) & (1 << count) - 1, at + count


@inline
def write_unary(data: Bytes, at: int, value: int) -> int:
    return write_bits(data, at, 1 << value, value + 1)


@inline
def read_unary(data: Bytes, at: int) -> tuple[int, int]:
    zeros = lowest_bit(peek(data, at) | 1 << MAX_BITS)
    return zeros, at + zeros + 1 if zeros < MAX_BITS else MALFORMED


@inline
def write_golomb(data: Bytes, at: int, value: int, order: int) -> int:
    """An exponential-Golomb code: a width in unary, less `order`, and then so many bits."""
    shifted = int64(value) + (1 << order)
    width = highest_bit(shifted)
    zeros, rest = width - order, shifted - (1 << width)
    if zeros + width < MAX_BITS:
        return write_bits(data, at, (rest << 1 | 1) << zeros, zeros + 1 + width)
    return write_bits(data, write_unary(data, at, zeros), rest, width)


@inline
def read_golomb(data: Bytes, at: int, order: int) -> tuple[int, int]:
    word = peek(data, at)
    zeros = lowest_bit(word | 1 << MAX_BITS)
    width, at = zeros + order, at + zeros + 1
    word >>= zeros + 1
    if zeros + width >= MAX_BITS:
        if width >= MAX_BITS:
            return 0, MALFORMED
        word = peek(data, at)
    return (word & (1 << width) - 1) + (1 << width) - (1 << order), at + width
