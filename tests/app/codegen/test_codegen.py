"""`hordegrid codegen`. tests/clients/codegen compiles and runs what it writes."""

import random
import unicodedata
from pathlib import Path

import pytest
from click.testing import CliRunner

from hordegrid.cli.commands import hordegrid
from hordegrid.codegen.identifiers import identifiers
from hordegrid.codegen.schema import schema_of
from hordegrid.server import Game, World, load_scenario
from hordegrid.server.net.local_world import terms_of
from tests import processes
from tests.rig import Rig, scenario_with

AWKWARD = Path(__file__).parents[2] / "clients/codegen/awkward.toml"


def codegen(*arguments):
    return CliRunner().invoke(hordegrid, ["codegen", *map(str, arguments)])


def test_the_schema_is_what_the_welcome_says():
    scenario = load_scenario(AWKWARD)
    game, welcome = schema_of(scenario), terms_of(World(scenario)._sim).welcome
    for name in ("kinds", "attacks", "projectiles", "buttons", "axes", "events"):
        assert list(getattr(game, name)) == getattr(welcome, name)
    assert [field.to_message() for field in game.fields] == welcome.grid["fields"]
    assert game.events == ("undeclared", '1 "bööm"')


@pytest.mark.parametrize("language", ["csharp", "typescript"])
def test_a_file_gets_the_same_as_standard_output(language, tmp_path):
    printed = codegen(language, AWKWARD)
    assert codegen(language, AWKWARD, "--output", tmp_path / "game").stdout == ""
    assert (tmp_path / "game").read_bytes() == printed.stdout_bytes
    assert printed.stdout.startswith("//")
    assert "secret" not in printed.stdout.lower()


def test_what_a_game_prints_stays_out_of_the_source(tmp_path):
    (tmp_path / "awkward.toml").write_bytes(AWKWARD.read_bytes())
    (tmp_path / "awkward.py").write_text("import hordegrid.server as s\ngame = s.Game()\nprint(1)")
    result = codegen("csharp", tmp_path / "awkward.toml")
    assert (result.stdout[:2], result.stderr) == ("//", "1\n")


@pytest.mark.parametrize("namespace", ["", "my game", "Game.class", "Game.", "1Game", "A\n"])
def test_a_bad_namespace_is_refused(namespace):
    result = codegen("csharp", "crowd", "--namespace", namespace)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "a namespace is" in result.stderr


def test_a_broken_game_gives_one_message_and_leaves_the_old_file(tmp_path):
    (tmp_path / "awkward.toml").write_bytes(AWKWARD.read_bytes())
    (tmp_path / "awkward.py").write_text("from hordegrid.server import Game\nGame().event('')")
    (output := tmp_path / "game.ts").write_text("old")
    result = processes.hordegrid(
        "codegen", "typescript", "awkward.toml", "--output", output, cwd=tmp_path
    )
    processes.assert_one_message(result, 2, "an event's name has 1 to 32 bytes")
    assert output.read_text() == "old"


@pytest.mark.parametrize("name", ["", "ö" * 17, 7, "twice", "\ud800"])
def test_a_bad_event_is_refused(name):
    game = Game()
    assert game.event("twice") == "twice"
    with pytest.raises(ValueError, match=r"event|surrogates"):
        game.event(name)


def test_a_game_declares_no_more_events_than_a_welcome_holds():
    game = Game()
    for number in range(1024):
        game.event(f"{number:032}")
    with pytest.raises(ValueError, match="at most 1024 events"):
        game.event("one more")
    rig = Rig(scenario_with(), game=game)
    rig.join(0)
    assert rig.peers.peers[0].welcome.events == list(game.events)


def test_names_become_pascal_case_and_the_later_of_two_gets_a_free_number():
    names = ["fire imp", "fire_imp", "FireImp2", "player", "3d", "?", "größe", "maxHP", "🐉 egg"]
    expected = "FireImp FireImp3 FireImp2 Player2 _3d Unnamed Größe MaxHP Egg"
    assert identifiers(names, ["Player"]) == expected.split()


def test_any_names_give_distinct_identifiers():
    draw = random.Random(1)
    alphabet = [*"aA2 _", *map(chr, draw.sample(range(0x20000), 3000))]
    weights = [1000] * 5 + [1] * 3000
    names = ["".join(draw.choices(alphabet, weights, k=draw.randrange(5))) for _ in range(1000)]
    made = identifiers([*names, "a" * 2000, "a" * 2001])
    assert len(set(made)) == len(made)
    for each in made:
        assert each.isidentifier()
        assert len(each) < 110
        assert not (each[0].isascii() and each[0].islower())
        assert all(ord(c) < 0x10000 and unicodedata.category(c) != "Cf" for c in each)
