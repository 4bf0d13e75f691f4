"""A slow, obvious reader of protocol 2's state packets, written from docs/protocol.md alone."""

import struct
from dataclasses import dataclass, field

from tests.netcode.replication.reference_client import (
    DELTA,
    DROP,
    KEEP_ALIVE,
    KEYFRAME,
    MASK,
    Reader,
    unzigzag,
)

PRIVATE = 257
DIED, DESPAWNED, VANISHED, MIGRATED = 0, 1, 3, 9
SHORT_RECORD, MIGRATION, END, FULL_RECORD, HIT, REMOVAL, EMITTED = range(7)


class BitReader:
    def __init__(self, data):
        self.rest, self.left = int.from_bytes(data, "little"), 8 * len(data)

    def bits(self, count):
        assert count <= self.left
        value, self.rest, self.left = self.rest % 2**count, self.rest >> count, self.left - count
        return value

    def unary(self):
        return 0 if self.bits(1) else 1 + self.unary()

    def golomb(self, order):
        width = order + self.unary()
        return 2**width - 2**order + self.bits(width)


@dataclass
class Block:
    key: int
    audience: int
    kind: int
    records: list = field(default_factory=list)
    removals: list = field(default_factory=list)
    """Each is an id and a code."""
    destinations: dict = field(default_factory=dict)
    """By id, the key of the cell that it migrated to."""
    hits: list = field(default_factory=list)
    emitted: list = field(default_factory=list)
    checksum: int | None = None


@dataclass
class Packet:
    number: int
    version: int
    blocks: list = field(default_factory=list)
    notices: dict = field(default_factory=dict)


