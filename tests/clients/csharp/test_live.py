"""The C# client against real servers, over real sockets."""

import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from hordegrid.netcode import PROTOCOL_ID, mint_token
from tests.clients.csharp.relay import Relay
from tests.clients.csharp.toolchain import (
    PROJECTS,
    RUNTIMES,
    building,
    dotnet,
    library,
    program,
    run,
    skirmish_sample,
)
from tests.clients.live_judge import LOSSY, LiveServer, Program, judge_live, live_server
from tests.conformance.files import address_text, to_base64
from tests.processes import serving
from tests.real_gateways import gateways_up, process_at
from tests.waiting import wait_until

HERE = Path(__file__).parent
KEY = bytes(range(32))
MAX_CLIENTS = 2


class Player(Program):
    """It keeps the logs that each sample empties."""

    def __init__(self, runtime):
        super().__init__(program(runtime, "live"))
        self.messages, self.states = [], []

    def do(self, op, **keys):
        self.send({"op": op} | {k: to_base64(v) if k == "token" else v for k, v in keys.items()})

    def sample(self):
        sample = super().sample()
        self.messages += sample.get("messages", [])
        self.states += sample.get("states", [])
        return sample

    def wait_for(self, is_done):
        return wait_until(lambda: is_done(sample := self.sample()) and sample, 60)

    def wait_for_state(self, state):
        return self.wait_for(lambda sample: sample["state"] == state)

    def wait_for_own_entity(self):
        return self.wait_for(lambda s: s["state"] == "Connected" and s["player_id"] in s["id"])

    def give_token(self, server):
        self.wait_for(lambda sample: sample["wants_token"])
        self.do("token", token=server.token())

    def check_echoes_through(self, fault, counter):
        """It sends before, during and after a fault. Each message must return once, in order."""
        player_id, sent = self.wait_for_own_entity()["player_id"], []

        def send_until(is_done):
            def step(sample):
                sent.append(f"message {len(sent)}")
                self.do("send", text=sent[-1])
                return is_done(sample)

            self.wait_for(step)

        send_until(lambda _: len(self.messages) > 20)
        before = self.sample()[counter]
        fault()
        send_until(lambda sample: sample[counter] > before)
        self.wait_for(lambda _: len(self.messages) >= len(sent))
        assert self.messages == sent
        assert self.wait_for_own_entity()["player_id"] == player_id


@contextlib.contextmanager
def arena(*flags):
    with serving(HERE / "arena.toml", *flags, HORDEGRID_KEY=KEY.hex()) as served:
        yield LiveServer(served.process, served.url, served.udp)
        served.process.terminate()  # so that it ends any gateways
        served.process.wait(60)


@pytest.fixture(scope="module")
def _server():
    library("net8.0")  # Building may outlast a token.
    with arena(f"--max-clients={MAX_CLIENTS}") as server:
        yield server


@pytest.fixture
def server(_server):
    return emptied(_server)


def emptied(server):
    """A client whose proxy has stopped would stay until its timeout."""
    for client in server.json("/v1/clients")["clients"]:
        kick(server, int(client["id"]), "the test is over")
    wait_until(lambda: server.json("/v1/info")["clients"] == 0)
    return server


def kick(server, client_id, reason):
    server.request("/v1/game/kick", json.dumps({"client_id": client_id, "reason": reason}).encode())


def test_it_holds_the_world_on_a_lossy_link(server):
    with Player("dotnet") as player:
        assert judge_live(player, server, LOSSY, observations=10_000).problems == []


def test_through_gateways_it_holds_the_world_fails_over_and_rejoins(server):
    with arena("--gateways=2") as world:
        world.udp = min(wait_until(lambda: len(up := gateways_up(world)) == 2 and up, 120))
        with Player("mono") as player:
            assert judge_live(player, world, LOSSY, observations=10_000).problems == []
        with Player("dotnet") as player:
            emptied(world).request("/v1/link", b'{"netem": "delay 20ms loss 5%"}', "PUT")
            player.do("connect")
            player.give_token(world)
            player.wait_for_own_entity()
            used = wait_until(lambda: sum((up := gateways_up(world)).values()) == 1 and up, 60)
            gateway = process_at(max(used, key=used.get), world.process.pid)
            player.check_echoes_through(gateway.kill, "failovers")
            assert set(player.states) == {"Connecting", "Connected", "Resuming"}

            world.process.terminate()
            assert player.wait_for_state("Rejoining")["close_reason"]
            player.give_token(server)
            rejoined = player.wait_for_own_entity()
            assert (rejoined["rejoins"], rejoined["close_reason"]) == (1, None)


