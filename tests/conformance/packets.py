"""Opens a connection's datagrams, and reads and rewrites their payloads, without the client."""

from dataclasses import dataclass
from typing import NamedTuple

from hordegrid.netcode import PROTOCOL_ID
from hordegrid.netcode.transport.packets import open_packet, protocol_header, seal_packet
from tests.netcode.replication.protocol_2_reader import PRIVATE, BitReader, Block, PacketReader
from tests.netcode.replication.reference_client import DELTA, KEYFRAME, Reader

STATE, ACK, FRAGMENT, FRAGMENT_ACK, FEC = range(1, 6)
MORE_PARTS, LAST_PART = 4, 8
_HEADER = protocol_header(PROTOCOL_ID)
_HEADER_VARINTS = 10


@dataclass
class Opened:
    key_number: int
    key: bytes
    kind: int
    sequence: int
    body: bytes

    def sealed(self):
        return seal_packet(self.kind, self.sequence, self.body, _HEADER, self.key)


def open_with_any(datagram, keys):
    """Return None if none of the keys fits."""
    for number, key in reversed(list(enumerate(keys))):
        if (body := open_packet(datagram, _HEADER, key)) is not None:
            sequence = int.from_bytes(datagram[1 : 1 + (datagram[0] >> 4)], "little")
            return Opened(number, key, datagram[0] & 15, sequence, body)
    return None


class Header(NamedTuple):
    number: int
    span: int
    lag: int
    end: int


def header_of(payload):
    reader = Reader(payload)
    reader.fixed(1)
    number, span, *_, lag = (reader.varint() for _ in range(_HEADER_VARINTS))
    return Header(number, span, lag, reader.at)


class BlockReader(PacketReader):
    """Its blocks also have their `flags`, and where their entries `start` and they `end`."""

    def _read_block(self, reader, key, flags, version):
        start, block = reader.at, super()._read_block(reader, key, flags, version)
        block.flags, block.start, block.end = flags, start, reader.at
        return block

    def with_unknown_items(self, payload):
        """Add a notice of number 9, and an entry of type 8 at the head of the first block."""
        for block in self.read(payload).blocks:
            if block.kind in (DELTA, KEYFRAME):
                payload = self._with_unknown_entry(payload, block)
                break
        at = header_of(payload).end
        return payload[:at] + _varint(PRIVATE * self.keys + 9) + b"\3\0\xff\0" + payload[at:]

    def _with_unknown_entry(self, payload, block):
        rest = payload[block.start :]
        head, whole = BitReader(rest), BitReader(rest)
        head.bits(4), head.golomb(0)
        self._read_entries(whole, Block(block.key, block.audience, block.kind), 0)
        at, size = (8 * len(rest) - stream.left for stream in (head, whole))
        bits = f"{int.from_bytes(rest, 'little'):0{8 * len(rest)}b}"[::-1][:size]
        bits = bits[:at] + "000000001" + "1" + "10110" + "1011001110001" + bits[at:]  # of 13 bits
        entries = int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")
        return payload[: block.start] + entries + rest[-(-size // 8) :]


def without_blocks(payload, blocks):
    for block in reversed(blocks):
        payload = payload[: block.start - 1 - len(_varint(block.key))] + payload[block.end :]
    return payload


class Ack(NamedTuple):
    floor: int
    received: set
    requests: list
    inputs: dict
    loss: int
    flags: int

    def covers(self, number):
        return number < self.floor or number in self.received


def read_ack(payload, input_bytes):
    reader = Reader(payload)
    _, floor, span = reader.fixed(1), reader.varint(), reader.varint()
    mask, _ = reader.fixed(-(-span // 8)), reader.varint()
    requests = [reader.varint() for _ in range(reader.fixed(1))]
    count, first = reader.fixed(1), reader.varint()
    inputs = {first + n: reader.fixed(input_bytes) for n in range(count)}
    received = {floor + bit for bit in range(span) if mask >> bit & 1}
    return Ack(floor, received, requests, inputs, *(payload[reader.at :] + bytes(2))[:2])


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)
