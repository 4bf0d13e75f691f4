import subprocess
import sys

import psutil
import pytest

from hordegrid.netcode.replication.wire import codec
from hordegrid.server.host import precompile
from tests.netcode.replication.wire.test_wire_format import capture
from tests.rig import LOSSY, Rig, scenario_with

SCRIPT = """
from hordegrid.netcode.replication.publish import dead_reckoning, deltas
from hordegrid.netcode.replication.send import ack_reader, send_pass
from hordegrid.server.host.precompile import compile_replication
from tests.rig import Rig, scenario_with

kernels = [dead_reckoning.renew_records, deltas.begin_broadcast, deltas.apply_renewals]
kernels += [deltas.end_broadcast, ack_reader.read_acks, send_pass.serve_clients]
compile_replication()
ahead = [each.signatures for each in kernels]
Rig(scenario_with(10)).join()
assert all(ahead) and ahead == [each.signatures for each in kernels]
"""

WORLD_SCRIPT = """
import gc
from numba.core.dispatcher import Dispatcher
from hordegrid.server import load_scenario
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.host.precompile import precompile_world

def compiled():
    kernels = [each for each in gc.get_objects() if type(each) in Dispatcher.__subclasses__()]
    return {(each.__name__, len(each.signatures)) for each in kernels}

world = HostedWorld(load_scenario("battlefield", monsters=10))
precompile_world(world)
ahead = compiled()
world.step(12)
assert ahead and compiled() == ahead, compiled() - ahead
"""


def test_the_world_is_compiled_whole_before_the_server_needs_the_second_process():
    subprocess.run([sys.executable, "-c", WORLD_SCRIPT], check=True)


def test_it_compiles_for_the_very_types_that_a_server_uses(request):
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=request.config.rootpath, check=True)


def state_packets_sent(between_ticks):
    rig = Rig(scenario_with(2000), netem=LOSSY)
    packets = capture(rig.server.transport, codec.STATE_PACKET)
    rig.join()
    rig.move(1, 0)
    for _ in range(60):
        between_ticks(rig.server)
        rig.step()
    return packets


def precompile_all(core):
    precompile.precompile_world(core.world)
    precompile.precompile_server(core)


def test_precompiling_changes_nothing_even_in_a_running_server():
    assert state_packets_sent(precompile_all) == state_packets_sent(lambda core: None)


@pytest.mark.parametrize("is_cold", [True, False])
def test_the_process_runs_only_on_a_cold_start_and_never_outlives_it(monkeypatch, is_cold):
    monkeypatch.setattr(precompile, "is_unfilled", lambda module: is_cold)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    before = set(psutil.Process().children())
    with precompile.precompile_in_background():
        started = set(psutil.Process().children()) - before
    assert [child.is_running() for child in started] == [False] * is_cold


@pytest.mark.parametrize(("work_s", "wait_s", "status"), [(0.5, 60, 0), (60, 0.1, None)])
def test_replication_is_compiled_after_the_process_ends_unless_it_is_stuck(
    monkeypatch, work_s, wait_s, status
):
    core = Rig(scenario_with(10)).server
    precompile.precompile_server(core)
    statuses = []
    monkeypatch.setattr(precompile, "BACKGROUND_WAIT_S", wait_s)
    with subprocess.Popen([sys.executable, "-c", f"import time; time.sleep({work_s})"]) as child:
        monkeypatch.setattr(core, "precompile", lambda: statuses.append(child.poll()))
        precompile.precompile_server(core, child)
        child.kill()
    assert statuses == [status]
