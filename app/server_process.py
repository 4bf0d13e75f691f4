"""The server as `hordegrid run` starts it: on free loopback ports, until its parent has done."""

import asyncio

from hordegrid.client_sim.children import Parent, run_as_child
from hordegrid.server.runtime import Settings
from hordegrid.server.scenario import Scenario
from hordegrid.server.serving import serve


async def _serve(parent: Parent) -> None:
    order = await parent.next_order()
    settings = Settings(
        port=0,
        http_port=0,
        max_clients=max(Settings.max_clients, order["clients"]),
        admin_token=order["admin_token"],
        holds_waves=True,
    )
    scenario = Scenario.model_validate(order["scenario"])
    await serve(scenario, settings, asyncio.Event(), lambda serving: parent.tell(url=serving.url))


if __name__ == "__main__":
    run_as_child(_serve)
