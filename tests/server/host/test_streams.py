"""Output that never blocks, and a server whose standard streams are in a bad way."""

import asyncio
import contextlib
import errno
import json
import os
import pty
import signal
import socket
import subprocess

import psutil
import pytest

from hordegrid.client_sim import Client
from hordegrid.server import logs
from hordegrid.server.host import streams
from tests.processes import COMMAND, TIMEOUT_S, Served, environment
from tests.waiting import wait_until

NOISY_GAME = """
import atexit, logging, sys
from hordegrid.server import Game
game = Game()
atexit.register(print, "bye", file=sys.stderr, flush=True)

@game.on_message
def chat(world, player, text):
    for _ in range(100):
        print(text * 500, "\\udc80", flush=True)
        print(text, file=sys.stderr)
        logging.warning("%s", text)
    player.send("heard")
"""


@contextlib.contextmanager
def full_pipe(is_blocking=True):
    """Yield its two ends, and how much it holds."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    size = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            size += os.write(writer, bytes(4096))
    os.set_blocking(writer, is_blocking)
    with os.fdopen(reader, "rb") as reading, os.fdopen(writer, "wb"):
        yield reading, writer, size


@pytest.mark.parametrize("is_blocking", [True, False])
@pytest.mark.parametrize("bound", [("MAX_UNWRITTEN_LINES", 10), ("MAX_UNWRITTEN_BYTES", 50)])
def test_a_stuck_reader_costs_lines_and_is_told_how_many(monkeypatch, is_blocking, bound):
    monkeypatch.setattr(streams, *bound)
    monkeypatch.setattr(logs, "FAILING_AFTER_S", 0)
    before = logs.dropped_lines()
    with full_pipe(is_blocking) as (reader, descriptor, size), logs.logging_events("json"):
        writer = streams.BackgroundWriter(descriptor, is_log=True)
        for number in range(1000, 1100):
            writer.write(b"%d\n" % number)
        assert not writer.wait_until_written(0.02)
        wait_until(logs.is_log_failing)
        reader.read(size)
        assert writer.wait_until_written(30)
        assert not logs.is_log_failing()
        lines = [json.loads(line) for line in reader.read1().splitlines()]
    kept = [line for line in lines if isinstance(line, int)]
    (notice,) = [line for line in lines if isinstance(line, dict)]
    assert kept == sorted(kept)
    assert 10 <= len(kept) < 100
    assert (notice["event"], notice["cause"]) == ("log_dropped", "the reader fell behind")
    assert notice["events"] == 100 - len(kept) == logs.dropped_lines() - before


def test_a_full_disk_fails_the_log_until_it_has_room_for_the_cause(monkeypatch, tmp_path):
    monkeypatch.setattr(logs, "FAILING_AFTER_S", 0)
    monkeypatch.setattr(streams, "_RETRY_NOTICE_S", 0.01)
    room, write, before = [6], os.write, logs.dropped_lines()

    def write_to_small_disk(descriptor, data):
        if not room[0]:
            raise OSError(errno.ENOSPC, "No space")
        room[0] -= (written := write(descriptor, data[: room[0]]))
        return written

    with (tmp_path / "log").open("wb") as file, monkeypatch.context() as patch:
        patch.setattr(os, "write", write_to_small_disk)
        writer = streams.BackgroundWriter(file.fileno(), is_log=True)
        writer.write(b"one\ntwo\nthree\n")
        assert writer.wait_until_written(30)
        assert logs.is_log_failing()
        room[0] = 1000
        wait_until(lambda: (tmp_path / "log").read_text().endswith("No space\n"))
        writer.write(b"four\n")
        assert writer.wait_until_written(30)
    notice = "hordegrid: 2 lines could not be written: No space"
    assert (tmp_path / "log").read_text().splitlines() == ["one", "tw", notice, "four"]
    assert not logs.is_log_failing()
    assert logs.dropped_lines() == before + 2


@contextlib.contextmanager
def noisy_server(folder, *flags, wrapper=(), **popen):
    """Yield it, and a function that has it print a player's text. It must then stop and save."""
    (folder / "game.py").write_text(NOISY_GAME)
    (folder / "s.toml").write_text(
        'module = "game.py"\nworld = { width = 64, height = 64 }\n'
        "kinds.rat.speed = 1\nmonsters.count = 10"
    )
    command = [*COMMAND, "serve", "s.toml", "--port=0", "--http-port=0", "--max-clients=4"]
    command += ["--snapshot=world", "--duration=10m", *flags]
    env = environment(PYTHONIOENCODING="ascii")

    async def chat(url):
        async with Client.connect(url) as client, asyncio.timeout(30):
            client.send("é\n\x1b[2J")
            while client.messages() != ["heard"]:  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    with subprocess.Popen([*wrapper, *command], cwd=folder, env=env, **popen) as process:
        try:
            sockets = psutil.Process(process.pid).net_connections
            listener, *_ = wait_until(
                lambda: [each for each in sockets() if each.type == socket.SOCK_STREAM], TIMEOUT_S
            )
            server = Served(process, f"http://127.0.0.1:{listener.laddr.port}", None)
            wait_until(lambda: server.request("/readyz")[0] == 200, TIMEOUT_S)
            yield server, lambda: asyncio.run(chat(server.url))
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert (folder / "world").stat().st_size > 0


def test_it_saves_when_its_terminal_hangs_up_and_its_log_is_stuck(tmp_path):
    terminal, its_end = pty.openpty()
    with (
        full_pipe() as (_, stuck, _),
        noisy_server(tmp_path, "--log=json", stdout=its_end, stderr=stuck) as (server, chat),
    ):
        os.close(its_end)
        assert b"live view" in os.read(terminal, 4096)  # or that line would count as dropped
        os.close(terminal)
        wait_until(lambda: b'failing{side_job="log"} 1' in server.request("/metrics")[1], TIMEOUT_S)
        assert b'failures_total{side_job="log"} 0' in server.request("/metrics")[1]
        chat()
        for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM):  # none of them aborts it
            server.process.send_signal(number)


def test_it_runs_under_nohup_with_its_streams_closed(tmp_path):
    wrapper = "sh", "-c", 'trap "" HUP; exec "$@" <&- >&- 2>&-', "sh"
    with noisy_server(tmp_path, wrapper=wrapper) as (server, chat):
        server.process.send_signal(signal.SIGHUP)
        chat()
        assert server.request("/readyz")[0] == 200
        links = {os.readlink(f"/proc/{server.process.pid}/fd/{number}") for number in range(3)}  # noqa: PTH115
        assert links == {os.devnull}
        server.process.terminate()
