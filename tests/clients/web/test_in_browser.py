"""The client in Chromium, against real servers."""

import json
import math
import re
import shutil
import socket
import subprocess

import pytest

from tests.clients.live_judge import BATTLEFIELD, LOSSY, judge_live, live_server
from tests.clients.web import rig
from tests.clients.web.package import HERE, QUIET, ROOT, TOOLS, pack, run
from tests.clients.web.relay import Relay
from tests.clients.web.rig import Tab, port_of, wait_until_right, yard_tokens
from tests.conformance.files import to_base64
from tests.real_gateways import AUTHORIZED, gateway, gateways_up, world
from tests.waiting import wait_until

TIMEOUT_S = 3


@pytest.fixture(scope="module")
def browser():
    with rig.chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def backend_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def yard(tmp_path_factory, backend_port):
    origin = f"--web-origin=http://127.0.0.1:{backend_port}"
    with rig.yard(tmp_path_factory.mktemp("page"), origin) as server:
        yield server


@pytest.fixture
def tab(browser, yard):
    with Tab(browser, port_of(yard.web_url)) as tab:
        yield tab


def test_the_live_judge_finds_nothing_wrong(browser, tmp_path):
    page = "--web-root", rig.write_page(tmp_path)
    with (
        live_server(*BATTLEFIELD, *page, web=True) as server,
        Tab(browser, port_of(server.web_url)) as tab,
    ):
        assert judge_live(tab, server, LOSSY, observations=10_000).problems == []


def test_a_guest_uses_every_kind_of_input_and_hears_of_each(tab, yard):
    tab("join({token: guestToken('/guest', localStorage)})")
    assert tab("client.terrain.blocked(0, 0, 64, 64).includes(0)")
    tab("""() => {
        client.setAxis("throttle", -1);
        client.setButton("wave", true);
        client.setButton("wave", false);
        client.attack("cast");
        client.send({id: 2 ** 40, bytes: new Uint8Array(50_000)});
    }""")
    assert tab.wait_for("client.events().name") == ["wave"]
    assert tab.wait_for("client.hits().attacker[0]") == tab("client.playerId")
    echoed = tab.wait_for("client.messages().map(({id, bytes}) => [id, bytes.length])")
    assert echoed == [[2**40, 50_000]]
    tab.wait_for("""() => {
        const {columns: {throttle, friend, kind}, ownRow: row} = client.frame();
        return throttle[row] === -1 && friend[row] === client.playerId && kind[row] === -1;
    }""")
    client_id = tab("String(client.clientId)")
    assert client_id in [each["id"] for each in yard.json("/v1/clients")["clients"]]
    tab.page.reload()
    tab("join({token: guestToken('/guest', localStorage)})")
    assert tab("String(client.clientId)") == client_id


def test_a_refusal_by_the_server_names_its_cause(browser, yard):
    with Relay(port_of(yard.web_url)) as relay, Tab(browser, relay.port) as tab:

        def refusal(**options):
            options["tokens"] = yard_tokens(yard)
            return tab("options => join(options).catch(error => error.message)", options)

        assert "spectat" in refusal(spectate=[1, 1])
        assert "needs 4" in refusal(terrainPool=1)
        assert "origin" in refusal(url=yard.web_url)


def test_a_lost_socket_resumes_as_the_same_player(browser, yard):
    with Relay(port_of(yard.web_url)) as relay, Tab(browser, relay.port) as tab:
        tab.join(yard_tokens(yard))
        for fault in rig.FAULTS:
            wait_until_right(tab, yard)
            rig.time_resume(tab, relay, fault)
        wait_until_right(tab, yard)
        assert set(tab.states()) == {"connecting", "connected", "resuming"}


@pytest.mark.parametrize(("how", "rejoins"), [("throttled", 0), ("frozen", 1)])
def test_a_tab_hidden_for_longer_than_its_timeout_comes_back_right(tab, yard, how, rejoins):
    tab.join(yard_tokens(yard, TIMEOUT_S))
    rig.hide(tab, yard, how, TIMEOUT_S + 0.5)
    wait_until_right(tab, yard)
    tab.wait_for("client.state === 'connected'")
    assert tab("client.stats.rejoins") == rejoins


def test_it_fails_over_when_its_gateway_is_killed(browser, tmp_path):
    web = "--web-port=0", "--web-root", rig.write_page(tmp_path)
    with world() as server, gateway(server.url, *web) as first, gateway(server.url, *web):
        wait_until(lambda: len(gateways_up(server)) == 2, 240)
        with Tab(browser, port_of(rig.web_url_of(first))) as tab:
            tab.join([to_base64(server.request("/v1/token", b"", **AUTHORIZED)[1])])
            tab.wait_for("client.stats.checksumsVerified > 3")  # By now it has a fallback token.
            player_id = tab("client.playerId")
            first.kill()
            tab.wait_for("client.stats.failovers === 1 && client.frame().ownRow >= 0")
            assert tab("[client.playerId, client.state]") == [player_id, "connected"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A new project outside the checkout, which has installed the packed file."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    run("npm", "install", *QUIET, pack(tmp_path_factory.mktemp("package")), cwd=folder)
    return folder


def test_node_watches_from_the_packed_file(project, yard):
    (project / "watch.js").write_text("""
        import { Client } from "hordegrid-client";
        const [url, token] = process.argv.slice(2);
        const client = await Client.connect({ url, token, spectate: [32, 32] });
        client.look({ centre: [20, 30] });
        while (client.position[0] !== 20) await new Promise((resolve) => setTimeout(resolve, 10));
        const { id, x, kind } = client.entities(client.tick);
        const monsters = id.filter((_, row) => kind[row] >= 0);
        console.log(JSON.stringify([[...monsters], x.constructor.name]));
        await client.close();
    """)
    token = to_base64(yard.token(role="spectator"))
    printed = run("node", "--experimental-websocket", "watch.js", yard.web_url, token, cwd=project)
    ids, column_type = json.loads(printed)
    assert (len(ids), column_type) == (40, "Float64Array")
    assert set(ids) <= set(yard.json("/v1/entities?x=32&y=32&radius=100")["id"])


def test_the_docs_lead_to_a_moving_player(browser, project, yard, backend_port):
    ports = {"8080": port_of(yard.url), "3000": backend_port}
    text = (ROOT / "docs/web-client.md").read_text()
    text = re.sub("|".join(ports), lambda port: str(ports[port[0]]), text)
    for name, code in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        (project / name).write_text(code)
    strict = "--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"
    run(TOOLS / "tsc", *strict, "main.ts", shutil.copy(HERE / "types.ts", project), cwd=project)
    run(TOOLS / "esbuild", "main.ts", "--bundle", "--format=esm", "--outfile=main.js", cwd=project)

    def place():
        listed = yard.json("/v1/clients")["clients"]
        return next(((c["view"]["x"], c["view"]["y"]) for c in listed if c["id"] == "1001"), None)

    with subprocess.Popen(["node", "backend.js"], cwd=project, stdout=subprocess.PIPE) as backend:
        try:
            assert backend.stdout.readline()
            with Tab(browser, backend_port) as tab:
                tab.page.get_by_text(re.compile("^connected")).wait_for()
                start, keys = wait_until(place), ["Right", "Down", "Left", "Up"]

                def has_moved():
                    keys.append(keys.pop(0))  # A wall may be in the way.
                    tab.page.keyboard.press(f"Arrow{keys[0]}", delay=300)
                    return math.dist(start, place()) > 1

                wait_until(has_moved)
        finally:
            backend.kill()
