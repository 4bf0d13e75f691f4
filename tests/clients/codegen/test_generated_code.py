"""Code that is generated for a game with awkward names compiles, and plays it on a real server."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from hordegrid.codegen.schema import schema_of
from hordegrid.codegen.typescript import typescript_source
from hordegrid.server import load_scenario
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
