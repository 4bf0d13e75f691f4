"""The commands, as a user runs them."""

import json
import signal
import socket

import psutil
import pytest

from hordegrid.report.model import figure_keys, flatten
from hordegrid.report.reader import read_report
from tests.processes import assert_one_message, hordegrid, serving, started
from tests.rig import LOSSY

DISTRIBUTIONS = """clients.frame_ms tick.host_lateness_ms tick.work_ms tick.cpu_ms tick.latency_ms
    tick.phases.send replication.update_age_ms replication.position_error_m"""
NUMBERS = """schema seed duration_s monsters moving_share chasing_share clients.requested
    clients.connected clients.dropped clients.generator_cpu_share tick.count tick.skipped
    replication.observations replication.ghosts replication.missing replication.false_evictions
    replication.checksum_failures replication.records_per_s replication.view_granted_share
    network.down_bytes_per_client_s network.up_bytes_per_client_s network.max_datagram_bytes
    network.loss_measured server.peak_rss_mb"""
SMALL = ("--monsters=5000", "--clients=12")


def full_report(path):
    figures = dict(flatten(json.loads(path.read_text())))
    parts = ("count", "mean", "p50", "p95", "p99", "p99_9", "max")
    for key in NUMBERS.split() + [f"{d}.{part}" for d in DISTRIBUTIONS.split() for part in parts]:
        assert isinstance(figures[key], int | float), key
    assert set(figure_keys()) <= set(figures)
    return figures


def wait_for(process, word):
    for line in process.stderr:
        if word in line:
            return psutil.Process(process.pid).children(recursive=True)
    raise AssertionError(f"it ended without saying {word!r}")


def assert_gone(processes):
    assert processes
    left = psutil.wait_procs(processes, timeout=5)[1]
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize("portable", ["0", "1"])
def test_run_measures_a_lossy_swarm(tmp_path, portable):
    flags = (
        *SMALL,
        "--duration=3s",
        "--netem",
        LOSSY,
        "--processes=2",
        "--json",
        tmp_path / "r.json",
    )
    result = hordegrid("run", *flags, "--threshold=clients.dropped==0", HORDEGRID_PORTABLE=portable)
    assert result.returncode == 0, result.stderr
    assert "Verdict" in result.stdout
    figures = full_report(tmp_path / "r.json")
    assert (figures["scenario"], figures["clients.connected"]) == ("battlefield", 12)
    assert figures["replication.checksum_failures"] == 0 < figures["replication.checksums_verified"]
    assert figures["replication.observations"] > 10_000
    assert figures["replication.update_age_ms.p50"] > 50
    assert 0.1 < figures["network.loss_measured"] < 0.2
    assert figures["network.max_datagram_bytes"] <= 1200
    assert figures["moving_share"] > 0.5


def test_every_process_of_a_run_with_gateways_follows_the_slowed_clock(tmp_path):
    flags = ("--monsters=2000", "--clients=6", "--gateways=2", "--netem=delay 200ms")
    flags += ("--time-scale=0.5", "--duration=1s", "--json", tmp_path / "r.json")
    with started("run", *flags) as process:
        children = wait_for(process, "measuring")
        out, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    assert_gone(children)
    figures = full_report(tmp_path / "r.json")
    assert (figures["time_scale"], figures["clients.dropped"]) == (0.5, 0)
    # A process on the real clock would halve or double one of these, or spoil the audit.
    assert 0.9 < figures["duration_s"] < 1.8
    assert 50 < figures["tick.per_s"] + figures["tick.skipped"] / figures["duration_s"] < 70
    assert 200 < figures["replication.update_age_ms.p50"] < 400
    assert figures["replication.position_error_m.p50"] < 1
    assert sum(gateway["clients"] for gateway in figures["gateways"]) == 6
    for gateway in figures["gateways"]:
        assert gateway["clients"] > 0 < gateway["cpu_ms"]["mean"]
        assert gateway["address"] in out
    assert read_report(tmp_path / "r.json")["gateways"] == figures["gateways"]


def test_a_threshold_without_samples_fails():
    flags = ("--monsters=100", "--clients=0", "--duration=0.5s")
    result = hordegrid("run", *flags, "--threshold=replication.update_age_ms.p99<200")
    assert result.returncode == 99, result.stderr
    assert "no samples" in result.stdout


def test_swarm_reports_as_fully_as_run_over_ipv6(tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    token = {"HORDEGRID_ADMIN_TOKEN": "s3cret"}
    with serving("--monsters=5000", "--host=::1", "--http-host=::1", **token) as server:
        flags = ("--clients=4", "--duration=2s", "--json", tmp_path / "r.json")
        result = hordegrid("swarm", server.url, *flags, **token)
    assert result.returncode == 0, result.stderr
    assert full_report(tmp_path / "r.json")["clients.connected"] == 4


def test_a_full_server_is_reported(tmp_path):
    with serving("--monsters=100", "--max-clients=2") as server:
        result = hordegrid("swarm", server.url, "--clients=3", "--duration=0.5s")
    assert "1 of 3 clients" in result.stdout
    assert "is full" in result.stdout


def test_ctrl_c_gives_the_report_so_far_and_leaves_no_process(tmp_path):
    with started("run", *SMALL, "--duration=5m", "--json", tmp_path / "r.json") as process:
        children = wait_for(process, "age p99")
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate(timeout=30)
    assert (process.returncode, "Traceback" in errors, "cut short" in out) == (0, False, True)
    assert full_report(tmp_path / "r.json")["interrupted"]
    assert_gone(children)


@pytest.mark.parametrize(
    ("stage", "number"), [("starting", signal.SIGINT), ("measuring", signal.SIGKILL)]
)
def test_no_process_outlives_a_run_however_it_ends(stage, number):
    with started("run", *SMALL, "--duration=5m") as process:
        children = wait_for(process, stage)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert_gone(children)


def test_a_server_that_dies_is_named_and_the_figures_so_far_are_kept():
    with started("run", *SMALL, "--duration=5m") as process:
        children = wait_for(process, "age p99")
        next(child for child in children if "server" in child.cmdline()[-1]).kill()
        out, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (1, False), errors
    assert "the server process ended" in errors
    assert "update age" in out
    assert "Verdict: the run failed" in out
    assert_gone(children)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("run --clinets=3", "--clients"),
        ("run --clients=-1", "--clients"),
        ("run --duration=soon", "not a duration"),
        ("run --netem=los", "loss"),
        ("run --time-scale=0", "outside the range"),
        ("run --threshold=tick.latency_ms.p999<3", "did you mean"),
        ("run --threshold=clients.connected>99%", "does not fit"),
        ("run --json=/no/such/folder/r.json", "does not exist"),
        ("run nowhere.toml", "nowhere.toml"),
        ("serve --http-host=0.0.0.0", "HORDEGRID_ADMIN_TOKEN"),
        ("swarm ftp://127.0.0.1", "URL"),
        ("proxy --listen=5000 --to=127.0.0.1:1", "host and a port"),
    ],
)
def test_bad_usage_gets_one_message(args, words):
    assert_one_message(hordegrid(*args.split()), 2, words)


def test_an_unreachable_server_gets_one_message():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = hordegrid("swarm", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert_one_message(result, 1, "cannot reach")
