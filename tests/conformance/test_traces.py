"""The Python client passes every trace, and the traces fail a client that has a bug."""

import re

import pytest

from tests.conformance import COMMITTED, judge_files, write_traces
from tests.conformance.files import read_lines, write_lines
from tests.conformance.judge import judge
from tests.conformance.python_player import PythonPlayer
from tests.conformance.scenes import SCENES, record
from tests.conformance.variants import BUGS, OtherChoices

TRACES = {path.name.removesuffix("-0.jsonl.gz"): path for path in COMMITTED}


def problems_of(player, trace):
    return judge(trace, player.play(trace))


def test_every_scene_has_a_small_committed_trace():
    assert sorted(TRACES) == sorted(SCENES)
    assert sum(path.stat().st_size for path in COMMITTED) < 400_000


@pytest.mark.parametrize("name", TRACES)
def test_the_client_passes_a_committed_trace_whatever_it_chooses(name, monkeypatch):
    trace = read_lines(TRACES[name])
    assert problems_of(PythonPlayer(), trace) == []
    assert problems_of(OtherChoices(monkeypatch), trace) == []


def test_the_client_passes_new_traces(tmp_path):
    paths = write_traces(tmp_path, seeds=[1])
    assert len(paths) == len(SCENES)
    for path in paths:
        transcript = write_lines(tmp_path / "out.jsonl", PythonPlayer().play(read_lines(path)))
        assert judge_files(path, transcript) == []


def test_a_seed_gives_the_same_expectations_again():
    first, second = ([line.get("expect") for line in record("horde", 2)] for _ in range(2))
    assert first == second


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_a_trace_catches_a_planted_bug(bug, monkeypatch):
    player = PythonPlayer()
    bug.plant(monkeypatch)
    problems = problems_of(player, read_lines(TRACES[bug.trace]))
    assert any(re.search(bug.symptom, problem) for problem in problems), problems


def test_a_transcript_must_be_whole_and_must_have_what_was_sent():
    trace = read_lines(TRACES["resume"])
    transcript = PythonPlayer().play(trace)
    assert "has 0 states" in judge(trace, [])[0]
    assert "sent no request" in judge(trace, [n for n in transcript if n["op"] == "state"])[0]
    repeated = [line for line in transcript for _ in range(1 + (line["op"] == "sent"))]
    assert "used twice" in judge(trace, repeated)[0]


def test_only_a_client_on_a_stream_may_report_no_loss(monkeypatch):
    trace, player = read_lines(TRACES["fec"]), PythonPlayer()
    BUGS["no loss reported"].plant(monkeypatch)
    transcript = [line | {"to": None} for line in player.play(trace)]
    assert [problem for problem in judge(trace, transcript) if "sent_loss" in problem] == []
