"""Tile maps: read from Moving AI and Tiled files, or generated."""

from hordegrid.spatial.maps.load import load_map
from hordegrid.spatial.maps.scen import Patch, Queries, Scen, load_scen
from hordegrid.spatial.maps.streets import StreetMap, street_map
from hordegrid.spatial.maps.tile_map import MapError, TileMap

__all__ = [
    "MapError",
    "Patch",
    "Queries",
    "Scen",
    "StreetMap",
    "TileMap",
    "load_map",
    "load_scen",
    "street_map",
]
