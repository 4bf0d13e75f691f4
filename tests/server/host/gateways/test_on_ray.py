"""`serve --gateways N --ray ADDRESS`. Ray starts only in a namespace with nothing but loopback."""

import asyncio
import importlib.util
from types import SimpleNamespace

import pytest

from hordegrid.server.host.gateways import ray_actor
from hordegrid.server.host.gateways.ray_cluster import Job
from hordegrid.server.host.gateways.supervisor import own_gateways
from hordegrid.server.host.settings import Settings, SettingsError
from tests.namespaces import in_namespace
from tests.server.host.gateways.local_ray import run_isolated


def test_ray_places_and_restarts_gateways_and_the_world_outlives_it():
    run_isolated("checks", timeout_s=280)


def test_a_cluster_that_is_not_there_fails_the_start():
    async def start():
        settings = Settings(gateways=1, ray="127.0.0.1:6379")
        async with asyncio.timeout(60), own_gateways(settings, ("127.0.0.1", 8080)) as failures:
            while True:
                failures.check_start()
                await asyncio.sleep(0.02)

    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    with pytest.raises(OSError, match=r"Ray cluster at 127\.0\.0\.1:6379: nothing is listening"):
        in_namespace(lambda: asyncio.run(start()))


def test_a_gateway_ends_once_its_server_stops_polling(monkeypatch):
    async def run():
        actor = ray_actor.GatewayActor()
        running = asyncio.create_task(actor.run([], {}))
        for _ in range(12):
            now_s[0] += ray_actor.LEASE_S / 2
            await actor.poll()
        assert not running.done()
        now_s[0] += ray_actor.LEASE_S * 2
        return await asyncio.wait_for(running, 10)

    now_s = [0.0]
    monkeypatch.setattr(ray_actor, "time", SimpleNamespace(perf_counter=lambda: now_s[0]))
    monkeypatch.setattr(ray_actor, "POLL_S", 0.005)
    monkeypatch.setattr(ray_actor, "_node_address", lambda: "127.0.0.1")
    monkeypatch.setattr(ray_actor, "run_gateway_process", lambda *_: asyncio.sleep(60))
    assert "heard nothing from the server" in asyncio.run(run())


def node(address, cpus, is_alive=True):
    return {"NodeManagerAddress": address, "Resources": {"CPU": cpus}, "Alive": is_alive}


@pytest.mark.parametrize(
    ("http_host", "nodes", "cause"),
    [
        ("0.0.0.0", [node("10.0.0.1", 1), node("10.0.0.2", 1)], None),
        ("127.0.0.1", [node("10.0.0.1", 2), node("10.0.0.2", 0)], None),
        ("127.0.0.1", [node("10.0.0.1", 2), node("10.0.0.2", 1)], "give --http-host 10.0.0.1"),
        ("0.0.0.0", [node("10.0.0.1", 1), node("10.0.0.2", 8, False)], "the Ray cluster has 1"),
    ],
)
def test_a_cluster_needs_enough_cpus_on_nodes_that_can_reach_the_world(http_host, nodes, cause):
    misfit = Job("auto", http_host, 8080, [[], []], {}).misfit(nodes, "10.0.0.1")
    assert cause in misfit if cause else misfit is None


@pytest.mark.parametrize("address", [{"host": "10.0.0.1"}, {"public_address": ("10.0.0.1", 1)}])
def test_an_address_that_ray_would_ignore_is_refused(address):
    with pytest.raises(SettingsError, match="its own node's address"):
        Settings(gateways=2, ray="auto", **address)
