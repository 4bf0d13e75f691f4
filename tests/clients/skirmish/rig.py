"""The page in Chromium, a server whose stage a test can set, and a Python client beside them."""

import asyncio
import contextlib
import io
import json
import re
import runpy
import shutil
import threading
from pathlib import Path

import numpy as np
from PIL import Image

from hordegrid.client_sim import Client
from tests.clients.web.package import build_lock
from tests.clients.web.relay import Relay
from tests.processes import serving
from tests.waiting import wait_until

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/skirmish"
# WebGL is drawn by the CPU here, so the pages are small, and draw ten frames a second.
SMALL = {"viewport": {"width": 640, "height": 360}}
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
_FEW_FRAMES = "requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 100)"


def build_page():
    assert shutil.which("chromium") or shutil.which("chromium-browser"), "this needs chromium"
    with build_lock():
        runpy.run_path(EXAMPLE / "play.py")["build_page"]()


class Stage:
    """Skirmish with no horde, and with open ground from (0, 0) to (256, 256)."""

    def __init__(self, served):
        self.served = served
        self.port = int(re.search(r":(\d+)/play", served.process.stdout.readline())[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    def command(self, name, **body):
        status, answer = self.served.request(f"/v1/game/{name}", json.dumps(body).encode())
        assert status == 200, answer
        return json.loads(answer)

    def truth(self, entity):
        return self.command("describe", id=entity)


@contextlib.contextmanager
def staged(folder):
    module = Path(__file__).with_name("staged_game.py")
    text = (EXAMPLE / "scenario.toml").read_text().replace('"game.py"', json.dumps(str(module)))
    text = text.replace("[players]", '[players]\nrespawn_after = "1s"')
    (folder / "scenario.toml").write_text(text.replace('script = "bots.py"', ""))
    web = "--web-port=0", "--web-guests", "--web-root", EXAMPLE / "web/dist"
    with serving(folder / "scenario.toml", "--monsters=0", *web) as served:
        yield Stage(served)


class Tab:
    def __init__(self, context, script=_FEW_FRAMES):
        self.page, self.errors = context.new_page(), []
        self.page.add_init_script(script)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._note)

    def _note(self, message):
        is_about_software_gl = re.search("GPU stall|software WebGL", message.text)
        if message.type in ("error", "warning") and not is_about_software_gl:
            self.errors.append(message.text)

    def choose(self, team, role):
        press = "tap" if self.page.evaluate("navigator.maxTouchPoints") else "click"
        for target in (f"label:has([value={team}])", f"label:has([value={role}])", "#enter"):
            getattr(self.page, press)(target)
        self.wait_for_text("#name", f"{team.title()} {role}")

    @property
    def id(self):
        return self.page.evaluate("client.playerId")

    def sees(self, entity):
        """Return the entity's row of the page's replica, or None."""
        return self.page.evaluate(
            """(id) => {
                const columns = client.entities(), row = columns.id.indexOf(id);
                const cells = Object.entries(columns).map(([name, column]) => [name, column[row]]);
                return row < 0 ? null : Object.fromEntries(cells);
            }""",
            entity,
        )

    def wait_for_text(self, selector, pattern):
        """Return the text, once it is on screen and matches."""
        found = self.page.locator(selector, has_text=re.compile(pattern))
        found.wait_for()
        return found.text_content()

    def aim(self, east, south):
        size = self.page.viewport_size
        self.page.mouse.move(size["width"] / 2 + 50 * east, size["height"] / 2 + 50 * south)

    def find_colour(self, rgb):
        """Return the pixels of that colour in the middle of the screen, as offsets from there."""
        pixels = np.asarray(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"))
        offsets = np.argwhere((pixels == rgb).all(axis=2)) - np.divide(pixels.shape[:2], 2)
        return offsets[np.hypot(*offsets.T) < 70, ::-1]


@contextlib.contextmanager
def python_client(url):
    """Yield a way to call a function of the client. Playwright has this thread's event loop."""
    calls = []

    async def play():
        async with Client.connect(url) as client:
            calls.append((asyncio.get_running_loop(), client))
            await asyncio.to_thread(is_done.wait)

    def call(function):
        async def run():
            return function(client)

        return asyncio.run_coroutine_threadsafe(run(), loop).result(30)

    is_done, thread = threading.Event(), threading.Thread(target=lambda: asyncio.run(play()))
    thread.start()
    try:
        ((loop, client),) = wait_until(lambda: calls, 240)
        yield call
    finally:
        is_done.set()
        thread.join()


class HoldingRelay(Relay):
    """It keeps a link down for long enough to read what the page says meanwhile."""

    def __init__(self, port):
        self._is_open = threading.Event()
        self._is_open.set()
        super().__init__(port)
        self.url = f"http://127.0.0.1:{self.port}/"

    def finish_request(self, near, address):
        self._is_open.wait(60)
        super().finish_request(near, address)

    @contextlib.contextmanager
    def cut(self):
        self._is_open.clear()
        self.drop()
        try:
            yield
        finally:
            self._is_open.set()
