"""Skirmish's page in real Chromium, on a real server. No test may leave an error in the console."""

import itertools
import math

import pytest

from tests.clients.skirmish.rig import (
    PHONE,
    SMALL,
    HoldingRelay,
    Tab,
    build_page,
    python_client,
    staged,
)
from tests.clients.skirmish.wiretap import Wiretap, ids_in
from tests.waiting import wait_until

BLUE_CLOTH = (0x3F, 0x94, 0xFF)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    build_page()
    with staged(tmp_path_factory.mktemp("skirmish")) as stage:
        yield stage


@pytest.fixture(scope="module")
def browser(stage):
    from tests.browsers import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def relay(stage):
    with HoldingRelay(stage.port) as relay:
        yield relay


@pytest.fixture
def new_tab(browser):
    """It opens a tab in a browser of its own, or else beside another tab."""
    tabs = []

    def open_tab(screen=SMALL, beside=None):
        tabs.append(Tab(beside.page.context if beside else browser.new_context(**screen)))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


def enter(stage, tab, team, role, at, url=None):
    tab.page.goto(url or stage.url)
    tab.choose(team, role)
    place(stage, tab, at)
    return tab


def place(stage, tab, at):
    stage.command("teleport", id=tab.id, to=at)
    wait_until(lambda: math.dist(tab.page.evaluate("client.position"), at) < 0.5)


def test_two_browsers_and_a_python_client_move_fight_and_hide(stage, new_tab):
    knight, rogue = new_tab(), new_tab()
    enemys_socket, own_socket = Wiretap(knight.page), Wiretap(rogue.page)
    enter(stage, knight, "red", "knight", (50, 50))
    enter(stage, rogue, "blue", "rogue", (47, 50))
    wait_until(lambda: len(knight.find_colour(BLUE_CLOTH)))
    assert (knight.find_colour(BLUE_CLOTH)[:, 0] < -20).all(), "the rogue is drawn to the west"

    with python_client(stage.served.url) as python:
        python(lambda client: client.send({"role": "knight", "team": "blue"}))
        third = python(lambda client: client.player_id)

        def python_sees(entity):
            columns = python(lambda client: client.entities())
            rows = (columns["id"] == entity).nonzero()[0]
            return {name: column[rows[0]] for name, column in columns.items()} if len(rows) else {}

        def all_see(entity, name, is_right):
            views = knight.sees, rogue.sees, python_sees
            wait_until(lambda: all((row := sees(entity)) and is_right(row[name]) for sees in views))

        wait_until(lambda: python_sees(third).get("role"))
        stage.command("teleport", id=third, to=(53, 50))
        all_see(third, "x", lambda x: abs(x - 53) < 1)
        python(lambda client: client.move(0, 1))
        knight.page.keyboard.down("KeyW")
        rogue.page.keyboard.down("ArrowDown")
        all_see(third, "y", lambda y: y > 51)
        python(lambda client: client.move(0, 0))
        all_see(knight.id, "y", lambda y: y < 49)
        knight.page.keyboard.up("KeyW")
        all_see(rogue.id, "y", lambda y: y > 51)
        rogue.page.keyboard.up("ArrowDown")

        gather(stage, {knight.id: (50, 50), rogue.id: (48.5, 50), third: (52, 50)})
        python(lambda client: client.attack("cleave", (-1, 0)))
        all_see(knight.id, "health", lambda health: health < 450)
        knight.aim(1, 0)
        knight.page.mouse.down()
        all_see(third, "health", lambda health: health < 450)
        knight.page.mouse.up()
        assert stage.truth(rogue.id)["health"] == 250, "the knight's back was turned to the rogue"

    # The rogue vanishes, walks about in plain view, and then gives itself away with a stab.
    rogue.page.keyboard.press("Space")
    rogue.wait_for_text("#name", "hidden")
    wait_until(lambda: not knight.sees(rogue.id))
    hidden_from, own_from = len(enemys_socket.messages), len(own_socket.messages)
    rogue.page.keyboard.down("KeyA")
    wait_until(lambda: stage.truth(rogue.id)["at"][0] < 47)
    rogue.page.keyboard.up("KeyA")
    gather(stage, {rogue.id: (48.5, 50)})
    assert not len(knight.find_colour(BLUE_CLOTH))
    hidden_to, own_to = len(enemys_socket.messages), len(own_socket.messages)
    health = stage.truth(knight.id)["health"]
    rogue.aim(1, 0)
    rogue.page.mouse.down()
    wait_until(lambda: knight.sees(rogue.id) and knight.sees(knight.id)["health"] < health - 50)

    while_hidden = enemys_socket.blocks(hidden_from, hidden_to)
    assert while_hidden
    assert rogue.id not in ids_in(while_hidden)
    # The same reading finds the rogue wherever it should be, so the check above can fail.
    assert rogue.id in ids_in(enemys_socket.blocks(0, hidden_from))
    assert rogue.id in ids_in(enemys_socket.blocks(hidden_to))
    assert rogue.id in ids_in(own_socket.blocks(own_from, own_to))


