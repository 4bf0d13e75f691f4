"""Streaming beside plain load-and-drop, at 20 m/s with 50 ± 10 ms of delay and 15% loss.

`python -m tests.netcode.terrain.crossing` prints the table of docs/terrain.md.
"""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
from psutil import Process

from hordegrid.netcode.terrain import streams
from hordegrid.netcode.terrain.pool import ChunkPool
from tests.netcode.terrain.walking import Walk, streets

PACE_M = 600


def load_and_drop(margin_m):
    class Plain(ChunkPool):
        """It loads all within one radius in full, and drops whatever lies beyond it."""

        def resize(self, reach):
            radius = reach.view_radius + margin_m
            super().resize(replace(reach, load_radii=(radius,), keep_radius=radius, ahead_s=0))

        def aim(self, outlook):
            super().aim(outlook)
            for chunk in self.held.keys() - self._wanted.keys():
                self.invalidate(chunk)

    return Plain


POLICIES = {
    "streaming": ChunkPool,
    "load and drop at 32 m": load_and_drop(0),
    "load and drop at 56 m": load_and_drop(streams.MARGIN_M),
}


def set_out(side_tiles, pool, policy=ChunkPool, seed=0):
    """Start cold, at the west end of a straight road across the middle of the map."""
    start = (10, side_tiles + 21)
    walk = Walk(streets(side_tiles), start, seed=seed)
    walk.clear_road(start[1])
    with mock.patch.object(streams, "ChunkPool", policy):
        return walk.enter(terrain_pool=pool)


def cross(walk):
    """Return the pool's bytes, bookkeeping included, and the process's, after each tenth."""
    pool, held = walk.peers.terrain.streams[0].pool, []
    for x_m in np.linspace(0, 2 * walk.terrain.size[0] - 10, 11)[1:]:
        walk.run_to(x_m)
        held.append((sum(map(sys.getsizeof, vars(pool).values())), Process().memory_info().rss))
    return np.array(held).T


def pace(walk, length_m=PACE_M, rounds=3):
    for x_m in (length_m, 10) * rounds:
        walk.run_to(x_m)


def main(side_tiles=4096):
    pool = (side_tiles // 32) ** 2 * 2 // 100
    print(f"{side_tiles:,} x {side_tiles:,} tiles, and a pool of {pool} chunks")
    for route in (cross, pace):
        for name, policy in POLICIES.items():
            walk = set_out(side_tiles, pool, policy)
            held, stats = route(walk), walk.terrain.stats
            twice = len(walk.deliveries) - len(set(walk.deliveries))
            print(
                f"{route.__name__}, {name}: {stats.blank_frames:,} of {stats.frames:,} blank,"
                f" hit rate {stats.hit_rate:.1%}, {stats.bytes:,} bytes, {twice} fetched again,"
                f" {stats.evictions} evictions"
            )
            if held is not None and policy is ChunkPool:
                print("  by tenths of the way, the pool in KB:", *held[0] // 1000)
                print("  and client and server together in MB:", *held[1] // 10**6)


if __name__ == "__main__":
    main()
