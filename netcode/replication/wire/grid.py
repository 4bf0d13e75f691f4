"""The sync grid and the field table, which both ends need in order to read a record."""

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from hordegrid.netcode.replication.wire.fields import STANDARD_FIELDS, Field, check_fields
from hordegrid.netcode.replication.wire.traits import MAX_TEAMS
from hordegrid.spatial.fixed import UNITS_PER_M, to_units
from hordegrid.spatial.jit import Column, inline, int64

PROTOCOL_ID = int.from_bytes(b"horde", "little")
"""netcode's protocol id. It stays the same across versions, so a mismatch can be explained."""
OLDEST_PROTOCOL, NEWEST_PROTOCOL = 1, 2
_GRID_FORMAT = 1

SYNC_CELL_SIZES_M = (8, 16, 32, 64, 128)
MAX_LEVEL = 4
"""A sync cell splits into quarters at most this many times: 32 m becomes 2 m."""
_CELLS_PER_ROOT = sum(1 << 2 * level for level in range(MAX_LEVEL + 1))
MAX_ROOT_CELLS = 1 << 20
MAX_COORDINATE_M = 250_000
POSITION_BITS = 11
"""A record gives each coordinate in 2,048ths of the sync cell size."""

# Audiences. Each has its own range of cell keys, and team t is the audience 1 + t.
PUBLIC = 0
PRIVATE = 1 + MAX_TEAMS
NOTICE_KEYS = 16
"""The private range starts with so many keys of notices. One cell for each player follows."""
MAX_PRIVATE_CELLS = 1 << 16
PRIVATE_SHIFT = 30
"""A private cell is wider than any world."""