def gather(stage, places):
    """Teleport players until they stay put, since their last steps may still be on the way."""

    def have_stayed():
        for entity, at in places.items():
            stage.command("teleport", id=entity, to=at)
        until = stage.served.json("/v1/info")["tick"] + 20
        wait_until(lambda: stage.served.json("/v1/info")["tick"] > until)
        return all(math.dist(stage.truth(e)["at"], at) < 0.1 for e, at in places.items())

    wait_until(have_stayed)


def test_loot_outlasts_a_dropped_socket_a_death_and_a_reload(stage, relay, new_tab):
    ranger = enter(stage, new_tab(), "blue", "ranger", (150, 50), relay.url)
    page, player = ranger.page, ranger.id
    ranger.wait_for_text("#gold", "^25$")
    stage.command("spawn", kind="skeleton", at=(150, 54), fields={"health": 30})
    ranger.aim(0, 1)
    page.mouse.down()
    coin = "client.entities().kind.includes(client.kinds.indexOf('coin'))"
    wait_until(lambda: page.evaluate(coin))
    page.mouse.up()
    page.keyboard.down("KeyS")
    gold = ranger.wait_for_text("#gold", "^(?!25$)")
    page.keyboard.up("KeyS")
    assert int(gold) == stage.truth(player)["gold"] > 25
    for figure in ("#round-trip", "#bytes-in", "#bytes-out", "#entities"):
        ranger.wait_for_text(figure, "[1-9]|^0 ms")

    with relay.cut():
        ranger.wait_for_text("#status", "Resuming")
    page.locator("#status").wait_for(state="hidden")
    assert (ranger.id, page.evaluate("client.stats.rejoins")) == (player, 0)
    page.keyboard.down("KeyD")
    wait_until(lambda: stage.truth(player)["at"][0] > 151)
    page.keyboard.up("KeyD")

    stage.command("damage", id=player, amount=1000)
    ranger.wait_for_text("#death", "You have fallen")
    page.locator("#death").wait_for(state="hidden")
    assert math.dist(stage.truth(player)["at"], (508, 384)) < 45
    ranger.wait_for_text("#health", "300 / 300")

    # A second tab is a second player, and each finds its own character after a reload.
    second = enter(stage, new_tab(beside=ranger), "red", "rogue", (150, 100), relay.url)
    assert page.evaluate("client.state") == "connected"
    page.goto("about:blank")
    second.page.reload()
    second.wait_for_text("#name", "Red rogue")
    second.wait_for_text("#gold", "^25$")
    wait_until(lambda: stage.served.json("/v1/info")["clients"] == 1)
    page.goto(relay.url)
    ranger.wait_for_text("#name", "Blue ranger")
    ranger.wait_for_text("#gold", f"^{gold}$")
    assert ranger.id != player, "it came from the database"


def test_two_thumbs_move_and_attack_at_once_and_nothing_overlaps(stage, new_tab):
    from tests.browsers import unreadable_text

    phone = enter(stage, new_tab(PHONE), "red", "rogue", (50, 150))
    page, player = phone.page, phone.id
    devtools = page.context.new_cdp_session(page)

    def touch(kind, *thumbs):
        points = [{"id": n, "x": x, "y": y} for n, (x, y) in enumerate(thumbs)]
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    wolves = [(48.5, 150 - metres) for metres in range(0, 60, 2)]
    stage.command("spawn", kind="wolf", at=wolves, fields={})
    touch("touchStart", (80, 550), (280, 550))
    touch("touchMove", (80, 500), (230, 550))
    wait_until(lambda: stage.truth(player)["at"][1] < 149)
    wait_until(lambda: page.evaluate("client.entities().health.includes(70)"))
    assert stage.truth(player)["at"][0] == pytest.approx(50, abs=0.1)
    touch("touchEnd")
    gather(stage, {player: (100, 150)})
    page.tap("#special")
    wait_until(lambda: stage.truth(player)["is_hidden"])
    page.tap("#secondary")
    wait_until(lambda: stage.truth(player)["at"][0] < 97)

    for width, height in ((360, 640), (640, 360)):
        page.set_viewport_size({"width": width, "height": height})
        assert unreadable_text(page, 11) == []
        boxes = [
            page.locator(part).bounding_box() for part in ("#character", "aside", "#abilities")
        ]
        spans = [(b["x"], b["y"], b["x"] + b["width"], b["y"] + b["height"]) for b in boxes]
        assert all(a >= 0 and b >= 0 and c <= width and d <= height for a, b, c, d in spans)
        for one, other in itertools.permutations(spans, 2):
            assert (
                one[2] <= other[0] or other[2] <= one[0] or one[3] <= other[1] or other[3] <= one[1]
            )

    page.tap("#change-class")
    phone.choose("blue", "knight")

    reason = "<b>Be nice</b>"
    stage.command("kick", client_id=int(page.evaluate("`${client.clientId}`")), reason=reason)
    phone.wait_for_text("#status", "Disconnected")
    assert reason in page.text_content("#status-reason")
    page.route("**/guest", lambda route: route.fulfill(status=404, json={"error": "no guests"}))
    page.tap("#retry")
    phone.wait_for_text("#status", r"Could not join[\s\S]*no guests")
    assert "404" in phone.errors.pop()
