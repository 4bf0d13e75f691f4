"""A PostgreSQL server of a test's own, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join([*map(str, _DEBIAN), os.getenv("PATH", "")]))
# PostgreSQL refuses to run as root.
_USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


class Postgres:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._folder, self._databases = folder, 0
        self._control(
            "initdb", "-o", "--username=tester --auth=trust --no-sync --no-locale -E UTF8"
        )
        self.start()

    def new_url(self):
        """Return the URL of a new, empty database."""
        import psycopg

        self._databases += 1
        server = f"postgresql://tester:s3cret@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE game_{self._databases}")
        return f"{server}/game_{self._databases}"

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k ''"
        self._control("start", "--log", self._folder / "log", "-o", options)

    def stop(self, check=True):
        self._control("stop", "--mode=fast", check=check)

    def _control(self, *arguments, check=True):
        command = [PG_CTL, "--silent", "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=_USER, cwd=self._folder, check=check, timeout=120)


@contextlib.contextmanager
def postgres():
    if not PG_CTL:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(Path(folder))
        try:
            yield server
        finally:
            server.stop(check=False)
