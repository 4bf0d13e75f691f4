"""The script behind `make play`."""

import itertools
import json
import re
import runpy
import signal
import socket
import subprocess
import sys

import psutil

from hordegrid.server.web.guests import identify
from tests.clients.skirmish.rig import EXAMPLE, build_page
from tests.processes import TIMEOUT_S, Served, environment
from tests.waiting import wait_until

PLAY = [sys.executable, EXAMPLE / "play.py"]


def refusal(*args, **env):
    result = subprocess.run(
        [*PLAY, *args], capture_output=True, text=True, timeout=TIMEOUT_S, env=environment(**env)
    )
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def test_a_missing_or_old_node_gets_one_message(tmp_path):
    assert "Node.js 20.19" in refusal(PATH=str(tmp_path))
    for name in ("node", "npm"):
        (tmp_path / name).write_text("#!/bin/sh\necho v18.19.0")
        (tmp_path / name).chmod(0o755)
    assert "this is Node.js v18.19.0" in refusal(PATH=str(tmp_path))


def test_a_taken_port_gets_one_message():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot use port {port}: Address already in use" in refusal(PORT=str(port))


def test_it_serves_the_page_with_bots_on_loopback_and_ctrl_c_stops_everything(tmp_path):
    build_page()
    command = [*PLAY, "--port=0", "--bots=2", "--monsters=0", "--saved", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=environment(), **pipes) as play:
        try:
            said = "".join(itertools.takewhile(lambda line: "Ctrl-C" not in line, play.stdout))
            page, control = (Served(play, url, None) for url in re.findall(r"http://[\d.:]+", said))
            assert b"<title>Skirmish" in page.request("/")[1]
            guest_key = json.loads(page.request("/guest", b"{}")[1])["key"]
            wait_until(lambda: control.json("/v1/info")["clients"] == 2, TIMEOUT_S)
            children = psutil.Process(play.pid).children(recursive=True)
            listening = [c for p in children for c in p.net_connections() if c.status == "LISTEN"]
            assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        finally:
            play.send_signal(signal.SIGINT)
        errors = play.communicate(timeout=60)[1]
    assert (play.returncode, "Traceback" in errors) == (0, False), errors
    assert psutil.wait_procs(children, timeout=10)[1] == []

    next_key = runpy.run_path(EXAMPLE / "play.py")["lasting_key"](tmp_path / "key")
    assert identify(bytes.fromhex(next_key), guest_key).key == guest_key
    assert (tmp_path / "key").stat().st_mode & 0o077 == 0
