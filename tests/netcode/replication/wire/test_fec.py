"""Erasure coding, against long multiplication and textbook elimination."""

import math

import numpy as np
import pytest

from hordegrid.netcode.replication.receive import fec_decoder
from hordegrid.netcode.replication.send import fec_encoder
from hordegrid.netcode.replication.wire import codec, fec
from hordegrid.netcode.replication.wire.limits import MAX_BYTES_PER_S
from hordegrid.spatial.jit import kernel, records
from tests.rig import Rig, scenario_with


def times(a, b):
    product = 0
    for bit in range(8):
        product ^= (a << bit) * (b >> bit & 1)
    for bit in range(14, 7, -1):
        product ^= (0x11D << bit - 8) * (product >> bit & 1)
    return product


PRODUCTS = np.array([[times(a, b) for b in range(256)] for a in range(256)], np.uint8)
INVERSES = (PRODUCTS == 1).argmax(axis=1)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def factor(row, number):
    return INVERSES[(128 + row % 128) ^ (number % 128)]


def fec_packet_of(packets, numbers, row):
    total = np.zeros(2 + max(len(packets[number]) for number in numbers), np.uint8)
    for number in numbers:
        term = np.frombuffer(len(packets[number]).to_bytes(2, "little") + packets[number], np.uint8)
        total[: len(term)] ^= PRODUCTS[factor(row, number), term]
    covered = sum(1 << number - numbers[0] for number in numbers)
    return bytes([5, row]) + varint(numbers[0]) + varint(covered) + total.tobytes()


def solvable(equations):
    """Return the columns that these rows of factors determine."""
    rows = np.array(equations, np.uint8)
    for index in range(len(rows)):
        for column in np.flatnonzero(rows[index])[:1]:
            pivot = PRODUCTS[INVERSES[rows[index, column]], rows[index]]
            rows ^= PRODUCTS[rows[:, column, None], pivot]
            rows[index] = pivot
    return {int(row.argmax()) for row in rows if np.count_nonzero(row) == 1}


@kernel
def add_multiple(target, source, factor):
    fec.add_multiple(target, source, factor)


@kernel
def fec_packets_needed(packets, loss):
    return fec_encoder.fec_packets_needed(packets, loss)


@kernel
def take(fec_decoders, number, data):
    if number < 0:
        return fec_decoder.take_fec_packet(fec_decoders[0], data)
    fec_decoder.take_packet(fec_decoders[0], number, data)
    return True


@kernel
def take_rebuilt(fec_decoders):
    slot, size = fec_decoder.next_rebuilt(fec_decoders[0])
    fec_decoders[0].rebuilt &= ~(1 << max(slot, 0))
    return slot, size


@kernel
def measure_loss(fec_decoders):
    return fec_decoder.measure_loss(fec_decoders[0])


def feed(fec_decoders, number, payload):
    """Return the state packets that this arrival lets the decoder rebuild."""
    assert take(fec_decoders, number, np.frombuffer(payload, np.uint8).copy())
    rebuilt = []
    while (found := take_rebuilt(fec_decoders))[0] != fec_decoder.NO_SLOT:
        equation = fec_decoders["equations"][0, found[0]]
        rebuilt.append(equation[fec_decoder.PACKET_AT :][: found[1]].tobytes())
    return rebuilt


def lossy_client():
    fec_decoders = records(1, fec_decoder.FEC_DECODER)
    fec_decoders["loss"] = 0.2
    return fec_decoders


def test_every_product_is_right():
    for factor in range(256):
        total = np.full(300, 0x5A, np.uint8)
        add_multiple(total, np.arange(256, dtype=np.uint8), factor)
        assert total.tolist() == [*(PRODUCTS[factor] ^ 0x5A), *[0x5A] * 44]


@pytest.mark.parametrize("loss", [0.01, 0.05, 0.15, 0.3, 0.5])
@pytest.mark.parametrize("packets", [1, 2, 5, 12])
def test_as_few_fec_packets_are_sent_as_will_do(packets, loss):
    def unrepaired(fec_packets):
        others = packets + fec_packets - 1
        lost = range(fec_packets, others + 1)
        return loss * sum(math.comb(others, n) * loss**n * (1 - loss) ** (others - n) for n in lost)

    allowed = min(0.028, 0.3 * loss)
    enough = next(count for count in range(1, 99) if unrepaired(count) <= allowed)
    assert fec_packets_needed(packets, loss) == min(enough, 2 * packets + 1)


