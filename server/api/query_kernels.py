"""The kernels behind `World`'s queries. Lengths are in units, and points are [axis, point]."""

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire.traits import facing_of
from hordegrid.server.state.entities import Entities, faces_velocity, is_alive, row_of
from hordegrid.server.state.lag_compensation import rewound_position
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid.cursor import within_radius
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column, int64, kernel
from hordegrid.spatial.paths.sight import is_line_open

_FIRST_RADIUS = 4 * UNITS_PER_M


@kernel
def rewind(rules: WorldRules, entities: Entities, ids: Column, tick: int, xy: Column) -> None:
    for at in range(len(ids)):
        if is_alive(entities, ids[at]):
            xy[at, 0], xy[at, 1] = rewound_position(rules, entities, row_of(ids[at]), tick)


@kernel
def read_facings(entities: Entities, rows: Column, facings: Column) -> None:
    for at in range(len(rows)):
        row = rows[at]
        moving = facing_of(entities.vx[row], entities.vy[row])
        facings[at] = moving if faces_velocity(entities, row) else entities.traits[row].facing


@kernel
def find_nearest(
    index: Index, points: Column, radii: Column, excluded: Column, found: Column
) -> None:
    """Each search widens until it finds something, so a long radius costs little in a crowd."""
    for point in range(len(found)):
        x, y, radius = points[0, point], points[1, point], int64(-1)
        nearest, least = int64(NO_ENTITY), int64(0)
        while nearest == NO_ENTITY and radius < radii[point]:
            radius = min(max(3 * radius, _FIRST_RADIUS), radii[point])
            for at in within_radius(index, x, y, radius):
                entity, squared = index.ids[at], (index.x[at] - x) ** 2 + (index.y[at] - y) ** 2
                is_nearer = nearest == NO_ENTITY or (squared, entity) < (least, nearest)
                if is_nearer and entity != excluded[point]:
                    nearest, least = entity, squared
        found[point] = nearest


@kernel
def check_sight(rules: WorldRules, lines: Column, is_clear: Column) -> None:
    for at in range(len(is_clear)):
        x, y, to_x, to_y = lines[0, at], lines[1, at], lines[2, at], lines[3, at]
        is_clear[at] = not rules.tile or (
            not rules.walls[y // rules.tile, x // rules.tile]
            and is_line_open(rules.walls, rules.tile, x, y, to_x, to_y)
        )
