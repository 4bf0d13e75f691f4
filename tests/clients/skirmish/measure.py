"""Measures the page: `python -m tests.clients.skirmish.measure`.

The figures are the CPU time of the page's scripts, which leaves out the work of the GPU, and the
time that it takes to resume after its socket is cut.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.browsers import chromium
from tests.clients.skirmish.rig import HoldingRelay, Tab, build_page, staged
from tests.waiting import wait_until

SECONDS, CUTS = 10, 10
COUNT_FRAMES = """{
    const request = requestAnimationFrame;
    window.framesDrawn = 0;
    requestAnimationFrame = (draw) => request((nowMs) => { framesDrawn++; draw(nowMs); });
}"""


def script_ms_per_frame(page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def totals():
        metrics = {
            m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]
        }
        return np.array([1000 * metrics["ScriptDuration"], page.evaluate("framesDrawn")])

    page.wait_for_timeout(3000)
    before = totals()
    page.wait_for_timeout(1000 * SECONDS)
    script_ms, frames = totals() - before
    return script_ms / frames, frames / SECONDS


def resume_s(page, relay):
    resumes = page.evaluate("client.stats.resumes")
    with relay.cut():
        cut_s = time.perf_counter()
    wait_until(lambda: page.evaluate(f"client.stats.resumes > {resumes}"))
    page.locator("#status").wait_for(state="hidden")
    return time.perf_counter() - cut_s


def main():
    build_page()
    with (
        tempfile.TemporaryDirectory() as folder,
        staged(Path(folder)) as stage,
        HoldingRelay(stage.port) as relay,
        chromium() as browser,
    ):
        tab = Tab(browser.new_context(viewport={"width": 640, "height": 360}), COUNT_FRAMES)
        page = tab.page
        page.goto(relay.url)
        tab.choose("red", "knight")
        player = tab.id
        stage.command("teleport", id=player, to=(100, 100))
        times_s = [resume_s(page, relay) for _ in range(CUTS)]
        assert tab.id == player
        print(f"Resuming: median {statistics.median(times_s):.2f} s, most {max(times_s):.2f} s")

        stage.command("hide", id=player)  # The wolves wander, and it lives.
        for count in (200, 4800):
            for chunk in np.split(
                np.random.default_rng(1).uniform(-1, 1, (count, 2)), count // 200
            ):
                at = (100 + chunk * (20, 11)).round(1).tolist()
                stage.command("spawn", kind="wolf", at=at, fields={"health": 50}, stun_s=0.1)
            script_ms, rate = script_ms_per_frame(page)
            held = page.evaluate("client.stats.entities")
            print(
                f"{held:,} entities: {script_ms:.2f} ms of script a frame, at {rate:.0f} a second"
            )
        assert tab.errors == []


if __name__ == "__main__":
    main()
