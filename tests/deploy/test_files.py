"""The files in deploy/ agree with the commands, and with the real tools where those are here."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import click
import pytest
import yaml
from yarl import URL

from hordegrid.cli.commands import hordegrid
from hordegrid.server.host import agones
from hordegrid.server.host.settings import Settings
from hordegrid.server.storage.database import Database
from tests.processes import environment, serving

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
UNIT = DEPLOY / "systemd/hordegrid.service"
FLEET, AUTOSCALER = yaml.safe_load_all((DEPLOY / "kubernetes/fleet.yaml").read_text())
SERVICE, WORLD, GATEWAYS, BUDGET = yaml.safe_load_all(
    (DEPLOY / "kubernetes/gateways.yaml").read_text()
)


def run(*command, **env):
    return subprocess.run(command, capture_output=True, text=True, env=environment(**env))


def parse(name, *args):
    # Without its parent, a command would forget -h for the tests that follow.
    parent = click.Context(hordegrid, **hordegrid.context_settings)
    return hordegrid.commands[name].make_context(name, list(args), parent).params


def parse_with(monkeypatch, variables, name, *args):
    """Read a container's flags as its command would, which must know each of its variables."""
    known = {param.envvar for param in hordegrid.commands[name].params}
    secrets = {"HORDEGRID_KEY", "HORDEGRID_ADMIN_TOKEN"}
    assert {each for each in variables if each.startswith("HORDEGRID_")} - known == secrets
    with monkeypatch.context() as patch:
        for variable, value in variables.items():
            patch.setenv(variable, value)
        return parse(name, *args)


