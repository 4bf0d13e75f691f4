"""Code that is generated for a game with awkward names compiles, and plays it on a real server."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from hordegrid.codegen.csharp import csharp_source
from hordegrid.codegen.schema import schema_of
from hordegrid.codegen.typescript import typescript_source
from hordegrid.server import load_scenario
from tests.clients.csharp import toolchain
from tests.clients.live_judge import live_server
from tests.clients.web import package
from tests.conformance.files import to_base64

HERE = Path(__file__).parent
SCENARIO = HERE / "awkward.toml"
TSC_FLAGS = (
    *("--strict", "--noUnusedLocals", "--verbatimModuleSyntax", "--erasableSyntaxOnly"),
    *("--target", "ES2022", "--module", "NodeNext", "--skipLibCheck"),
)


@pytest.fixture(scope="module")
def game():
    return schema_of(load_scenario(SCENARIO))


@pytest.fixture
def server():
    with live_server(SCENARIO, web=True) as running:
        yield running


def two_tokens(server):
    return [to_base64(server.token()) for _ in range(2)]


def with_another_kind(game):
    return replace(game, kinds=["ice imp", *game.kinds[1:]])


def check_played(seen, game):
    refusal = seen.pop("refusal")
    assert all(words in refusal for words in ("kinds differ", '"fire imp"', '"ice imp"'))
    assert seen == {
        "fields": [3, 4, 5, 6, 2.25],
        "knows_its_master": True,
        "sees_a_player": True,
        "knows_the_attack": True,
        "declared_values": [-127],
        "sees_an_undeclared_event": True,
        "kinds": [True] * len(game.kinds),
        "projectile": "new()",
    }


def test_typescript(game, server, tmp_path):
    package.build()
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/hordegrid-client").symlink_to(package.PACKAGE)
    shutil.copy(HERE / "play.ts", tmp_path)
    place = {"url": server.web_url, "tokens": two_tokens(server)}
    files = {
        "package.json": '{"type": "module"}',
        "game.ts": typescript_source(game),
        "other.ts": typescript_source(with_another_kind(game)),
        "plain.ts": typescript_source(schema_of(load_scenario("crowd"))),
        "server.ts": f"export const {{ url, tokens }} = {json.dumps(place)};",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    package.run(package.TOOLS / "tsc", *TSC_FLAGS, "play.ts", "plain.ts", cwd=tmp_path)
    output = package.run("node", "--experimental-websocket", "play.js", cwd=tmp_path)
    check_played(json.loads(output), game)


def test_csharp(game, server, tmp_path):
    """It is built with the client's own settings: C# 9, documentation, and no warnings."""
    settings = [toolchain.PROJECTS / name for name in ("Directory.Build.props", "nuget.config")]
    for file in (HERE / "Play.cs", HERE / "Play.csproj", toolchain.library("net8.0"), *settings):
        shutil.copy(file, tmp_path)
    whole_float = [
        replace(f, default=0, holds="int") if f.name == "float" else f for f in game.fields
    ]
    games = {
        "Hordegrid.Generated": game,
        "Other.Kinds": with_another_kind(game),
        "Other.Attacks": replace(game, projectiles=game.projectiles[:1]),
        "Other.Buttons": replace(game, buttons=[*game.buttons, "jump"]),
        "Other.Axes": replace(game, axes=game.axes[::-1]),
        "Other.Fields": replace(game, fields=whole_float),
        "Other.Events": replace(game, events=[*game.events, "boom"]),
        "Fewer.Events": replace(game, events=game.events[1:]),
        "Plain": schema_of(load_scenario("crowd")),
    }
    for namespace, each in games.items():
        (tmp_path / f"{namespace}.cs").write_text(csharp_source(each, namespace), encoding="utf-8")
    toolchain.dotnet("build", cwd=tmp_path)
    output = toolchain.run("dotnet", tmp_path / "out/Play.dll", *two_tokens(server), timeout_s=60)
    seen = json.loads(output)
    assert [
        text.replace(" differ: at number", "").removeprefix("the game's ")
        for text in seen.pop("differences")
    ] == [
        'attacks 3, the server has "new()" and this client has nothing',
        'buttons 2, the server has nothing and this client has "jump"',
        'axes 0, the server has "default" and this client has "Default"',
        'fields 9, the server has "float: Float" and this client has "float: Int"',
        'events differ: the server does not declare "boom"',
        "accepted",
    ]
    check_played(seen, game)
