"""Flow fields: each tile's cost to a goal, shared by all who go there.

    start_round(flows, budget)                  once a tick, from Python
    ask(terrain, flows, goal_x, goal_y, x, y)   a field that is exact at x, y, or a status
    cost_at(flows, field, x, y), downhill(terrain, flows, field, x, y)
    note_change(terrain, flows, left, top, right, bottom)   after every edit of the terrain

A field grows from its goal only as far as it is asked, and askers pay from the round's budget.
An edit puts the tiles round it in doubt. They are settled again, cheapest first, and the doubt
spreads only to tiles whose cost changes (as in Koenig and Likhachev's Lifelong Planning A*).
"""

from hordegrid.spatial.jit import Column, helper, inline, int64, kernel, uint64
from hordegrid.spatial.paths.flow_store import (
    UNREACHED,
    Flows,
    drop,
    mark_at,
    pop,
    push,
    set_mark,
    stalest,
)
from hordegrid.spatial.paths.terrain import (
    DIAGONAL,
    DX,
    DY,
    NONE,
    STRAIGHT,
    Terrain,
    octile,
    same_component,
)

NOT_YET, NO_WAY, GAVE_UP = -1, -2, -3
"""The round's budget is spent; the ends are not connected; the way is past the cache's limits."""
MAX_REACH = 2**30 - 2**26
_IN_DOUBT = 1
_NO_COST = UNREACHED >> 1
_MOST_PAGES_PER_STEP, _MOST_PUSHES_PER_STEP = 4, 9
_FIELDS_SCANNED_PER_WORK = 32


def start_round(flows: Flows, budget: int) -> None:
    """A unit of work is one tile settled."""
    flows.counts["round"] += 1
    flows.counts["budget"] = budget


@helper
def ask(terrain: Terrain, flows: Flows, goal_x: int, goal_y: int, x: int, y: int) -> int:
    if not same_component(terrain, goal_x, goal_y, x, y):
        return NO_WAY
    field = _field_for(flows, goal_y << 16 | goal_x, x, y)
    if field < 0:
        return field
    held, counts = flows.fields[field], flows.counts[0]
    held.asked_at, bias = counts.round, _bias(flows, field, x, y)
    while True:
        mark = mark_at(flows, field, x, y)
        frontier = flows.heaps[field, 0] >> 32 if held.queued else UNREACHED
        if not mark & _IN_DOUBT and (mark >> 1) + bias < frontier:
            return field
        if frontier - bias > flows.reach or not held.queued:
            return GAVE_UP
        if counts.budget <= 0:
            return NOT_YET
        if held.queued + _MOST_PUSHES_PER_STEP > flows.heaps.shape[1] or not _has_pages(flows):
            return GAVE_UP
        counts.budget -= 1
        _step(terrain, flows, field)


@inline
def cost_at(flows: Flows, field: int, x: int, y: int) -> int:
    """`STRAIGHT` to the tile. It is exact where `ask` said so, and all the way down from there."""
    return mark_at(flows, field, x, y) >> 1


@inline
def downhill(terrain: Terrain, flows: Flows, field: int, x: int, y: int) -> tuple[int, int]:
    """Return the next tile of a shortest path. From the goal, that is the goal."""
    moves, mark = terrain.moves[y * terrain.stride + x], mark_at(flows, field, x, y)
    for direction in range(8):
        next_x, next_y = x + DX[direction], y + DY[direction]
        if moves >> direction & 1 and (
            mark_at(flows, field, next_x, next_y) + 2 * _length(direction) == mark
        ):
            return next_x, next_y
    return x, y


@kernel
def note_change(
    terrain: Terrain, flows: Flows, left: int, top: int, right: int, bottom: int
) -> None:
    """The box is that of the edit; `right` and `bottom` lie just outside it."""
    for field in range(len(flows.fields)):
        held = flows.fields[field]
        if held.goal == NONE:
            continue
        covers_goal = left <= held.goal & 0xFFFF < right and top <= held.goal >> 16 < bottom
        if covers_goal or not _doubt_box(terrain, flows, field, left, top, right, bottom):
            drop(flows, field)


@kernel
def measure(terrain: Terrain, flows: Flows, x: int, y: int, tiles: Column, costs: Column) -> None:
    """Fill `costs` with the cost to x, y from each of (n, 2) tiles, or with its status."""
    for at in range(len(tiles)):
        field = ask(terrain, flows, x, y, tiles[at, 0], tiles[at, 1])
        costs[at] = field if field < 0 else cost_at(flows, field, tiles[at, 0], tiles[at, 1])


