"""Metrics, logs and traces, and the routes that change a running server."""

import json
import shutil
import signal
import subprocess
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hordegrid.server.clock import Timing
from hordegrid.server.telemetry.tick_history import REMEMBERED_S, TickHistory
from hordegrid.server.telemetry.trace import trace_of
from tests.processes import hordegrid, serving
from tests.rig import Rig, scenario_with

NAME = 'a "name"\n\x1b[2J\\'
SCENARIO = f"""
    name = {json.dumps(NAME)}
    world = {{ width = 128, height = 128 }}
    kinds.minion.speed = 3.2
    monsters.count = 300
"""


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    path = tmp_path_factory.mktemp("observed") / "scenario.toml"
    path.write_text(SCENARIO)
    return path


@pytest.fixture(scope="module")
def server(scenario):
    with serving(scenario, "--max-clients=8") as served:
        wait_for_tick(served, 10)
        yield served


def wait_for_tick(server, tick, **headers):
    while server.json("/v1/info", **headers)["tick"] < tick:
        time.sleep(0.05)


def test_metrics_are_in_base_units_and_have_no_label_for_a_client(server):
    families = text_string_to_metric_families(server.request("/metrics")[1].decode())
    samples = [each for f in families for each in f.samples if f.name.startswith("hordegrid")]
    value = {sample.name: sample.value for sample in samples}
    labels = {name for each in samples for name in each.labels}
    assert labels == {"scenario", "le", "phase", "fate", "side_job", "outcome", "reason"}
    assert samples[0].labels == {"scenario": NAME}
    assert (value["hordegrid_monsters"], value["hordegrid_clients_limit"]) == (300, 8)
    assert value["hordegrid_tick_period_seconds"] == 1 / 60
    assert value["hordegrid_tick_work_seconds_count"] >= 9
    phases_s = sum(each.value for each in samples if "phase" in each.labels)
    assert 0 < phases_s < value["hordegrid_tick_work_seconds_sum"]


@pytest.mark.skipif(not shutil.which("promtool"), reason="this needs promtool on PATH")
def test_promtool_accepts_the_metrics(server):
    text = server.request("/metrics")[1]
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_ticks_can_be_followed(server):
    last = server.json("/v1/ticks")["ticks"][-1]["tick"]
    wait_for_tick(server, last + 2)
    assert server.json(f"/v1/ticks?after={last}")["ticks"][0]["tick"] > last
    assert server.json("/v1/ticks/slowest")["ticks"][0]["counts"]["monsters"] == 300


def history_of(latencies_s):
    core = Rig(scenario_with()).server
    history = TickHistory(core)
    for number, latency_s in enumerate(latencies_s):
        timing = Timing(0.001, 0.001, latency_s, latency_s, 0.0, 0)
        history.add(number, timing, {"move": 0.0004, "send": 0.0005})
    return history


def test_the_slowest_tick_of_each_second_is_kept_for_a_while():
    latencies_s = [0.001] * (REMEMBERED_S + 1) * 60
    latencies_s[5], latencies_s[700], latencies_s[701], latencies_s[9000] = 0.9, 0.05, 0.04, 0.07
    history = history_of(latencies_s)
    assert [slow.tick.number for slow in history.slowest(3)] == [9000, 700, 60]
    assert sum(history.latency.counts) == len(latencies_s)


def test_a_trace_nests_phases_in_their_tick():
    events = trace_of(history_of([0.001, 0.021]).slowest(5), NAME)["traceEvents"]
    slices = [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert slices == [
        ("late start", 0, 20_000),
        ("tick", 20_000, 1000),
        ("move", 20_000, 400),
        ("send", 20_400, 500),
    ]


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("POST /v1/waves", {"count": 0}, 400, "count"),
        ("POST /v1/waves", {"count": 10**6}, 400, "count"),
        ("POST /v1/waves", {"count": 1, "kind": "minoin"}, 400, "minion"),
        ("POST /v1/waves", {"count": 1, "centre": [-1, 5]}, 400, "outside the world"),
        ("PUT /v1/link", {}, 400, "netem"),
        ("PUT /v1/link", {"netem": "loss 0.5"}, 400, "loss 0.5"),
        ("PUT /v1/link", {"netem": "delay 3600s"}, 400, "at most 10 s"),
        ("PUT /v1/link", {"netem": "", "client": "77"}, 404, "client 77 is not connected"),
        ("GET /v1/view/frame?left=nan", None, 400, "left"),
        ("GET /v1/clients?limit=5000", None, 400, "limit"),
        ("GET /v1/ticks?after=soon", None, 400, "after"),
    ],
)
def test_bad_requests_are_explained(server, request_line, body, status, cause):
    method, path = request_line.split()
    answer = server.request(path, None if body is None else json.dumps(body).encode(), method)
    assert answer[0] == status
    assert cause in json.loads(answer[1])["error"]


def test_changes_need_the_token_and_are_logged_and_recorded(scenario, tmp_path):
    recording, admin = tmp_path / "waves.rec", {"Authorization": "Bearer s3cret"}
    flags = scenario, "--log=json", "--record", recording
    with serving(*flags, HORDEGRID_ADMIN_TOKEN="s3cret") as served:
        assert [served.request(path)[0] for path in ("/", "/view/main.js")] == [200, 200]
        guarded = "metrics v1/ticks v1/ticks/trace v1/clients v1/view/frame v1/waves v1/link"
        assert {served.request(f"/{path}")[0] for path in guarded.split()} == {401}

        wave = b'{"count": 5000, "centre": [0, 128], "radius": 300}'
        status, body = served.request("/v1/waves", wave, **admin)
        assert status == 201
        assert served.request("/v1/link", b'{"netem": "loss 5%"}', "PUT", **admin)[0] == 200
        wait_for_tick(served, json.loads(body)["tick"] + 5, **admin)
        assert served.json("/v1/info", **admin)["monsters"] == 5300
        assert served.json("/v1/clients", **admin)["netem"] == "loss 5%"
        served.process.send_signal(signal.SIGTERM)
        log = served.process.communicate(timeout=20)[1]
    events = [json.loads(line) for line in log.splitlines()]
    names = [each["event"] for each in events if each["event"] not in ("slow_tick", "compiling")]
    assert names == ["started", "wave_spawned", "link_changed", "stopping"]
    assert "s3cret" not in log
    replayed = hordegrid("replay", recording)
    assert replayed.returncode == 0, replayed.stderr
