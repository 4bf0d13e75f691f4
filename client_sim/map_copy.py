"""A swarm's copy of the server's map, kept up through the control plane."""

import base64
import zlib
from typing import Any

import numpy as np

from hordegrid.client_sim.control_client import ControlClient
from hordegrid.spatial.fixed import to_units


class MapCopy:
    def __init__(self, whole: dict[str, Any]) -> None:
        """`whole` is the reply to `GET /v1/terrain`."""
        self.blocked = np.zeros((whole["height"], whole["width"]), np.bool_)
        self.tile = to_units(whole["tile_size"])
        self._apply(whole)

    async def catch_up(self, control: ControlClient) -> None:
        self._apply(await control.json("GET", f"v1/terrain/since/{self._version}"))

    def _apply(self, reply: dict[str, Any]) -> None:
        self._version: int = reply["version"]
        for patch in reply["patches"]:
            x, y, width, height = (patch[name] for name in ("x", "y", "width", "height"))
            bits = np.frombuffer(zlib.decompress(base64.b64decode(patch["blocked"])), np.uint8)
            tiles = np.unpackbits(bits, count=width * height)
            self.blocked[y : y + height, x : x + width] = tiles.reshape(height, width)
