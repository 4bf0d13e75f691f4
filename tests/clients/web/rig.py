"""The client in a real Chromium, and a small world for it to join."""

import contextlib
import json
import re
import secrets
import shutil
import time
from urllib.parse import urlsplit

import numpy as np

from hordegrid.netcode import PROTOCOL_ID, mint_token
from tests.clients.live_judge import LiveServer
from tests.clients.web.package import HERE, bundle
from tests.conformance.files import to_base64
from tests.processes import serving
from tests.waiting import wait_until

FAULTS = "drop", "silence"
_KEY = secrets.token_bytes(32)


@contextlib.contextmanager
def chromium():
    assert shutil.which("chromium") or shutil.which("chromium-browser"), "this needs chromium"
    from tests import browsers  # Collecting the tests must not need playwright.

    with browsers.chromium() as browser:
        yield browser


def write_page(folder):
    """Return the folder, for `--web-root`."""
    shutil.copytree(HERE / "page", folder, dirs_exist_ok=True)
    (folder / "client.js").write_text(bundle())
    return folder


@contextlib.contextmanager
def yard(folder, *flags):
    """Its key is known here, so that a test can mint tokens with a short timeout."""
    web = "--web-port=0", "--web-guests", "--web-root", write_page(folder)
    with serving(HERE / "yard.toml", *web, *flags, HORDEGRID_KEY=_KEY.hex()) as served:
        yield LiveServer(served.process, served.url, served.udp, web_url_of(served.process))


def web_url_of(process):
    return next(found[0] for line in process.stdout if (found := re.search(r"ws:\S+/play", line)))


def yard_tokens(server, timeout_s=10):
    """Return some tokens for one client id."""
    claims = _KEY, PROTOCOL_ID, secrets.randbits(64), [server.udp]
    times = {"unix_s": time.time(), "lifetime_s": 3600, "timeout_s": timeout_s}
    return [to_base64(mint_token(*claims, **times)) for _ in range(20)]


def port_of(url):
    return urlsplit(url).port


class Tab:
    """The harness's page. The live judge can drive it."""

    def __init__(self, browser, port):
        self.page, self._errors = browser.new_page(), []
        self.page.on("pageerror", self._errors.append)
        self.page.goto(f"http://127.0.0.1:{port}/")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("window.client?.close()")
        self.page.close()
        assert self._errors == []

    def __call__(self, expression, argument=None):
        return self.page.evaluate(expression, argument)

    def join(self, tokens, **options):
        self("options => join(options)", {"tokens": tokens, **options})

    def wait_for(self, expression):
        return wait_until(lambda: self(expression))

    def states(self):
        return [state for state, *_ in self("states")]

    def send(self, line):
        if line["op"] == "connect":
            self.join([line["token"]], url=line["url"], viewRadius=line["view_radius"])
        else:
            self("({x, y}) => client.move(x, y)", line)

    def sample(self):
        return json.loads(self("sample()"))


def wait_until_right(tab, server):
    """The tab holds the whole yard as it is now, and its changes lead to the same."""

    def is_right():
        truth, held = server.json("/v1/entities?x=32&y=32&radius=100"), tab.sample()
        if not sorted(truth["id"]) == sorted(held["id"]) == sorted(held["followed"]):
            return False
        xy = [np.array([it["x"], it["y"]])[:, np.argsort(it["id"])] for it in (truth, held)]
        return np.hypot(*(xy[0] - xy[1])).max() < 1 and abs(truth["tick"] - held["tick"]) < 30

    wait_until(is_right)
    assert tab("client.stats.checksumFailures") == 0


def time_resume(tab, relay, fault):
    """Return the seconds from a fault until a message sent after it has been answered."""
    before = tab("[client.playerId, client.stats.resumes]")
    started_s = time.perf_counter()
    getattr(relay, fault)()
    tab("client.send('still here')")
    assert tab.wait_for("client.messages()") == ["still here"]
    taken_s = time.perf_counter() - started_s
    assert tab("client.playerId") == before[0]
    assert tab("client.stats.resumes") > before[1]
    return taken_s


def hide(tab, server, how, duration_s):
    """Throttle a tab's timers or freeze it, while half of the yard's monsters are replaced."""
    devtools = tab.page.context.new_cdp_session(tab.page)
    tab.sample()
    if how == "frozen":
        devtools.send("Debugger.enable")
        devtools.send("Debugger.pause")
    else:
        tab("timerGapMs = 60_000")
    for _ in range(2):
        time.sleep(duration_s / 2)
        assert server.request("/v1/game/replace", b"{}")[0] == 200
    if how == "frozen":
        devtools.send("Debugger.disable")
    else:
        tab("timerGapMs = 0")
