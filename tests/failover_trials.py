"""Time failing over after `kill -9` of a gateway: `python -m tests.failover_trials 10`.

The world, two gateways and the clients have a network namespace each. Then the gateways are on a
local Ray cluster, which brings the killed one back.
"""

import contextlib
import sys

import numpy as np
import pytest

from tests.namespaces import on_network
from tests.real_gateways import Players, check_failover, gateway, gateways_up, listening, world
from tests.server.host.gateways.local_ray import run_isolated
from tests.waiting import wait_until

_PLAYERS = 8


def kill_in_namespaces(players):
    """Return the `Outage`."""

    def trial(world_machine, *gateway_machines):
        with contextlib.ExitStack() as stack:

            def start(machine, process):
                return machine.run(lambda: stack.enter_context(process))

            server = start(world_machine, world(f"--http-host={world_machine.host}"))
            processes = [
                start(m, gateway(server.url, f"--host={m.host}")) for m in gateway_machines
            ]
            victim, _ = map(listening, processes)
            wait_until(lambda: len(gateways_up(server)) == 2, 240)
            assert {host for host, _ in gateways_up(server)} == {m.host for m in gateway_machines}
            playing = stack.enter_context(Players(server.url, players))
            return check_failover(server, playing, victim.udp, victim.process.kill)

    return on_network(trial, machines=3)


def _print(title, outages):
    back_s = [each for outage in outages for each in outage["back_after_s"]]
    print(f"{title}: {len(outages)} kills, {len(back_s)} clients moved")
    print(f"  playing again after {np.median(back_s):.2f} s at p50, {max(back_s):.2f} s at most")
    print(f"  the others' longest gap was {max(o['others_gap_s'] for o in outages) * 1000:.0f} ms")
    if up_s := [outage["up_after_s"] for outage in outages if "up_after_s" in outage]:
        print(
            f"  the gateway was up after {np.median(up_s):.2f} s at p50, {max(up_s):.2f} s at most"
        )


if __name__ == "__main__":
    kills = int(sys.argv[1]) if sys.argv[1:] else 5
    try:
        _print("Namespaces", [kill_in_namespaces(_PLAYERS)._asdict() for _ in range(kills)])
        for victim, outages in run_isolated("trials", kills, _PLAYERS).items():
            _print(f"Ray, killing the {victim}", outages)
    except pytest.skip.Exception as reason:
        sys.exit(str(reason))
