"""Regions and components. With no corner cutting, tiles connect only through their sides."""

from hordegrid.spatial.jit import Column, helper, inline, int64
from hordegrid.spatial.paths.terrain import DX, DY, SECTOR_SHIFT, Terrain, sector_box

_UNLABELLED = -1


@inline
def relabel(terrain: Terrain, x0: int, y0: int, x1: int, y1: int) -> None:
    """Bring the components up to date after tiles changed in a box, ends included."""
    first_column, last_column = x0 >> SECTOR_SHIFT, x1 >> SECTOR_SHIFT
    first_row, last_row = y0 >> SECTOR_SHIFT, y1 >> SECTOR_SHIFT
    # Backwards, since a sector's links name the regions to its east and south.
    for row in range(last_row, max(first_row - 1, 0) - 1, -1):
        for column in range(last_column, max(first_column - 1, 0) - 1, -1):
            sector = row * terrain.sector_columns + column
            if terrain.sectors[sector].version == terrain.version[0]:
                _find_regions(terrain, sector)
            _find_links(terrain, sector)
    _join_regions(terrain)


@helper
def _find_regions(terrain: Terrain, sector: int) -> None:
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
    terrain.sectors[sector].regions = count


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
def _find_links(terrain: Terrain, sector: int) -> None:
    left, top, right, bottom = sector_box(terrain, sector)
    terrain.sectors[sector].links = 0
    if right < terrain.width:
        for y in range(top, bottom):
            _link(terrain, sector, terrain.regions[y, right - 1], terrain.regions[y, right])
    if bottom < terrain.height:
        for x in range(left, right):
            _link(terrain, sector, terrain.regions[bottom - 1, x], terrain.regions[bottom, x])


@inline
def _link(terrain: Terrain, sector: int, inner: int, outer: int) -> None:
    """Record a pair once for each gap in a border, so 16 times a border at most."""
    held = terrain.sectors[sector]
    last = held.links - 1
    if inner and outer and (last < 0 or held.inner[last] != inner or held.outer[last] != outer):
        held.inner[last + 1], held.outer[last + 1] = inner, outer
        held.links += 1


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
