"""Regions and components. With no corner cutting, tiles connect only through their sides."""

from hordegrid.spatial.jit import Column, Record, helper, inline, int64
from hordegrid.spatial.paths.terrain import DX, DY, SECTOR_SHIFT, Terrain, sector_box

_UNLABELLED = -1


@inline
def relabel(terrain: Terrain, x0: int, y0: int, x1: int, y1: int) -> None:
    """Bring the components up to date after tiles changed in a box, ends included."""
    first_column, last_column = x0 >> SECTOR_SHIFT, x1 >> SECTOR_SHIFT
    first_row, last_row = y0 >> SECTOR_SHIFT, y1 >> SECTOR_SHIFT
    is_rewired = False
    # Backwards, since a sector's links name the regions to its east and south.
    for row in range(last_row, max(first_row - 1, 0) - 1, -1):
        for column in range(last_column, max(first_column - 1, 0) - 1, -1):
            sector = row * terrain.sector_columns + column
            if terrain.sectors[sector].version == terrain.version[0]:
                is_rewired |= _find_regions(terrain, sector)
            is_rewired |= _find_links(terrain, sector)
    if is_rewired:
        _join_regions(terrain)


@helper
def _find_regions(terrain: Terrain, sector: int) -> bool:
    """Label a sector's tiles. Say whether the number of regions changed."""
    left, top, right, bottom = sector_box(terrain, sector)
    for y in range(top, bottom):
        for x in range(left, right):
            terrain.regions[y, x] = 0 if terrain.blocked[y, x] else _UNLABELLED
    count = 0
    for y in range(top, bottom):
        for x in range(left, right):
            if terrain.regions[y, x] == _UNLABELLED:
                count += 1
                _flood(terrain, sector, x, y, count * len(terrain.sectors) + sector)
    before, terrain.sectors[sector].regions = int64(terrain.sectors[sector].regions), count
    return count != before


@inline
def _flood(terrain: Terrain, sector: int, x: int, y: int, region: int) -> None:
    left, top, right, bottom = sector_box(terrain, sector)
    terrain.regions[y, x], terrain.stack[0], depth = region, y << 16 | x, 1
    while depth:
        depth -= 1
        place = int64(terrain.stack[depth])
        for direction in range(4):
            x, y = (place & 0xFFFF) + DX[direction], (place >> 16) + DY[direction]
            if left <= x < right and top <= y < bottom and terrain.regions[y, x] == _UNLABELLED:
                terrain.regions[y, x], terrain.stack[depth] = region, y << 16 | x
                depth += 1


@helper
def _find_links(terrain: Terrain, sector: int) -> bool:
    """List the regions that touch across two borders. Say whether the list changed."""
    left, top, right, bottom = sector_box(terrain, sector)
    held, regions = terrain.sectors[sector], terrain.regions
    before, held.links, differs = int64(held.links), 0, False
    if right < terrain.width:
        for y in range(top, bottom):
            differs |= _link(held, regions[y, right - 1], regions[y, right])
    if bottom < terrain.height:
        for x in range(left, right):
            differs |= _link(held, regions[bottom - 1, x], regions[bottom, x])
    return differs or int64(held.links) != before


@inline
def _link(held: Record, inner: int, outer: int) -> bool:
    """Add a pair, at most once for each of a border's 16 gaps. Say whether it replaced another."""
    at = held.links
    if not (inner and outer) or (
        at and held.inner[at - 1] == inner and held.outer[at - 1] == outer
    ):
        return False
    differs = held.inner[at] != inner or held.outer[at] != outer
    held.inner[at], held.outer[at], held.links = inner, outer, at + 1
    return bool(differs)


@helper
def _join_regions(terrain: Terrain) -> None:
    """Name each component after its lowest region. This reads links, and no tile."""
    parents, count = terrain.components, len(terrain.sectors)
    for sector in range(count):
        for number in range(1, terrain.sectors[sector].regions + 1):
            parents[number * count + sector] = number * count + sector
    for sector in range(count):
        held = terrain.sectors[sector]
        for link in range(held.links):
            one, other = _root(parents, held.inner[link]), _root(parents, held.outer[link])
            parents[max(one, other)] = min(one, other)
    for sector in range(count):
        for number in range(1, terrain.sectors[sector].regions + 1):
            region = number * count + sector
            parents[region] = _root(parents, parents[region])


@inline
def _root(parents: Column, region: int) -> int:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region