@pytest.mark.parametrize("seed", range(30))
def test_all_that_can_be_solved_is_rebuilt_exactly(seed):
    random, first = np.random.default_rng(seed), [0, 100, 2**40][seed % 3]
    sizes = random.integers(8, codec.MAX_PACKET_BYTES + 1, fec_decoder.WINDOW)
    packets = {first + index: random.bytes(size) for index, size in enumerate(sizes)}
    sent = []
    for index, number in enumerate(packets):
        sent.append((number, packets[number], np.eye(len(packets), dtype=np.uint8)[index]))
        if random.random() < 0.6:
            numbers = [n for n in range(max(first, number - 7), number) if random.random() < 0.8]
            numbers.append(number)
            factors = [factor(index, n) * (n in numbers) for n in packets]
            sent.append((-1, fec_packet_of(packets, numbers, index), factors))
    order = np.argsort(np.arange(len(sent)) + random.normal(0, 4, len(sent)))
    arrived = [sent[index] for index in order if random.random() > 0.3]

    fec_decoders, had = lossy_client(), set()
    for number, payload, _ in arrived:
        had |= {payload} if number >= 0 else set()
        rebuilt = feed(fec_decoders, number, payload)
        assert had.isdisjoint(rebuilt)
        had.update(rebuilt)
    assert had == {packets[first + column] for column in solvable([each[2] for each in arrived])}
    assert len(had) > sum(number >= 0 for number, _, _ in arrived)


def test_a_packet_that_left_the_window_is_not_taken_for_a_later_one():
    packets = {number: bytes([1, number]) * 9 for number in range(200)}
    fec_decoders = lossy_client()
    feed(fec_decoders, 3, packets[3])
    assert feed(fec_decoders, -1, fec_packet_of(packets, [3 + 64, 4 + 64], 0)) == []
    assert feed(fec_decoders, -1, fec_packet_of(packets, [3, 4], 1)) == []
    assert feed(fec_decoders, 4 + 64, packets[4 + 64]) == [packets[3 + 64]]


@pytest.mark.parametrize(
    "payload", [b"\5", b"\5\0\0\1\0\0", b"\5\0\0\0abcd", b"\5\0\0\xff\xff\xff\x7fabcd"]
)
def test_a_malformed_fec_packet_is_refused(payload):
    assert not take(lossy_client(), -1, np.frombuffer(payload, np.uint8).copy())


@pytest.mark.parametrize(("loss", "outage"), [(0, 0), (0, 3000), (0.15, 0), (0.5, 0)])
def test_loss_is_measured_through_reordering_and_outages(loss, outage):
    random = np.random.default_rng(1)
    fec_decoders = records(1, fec_decoder.FEC_DECODER)
    reports = []
    numbers = np.argsort(np.arange(6000) + random.uniform(0, 5, 6000))
    for count, number in enumerate(numbers.tolist()):
        if random.random() >= loss:
            feed(fec_decoders, number + outage * (number > 500), b"\1")
        if count % 3 == 0:
            reports.append(measure_loss(fec_decoders) / 256)
    assert np.mean(reports[500:]) == pytest.approx(loss, abs=0.02 * (loss > 0))
    assert max(reports) < loss + 0.2


def test_a_clean_link_reports_no_loss_at_the_largest_budget():
    fec_decoders, per_ack = records(1, fec_decoder.FEC_DECODER), MAX_BYTES_PER_S // 20 // 1100
    for ack in range(20):
        for number in range(ack * per_ack, (ack + 1) * per_ack):
            feed(fec_decoders, number, b"\1")
        assert measure_loss(fec_decoders) == 0


def test_fec_repairs_a_send_pass_that_is_longer_than_the_clients_window():
    rig = Rig(scenario_with(30_000, speed=0), netem="delay 100ms loss 15%")
    rig.join(spectate=(128, 128), radius=400, budget=MAX_BYTES_PER_S, view_radius=1)
    rig.run(10)  # for the server to hear of the loss
    sent, rebuilt = rig.server.sender.packet_counts["sent"], rig.total("packets_rebuilt")
    rig.peers.look(0, None, 400)
    rig.run_until(lambda: rig.server.sender.packet_counts["sent"] > sent + 150, 1)
    lost = 0.15 * (rig.server.sender.packet_counts["sent"] - sent)
    rig.run(0.2)  # too short for a resend
    assert rig.total("packets_rebuilt") - rebuilt > 0.6 * lost
