"""Conformance traces, which every client must pass. docs/conformance.md has their format."""

from pathlib import Path

from tests.conformance.files import read_lines, write_lines
from tests.conformance.judge import judge
from tests.conformance.scenes import SCENES, record

COMMITTED = sorted((Path(__file__).parent / "traces").glob("*.jsonl.gz"))


def write_traces(folder, seeds):
    """Record every scene with each seed, and return the files."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    return [
        write_lines(Path(folder) / f"{name}-{seed}.jsonl.gz", record(name, seed))
        for seed in seeds
        for name in SCENES
    ]


def judge_files(trace, transcript):
    """Return a sentence for each way in which a transcript is wrong."""
    return judge(read_lines(trace), read_lines(transcript))
