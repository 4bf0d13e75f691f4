"""Commands, metrics, reloads and saved players of a real server, which must all replay."""

import asyncio
import json
import signal

import pytest

from hordegrid.client_sim import Client
from hordegrid.server.replay import verify
from tests.client_sim.client.test_client import until
from tests.processes import assert_one_message, hordegrid, serving

SCENARIO = """
module = "game.py"
world = { width = 64, height = 64 }
kinds.rat = { speed = 3, damage = 0 }
monsters.count = 50
players = { speed = 5, database = "my players 100%.db" }
"""
GAME = """
import os, secrets
import prices
from hordegrid.server import Game

game = Game()
game.field("luck")
gifts = game.counter("gifts", "Gifts given.")
game.gauge("mood").set(0.5)
BONUS = 1

game.on_start(lambda world: world.submit(secrets.randbits, 20, tag="dice"))
game.on_resume(lambda world: world.state.update(resumed=world.state.get("resumed", 0) + 1))
game.on_result(lambda world, tag, result: world.state.update({tag: result}))
game.on_stop(lambda world: [player.data.update(saw_stop=True) for player in world.players.values()])

@game.on_join
def greet(world, player):
    world.set(player.id, luck=player.data.get("gold", 0))
    world.submit(secrets.randbits, 20, tag=str(player.client_id))
    player.send(player.data)

@game.system
def drift(world):
    world.columns["luck"][:] += BONUS

@game.command("give")
def give(world, body):
    gold = body["gold"]
    for player in world.players.values():
        player.data["gold"] = player.data.get("gold", 0) + gold
    gifts.inc()
    return {"bonus": BONUS, "ids": world.columns["id"][:2]}

game.command("price")(lambda world, body: prices.AXE)
game.command("break")(lambda world, body: 1 / 0)
game.command("odd")(lambda world, body: {1})
"""


@pytest.fixture
def game(tmp_path):
    (tmp_path / "game.py").write_text(GAME)
    (tmp_path / "prices.py").write_text("AXE = 1")
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path


def post(server, path, body=b""):
    status, answer = server.request(
        path, body if isinstance(body, bytes) else json.dumps(body).encode()
    )
    return status, json.loads(answer)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


async def first_message(client):
    messages = []
    await until(lambda: messages.extend(client.messages()) or messages)
    return messages[0]


def stop(server):
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(30) == 0
    return server.process.stderr.read()


def test_logins_results_commands_and_reloads_are_saved_and_replay(game):
    async def play(server, expected):
        async with Client.connect(server.url, client_id=2**64 - 1) as client:
            assert await first_message(client) == expected
            assert post(server, "/v1/game/give", {"gold": 5})[1]["ids"] == [0, 1]
            async with Client.connect(server.url, client_id=client.client_id) as again:
                await until(lambda: not client.is_connected)
                assert (again.player_id, client.is_rejoining) == (client.player_id, False)
                edit(game / "game.py", "BONUS = ", "BONUS = 1 + ")
                edit(game / "s.toml", "speed = 3", "speed = 3.5" if not expected else "speed = 2")
                assert post(server, "/v1/reload")[0] == 200
                again.move(1, 1)
                await asyncio.sleep(1.2)
                assert post(server, "/v1/game/give", {"gold": 2})[1]["bonus"] == 2 + bool(expected)
                assert b"hordegrid_game_gifts_total 2.0" in server.request("/metrics")[1]
                assert again.is_connected
                await asyncio.to_thread(stop, server)

    for run, expected in enumerate([{}, {"gold": 7, "saw_stop": True}]):
        flags = "--record", game / f"run{run}", "--snapshot", game / "world"
        with serving(game / "s.toml", *flags) as server:
            asyncio.run(play(server, expected))
            assert (game / "my players 100%.db").exists()
    for run in range(2):
        result = hordegrid("replay", game / f"run{run}")
        assert "Every hash matches" in result.stdout, result.stderr
    for kept in (game / "reloaded-modules").iterdir():
        if "1 + " in kept.read_text():
            kept.unlink()
    assert "reloaded-modules" in verify.replay(game / "run0").unverifiable


def test_commands_need_the_admin_token_and_none_stops_the_world(game):
    async def main(server):
        async with Client.connect(server.url, admin_token="key", client_id=7) as client:
            await first_message(client)
            assert (
                server.request("/v1/game/give", b"{}")[0]
                == server.request("/v1/reload", b"")[0]
                == 401
            )
            for name, body, status, words in [
                ("giv", b"", 404, "did you mean 'give'"),
                ("give", b"{", 400, "not JSON"),
                ("give", b"{}", 400, "KeyError: 'gold'"),
                ("break", b"", 500, "ZeroDivisionError"),
                ("odd", b"", 500, "holds a set"),
                ("announce", b"{}", 400, "text"),
                ("announce", b'{"text": "<b>hi"}', 200, "1"),
                ("kick", b'{"client_id": 8}', 404, "client 8"),
                ("kick", b'{"client_id": "7", "reason": "bye"}', 200, "7"),
            ]:
                answer = server.request(f"/v1/game/{name}", body, Authorization="Bearer key")
                assert (answer[0], words in answer[1].decode()) == (status, True), answer
            await until(lambda: not client.is_connected)
            assert (client.messages(), client.close_reason) == ([{"announcement": "<b>hi"}], "bye")

    with serving(game / "s.toml", HORDEGRID_ADMIN_TOKEN="key") as server:
        asyncio.run(main(server))
        assert "players 100" not in str(server.json("/v1/info", Authorization="Bearer key"))


def test_changed_files_are_reloaded_and_bad_ones_leave_the_old_game_running(game):
    async def main(server):
        async with Client.connect(server.url) as client:
            (game / "prices.py").write_text("AXE = 2")
            await until(lambda: post(server, "/v1/game/price")[1] == 2)
            for file, old, new, cause in [
                ("game.py", "BONUS = 1", "BONUS = (", "does not load"),
                ("game.py", '"luck")', '"luck"); game.field("new")', "fields have changed"),
                ("game.py", "+= BONUS", "+= BONSU", "undone: drift failed"),
                ("s.toml", "width = 64", "width = 65", "world.width"),
                ("s.toml", "speed = 5", "sped = 5", "did you mean 'speed'"),
            ]:
                edit(game / file, old, new)
                status, answer = post(server, "/v1/reload")
                assert (status, cause in answer["error"]) == (409, True), answer
                edit(game / file, new, old)
            edit(game / "s.toml", "speed = 5", "speed = 8")
            await until(lambda: server.json("/v1/info")["scenario"]["players"]["speed"] == 8)
            assert (client.is_connected, client.rejoins) == (True, 0)

    with serving(game / "s.toml", "--reload", "--monsters=9") as server:
        asyncio.run(main(server))
        assert "not reloaded: world.width has changed" in stop(server)


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("players.db", 2, "sqlite:///FILE"),
        ("sqlite:///no/such/folder/p.db", 1, "unable to open"),
        ("postgresql://me:s3cret@127.0.0.1:1/game", 1, "127.0.0.1/game: connection failed"),
    ],
)
def test_a_database_that_cannot_be_used_is_named_without_its_password(url, status, words):
    result = hordegrid("serve", "--port=0", "--http-port=0", "--monsters=0", "--database", url)
    assert_one_message(result, status, words)
    assert "s3cret" not in result.stderr
