"""The live view in real Chromium, on a real server with a real swarm."""

import contextlib
import itertools
import json
import math
import re
import signal

import pytest

from tests.browsers import DESKTOP, PHONE, chromium, expect, playwright, unreadable_text
from tests.processes import serving, started
from tests.waiting import wait_until

TOKEN = "s3cret-for-the-view"
NAME = "<img src=x onerror=alert(1)>"
KIND = "<b>imp</b>"
SYSTEMS = [f"rule_{number}" for number in range(24)]
SCENARIO = f"""
    module = "game.py"
    world.tick_rate = 20
    map.streets = [96, 96]
    kinds."{KIND}" = {{ speed = 3.2, damage = 0 }}
    monsters.count = 1500
"""
GAME = "from hordegrid.server import Game\ngame = Game()\n" + "".join(
    f"@game.system\ndef {name}(world): sum(range(500))\n" for name in SYSTEMS
)
ADMIN = {"Authorization": f"Bearer {TOKEN}"}
NONZERO = re.compile(r"^[1-9]")
EXPECTED = re.compile("status of 40|net::ERR_CONNECTION|willReadFrequently|TrustedHTML")
PIXELS_LIKE = """([id, r, g, b]) => {
    const map = document.getElementById(id);
    const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
    let found = 0;
    for (let at = 0; at < data.length; at += 4) {
        found += Math.hypot(data[at] - r, data[at + 1] - g, data[at + 2] - b) < 12;
    }
    return found;
}"""


class Server:
    """One address, at which a new process serves a world of a new name after each restart."""

    def __init__(self, folder):
        self._path, self._stack, self._starts = folder / "scenario.toml", contextlib.ExitStack(), 0
        (folder / "game.py").write_text(GAME)
        self.url = "http://127.0.0.1:0"

    def start(self):
        self._starts += 1
        self.name = f"{NAME}{self._starts}"
        self._path.write_text(f'name = "{self.name}"{SCENARIO}')
        port = f"--http-port={self.url.rpartition(':')[2]}"
        self._served = self._stack.enter_context(
            serving(self._path, port, HORDEGRID_ADMIN_TOKEN=TOKEN)
        )
        self.url = self._served.url

    def stop(self):
        self._stack.close()

    def json(self, path):
        return self._served.json(path, **ADMIN)

    def set_link(self, netem, client=None):
        body = json.dumps({"netem": netem, "client": client}).encode()
        assert self._served.request("/v1/link", body, "PUT", **ADMIN)[0] == 200


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def windows(browser):
    """A tab costs less than a window, so tests share these. The blank tab keeps one open."""
    desktop = browser.new_context(**DESKTOP)
    desktop.new_page()
    return {"desktop": desktop, "phone": browser.new_context(**PHONE)}


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("view"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def page(windows, server, request):
    """Whatever a test does, the page must not fail, break its policy, or leak the token."""
    page, faults, urls = windows[getattr(request, "param", "desktop")].new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: EXPECTED.search(said.text) or faults.append(said.text))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(server.url)
    yield page
    page.close()
    server.set_link("")
    assert not faults
    assert all(url.startswith(server.url) and TOKEN not in url for url in urls)


def sign_in(page, token=TOKEN):
    page.fill("#token", token)
    page.press("#token", "Enter")
    if token == TOKEN:
        expect(page.locator("#status")).to_have_text("live")


