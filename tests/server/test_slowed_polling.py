"""Waking counts in a tick's CPU, so a slowed clock must not bring more of it a tick."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from hordegrid.netcode.common import scaled_time
from hordegrid.server.host.settings import GatewaySettings
from hordegrid.server.host.watchdog import Watchdog
from hordegrid.server.serve_gateway import _Gateway


@pytest.mark.parametrize(
    ("scale", "silent_s", "wait_ms"), [(1, 0, 50), (0.1, 0, 500), (0.1, 60, 50)]
)
def test_a_gateway_waits_on_its_worlds_clock_until_it_is_cut_off(
    monkeypatch, scale, silent_s, wait_ms
):
    monkeypatch.setattr(scaled_time, "_scale", scale)
    gateway = _Gateway(GatewaySettings(url="http://127.0.0.1:1", key=bytes(32)), asyncio.Event())
    waits_ms = []
    gateway._socket = SimpleNamespace(receive=waits_ms.append)
    gateway._ticked_s = time.perf_counter() - silent_s
    asyncio.run(gateway._next_message())
    assert waits_ms == [wait_ms]


@pytest.mark.parametrize(("scale", "poll_s"), [(1, 0.25), (0.25, 1), (0.02, 2)])
def test_the_watchdog_polls_less_often_but_still_within_a_stall(monkeypatch, scale, poll_s):
    async def watch():
        watchdog = Watchdog(8, None, lambda: None, None)
        watchdog._is_closed = SimpleNamespace(wait=lambda wait_s: waits_s.append(wait_s) or True)
        watchdog._keep_watching()

    monkeypatch.setattr(scaled_time, "_scale", scale)
    waits_s = []
    asyncio.run(watch())
    assert waits_s == [poll_s]
