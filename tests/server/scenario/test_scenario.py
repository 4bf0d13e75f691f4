import re

import pytest

from hordegrid.server.scenario.loader import ScenarioError, built_in_names, load_scenario
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.scenario.quantities import parse_count, parse_duration_s, parse_share
from tests.fuzz.files import SCENARIO as FUZZED
from tests.spatial.maps.samples import octile, write

SMALL = """
[world]
width = 100
height = 100
[kinds.rat]
speed = 2
[monsters]
count = 1_000
deaths_per_second = 0.15
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "my café.toml"
        path.write_bytes(text.encode(encoding))
        return load_scenario(path)

    return load


@pytest.mark.parametrize("name", built_in_names())
def test_built_in_scenarios_load(name):
    assert load_scenario(name).name == name


def test_files_read_the_same_however_they_were_saved(load):
    plain = load(SMALL)
    assert (plain.name, plain.monsters.count) == ("my café", 1000)
    assert load(SMALL.replace("\n", "\r\n"), "utf-8-sig") == plain
    assert load(SMALL, "utf-16") == plain
    assert load(SMALL.replace("\n", "\r")) == plain
    assert load(SMALL.replace("= 100\n", "= 100.000\n")) == plain
    assert load(SMALL.replace("1_000", '"1k"').replace("0.15", '"15%"')) == plain


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("speed", "sped", "unknown key 'kinds.rat.sped'; did you mean 'speed'"),
        ("[world]", "[wrold]", "did you mean 'world'"),
        ("height = 100", "", "world.height is missing"),
        ("width = 100", "width = -1", "world.width: input should be greater than 0"),
        ("width = 100", "width = nan", "world.width"),
        ("1_000", "1.5", "monsters.count: 1.5 is not a count"),
        ("1_000", "true", "is not a count"),
        ("1_000", "1k", "not valid TOML: .*line 8.* in 'count = 1k'; .* needs its quotes"),
        ("0.15", "15%", "needs its quotes"),
        ("1_000", "1,000", "write a number like 100_000"),
        ("0.15", "0,15", "write a number like"),
        ("1_000", "100.000", "monsters.count: 100.000 is ambiguous; write 100 or 100_000"),
        ("1_000", '"1.000"', "ambiguous"),
        ("1_000", "9" * 400, "is not a count"),
        ("[world]", f"[replication]\nsync_cell = {'9' * 400}\n[world]", "is not a count"),
        ("= 2", "=\N{NO-BREAK SPACE}2", "U.00A0 NO-BREAK SPACE"),
        ("0.15", "\N{LEFT DOUBLE QUOTATION MARK}15%", "LEFT DOUBLE QUOTATION MARK"),
        ("kinds.rat", "kinds.bête", "a name with it needs quotes"),
        ("[monsters]", "[monsters]\nrespawn = True", "lower case"),
        ("[world]", 'module = "C:\\Users\\game.py"\n[world]', "write a path with /"),
        ("[world]", 'module = "my\\new.py"\n[world]', "no file .*\n.*write a path with /"),
        ("[world]", f'module = "{"x" * 300}"\n[world]', "there is no file"),
        ("[monsters]", "[kinds.Orc]\nspeed = 1\n[monsters]\nkinds = {ORC = 1}", "mean 'Orc'"),
        (SMALL, "# nothing yet", "is empty"),
        ("0.15", "15", "is not a share"),
        ("[monsters]", "[monsters]\nkinds = {cat = 1}", "names 'cat', which is not defined"),
        ("[monsters]", "[monsters]\nkinds = {rat = 0.5}", "adds up to 50.0%"),
        ("[world]", "format = 2\n[world]", "upgrade hordegrid"),
        ("[world]", "[world]\ntick_rate = 50", "must divide"),
        ("[world]", "[replication]\nsync_cell = 30\n[world]", "sync_cell is 30 m"),
    ],
)
def test_an_error_message_names_the_mistake(load, old, new, message):
    with pytest.raises(ScenarioError, match=message):
        load(SMALL.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_name_keeps_its_accents_in_every_encoding(load, encoding):
    assert load(f'name = "café €"{SMALL}', encoding).name == "café €"


def test_utf_16_without_a_byte_order_mark_is_refused_with_a_fix(load):
    with pytest.raises(ScenarioError, match="save it as UTF-8"):
        load(f'name = "e"{SMALL}', "utf-16-le")


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_the_files_that_it_names_may_have_spaces_and_accents(load, tmp_path, slash):
    folder = tmp_path / "données de jeu"
    write(folder / "mon île.map", octile("..", ".@"))
    write(folder / "règles.py", "")
    named = (
        f"module = '{folder.name}{slash}règles.py'\nmap.file = '{folder.name}{slash}mon île.map'"
    )
    scenario = load(named + SMALL)
    assert (scenario.module, scenario.world.width) == (str(folder / "règles.py"), 4)


def test_any_key_with_a_letter_doubled_gets_its_suggestion(load):
    valid = FUZZED + "[map]\nstreets = [32, 32]\n[travel]\nshare = 0.1"
    known = set(re.findall(r"'(\w+)': {", str(Scenario.model_json_schema()))) | {"selector"}
    keys = [key for key in re.finditer(r"\w+(?= =|\]|\.[a-z])", valid) if key[0] in known]
    assert len(keys) > 60
    for key in keys:
        with pytest.raises(ScenarioError, match=f"did you mean '{key[0]}'"):
            load(valid[: key.start() + 2] + valid[key.start() + 1 :])


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ScenarioError, match="did you mean 'battlefield'"):
        load_scenario("batlefield")


def test_another_population_keeps_the_density():
    scenario = load_scenario("battlefield", monsters=400_000)
    camps = scenario.areas["camps"]
    assert (scenario.world.width, camps.size, camps.camps, camps.camp_sigma) == (
        4000,
        1000,
        240,
        18,
    )


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (parse_count, [100_000, "100_000", "100,000", "100k", "0.1M", 1e5], 100_000),
        (parse_share, [0.15, "0.15", "15%", "15 %"], 0.15),
        (parse_duration_s, [90, "90s", "1m30s", "1.5m", "90000ms", "1min 30s"], 90),
    ],
)
def test_quantities_as_people_write_them(parse, texts, value):
    assert {parse(text) for text in texts} == {value}
    for bad in ("", "-1", "nan", "1,5", "ten"):
        with pytest.raises(ValueError, match="is not a"):
            parse(bad)