def set_hidden(page, is_hidden):
    """A headless browser has no tabs to switch between."""
    page.evaluate(
        """(value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        is_hidden,
    )


def colours_of(swatches):
    styles = swatches.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
    return [tuple(map(int, re.findall(r"\d+", style))) for style in styles]


def wait_for_colour(page, *rgb, canvas="map"):
    for _ in range(150):
        if page.evaluate(PIXELS_LIKE, [canvas, *rgb]) > 20:
            return
        page.wait_for_timeout(200)
    raise AssertionError(f"the {canvas} never showed {rgb}")


def test_it_asks_for_the_token_and_shows_names_as_text(page, server):
    sign_in(page, "wrong")
    expect(page.locator("#sign-in-note")).to_contain_text("refused")
    sign_in(page)
    expect(page.locator("#scenario")).to_have_text(server.name)
    expect(page.locator("#wave-kind")).to_have_text(KIND)
    expect(page.locator("#kinds")).to_contain_text(KIND)
    expect(page.locator("#phases")).to_contain_text("publish")
    for figure in ("#median", "#mean"):
        expect(page.locator(figure)).to_have_text(re.compile(r"^\d+\.\d\d ms$"))
    expect(page.locator("#no-traffic")).to_be_visible()
    with pytest.raises(playwright.Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<p>'")
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_it_zooms_from_density_to_monsters_spawns_one_wave_and_saves_a_trace(page, server):
    sign_in(page)
    expect(page.locator("#monsters")).to_have_text("1,500")
    wait_for_colour(page, 36, 43, 63)  # walls
    page.click("#zoom-out")
    expect(page.locator("#density-key")).to_be_visible()
    page.hover("#map")
    page.mouse.wheel(0, -900)
    expect(page.locator("#cells-key")).to_be_visible()
    wait_for_colour(page, 0xE9, 0xA8, 0xCF)  # single monsters

    page.fill("#wave-count", "250")
    waves = []
    page.on("request", lambda request: request.method == "POST" and waves.append(request))
    page.dblclick("#spawn", delay=60)
    expect(page.locator("#monsters")).to_have_text("1,750")
    with page.expect_download() as saving:
        page.click("#trace")
    assert len(waves) == 1
    events = json.loads(saving.value.path().read_text())["traceEvents"]
    saved = {each["args"]["unix_s"]: each["args"] for each in events if each["name"] == "tick"}
    slowest = [
        each for each in server.json("/v1/ticks/slowest")["ticks"] if each["unix_s"] in saved
    ]
    assert slowest
    assert all(saved[each["unix_s"]]["cpu_ms"] == each["cpu_ms"] > 0 for each in slowest)


def test_it_shows_a_bots_replica_being_evicted_and_repaired(page, server, tmp_path):
    flags = "--clients=2", "--duration=5m", "--json", tmp_path / "report.json"
    with started("swarm", server.url, *flags, HORDEGRID_ADMIN_TOKEN=TOKEN) as swarm:
        assert any("measuring" in line for line in swarm.stderr)
        sign_in(page)
        page.get_by_role("button", name="player 1").click()
        expect(page.locator("#held")).to_have_text(NONZERO)

        page.locator("#loss").fill("100")
        expect(page.locator("#evicted")).to_have_text(NONZERO)
        expect(page.locator("#held")).to_have_text("0")
        listed = server.json("/v1/clients")["clients"]
        assert [client["netem"] for client in listed] == ["", "loss 100%"]

        page.click("#clean")
        expect(page.locator("#held")).to_have_text(NONZERO)
        expect(page.locator("#evicted")).to_have_text("0")
        expect(page.locator("#missing")).to_have_text("0")

        swarm.send_signal(signal.SIGINT)
        swarm.communicate(timeout=30)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["network"]["link_changed"] is True
    assert report["replication"]["false_evictions"] == 0


def test_a_change_meant_for_a_dropped_bot_reaches_nobody_else(page, server):
    flags = "--clients=53", "--duration=5m", "--view-radius=4"
    with started("swarm", server.url, *flags, HORDEGRID_ADMIN_TOKEN=TOKEN) as swarm:
        assert any("measuring" in line for line in swarm.stderr)
        bot = server.json("/v1/clients")["clients"][1]
        name = f"player {bot['slot']}"
        sign_in(page)
        page.get_by_role("button", name=name, exact=True).click()
        page.click("#later")
        expect(page.locator("#page")).to_have_text("51–53 of 53")  # noqa: RUF001
        server.set_link("loss 100%", bot["id"])
        expect(page.locator("#loss-value")).to_have_text("100%")
        expect(page.locator("#replica")).to_be_visible()

        set_hidden(page, True)  # this only saves CPU time while the bot times out
        wait_until(lambda: server.json(f"/v1/view/status?client={bot['id']}")["client"] is None)
        set_hidden(page, False)
        expect(page.locator("#link-state")).to_contain_text(f"{name}, is gone")
        expect(page.locator("#replica")).to_be_hidden()
        changes = []
        page.on("request", lambda request: request.method == "PUT" and changes.append(request))
        page.locator("#loss").evaluate("(slider) => slider.focus()")
        page.keyboard.press("End")
        expect(page.locator("#loss")).to_have_value("0")

        page.select_option("#link-target", "all")
        page.locator("#delay").fill("5")
        expect(page.locator("#link-state")).to_contain_text("all clients: delay 5ms")
        assert [change.post_data_json for change in changes] == [{"netem": "delay 5ms"}]
        swarm.send_signal(signal.SIGINT)
        swarm.communicate(timeout=30)


def test_the_link_panel_shows_what_is_in_force(page, server):
    def expect_panel(netem, loss, delay):
        expect(page.locator("#link-state")).to_contain_text(netem)
        expect(page.locator("#netem")).to_have_value(netem)
        expect(page.locator("#loss-value")).to_have_text(loss)
        expect(page.locator("#delay-value")).to_have_text(delay)

    sign_in(page)
    expect(page.locator("#link-state")).to_contain_text("Nothing")
    server.set_link("delay 40ms loss 7%")
    expect_panel("delay 40ms loss 7%", "7%", "40 ms")

    page.fill("#netem", "loss 30% delay 11s")
    page.press("#netem", "Enter")
    expect(page.locator("#link-note")).to_contain_text("at most 10 s")
    expect_panel("delay 40ms loss 7%", "7%", "40 ms")

    page.fill("#netem", "loss gemodel 3%")
    server.set_link("loss 9%")
    expect(page.locator("#loss-value")).to_have_text("9%")
    page.keyboard.type(" 17%")
    page.keyboard.press("Enter")
    expect_panel("loss gemodel 3% 17%", "bursts", "0 ms")


def test_it_says_what_failed_while_the_server_is_down_and_then_carries_on(page):
    sign_in(page)
    for path in ("**/v1/ticks?*", "**/v1/**"):
        page.route(path, lambda route: route.abort("connectionrefused"))
        expect(page.locator("#status")).to_have_text("retrying: the server cannot be reached")
        if path == "**/v1/**":
            page.click("#spawn")
            page.click("#trace")
            page.locator("#loss").fill("20")
            for note in ("#wave-note", "#trace-note", "#link-note"):
                expect(page.locator(note)).to_have_text(
                    re.compile("^Could not .*cannot be reached")
                )
            expect(page.locator("#loss")).to_have_value("0")
        page.unroute(path)
        expect(page.locator("#status")).to_have_text("live")
        with page.expect_response("**/v1/ticks?*") as polled:
            expect(page.locator("#sign-in")).to_be_hidden()
        assert polled.value.ok


def test_a_hidden_page_starts_afresh_with_a_restarted_server(page, server):
    sign_in(page)
    page.locator("#loss").fill("20")
    expect(page.locator("#link-state")).to_contain_text("loss 20%")
    expect(page.locator("#phases")).to_contain_text("publish")
    set_hidden(page, True)
    expect(page.locator("#status")).to_have_text("paused")
    server.stop()
    server.start()
    set_hidden(page, False)
    expect(page.locator("#status")).to_have_text("live")
    assert page.text_content("#scenario") == server.name
    expect(page.locator("#restarted")).to_be_visible()
    expect(page.locator("#monsters")).to_have_text("1,500")
    expect(page.locator("#loss")).to_have_value("0")
    expect(page.locator("#phases li", has_text="publish")).to_have_count(1)
    wait_for_colour(page, 36, 43, 63)  # walls


def test_each_of_many_phases_can_be_told_apart(page):
    sign_in(page)
    for name in [*SYSTEMS, "send"]:
        entry = page.locator("#phases li", has_text=re.compile(rf"\b{name} "))
        expect(entry).to_be_in_viewport(ratio=0.99)
    colours = colours_of(page.locator("#phases i"))
    assert min(itertools.starmap(math.dist, itertools.combinations(colours, 2))) > 40

    # This system takes microseconds, so its bars show only when it has the chart to itself.
    system, receive = (page.locator("#phases li", has_text=name) for name in ("rule_23", "receive"))
    system.click()
    wait_for_colour(page, *colours_of(system.locator("i"))[0], canvas="tick-chart")
    assert page.evaluate(PIXELS_LIKE, ["tick-chart", *colours_of(receive.locator("i"))[0]]) == 0


def test_it_lists_the_gateways_while_there_are_any(page):
    usual = {"max_clients": 2000, "overload_level": 0, "resyncs": 0, "cpu_ms": 7.254, "lag_ms": 17}
    gateways = [
        usual | {"address": "10.0.0.1:40000", "state": "up", "clients": 1234},
        usual | {"address": NAME, "state": "silent", "clients": 0},
    ]

    def add_gateways(route):
        route.fulfill(json=route.fetch().json() | {"gateways": gateways})

    sign_in(page)
    expect(page.locator("#monsters")).to_have_text(NONZERO)
    expect(page.locator("#gateways")).to_be_hidden()
    page.route("**/v1/ticks?*", add_gateways)
    up = ["10.0.0.1:40000", "1,234", "7.3 ms", "17 ms"]
    expect(page.locator("#gateways td")).to_have_text([*up, NAME, "0", "\N{EN DASH}", "silent"])
    expect(page.locator("#gateways")).to_be_visible()
    expect(page.locator("#gateways-up")).to_have_text("1 of 2 up")
    gateways.pop()
    expect(page.locator("#gateways td")).to_have_text(up)
    page.unroute_all(behavior="wait")
    expect(page.locator("#gateways")).to_be_hidden()


def test_every_control_shows_that_it_has_the_focus(page):
    sign_in(page)
    expect(page.locator("#phases")).to_contain_text("publish")
    set_hidden(page, True)
    page.focus("#map")
    seen = set()
    while "spawn" not in seen:
        name, style, outline, background = page.evaluate(
            """() => {
                const style = getComputedStyle(document.activeElement);
                const { id } = document.activeElement;
                return [id, style.outlineStyle, style.outlineColor, style.backgroundColor];
            }"""
        )
        assert style == "solid", name
        assert outline != background, name
        seen.add(name)
        page.keyboard.press("Tab")
    assert seen >= {"map", "zoom-in", "show-cells", "trace", "loss", "netem", "wave-kind"}


@pytest.mark.parametrize("page", ["phone"], indirect=True)
def test_a_phone_can_read_it_and_pinch_to_zoom(page):
    sign_in(page)
    expect(page.locator("#phases")).to_contain_text("publish")
    assert unreadable_text(page, smallest_pixels=11) == []

    expect(page.locator("#density-key")).to_be_visible()
    y = page.locator("#map").bounding_box()["y"] + 150
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 20), ("touchMove", 60), ("touchMove", 150)):
        points = [{"x": 180 + side * apart, "y": y} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#kinds")).to_be_visible()


def test_it_shows_teams_projectiles_and_hidden_entities(windows, tmp_path):
    (tmp_path / "game.py").write_text(
        "from hordegrid.server import Game\ngame = Game()\n"
        "@game.system\ndef act(world):\n"
        "    world.hide(world.columns['id'][world.columns['team'] == 2])\n"
        "    world.shoot('arrow', (1, 8), (1, 0))\n"
    )
    (tmp_path / "s.toml").write_text(
        'module = "game.py"\nworld = { width = 16, height = 16 }\nmonsters.count = 30\n'
        "kinds = { imp = { speed = 0, team = 1 }, shade = { speed = 0, team = 2 } }\n"
        "projectiles.arrow = { speed = 60, range = 14 }\n"
    )
    with serving(tmp_path / "s.toml") as served, windows["desktop"].new_page() as page:
        page.goto(served.url)
        expect(page.locator("#teams li")).to_have_text(["team 1", "team 2"])
        expect(page.locator("#kinds li")).to_have_text(["player", "imp", "shade", "arrow"])
        expect(page.locator("#wave-kind option")).to_have_text(["imp", "shade"])
        shown, hidden = colours_of(page.locator("#teams i"))
        wait_for_colour(page, *shown)
        wait_for_colour(page, *colours_of(page.locator("#kinds i"))[-1])
        pixels = [page.evaluate(PIXELS_LIKE, ["map", *colour]) for colour in (shown, hidden)]
        assert pixels[1] < pixels[0] / 10
