"""The alerts and the dashboard, against a real Prometheus that scrapes a real server."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from tests.processes import Served, serving
from tests.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
GROUPS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
ALERT_QUERIES = [rule["expr"] for group in GROUPS for rule in group["rules"]]
TOKEN = "s3cret"

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="no Prometheus here"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    database = f"--database=sqlite:///{tmp_path_factory.mktemp('players')}/players.db"
    with serving("--monsters=500", "--gateways=1", database, HORDEGRID_ADMIN_TOKEN=TOKEN) as served:
        yield served


@pytest.fixture
def config(server, tmp_path):
    """The shipped file, but for where the server and its token are, and how often to look."""
    (tmp_path / "token").write_text(TOKEN)
    shutil.copy(DEPLOY / "prometheus/alerts.yml", tmp_path)
    text = (DEPLOY / "prometheus/prometheus.yml").read_text()
    for shipped, ours in {
        "server:8080": server.url.removeprefix("http://"),
        "/run/secrets/admin-token": str(tmp_path / "token"),
        "scrape_interval: 5s": "scrape_interval: 500ms",
    }.items():
        assert shipped in text
        text = text.replace(shipped, ours)
    (tmp_path / "prometheus.yml").write_text(text)
    return tmp_path / "prometheus.yml"


@pytest.fixture
def prometheus(config, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    flags = [f"--config.file={config}", f"--web.listen-address={address}"]
    log = tmp_path / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            ["prometheus", *flags, f"--storage.tsdb.path={tmp_path}/data"], stderr=errors
        ) as process,
    ):
        try:
            wait_until(lambda: "ready to receive web requests" in log.read_text())
            yield Served(process, f"http://{address}", None)
        finally:
            process.kill()


def test_every_metric_that_is_named_exists(server):
    text = server.request("/metrics", Authorization=f"Bearer {TOKEN}")[1].decode()
    queries = [*PANEL_QUERIES, *ALERT_QUERIES, DASHBOARD["templating"]["list"][0]["query"]]
    named = set(re.findall(r"\b(?:hordegrid|process)_\w+", " ".join(queries)))
    assert len(named) > 15
    assert named - set(re.findall(r"^\w+", text, re.MULTILINE)) == set()


@needs_prometheus
def test_promtool_accepts_the_files_and_each_alert_fires_when_it_should(config):
    cases = Path(__file__).with_name("alert_cases.yml")
    assert f"value: {len(ALERT_QUERIES)} }}" in cases.read_text()
    for command in (["check", "config", config], ["test", "rules", cases]):
        result = subprocess.run(["promtool", *command], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@needs_prometheus
def test_prometheus_scrapes_the_server_and_every_query_finds_data(server, prometheus):
    def answer(query):
        instance = server.url.removeprefix("http://")
        query = query.replace("$instance", instance).replace("$__rate_interval", "1m")
        return prometheus.json(f"/api/v1/query?{urlencode({'query': query})}")["data"]["result"]

    wait_until(lambda: answer("rate(hordegrid_tick_work_seconds_count[1m]) > 0"))
    without_limits = [re.sub(r"(<|>|==) [\d.]+\s*$", "", query) for query in ALERT_QUERIES]
    assert [query for query in PANEL_QUERIES + without_limits if not answer(query)] == []