def pod_of(workload, monkeypatch):
    """Return its only container, that container's ports by name, and its command's flags."""
    template = workload["spec"]["template"]
    assert template["metadata"]["labels"] == workload["spec"]["selector"]["matchLabels"]
    assert template["spec"]["terminationGracePeriodSeconds"] > Settings.drain_timeout_s
    (container,), variables = template["spec"]["containers"], {}
    for each in container["env"]:  # Kubernetes expands only the variables that come earlier
        value = each.get("value", "127.0.0.9")
        variables[each["name"]] = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], value)
    if snapshot := variables.pop("HORDEGRID_SNAPSHOT", None):  # its folder is not on this machine
        mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
        (claim,) = workload["spec"]["volumeClaimTemplates"]
        assert mounts[snapshot.rpartition("/")[0]] == claim["metadata"]["name"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    flags = parse_with(monkeypatch, variables, *container["args"])
    probes = [container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
    assert {ports[probe["httpGet"]["port"]] for probe in probes} == {flags["http_port"]}
    return container, ports, flags


def test_every_variable_is_one_that_the_server_reads():
    known = {param.envvar for param in hordegrid.commands["serve"].params}
    known |= {f"HORDEGRID_{name}{end}" for name in ("KEY", "ADMIN_TOKEN") for end in ("", "_FILE")}
    files = [path for path in DEPLOY.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc"]
    text = " ".join(path.read_text() for path in files)
    assert set(re.findall(r"HORDEGRID_\w+", text)) - known == {"HORDEGRID_CACHE_DIR"}


def test_the_fleet_matches_the_server():
    game_server = FLEET["spec"]["template"]["spec"]
    pod = game_server["template"]["spec"]
    (container,), (port,) = pod["containers"], game_server["ports"]
    variables = {each["name"]: each.get("value") for each in container["env"]}
    assert parse(*container["args"])["agones"]
    assert (port["name"], port["containerPort"]) == (agones.PORT_NAME, Settings.port)
    assert AUTOSCALER["spec"]["policy"]["counter"]["key"] == agones.COUNTER
    capacity = game_server["counters"][agones.COUNTER]["capacity"]
    assert capacity == int(variables["HORDEGRID_MAX_CLIENTS"])
    assert game_server["health"]["periodSeconds"] > 2 * agones.REPORT_EVERY_S
    assert pod["terminationGracePeriodSeconds"] > Settings.drain_timeout_s


def test_the_fleet_leaves_the_sidecar_its_ports():
    (container,) = FLEET["spec"]["template"]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each.get("value") for each in container["env"]}
    http_port = int(variables.get("HORDEGRID_HTTP_PORT", Settings.http_port))
    assert http_port not in (8080, 9357, 9358)  # its health checks, gRPC and REST
    assert container["ports"] == [{"name": "control", "containerPort": http_port}]


def test_the_gateways_reach_their_world_through_its_service(monkeypatch):
    _, ports, world = pod_of(WORLD, monkeypatch)
    *_, gateway = pod_of(GATEWAYS, monkeypatch)
    assert SERVICE["spec"]["selector"] == WORLD["spec"]["selector"]["matchLabels"]
    forwarded = {port["port"]: ports[port["targetPort"]] for port in SERVICE["spec"]["ports"]}
    url = URL(str(gateway["url"]))
    assert (url.host, forwarded[url.port]) == (SERVICE["metadata"]["name"], world["http_port"])
    assert forwarded[world["link_port"]] == world["link_port"]


def test_players_reach_the_gateways_and_fit_while_one_is_away(monkeypatch):
    *_, world = pod_of(WORLD, monkeypatch)
    container, ports, gateway = pod_of(GATEWAYS, monkeypatch)
    (udp,) = (port for port in container["ports"] if port.get("protocol") == "UDP")
    assert (ports[udp["name"]], udp["hostPort"]) == (gateway["port"], gateway["public_address"][1])
    assert BUDGET["spec"]["selector"] == GATEWAYS["spec"]["selector"]
    rollout = GATEWAYS["spec"]["strategy"]["rollingUpdate"]
    away = max(rollout["maxUnavailable"], BUDGET["spec"]["maxUnavailable"])
    assert (GATEWAYS["spec"]["replicas"] - away) * gateway["max_clients"] >= world["max_clients"]


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_the_ray_job_has_a_cpu_for_each_process_and_names_the_images_ray():

    job = yaml.safe_load((DEPLOY / "kubernetes/swarm-job.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    (group,) = cluster["workerGroupSpecs"]
    cpus = group["replicas"] * int(group["rayStartParams"]["num-cpus"])
    assert parse(*shlex.split(job["entrypoint"])[1:])["processes"] == cpus
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


def test_the_health_check_tells_a_ticking_server_from_none():
    check = (sys.executable, "-I", "-S", DEPLOY / "healthcheck.py")
    with serving("--monsters=100", HORDEGRID_ADMIN_TOKEN="s3cret") as server:
        assert run(*check, HORDEGRID_HTTP_PORT=server.url.rpartition(":")[2]).returncode == 0
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run(*check, HORDEGRID_HTTP_PORT=str(unused.getsockname()[1]))
    assert (result.returncode, "does not answer" in result.stderr) == (1, True)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd here")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name  # it insists that the program exists
    unit.write_text(UNIT.read_text().replace("/opt/hordegrid/bin/hordegrid", sys.executable))
    result = run("systemd-analyze", "verify", unit)
    assert (result.returncode, UNIT.name in result.stderr) == (0, False), result.stderr


@pytest.fixture
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        version = shutil.which(command[0]) and run(*command, "version", "--short").stdout
        if version and not version.startswith("1."):
            return command
    pytest.skip("no Compose 2 or later here")


def test_compose_accepts_the_file_but_not_without_its_secrets(compose):
    config = (*compose, "--env-file", os.devnull, "-f", DEPLOY / "compose.yaml", "config")
    secrets = {"HORDEGRID_ADMIN_TOKEN": "a", "GRAFANA_PASSWORD": "b", "POSTGRES_PASSWORD": "c"}
    for name in secrets:
        assert name in run(*config, **secrets | {name: ""}).stderr
    result = run(*config, "--format=json", **secrets)
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    assert parse(*services["swarm"]["command"])["clients"] == 200
    server = services["server"]["environment"]
    assert (Database(server["HORDEGRID_DATABASE"]).name, server["PGPASSWORD"]) == (
        f"the database postgres/{services['postgres']['environment']['POSTGRES_USER']}",
        "c",
    )
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_composes_profile_adds_gateways_with_the_servers_secrets(compose, monkeypatch):
    def services(*flags):
        files = "--env-file", os.devnull, "-f", DEPLOY / "compose.yaml"
        names = "HORDEGRID_ADMIN_TOKEN", "HORDEGRID_KEY", "GRAFANA_PASSWORD", "POSTGRES_PASSWORD"
        result = run(*compose, *files, *flags, "config", "--format=json", **{n: n for n in names})
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["services"]

    found = services("--profile=gateways")
    added = found.keys() - services().keys()
    assert added == {"gateway-1", "gateway-2"} < found["swarm"]["depends_on"].keys()
    for name in added:
        variables, (port,) = found[name]["environment"], found[name]["ports"]
        flags = parse_with(monkeypatch, variables, *found[name]["command"])
        assert flags["public_address"] == (name, flags["port"])
        assert port["target"] == int(port["published"]) == flags["port"]
        assert flags["http_port"] > 0  # or the image's health check could not find it
        for secret in ("HORDEGRID_KEY", "HORDEGRID_ADMIN_TOKEN"):
            assert variables[secret] == found["server"]["environment"][secret] == secret
