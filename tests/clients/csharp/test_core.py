"""The C# client without a server: its unit tests, the conformance traces and the fuzzer."""

import base64
import json

import msgpack
import pytest

from tests.clients.csharp.toolchain import PROJECTS, RUNTIMES, program, run
from tests.conformance import COMMITTED, judge_files, write_traces

UNIT_TESTS = sorted(file.stem for file in (PROJECTS / "Tests/Unit").glob("*.cs"))
on_each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    return [*COMMITTED, *write_traces(tmp_path_factory.mktemp("traces"), seeds=[2])]


@on_each_runtime
@pytest.mark.parametrize("name", UNIT_TESTS)
def test_unit(runtime, name):
    assert "passed" in run(*program(runtime, "unit", name))


@on_each_runtime
def test_every_conformance_trace_passes(runtime, traces, tmp_path):
    transcripts = {trace: tmp_path / trace.stem for trace in traces}
    run(*program(runtime, "traces", *(path for pair in transcripts.items() for path in pair)))
    problems = {trace.name: judge_files(trace, written) for trace, written in transcripts.items()}
    assert problems == {trace.name: [] for trace in traces}


@pytest.mark.parametrize(("runtime", "seed", "rounds"), [("dotnet", 1, 700), ("mono", 2, 300)])
def test_damaged_traffic_behind_the_encryption_breaks_nothing(runtime, seed, rounds):
    reached = json.loads(run(*program(runtime, "fuzz", seed, rounds, *COMMITTED), timeout_s=120))
    assert reached["heap_mb"] < 64
    outcomes = "records malformed rebuilt checksum_failures chunks damaged_chunks messages"
    for outcome in [*outcomes.split(), "ProtocolError", "Incompatible", "InvalidToken"]:
        assert reached[outcome] > 0


@on_each_runtime
def test_msgpack_agrees_with_pythons(runtime):
    edges = [2**bits + step for bits in (4, 5, 7, 8, 15, 16) for step in (-1, 0, 1)]
    wide = [2**bits + step for bits in (31, 32) for step in (-1, 0, 1)]
    values = [
        *(sign * number for number in (*edges, *wide) for sign in (1, -1)),
        *(0, 2**63 - 1, 2**63, 2**64 - 1, -(2**63), None, True, False, -0.1, float("inf")),
        *(item * size for size in (0, *edges) for item in ("a", b"\xff", [None])),
        *(dict.fromkeys(range(size), 1) for size in (0, 15, 16, 2**16)),
        *(msgpack.ExtType(5, bytes(size)) for size in (1, 3, 4, 16, 300)),
        {"naïve 🐺": [{b"key": [[], {}]}, 1.5]},
    ]
    packed = [*map(msgpack.packb, values), msgpack.packb(0.25, use_single_float=True)]
    lines = "".join(base64.b64encode(each).decode() + "\n" for each in packed)
    answers = map(base64.b64decode, run(*program(runtime, "repack"), input=lines).split())
    assert [msgpack.unpackb(each, strict_map_key=False) for each in answers] == [*values, 0.25]
