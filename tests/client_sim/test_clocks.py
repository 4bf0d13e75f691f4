"""A swarm's figures do not need its clocks to agree with the server's, or with each other."""

import json

from tests.processes import hordegrid, serving

# Each process gets clocks of its own: hours to days ahead or behind, and running 0.1% fast.
OTHER_CLOCKS = """
import os, time
from pathlib import Path

offset_s = (-1) ** os.getpid() * (10_000 + os.getpid() % 1000 * 1000)
(Path(__file__).parent / f"shifted-{os.getpid()}").touch()
for name in ("monotonic", "perf_counter", "time"):
    read = getattr(time, name)
    setattr(time, name, lambda r=read, start_s=read(): r() + (r() - start_s) / 1000 + offset_s)
"""


def test_update_age_holds_when_every_process_has_its_own_clock(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(OTHER_CLOCKS)
    flags = ("--clients=4", "--processes=2", "--duration=2s", "--netem=delay 200ms")
    with serving("--monsters=2000") as server:
        result = hordegrid(
            "swarm", server.url, *flags, "--json", tmp_path / "r.json", PYTHONPATH=str(tmp_path)
        )
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("shifted-*"))) == 3
    replication = json.loads((tmp_path / "r.json").read_text())["replication"]
    # The link sets the floor. An offset that leaked in would give 0, or hours, or no samples.
    assert 200 < replication["update_age_ms"]["p50"] < 1000
    assert replication["observations"] > 0
    assert replication["position_error_m"]["p50"] < 1
