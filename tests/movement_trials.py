"""Measure a predicted dash on a lossy link: `python -m tests.movement_trials 1000`."""

import math
import sys

import numpy as np

from tests.rig import Rig
from tests.server.arena import arena_scenario

LINK = "delay 50ms 10ms distribution normal loss 15%"
FRAME_S = 1 / 60
_DASHES_PER_WORLD = 20
_DASH_M, _DASH_M_PER_S = 4, 20


class Drawing:
    """One client that draws its own player on every tick of the rig."""

    def __init__(self, rig):
        self.rig = rig
        rig.join()
        self.player = rig.world.simulation.roster.by_slot[rig.slot()]
        rig.world.teleport(self.player.id, (128, 128))
        self.frames(2)

    @property
    def true_xy(self):
        return self.rig.world.positions(self.player.id)[0]

    def dash(self, aim):
        self.rig.client().attack("dash", aim, tick=self.rig.world.tick)

    def frames(self, duration_s):
        """Return the places drawn, and keep in `corrections_m` how far each was being corrected."""
        rig, places, self.corrections_m = self.rig, [], []
        terrain = rig.peers.terrain if rig.world.tile_size else None
        for _ in range(round(duration_s / FRAME_S)):
            rig.step()
            places.append(rig.replicas.own_position(0, rig.client_now_s, terrain))
            correction = rig.replicas.states[["correction_x", "correction_y"]][0].item()
            self.corrections_m.append(math.hypot(*correction) / 1024)
        return np.array(places)


def measure_dashes(count, seed, has_map):
    """Return the delays until dashes start, and the largest correction during each dash.

    Half are from a standstill. Those are timed, and the end that is drawn is compared with the
    server's. The rest are made on the run. All count what reconciliation moves the player by.
    """
    random, starts_s, corrections_m = np.random.default_rng(seed), [], []
    sections = {"map": {"streets": [128, 128], "seed": seed}} if has_map else {}
    drawing = Drawing(Rig(arena_scenario(**sections), netem=LINK, seed=seed))
    for number in range(count):
        is_running, angle = number % 2, random.uniform(0, math.tau)
        drawing.rig.move(*random.uniform(-1, 1, 2) * is_running)
        start = drawing.frames(random.uniform(0.6, 0.7))[-1]
        drawing.dash((math.cos(angle), math.sin(angle)))
        path = drawing.frames(0.8)
        corrections_m.append(max(drawing.corrections_m))
        if not is_running and math.dist(start, drawing.true_xy) > 0.01:  # or it was into a wall
            end_error_m = math.dist(path[round(0.3 / FRAME_S)], drawing.true_xy)
            corrections_m[-1] = max(corrections_m[-1], end_error_m)
            # The first frame that shows it moving also shows for how long it has been.
            standing = np.flatnonzero(np.hypot(*(path - start).T) < 0.001)
            moved_m = math.dist(path[len(standing)], start)
            is_free = math.dist(start, drawing.true_xy) > _DASH_M - 0.01
            if is_free:
                starts_s.append((len(standing) + 1) * FRAME_S - moved_m / _DASH_M_PER_S)
    return starts_s, corrections_m


if __name__ == "__main__":
    worlds = range(math.ceil(int(sys.argv[1]) / _DASHES_PER_WORLD))
    results = [measure_dashes(_DASHES_PER_WORLD, seed, has_map=seed % 2) for seed in worlds]
    starts_s, corrections_m = (np.concatenate(each) for each in zip(*results, strict=True))
    print(f"{len(corrections_m):,} dashes on {LINK!r} each way, drawn 60 times a second")
    print(f"Started after {starts_s.mean() * 1000:.0f} ms, at worst {starts_s.max() * 1000:.0f}")
    large = sum(corrections_m >= 0.1)
    print(f"Corrected by at most {corrections_m.max():.3f} m; {large} by 0.1 m or more")
