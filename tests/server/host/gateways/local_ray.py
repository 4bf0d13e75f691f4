"""Gateways on a real Ray cluster of two nodes, which have a loopback address each.

As it starts, Ray probes cloud metadata addresses. So the cluster runs only in a network namespace
with nothing but loopback, which `run_isolated` makes.
"""

import contextlib
import importlib.util
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.client_sim.swarm.ray.test_ray import ISOLATED
from tests.processes import environment
from tests.real_gateways import (
    AUTHORIZED,
    SECRETS,
    Players,
    check_failover,
    gateways_up,
    has_ended,
    process_at,
    world,
)
from tests.waiting import wait_until

# Every port in the namespace is ours.
_FLAGS = ("--gateways=2", "--port=40000", "--ray=127.0.0.1:6379", "--http-host=0.0.0.0")


def run_isolated(work, *numbers, timeout_s=None):
    """Return what one of this module's `_WORKS` does."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    try:
        subprocess.run([*ISOLATED, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("no network namespace can be made here")
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is too long for Ray's sockets
        settings = environment(
            RAY_TMPDIR=folder,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
            RAY_gcs_rpc_server_reconnect_timeout_s="2",  # or a driver waits a minute for its head
        )
        command = [*ISOLATED, sys.executable, "-m", __name__, work, *map(str, numbers)]
        result = subprocess.run(
            command,
            cwd=Path(__file__).parents[4],
            env=settings,
            capture_output=True,
            text=True,
            timeout=timeout_s,
        )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def _start_cluster():
    from ray.cluster_utils import Cluster

    cluster, node = Cluster(shutdown_at_exit=False), {"object_store_memory": 80_000_000}
    cluster.add_node(num_cpus=1, include_dashboard=False, gcs_server_port=6379, **node)
    cluster.add_node(num_cpus=1, node_ip_address="127.0.0.2", **node)
    return cluster


def _kill_and_wait(server, players, victim):
    """Kill a gateway, or its actor, and wait until it is up again."""
    address = min(gateways_up(server))
    process = process_at(address, os.getpid())
    doomed = process.parent() if victim == "actor" else process
    outage = check_failover(server, players, address, doomed.kill)
    assert has_ended(process)
    wait_until(lambda: len(gateways_up(server)) == 2, 90)
    return outage._asdict() | {"up_after_s": time.perf_counter() - outage.began_s}


def _trials(kills, players):
    _start_cluster()
    outages = {"gateway": [], "actor": []}
    for victim in [*outages] * kills:
        with world(*_FLAGS) as server, Players(server.url, players) as playing:
            outages[victim].append(_kill_and_wait(server, playing, victim))
    return outages


def _checks():
    cluster = _start_cluster()
    with world(*_FLAGS, "--log=json") as server:
        hosts, ports = zip(*gateways_up(server), strict=True)
        assert (sorted(hosts), sorted(ports)) == (["127.0.0.1", "127.0.0.2"], [40000, 40001])
        _check_no_secret_shows()
        _check_restarts(server)
        _check_losing(cluster, server)
        server.process.terminate()
        log = server.process.communicate()[1]
    assert server.process.returncode == 0
    assert not any(secret in log for secret in SECRETS.values())
    events = [json.loads(line) for line in log.splitlines()]
    assert sum(event["event"] == "attached" for event in events) == 4, "the gateways' own lines"
    causes = " ".join(event["cause"] for event in events if event["event"] == "gateway_failed")
    assert "killed by signal 9" in causes
    assert "its actor or its node died" in causes


def _check_restarts(server):
    old = {address: process_at(address, os.getpid()) for address in gateways_up(server)}
    first, second = old
    with Players(server.url, 2) as players:
        check_failover(server, players, first, old[first].kill)
    old[second].parent().kill()  # its actor
    wait_until(lambda: second not in gateways_up(server))
    wait_until(lambda: gateways_up(server).keys() == old.keys(), 90)
    assert all(map(has_ended, old.values()))


def _check_no_secret_shows():
    texts = [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]
    logs = [file for file in Path(os.environ["RAY_TMPDIR"]).rglob("logs/**/*") if file.is_file()]
    texts += [file.read_text(errors="replace") for file in logs]
    assert not any(secret in text for secret in SECRETS.values() for text in texts)


def _check_losing(cluster, server):
    """Without the cluster the driver ends, and the world goes on."""
    (driver,) = psutil.Process(server.process.pid).children()
    cluster.head_node.kill_gcs_server()
    wait_until(lambda: not driver.is_running(), 90)
    tick = server.json("/v1/info", **AUTHORIZED)["tick"]
    wait_until(lambda: server.json("/v1/info", **AUTHORIZED)["tick"] > tick)


_WORKS = {"checks": _checks, "trials": _trials}

if __name__ == "__main__":
    interfaces = {name for name, state in psutil.net_if_stats().items() if state.isup}
    if interfaces != {"lo"} or os.getpid() != 1:
        sys.exit("this runs only in namespaces of its own: see run_isolated")
    with contextlib.redirect_stdout(sys.stderr):
        outcome = _WORKS[sys.argv[1]](*map(int, sys.argv[2:]))
    print(json.dumps(outcome))