@inline
def _doubt_box(
    terrain: Terrain, flows: Flows, field: int, left: int, top: int, right: int, bottom: int
) -> bool:
    """Say whether there was room to."""
    for y in range(max(top - 1, 0), min(bottom + 1, terrain.height)):
        for x in range(max(left - 1, 0), min(right + 1, terrain.width)):
            mark = mark_at(flows, field, x, y)
            if mark != UNREACHED and terrain.blocked[y, x]:
                set_mark(flows, field, x, y, int64(UNREACHED))
            elif not mark & _IN_DOUBT:
                if 2 * flows.fields[field].queued >= flows.heaps.shape[1]:
                    return False
                _doubt(flows, field, x, y, mark >> 1)
    return True


@inline
def _field_for(flows: Flows, goal: int, x: int, y: int) -> int:
    hint, counts = uint64(goal) % uint64(len(flows.hints)), flows.counts[0]
    if flows.fields[flows.hints[hint]].goal == goal:
        return int64(flows.hints[hint])
    if counts.budget <= 0:
        return NOT_YET
    counts.budget -= len(flows.fields) // _FIELDS_SCANNED_PER_WORK
    for field in range(len(flows.fields)):
        if flows.fields[field].goal == goal:
            flows.hints[hint] = field
            return field
    field = stalest(flows, False)
    if field == NONE or not _has_pages(flows):
        return GAVE_UP
    drop(flows, field)
    held = flows.fields[field]
    held.goal, held.focus_x, held.focus_y, flows.hints[hint] = goal, x, y, field
    counts.built += 1
    _doubt(flows, field, goal & 0xFFFF, goal >> 16, int64(0))
    return field


@inline
def _has_pages(flows: Flows) -> bool:
    while flows.counts[0].free_pages < _MOST_PAGES_PER_STEP:
        flows.counts[0].budget -= len(flows.fields) // _FIELDS_SCANNED_PER_WORK
        field = stalest(flows, True)
        if field == NONE:
            return False
        drop(flows, field)
    return True


@inline
def _step(terrain: Terrain, flows: Flows, field: int) -> None:
    """Take the first tile in doubt. Its cost stands if a settled neighbour accounts for it."""
    entry = pop(flows, field)
    x, y = entry & 0xFFFF, entry >> 16 & 0xFFFF
    cost = (entry >> 32) - _bias(flows, field, x, y)
    if mark_at(flows, field, x, y) != 2 * cost + _IN_DOUBT:
        return
    moves, best = terrain.moves[y * terrain.stride + x], _NO_COST if cost else 0
    for direction in range(8):
        if moves >> direction & 1:
            mark = mark_at(flows, field, x + DX[direction], y + DY[direction])
            best = min(best, _NO_COST if mark & _IN_DOUBT else (mark >> 1) + _length(direction))
    stands = best <= cost
    if stands or best == _NO_COST:
        set_mark(flows, field, x, y, 2 * cost if stands else UNREACHED)
    else:
        _doubt(flows, field, x, y, best)
    for direction in range(8):
        if moves >> direction & 1:
            near_x, near_y, onward = x + DX[direction], y + DY[direction], cost + _length(direction)
            mark = mark_at(flows, field, near_x, near_y)
            if stands and onward < mark >> 1:
                _doubt(flows, field, near_x, near_y, onward)
            elif not stands and not mark & _IN_DOUBT and onward <= mark >> 1:
                _doubt(flows, field, near_x, near_y, mark >> 1)


@inline
def _doubt(flows: Flows, field: int, x: int, y: int, cost: int) -> None:
    set_mark(flows, field, x, y, 2 * cost + _IN_DOUBT)
    push(flows, field, (cost + _bias(flows, field, x, y)) << 32 | y << 16 | x)


@inline
def _bias(flows: Flows, field: int, x: int, y: int) -> int:
    """A little under the distance to the focus, so that a tile comes after the one it leads to."""
    held = flows.fields[field]
    return octile(x - held.focus_x, y - held.focus_y) * 15 >> 4


@inline
def _length(direction: int) -> int:
    return STRAIGHT if direction < 4 else DIAGONAL