def test_it_resumes_from_a_new_socket_when_its_address_is_dead(server):
    with Relay(server.udp) as relay, Player("mono") as player:
        player.do("connect", token=server.token(), via=address_text(relay.address))
        player.check_echoes_through(relay.cut, "resumes")
        assert set(player.states) == {"Connecting", "Connected", "Resuming"}


def test_a_steady_frame_allocates_nothing(server):
    frames = 150
    with contextlib.ExitStack() as stack:
        server.request("/v1/link", json.dumps({"netem": LOSSY}).encode(), "PUT")
        stack.callback(server.request, "/v1/link", b'{"netem": ""}', "PUT")
        players = [stack.enter_context(Player(runtime)) for runtime in RUNTIMES]
        for player in players:
            player.do("allocations", token=server.token(), frames=frames)
        for player in players:
            report = player.sample()  # The answer to `allocations` comes first.
            assert report["quiet_frames"] == frames, report
            assert all(report["activity"].values()), report


def test_each_failure_to_join_names_its_cause(server):
    def minted(key=KEY, address=server.udp, **times):
        return mint_token(key, PROTOCOL_ID, 1, [address], **{"unix_s": time.time()} | times)

    def check(cause, words, **options):
        player.do("connect", **options)
        sample = player.wait_for_state("Disconnected")
        assert sample["close_cause"] == cause
        assert words in sample["close_reason"]

    with Player("dotnet") as player, socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        check("InvalidToken", "2 bytes", token=b"{}")
        check("NoAnswer", "may be down", token=minted(address=silent.getsockname(), timeout_s=1))
        check("NoAnswer", "meant for another", token=minted(key=bytes(32), timeout_s=1))
        check("TokenExpired", "expired", token=minted(unix_s=1000, lifetime_s=1))
        check("ClosedByServer", "spectat", token=server.token(), spectate=[1, 1])
        check("ClosedByServer", "the grids differ", token=server.token(), grid_checksum=1)
        with Player("mono") as first, Player("mono") as second:
            for client_id, other in enumerate([first, second], 1):
                other.do("connect", token=server.token(client_id=client_id))
                other.wait_for_state("Connected")
            check("ServerFull", "is full", token=server.token())
            kick(server, 1, "griefing")
            assert "griefing" in first.wait_for_state("Disconnected")["close_reason"]


def test_a_new_project_joins_with_the_nuget_package_alone(server, tmp_path):
    with building():
        dotnet("pack", PROJECTS / "Hordegrid", "--no-build", "--output", tmp_path / "feed")
    for file in (HERE / "new_project").iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    dotnet("build", "--output=out", cwd=tmp_path)
    token = server.token(role="spectator", view_radius=30)
    x, y, count = run("dotnet", tmp_path / "out/Game.dll", input=to_base64(token)).split()
    assert (x, y) == ("80", "80")
    assert int(count) > 50


def test_the_console_sample_plays_skirmish(tmp_path):
    command = skirmish_sample()
    scenario = HERE.parents[2] / "examples/skirmish/scenario.toml"
    database = f"--database=sqlite:///{tmp_path}/players.db"
    with live_server(scenario, "--monsters=5000", database) as server:
        direct = os.environ | {"no_proxy": "127.0.0.1"}
        options = {"stdout": subprocess.PIPE, "text": True, "env": direct}
        with subprocess.Popen([*command, f"{server.url}/v1/token"], **options) as sample:
            deadline = threading.Timer(90, sample.kill)
            deadline.start()
            lines, searched = itertools.tee(sample.stdout)
            has_hit = any(re.search(r" [1-9]\d* hits dealt", line) for line in searched)
            deadline.cancel()
            sample.kill()
            assert has_hit, "".join(lines)
