import numpy as np

from hordegrid.netcode.replication.wire import bits
from hordegrid.spatial.jit import kernel
from tests.netcode.replication.protocol_2_reader import BitReader


@kernel
def write_all(data, values, orders):
    at = 0
    for index in range(len(values)):
        at = bits.write_golomb(data, at, values[index], orders[index])
    return at


@kernel
def read_one(data, at, order):
    return bits.read_golomb(data, at, order)


def test_golomb_codes_of_every_width_are_as_the_reference_reads_them():
    random, count = np.random.default_rng(1), 2000
    values = random.integers(0, 2**55, count) >> random.integers(0, 56, count)
    orders, data = random.integers(0, 17, count), np.full(16 * count, 255, np.uint8)
    end = write_all(data, values, orders)
    reference, at = BitReader(data.tobytes()), 0
    for value, order in zip(values.tolist(), orders.tolist(), strict=True):
        read, at = read_one(data, at, order)
        assert read == reference.golomb(order) == value
    assert at == end == 8 * len(data) - reference.left


def test_a_code_that_is_too_wide_or_never_ends_is_malformed():
    data = np.zeros(24, np.uint8)
    assert read_one(data, 3, 0)[1] == read_one(data, 10_000, 5)[1] == bits.MALFORMED
    data[5] = 1
    assert (read_one(data, 0, 15)[1], read_one(data, 0, 16)[1]) == (96, bits.MALFORMED)
