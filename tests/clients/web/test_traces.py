"""The TypeScript client passes every conformance trace."""

from tests.clients.web.package import HERE, build, run
from tests.conformance import COMMITTED, judge_files, write_traces


def problems_with(traces, folder):
    build()
    transcripts = {trace: folder / f"{trace.name}.out.jsonl" for trace in traces}
    assert transcripts
    run("node", HERE / "trace-player.mjs", *(path for pair in transcripts.items() for path in pair))
    return [problem for pair in transcripts.items() for problem in judge_files(*pair)]


def test_the_committed_traces(tmp_path):
    assert problems_with(COMMITTED, tmp_path) == []


def test_traces_from_another_seed(tmp_path):
    assert problems_with(write_traces(tmp_path, seeds=[2]), tmp_path) == []
