"""Compiles every kernel before the first tick, so that no later tick waits for the compiler.

On a cold start, a second process compiles replication while the server compiles the rest. It only
fills the cache: whatever is not there when the server needs it, the server compiles itself.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.send import send_pass
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.net.core import ServerCore
from hordegrid.server.state.entities import REMOVAL, new_entities
from hordegrid.server.telemetry.audit_feed import AuditFeed
from hordegrid.server.telemetry.measurement import Measurement
from hordegrid.server.telemetry.view_frames import precompile_view_frames
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.jit import records
from hordegrid.spatial.jit.cache import is_unfilled

BACKGROUND_WAIT_S = 60.0
"""After this, the server takes the second process to be stuck, and compiles for itself."""


def precompile_world(world: HostedWorld) -> None:
    """Call this before building a server, which needs what the second process compiles."""
    world.simulation.precompile()
    world.grid.query_radius_batch([(0, 0)], 1)
    if world.scenario.module:  # Only a game makes these queries.
        list(world.grid.query_radius(0, 0, 1))
        world.grid.query_cone(0, 0, 1, 0, 1)
        grid = GridHash(1, 1)
        grid.rebuild([(0, 0)])
        grid.query_nearest(0, 0)
        world.precompile_queries()


def precompile_server(core: ServerCore, background: subprocess.Popen[bytes] | None = None) -> None:
    """Compile what a tick with no clients would not. It changes nothing."""
    precompile_view_frames(core.sim, core.publisher)
    AuditFeed(core).precompile()
    Measurement(core, 0.0).figures(1.0)
    core.gateways.precompile()
    if background:  # To start on a kernel that it has almost finished would compile it twice.
        with contextlib.suppress(subprocess.TimeoutExpired):
            background.wait(BACKGROUND_WAIT_S)
    core.precompile()


@contextlib.contextmanager
def precompile_in_background() -> Iterator[subprocess.Popen[bytes] | None]:
    """Yield the second process, if the start is cold."""
    child = None
    with contextlib.ExitStack() as stack:
        if is_unfilled(send_pass.__name__) and (os.cpu_count() or 1) > 1:
            with contextlib.suppress(OSError):
                command = [sys.executable, "-P", "-m", __name__]
                nowhere = subprocess.DEVNULL
                child = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                stack.enter_context(child)
                stack.callback(child.kill)
        yield child


def compile_replication() -> None:
    """In the order in which a server needs it."""
    grid = Grid(1, 1)
    publisher = Publisher(grid, tick_rate=60, period_ticks=3, tolerance_m=1)
    publisher.precompile(new_entities(2, grid.fields, 1).replicated, records(0, REMOVAL))
    Sender(publisher.geometry, 1).precompile(publisher.frame)


if __name__ == "__main__":
    compile_replication()