@dataclass(frozen=True)
class Grid:
    """The replicated world's extent, sync cell size (all in metres) and field table."""

    width: float
    height: float
    origin: tuple[float, float] = (0.0, 0.0)
    sync_cell: int = 32
    fields: tuple[Field, ...] = STANDARD_FIELDS

    def __post_init__(self) -> None:
        x, y = self.origin
        if not (self.width >= 1 and self.height >= 1):
            raise ValueError(f"a world of {self.width} x {self.height} m is under 1 m across")
        if not all(
            abs(edge) <= MAX_COORDINATE_M for edge in (x, y, x + self.width, y + self.height)
        ):
            raise ValueError(f"the world must lie within {MAX_COORDINATE_M:,} m of (0, 0)")
        if self.sync_cell not in SYNC_CELL_SIZES_M:
            raise ValueError(f"sync_cell is {self.sync_cell} m; use one of {SYNC_CELL_SIZES_M}")
        if math.prod(self._cell_counts()) > MAX_ROOT_CELLS:
            raise ValueError(
                f"the world has over {MAX_ROOT_CELLS:,} sync cells of {self.sync_cell} m:"
                " raise sync_cell or shrink the world"
            )
        check_fields(self.fields)

    @property
    def checksum(self) -> int:
        """The CRC-32 that both ends compute from their own settings and compare."""
        lengths = (*self.origin, self.width, self.height, self.sync_cell)
        data = struct.pack("<7i", _GRID_FORMAT, UNITS_PER_M, *map(to_units, lengths))
        data += b"".join(field.checksummed_bytes() for field in self.fields)
        return int(zlib_ng.crc32(data))

    def to_message(self) -> dict[str, Any]:
        return {
            "origin": [to_units(value) for value in self.origin],
            "size": [to_units(self.width), to_units(self.height)],
            "sync_cell": to_units(self.sync_cell),
            "fields": [field.to_message() for field in self.fields],
        }

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> "Grid":
        x, y, width, height = (n / UNITS_PER_M for n in (*message["origin"], *message["size"]))
        fields = tuple(map(Field.from_message, message["fields"]))
        return cls(width, height, (x, y), message["sync_cell"] // UNITS_PER_M, fields)

    def geometry(self, tick_rate: int, period_ticks: int) -> "Geometry":
        columns, rows = self._cell_counts()
        return Geometry(
            origin_x=to_units(self.origin[0]),
            origin_y=to_units(self.origin[1]),
            last_x=to_units(self.origin[0]) + to_units(self.width) - 1,
            last_y=to_units(self.origin[1]) + to_units(self.height) - 1,
            columns=columns,
            rows=rows,
            root_shift=to_units(self.sync_cell).bit_length() - 1,
            tick_rate=tick_rate,
            period_ticks=period_ticks,
        )

    def defaults(self) -> Column:
        return np.array([field.default_word for field in self.fields], np.int32)

    def _cell_counts(self) -> tuple[int, int]:
        cell = to_units(self.sync_cell)
        return math.ceil(to_units(self.width) / cell), math.ceil(to_units(self.height) / cell)


class Geometry(NamedTuple):
    """A grid and its timing, as kernels take them. Lengths are in fixed-point units.

    Sync cells form one quadtree under each root cell. Roots have the keys `row * columns + column`,
    and the quarters of cell `k` follow them at `roots + 4 * k`.
    """

    origin_x: int
    origin_y: int
    last_x: int
    last_y: int
    columns: int
    rows: int
    root_shift: int  # a root cell is 1 << root_shift wide
    tick_rate: int
    period_ticks: int  # a version is a broadcast: tick // period_ticks


@inline
def root_count(geometry: Geometry) -> int:
    return geometry.columns * geometry.rows


@inline
def key_count(geometry: Geometry) -> int:
    """Return how many keys each audience has."""
    return root_count(geometry) * _CELLS_PER_ROOT


@inline
def notice_key(geometry: Geometry, notice: int) -> int:
    return PRIVATE * key_count(geometry) + notice


@inline
def private_key(geometry: Geometry, number: int) -> int:
    return notice_key(geometry, NOTICE_KEYS) + number


@inline
def audience_of(geometry: Geometry, key: int) -> int:
    return PUBLIC if key < key_count(geometry) else min(key // key_count(geometry), PRIVATE)


@inline
def quantum_shift(geometry: Geometry) -> int:
    return geometry.root_shift - POSITION_BITS


@inline
def versions_in(geometry: Geometry, duration_ms: int) -> int:
    """Return how many whole broadcasts fit in a duration: at least one."""
    return max(1, duration_ms * geometry.tick_rate // (1000 * geometry.period_ticks))


@inline
def square_of(geometry: Geometry, key: int) -> tuple[int, int, int]:
    """Return a cell's lowest x and y, and the shift that gives its width."""
    roots, audience = root_count(geometry), audience_of(geometry, key)
    if audience == PRIVATE:
        return geometry.origin_x, geometry.origin_y, int64(PRIVATE_SHIFT)
    key -= audience * key_count(geometry)
    column = row = level = 0
    while key >= roots:
        quarter = (key - roots) & 3
        column |= (quarter & 1) << level
        row |= (quarter >> 1) << level
        key = (key - roots) >> 2
        level += 1
    shift = geometry.root_shift - level
    column |= (key % geometry.columns) << level
    row |= (key // geometry.columns) << level
    return geometry.origin_x + (column << shift), geometry.origin_y + (row << shift), shift


@inline
def key_of(geometry: Geometry, column: int, row: int, level: int) -> int:
    """Return the key of a public cell, given where it lies among all the cells of its level."""
    key = (row >> level) * geometry.columns + (column >> level)
    for below in range(level - 1, -1, -1):
        key = root_count(geometry) + 4 * key + (column >> below & 1) + 2 * (row >> below & 1)
    return key


@inline
def distance_to_square(x: int, y: int, left: int, top: int, shift: int) -> int:
    """Return the distance from a point to the nearest point of a cell, rounded down."""
    return int(math.sqrt(squared_distance_to_square(x, y, left, top, shift)))


@inline
def squared_distance_to_square(x: int, y: int, left: int, top: int, shift: int) -> int:
    last = (1 << shift) - 1
    dx = max(left - x, x - left - last, 0)
    dy = max(top - y, y - top - last, 0)
    return dx * dx + dy * dy
