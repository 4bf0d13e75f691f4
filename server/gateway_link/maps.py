"""The map on its way to a gateway, which streams it on to its own clients."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import zstandard

from hordegrid.server.frontend.interfaces import StreamedMap
from hordegrid.spatial.jit import Column
from hordegrid.spatial.maps import TileMap

_Box = tuple[int, int, int, int]


def pack_fixed_layers(streamed: StreamedMap) -> dict[str, Any]:
    """Pack all that never changes. The walls follow as a change."""
    tiles = streamed.tiles
    return {
        "shape": tiles.blocked.shape,
        "tile": streamed.tile,
        "costs": None if tiles.costs is None else _pack(tiles.costs, "u1"),
        "layers": {name: _pack(layer, "<u4") for name, layer in (tiles.tiles or {}).items()},
    }


def pack_walls(streamed: StreamedMap, version: int | None) -> list[tuple[_Box, bytes]]:
    """Pack what has changed since a version, or else all of them."""
    blocked = streamed.tiles.blocked
    whole = [(0, 0, blocked.shape[1], blocked.shape[0])]
    boxes = whole if version is None else streamed.changes.changed_since(version)
    return [(box, np.packbits(_part(blocked, box)).tobytes()) for box in boxes]


class MapMirror:
    """Its reader must ask for the changes on every tick."""

    def __init__(self, fixed: dict[str, Any]) -> None:
        shape = fixed["shape"]
        costs = fixed["costs"] and _unpack(fixed["costs"], "u1", shape)
        layers = {name: _unpack(data, "<u4", shape) for name, data in fixed["layers"].items()}
        self.map = StreamedMap(
            TileMap(np.zeros(shape, np.bool_), costs, layers), fixed["tile"], self
        )
        self.version = 0
        self._boxes: list[_Box] = []

    def set_walls(self, version: int, parts: Iterable[tuple[_Box, bytes]]) -> None:
        for box, bits in parts:
            part = _part(self.map.tiles.blocked, box)
            part[:] = np.unpackbits(np.frombuffer(bits, np.uint8))[: part.size].reshape(part.shape)
            self._boxes.append(box)
        self.version = version

    def changed_since(self, version: int) -> list[_Box]:
        boxes, self._boxes = self._boxes, []
        return boxes


def _part(tiles: Column, box: _Box) -> Column:
    left, top, right, bottom = box
    return tiles[top:bottom, left:right]


def _pack(layer: Column, kind: str) -> bytes:
    return zstandard.compress(layer.astype(kind).tobytes(), 1)


def _unpack(data: bytes, kind: str, shape: list[int]) -> Column:
    return np.frombuffer(zstandard.decompress(data), kind).reshape(shape)
