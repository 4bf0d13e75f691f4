"""Tile maps: read from Moving AI and Tiled files, or generated."""

from hordegrid.spatial.maps.tile_map import MapError, TileMap

__all__ = ["MapError", "TileMap"]
