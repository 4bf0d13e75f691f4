"""The real command, in real processes, on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from dataclasses import dataclass

COMMAND = [sys.executable, "-m", "hordegrid"]
TIMEOUT_S = 240  # a cold start compiles


def environment(**extra):
    own = ("HORDEGRID_KEY", "HORDEGRID_ADMIN_TOKEN")
    return {name: value for name, value in os.environ.items() if name not in own} | extra


def hordegrid(*args, cwd=None, **env):
    command = [*COMMAND, *map(str, args)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_S, env=environment(**env), cwd=cwd
    )


@contextlib.contextmanager
def started(*args, **env):
    process = subprocess.Popen(
        [*COMMAND, *map(str, args)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(**env),
        start_new_session=True,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    udp: tuple[str, int]

    def request(self, path, body=None, method=None, **headers):
        """Return the status and the body."""
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=30) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read()

    def json(self, path, **headers):
        status, body = self.request(path, **headers)
        assert status == 200, body
        return json.loads(body)


@contextlib.contextmanager
def serving(*args, **env):
    with started("serve", "--port=0", "--http-port=0", "--duration=10m", *args, **env) as process:
        line = process.stdout.readline()
        found = re.search(r"UDP \[?(\S+?)\]?:(\d+);.* (http\S+)", line)
        assert found, line + process.stderr.read()
        yield Served(process, found[3], (found[1], int(found[2])))


def assert_one_message(result, status, *words):
    lines = [line for line in result.stderr.splitlines() if line.startswith("hordegrid: ")]
    assert (result.returncode, len(lines)) == (status, 1), result.stderr
    assert "Traceback" not in result.stderr
    for word in words:
        assert word in lines[0]
