"""Time resuming after a changed port, on a lossy link: `python -m tests.resume_trials 100`."""

import sys

import numpy as np

from tests.rig import LOSSY, Rig, small_battlefield

_TRIALS_PER_WORLD = 20


def sees_the_world(rig, since_tick):
    """It has heard from the server since then, and lacks nothing that has long been in its view."""
    state, world = rig.replicas.states[0], rig.world
    centre = np.array([state["view_x"], state["view_y"]]) / 1024
    near = np.fromiter(world.grid.query_radius(*centre, 28), np.int64)
    held = np.isin(near, list(rig.held_ids())).mean() if len(near) else 1
    return state["tick"] > since_tick and state["granted"] >= 32 * 1024 and held >= 0.99


def measure(count, seed):
    """Return how long the same player took to see the world again, after each change."""
    rig, times_s = Rig(small_battlefield(5000), netem=LOSSY, seed=seed), []
    rig.join()
    player_id = rig.client().player_id
    for _ in range(count):
        rig.run(2)
        rig.change_port()
        # What was sent before the change is still on its way.
        since_tick = rig.world.tick + 1
        times_s.append(rig.run_until(lambda tick=since_tick: sees_the_world(rig, tick), 9))
    assert list(rig.world.players) == [player_id]
    return times_s


if __name__ == "__main__":
    worlds = range(-(-int(sys.argv[1]) // _TRIALS_PER_WORLD))
    times_s = np.concatenate([measure(_TRIALS_PER_WORLD, seed) for seed in worlds])
    p50, p99 = np.percentile(times_s, [50, 99], method="higher")
    print(f"{len(times_s):,} changes of port on {LOSSY!r} each way")
    print(
        f"The world was back after {p50:.2f} s at p50, {p99:.2f} at p99, {max(times_s):.2f} at most"
    )
