"""A slow, obvious reader of protocol 2's state packets, written from docs/protocol.md alone."""

import struct
from dataclasses import dataclass, field

from tests.netcode.replication.reference_client import DROP, KEEP_ALIVE, MASK, Reader

PRIVATE = 257
DIED, DESPAWNED, HIT, VANISHED, ATTACK_HIT, EMITTED = range(6)
MIGRATED = 9


@dataclass
class Block:
    key: int
    audience: int
    kind: int
    records: list = field(default_factory=list)
    removals: list = field(default_factory=list)
    """Each is an id and a code."""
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
        number, _span, tick, *_ = (reader.varint() for _ in range(9))
        packet = Packet(number, tick // self.period_ticks)
        while any(payload[reader.at :]):
            key, flags = reader.varint(), reader.fixed(1)
            if 0 <= (notice := key - PRIVATE * self.keys) < 16:
                packet.notices[notice] = bytes(reader.fixed(1) for _ in range(flags))
            else:
                packet.blocks.append(self._read_block(reader, key, flags, packet.version))
        return packet

    def _read_block(self, reader, key, flags, version):
        block = Block(key, min(key // self.keys, PRIVATE), flags & 3)
        for _ in range(0 if block.kind in (KEEP_ALIVE, DROP) else reader.fixed(1)):
            entity, is_event = divmod(reader.varint(), 2)
            if is_event:
                self._read_event(reader, block, entity)
            else:
                block.records.append(self._read_record(reader, block, entity, version))
        if block.kind != DROP and not flags & 4:
            if flags & 8:
                reader.varint()
            block.checksum = reader.fixed(4)
        return block

    def _read_event(self, reader, block, entity):
        code = reader.varint()
        if code in (HIT, ATTACK_HIT):
            attacker, damage = reader.varint() - 1, reader.varint()
            block.hits.append(
                (entity, attacker, damage, reader.varint() if code == ATTACK_HIT else -1)
            )
        elif code == EMITTED:
            assert entity == 0
            x, y = self._place(self._corner(block.key % self.keys), reader.fixed(3))
            value, name = reader.signed(), bytes(reader.fixed(1) for _ in range(reader.varint()))
            block.emitted.append((name.decode(), x, y, value))
        else:
            assert code <= VANISHED or code >= MIGRATED
            block.removals.append((entity, code))

    def _read_record(self, reader, block, entity, version):
        if block.audience == PRIVATE:
            corner = self._corner(reader.varint() + reader.varint() * self.columns)
        else:
            corner = self._corner(block.key % self.keys)
        head, vx, vy = reader.fixed(3), reader.signed(), reader.signed()
        age = reader.varint() if head >> 23 else 0
        mask = reader.varint() if head >> 22 & 1 else 0
        words = [d + reader.signed() if mask >> i & 1 else d for i, d in enumerate(self.defaults)]
        x, y = self._place(corner, head)
        motion = {"id": entity, "version": version - age, "x": x, "y": y, "vx": vx, "vy": vy}
        return motion | {"hash": self._hash(motion, words), "values": self._values(words)}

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

    def _place(self, corner, head):
        step = self.grid["sync_cell"] // 2048
        x, y = head % 2048 * step + step // 2, (head >> 11) % 2048 * step + step // 2
        return corner[0] + x, corner[1] + y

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
