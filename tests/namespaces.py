"""Network namespaces of a test's own: one whose loopback it may change, or several on a bridge."""

import contextlib
import ctypes
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.77.0"


def in_namespace(work, *commands):
    """Run `ip` and `tc` commands and then `work` in a new namespace, and return the result.

    A namespace belongs to a thread, so this one ends with the call and no other test sees it.
    """
    if sys.platform != "linux" or not (shutil.which("ip") and shutil.which("tc")):
        pytest.skip("no iproute2 here")

    def enter():
        if ctypes.CDLL(None).unshare(_CLONE_NEWNET) != 0:
            pytest.skip("this user may not make a network namespace")
        _configure("ip link set lo up", *commands)
        return work()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter).result()


class Machine:
    """A further namespace, on the bridge of `on_network`."""

    def __init__(self, number, thread):
        self.host, self._thread = f"{_SUBNET}.{number}", thread
        assert self.run(lambda: ctypes.CDLL(None).unshare(_CLONE_NEWNET)) == 0
        _configure(
            f"ip link add port{number} type veth peer name eth0"
            f" netns {self.run(threading.get_native_id)}",
            f"ip link set port{number} master lan up",
        )
        address = f"ip address add {self.host}/24 dev eth0"
        self.run(lambda: _configure("ip link set lo up", address, "ip link set eth0 up"))

    def run(self, work):
        """The processes that `work` starts are on this machine."""
        return self._thread.submit(work).result()


def on_network(work, machines):
    """Call `work` with so many machines, from one more. No route leads anywhere else."""

    def connect():
        with contextlib.ExitStack() as stack:
            threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(machines)]
            return work(*(Machine(number, thread) for number, thread in enumerate(threads, 2)))

    address = f"ip address add {_SUBNET}.1/24 dev lan"
    return in_namespace(connect, "ip link add lan type bridge", address, "ip link set lan up")


def _configure(*commands):
    for command in commands:
        result = subprocess.run(command.split(), capture_output=True, text=True)
        if result.returncode:
            pytest.skip(f"this system cannot `{command}`: {result.stderr}")