class PacketReader:
    """It fails on a packet that has any byte which it cannot account for."""

    def __init__(self, grid, period_ticks):
        self.grid, self.period_ticks = grid, period_ticks
        self.fields = [(name, word, (*holds, "int")[0]) for name, word, *holds in grid["fields"]]
        id_count = sum(holds == "id" for _, _, holds in self.fields)
        self.defaults = [word for _, word, _ in self.fields] + [0] * (id_count + 1)
        self.columns, rows = (-(-length // grid["sync_cell"]) for length in grid["size"])
        self.roots = self.columns * rows
        self.keys = 341 * self.roots

    def read(self, payload):
        reader = Reader(payload)
        assert reader.fixed(1) == 1
        number, _span, tick, *_, lag = (reader.varint() for _ in range(10))
        packet = Packet(number, tick // self.period_ticks - lag)
        while any(payload[reader.at :]):
            key, flags = reader.varint(), reader.fixed(1)
            if 0 <= (notice := key - PRIVATE * self.keys) < 16:
                packet.notices[notice] = bytes(reader.fixed(1) for _ in range(flags))
            else:
                packet.blocks.append(self._read_block(reader, key, flags, packet.version))
        return packet

    def _read_block(self, reader, key, flags, version):
        block = Block(key, min(key // self.keys, PRIVATE), flags & 3)
        if block.kind not in (KEEP_ALIVE, DROP):
            stream = BitReader(reader.data[reader.at :])
            self._read_entries(stream, block, version)
            assert stream.bits(stream.left % 8) == 0
            reader.at = len(reader.data) - stream.left // 8
        if block.kind != DROP and not flags & 4:
            if flags & 8:
                reader.varint()
            block.checksum = reader.fixed(2 if block.kind == DELTA else 4)
        return block

    def _read_entries(self, stream, block, version):
        gap_order, lowest_generation = stream.bits(4), stream.golomb(0)
        low, word_sets = None, []
        while (kind := stream.unary()) != END:
            if kind == EMITTED:
                x, y = self._read_position(stream, block, is_short=False)
                value = unzigzag(stream.golomb(0))
                name = bytes(stream.bits(8) for _ in range(stream.bits(5) + 1))
                block.emitted.append((name.decode(), x, y, value))
                continue
            assert kind < EMITTED
            low = stream.golomb(16) if low is None else low + stream.golomb(gap_order)
            entity = low + (lowest_generation + stream.golomb(0)) * 2**24
            if kind == REMOVAL:
                code = stream.bits(2)
                assert code in (DIED, DESPAWNED, VANISHED)
                block.removals.append((entity, code))
            elif kind == MIGRATION:
                block.removals.append((entity, MIGRATED))
                block.destinations[entity] = self._read_destination(stream, block)
            elif kind == HIT:
                block.hits.append((entity, *self._read_hit(stream, block)))
            else:
                motion = {"id": entity} | self._read_motion(stream, block, kind, version)
                words = self._read_words(stream, word_sets)
                rest = {"hash": self._hash(motion, words), "values": self._values(words)}
                block.records.append(motion | rest)

    def _read_destination(self, stream, block):
        levels, columns, rows = (unzigzag(stream.golomb(0)) for _ in range(3))
        (left, top, side), (origin_x, origin_y) = (
            self._corner(block.key % self.keys),
            self.grid["origin"],
        )
        side, root_side = int(side / 2**levels), self.grid["sync_cell"]
        x, y = (
            ((left - origin_x) // side + columns) * side,
            ((top - origin_y) // side + rows) * side,
        )
        key, half = y // root_side * self.columns + x // root_side, root_side // 2
        while half >= side:
            key, half = self.roots + 4 * key + x // half % 2 + 2 * (y // half % 2), half // 2
        return block.audience * self.keys + key

    def _read_hit(self, stream, block):
        if stream.bits(1):
            return block.hits[-1][1:]
        attacker = stream.golomb(16) + stream.golomb(0) * 2**24 - 1
        return attacker, stream.golomb(5), stream.golomb(0) - 1

    def _read_motion(self, stream, block, kind, version):
        x, y = self._read_position(stream, block, is_short=kind == SHORT_RECORD)
        if kind == SHORT_RECORD:
            vx, vy = stream.bits(7), stream.bits(7)
        else:
            vx, vy = (stream.golomb(7), stream.golomb(7)) if stream.bits(1) else (0, 0)
        age = stream.golomb(3) if block.kind == KEYFRAME else 0
        return {"version": version - age, "x": x, "y": y, "vx": unzigzag(vx), "vy": unzigzag(vy)}

    def _read_position(self, stream, block, is_short):
        if block.audience == PRIVATE:
            left, top, side = self._corner(stream.golomb(6) + stream.golomb(6) * self.columns)
        else:
            left, top, side = self._corner(block.key % self.keys)
        step = self.grid["sync_cell"] // 2048
        width = (side // step).bit_length() - 1
        x, y = (4 * stream.bits(width - 2) + 2 if is_short else stream.bits(width) for _ in "xy")
        return left + x * step + step // 2, top + y * step + step // 2

    def _read_words(self, stream, word_sets):
        choice = stream.bits((len(word_sets) + 1).bit_length())
        if choice != 1:
            return word_sets[choice - 2] if choice else self.defaults
        words, mask = list(self.defaults), stream.bits(len(self.defaults))
        for index in range(len(words)):
            if mask >> index & 1:
                word = words[index] + unzigzag(stream.bits((4, 8, 20, 32)[stream.bits(2)]))
                words[index] = (word + 2**31) % 2**32 - 2**31
        word_sets += [words] * (len(word_sets) < 14)
        return words

    def _values(self, words):
        values, second_words = {}, iter(words[len(self.fields) :])
        for (name, _, holds), word in zip(self.fields, words, strict=False):
            if holds == "float":
                (word,) = struct.unpack("<f", struct.pack("<i", word))
            elif holds == "id":
                word += next(second_words) << 24
            values[name] = word
        team, traits = (words[-1] & 511) - 1, words[-1]
        return values | {
            "team": team if team >= 0 else 255 if values["kind"] < 0 else 0,
            "is_hidden": bool(traits >> 18 & 1),
            "is_stunned": bool(traits >> 19 & 1),
        }

    def _corner(self, key):
        """Return a cell's lowest x and y, and its side."""
        if key < self.roots:
            side, (x, y) = self.grid["sync_cell"], self.grid["origin"]
            return x + key % self.columns * side, y + key // self.columns * side, side
        parent, quarter = divmod(key - self.roots, 4)
        x, y, side = self._corner(parent)
        return x + quarter % 2 * side // 2, y + quarter // 2 * side // 2, side // 2

    def _hash(self, record, words):
        pairs = [(record["x"], record["y"]), (record["vx"], record["vy"])]
        pairs += [(i, word) for i, word in enumerate(words) if word != self.defaults[i]]
        state = 0
        for word in [
            record["id"],
            record["version"],
            *((a << 32 | b % 2**32) & MASK for a, b in pairs),
        ]:
            state = (state ^ word) * 0x9E3779B97F4A7C15 & MASK
            state ^= state >> 32
        return state % 2**32
