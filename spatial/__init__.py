"""The grid hash and its queries. Knows nothing of games or networks."""

from hordegrid.spatial.cursor import within_box, within_radius
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid_hash import GridHash
from hordegrid.spatial.index import Index
from hordegrid.spatial.inputs import GridError

__all__ = ["UNITS_PER_M", "GridError", "GridHash", "Index", "within_box", "within_radius"]
