"""Slow and obvious versions of what the path kernels do."""

import heapq
import itertools
import math
from fractions import Fraction

import numpy as np


def drawn(*rows):
    return np.array([[tile == "@" for tile in row] for row in rows])


def random_map(random, longest_side):
    """Scattered walls and a few long ones, on sides that straddle sectors and words."""
    height, width = random.integers(1, longest_side + 1, 2)
    blocked = random.random((height, width)) < random.choice([0, 0.02, 0.1, 0.25, 0.4])
    for _ in range(random.integers(6)):
        x, y, mask = random_patch(random, blocked)
        blocked[y : y + mask.shape[0], x : x + mask.shape[1]] = mask
    return blocked


def random_patch(random, blocked):
    x, y = random_tile(random, blocked)
    height, width = random.permutation([random.integers(1, 5), random.integers(1, 70)])
    shape = blocked[y : y + height, x : x + width].shape
    return x, y, random.random(shape) < random.choice([0, 0.5, 1, 1])


def random_tile(random, blocked):
    return int(random.integers(blocked.shape[1])), int(random.integers(blocked.shape[0]))


def walls_for(blocked, size):
    """Where the top left tile of a square unit cannot stand."""
    padded = np.pad(blocked, (0, size - 1), constant_values=True)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size)).any(axis=(2, 3))


def dijkstra(blocked, start, costs=None, diagonal=True):
    """Return the cost of each tile that can be reached."""
    free = {(x, y) for y, x in np.argwhere(~blocked).tolist()}
    steps = [s for s in itertools.product((-1, 0, 1), repeat=2) if diagonal or not all(s)]
    best, heap = {}, [(0.0, start)] if start in free else []
    while heap:
        cost, (x, y) = heapq.heappop(heap)
        if (x, y) in best:
            continue
        best[x, y] = cost
        for dx, dy in steps:
            to = (x + dx, y + dy)
            if to not in best and to in free and (x + dx, y) in free and (x, y + dy) in free:
                weight = 1 if costs is None else int(costs[to[::-1]])
                heapq.heappush(heap, (cost + weight * math.hypot(dx, dy), to))
    return best


def touched(one, other, size):
    """Return the tiles whose closed squares a segment meets, within the box of its ends' tiles."""
    (x0, y0), (x1, y1) = one, other
    tiles = []
    for x in range(min(x0, x1) // size, max(x0, x1) // size + 1):
        ys = [y0, y1]
        if x0 != x1:
            xs = max(min(x0, x1), x * size), min(max(x0, x1), (x + 1) * size)
            ys = [y0 + Fraction((at - x0) * (y1 - y0), x1 - x0) for at in xs]
        top = max(math.ceil(Fraction(min(ys), size)) - 1, min(y0, y1) // size)
        tiles += [(x, y) for y in range(top, max(ys) // size + 1)]
    return tiles


def in_sight(blocked, one, other):
    centres = [(2 * x + 1, 2 * y + 1) for x, y in (one, other)]
    return not any(blocked[y, x] for x, y in touched(*centres, 2))


def walk(blocked, points, start, goal):
    """Check that points lead from start to goal and touch no wall. Return their length."""
    points = [tuple(point) for point in points.tolist()]
    assert (points[0], points[-1]) == (tuple(start), tuple(goal))
    for one, other in itertools.pairwise(points):
        assert one != other
        assert in_sight(blocked, one, other)
    return sum(itertools.starmap(math.dist, itertools.pairwise(points)))


def steps_of(points):
    """Return each single step's direction and the tile that it enters."""
    steps = []
    for one, other in itertools.pairwise(points):
        count = abs(other - one).max()
        step = (other - one) // count
        assert (one + count * step == other).all()
        steps += [(tuple(step), tuple(one + (n + 1) * step)) for n in range(count)]
    return steps
