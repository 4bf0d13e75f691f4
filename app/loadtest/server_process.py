"""The server process of `hordegrid run`. It uses free loopback ports, and stops with its parent."""

import asyncio
import os
from pathlib import Path

from hordegrid.client_sim.swarm.processes import Parent, run_as_child
from hordegrid.netcode.common import scaled_time
from hordegrid.server.host.settings import Settings
from hordegrid.server.host.streams import write_in_background
from hordegrid.server.host.web_settings import WebSettings
from hordegrid.server.logs import logging_events
from hordegrid.server.scenario.loader import ScenarioSource
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.serve import run_server


async def _serve(parent: Parent) -> None:
    write_in_background()
    command = await parent.next_command()
    scaled_time.set_scale(command["time_scale"])
    max_clients = max(Settings.max_clients, command["clients"])
    web = WebSettings(port=0, max_per_address=2 * max_clients)  # The bots share one address.
    settings = Settings(
        host=command["host"],
        port=0,
        http_host=command["host"],
        http_port=0,
        max_clients=max_clients,
        web=web if command["uses_websockets"] else None,
        admin_token=command["admin_token"],
        record=command["record"] and Path(command["record"]),
        holds_waves=True,
        threads=command["threads"],
        gateways=command["gateways"],
        ray=command["ray"],
        database=command["database"],
        scenario_source=command["source"] and ScenarioSource(**command["source"]),
        reloads_on_change=command["reloads_on_change"],
    )
    stop = asyncio.Event()
    stopping = asyncio.create_task(parent.next_command())
    stopping.add_done_callback(lambda _: stop.set())
    scenario = Scenario.model_validate(command["scenario"])
    with logging_events(os.getenv("HORDEGRID_LOG")):
        await run_server(scenario, settings, stop, lambda serving: parent.report(url=serving.url))
    parent.report(state="finished")


if __name__ == "__main__":
    run_as_child(_serve)
