"""One seeded round of each fuzzer, in a process whose kernels check their bounds."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz import __main__ as fuzzing
from tests.processes import environment

ON_MAPS = ("terrain", "worlds_with_maps")
# Kernels with bounds checks have their own cache, so a first run compiles them all again.
TIMEOUT_S = fuzzing.HUNG_AFTER_S
pytestmark = pytest.mark.timeout(TIMEOUT_S + 10)


def run_fuzzers(*names, **env):
    return subprocess.run(
        [sys.executable, "-m", "tests.fuzz", *names],
        cwd=Path(__file__).parents[2],
        env=environment(HORDEGRID_FUZZ_S="0", **env),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


def fuzz_with_bounds_checks(*names):
    """Return each fuzzer's counts of what happened."""
    result = run_fuzzers(*names, NUMBA_BOUNDSCHECK="1")
    assert result.returncode == 0, result.stderr
    return {counts["fuzzer"]: counts for counts in map(json.loads, result.stdout.splitlines())}


def test_no_mutation_crashes_hangs_or_reads_out_of_bounds():
    counts = fuzz_with_bounds_checks(*(name for name in fuzzing.FUZZERS if name not in ON_MAPS))
    # A fuzzer whose inputs were always refused, or always accepted, would cover little code.
    for name in ("netem", "maps", "scenarios", "snapshots", "recordings", "secrets"):
        assert min(counts[name]["read"], counts[name]["refused"]) >= 10, name
    assert min(counts["messages"]["joined"], counts["messages"]["closed"]) >= 5
    layers = [f"{way} {what}" for way in ("up", "down") for what in (3, 4, "datagram", "forgery")]
    layers += ["down 1", "up 2", "up token", "state packets refused", "ack packets refused"]
    assert [layer for layer in layers if not counts["packets"].get(layer)] == []


def test_no_mutation_crashes_hangs_or_reads_out_of_bounds_on_a_map():
    counts = fuzz_with_bounds_checks(*ON_MAPS)
    assert counts["terrain"]["joined"] > 0
    assert min(counts["worlds_with_maps"]["read"], counts["worlds_with_maps"]["refused"]) >= 10


def test_without_bounds_checks_the_fuzzers_refuse_to_run():
    result = run_fuzzers("netem", NUMBA_BOUNDSCHECK="0")
    assert (result.returncode, result.stdout) == (1, "")
    assert "went unnoticed" in result.stderr
