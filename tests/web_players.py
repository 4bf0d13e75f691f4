"""Plain WebSocket clients, written from RFC 6455, and players that use them."""

import base64
import contextlib
import json
import re
import secrets
import socket
import struct
import subprocess
import time
from collections import deque
from typing import NamedTuple

from yarl import URL

from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.netcode.datagrams import append, contents
from hordegrid.netcode.transport import read_token
from tests.processes import Served
from tests.real_gateways import AUTHORIZED, world
from tests.waiting import wait_until

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10


class Frame(NamedTuple):
    opcode: int
    content: bytes
    is_final: bool = True

    def pack(self, mask=b"mask"):
        size, flag = len(self.content), 0x80 if mask else 0
        head = bytes([0x80 * self.is_final | self.opcode])
        if size < 126:
            head += bytes([flag | size])
        elif size < 1 << 16:
            head += struct.pack(">BH", flag | 126, size)
        else:
            head += struct.pack(">BQ", flag | 127, size)
        return head + mask + masked(self.content, mask)


def masked(content, mask):
    return bytes(byte ^ mask[at % 4] for at, byte in enumerate(content)) if mask else content


def take_frames(stream):
    """Remove the whole frames from the start of a bytearray, and return them."""
    frames = []
    while len(stream) >= 2:
        size, start = stream[1] & 0x7F, 2
        if size == 126:
            size, start = int.from_bytes(stream[2:4]), 4
        end = start + 4 * (stream[1] >> 7)
        if len(stream) < end + size:
            break
        content = masked(bytes(stream[end : end + size]), stream[start:end])
        frames.append(Frame(stream[0] & 15, content, stream[0] >= 0x80))
        del stream[: end + size]
    return frames


def upgrade_request(url, **headers):
    headers = {
        "Host": url.host_port_subcomponent,
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(secrets.token_bytes(16)).decode(),
    } | {name.replace("_", "-"): value for name, value in headers.items()}
    lines = [f"GET {url.path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    return "\r\n".join(lines).encode()


class RawSocket:
    """It reads only when it is asked to."""

    def __init__(self, url, tls=None, buffer_bytes=None, **headers):
        url, self.tcp = URL(url), socket.socket()
        if buffer_bytes:
            self.tcp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
        self.tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.tcp.settimeout(30)
        self.tcp.connect((url.host, url.port))
        if tls:
            self.tcp = tls.wrap_socket(self.tcp, server_hostname=url.host)
        self.tcp.sendall(upgrade_request(url, **headers))
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            byte = self.tcp.recv(1)
            assert byte, "it closed before the upgrade"
            head += byte
        assert head.startswith(b"HTTP/1.1 101"), head
        self.frames, self.closed_with, self._stream = deque(), None, bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tcp.close()

    def send(self, *frames):
        self.tcp.sendall(b"".join(each if type(each) is bytes else each.pack() for each in frames))

    def read(self, most_bytes=1 << 20):
        """Read what has arrived, and return how many bytes that was."""
        self.tcp.settimeout(0)
        before = len(self._stream)
        with contextlib.suppress(OSError):
            while (left := most_bytes - len(self._stream) + before) and (
                got := self.tcp.recv(left)
            ):
                self._stream += got
        self.tcp.settimeout(30)
        count = len(self._stream) - before
        for frame in take_frames(self._stream):
            if frame.opcode == CLOSE:
                self.closed_with = int.from_bytes(frame.content[:2]), frame.content[2:].decode()
            else:
                self.frames.append(frame)
        return count

    def wait_for_close(self):
        """Return the code and the reason."""
        wait_until(lambda: self.read() < 0 or self.closed_with, 60)
        return self.closed_with

    def is_served(self):
        self.send(Frame(PING, b"there?"))
        wait_until(lambda: self.read() < 0 or self.closed_with or self.frames)
        return not self.closed_with and self.frames.popleft() == Frame(PONG, b"there?")


class WebPlayer:
    """The real client's core on a `RawSocket`. It runs only during `until`."""

    def __init__(self, url, token, options=None, **socket_options):
        self.socket = RawSocket(url, **socket_options)
        self.address = read_token(token).addresses[0]
        self.read_bytes_per_s = None
        self._read_s = time.perf_counter()
        self.core = ClientCore(1, self)
        self.core.connect(0, token, options or JoinOptions(), time.perf_counter())
        self.peer = self.core.peers[0]

    def __enter__(self):
        self.until(lambda: self.peer.status != Status.JOINING)
        assert self.peer.status == Status.JOINED, self.peer.close_reason
        return self

    def __exit__(self, *_):
        self.core.disconnect(0)
        self.poll()
        self.socket.tcp.close()

    def poll(self):
        self.core.poll(time.perf_counter())

    def until(self, is_done, within_s=30):
        return wait_until(lambda: self.poll() or is_done(), within_s)

    def until_state_arrives(self):
        newest = self.core.replicas.states["packets_end"][0]
        self.until(lambda: self.core.replicas.states["packets_end"][0] > newest + 3)

    def receive(self, batch, now_s):
        rate, frames = self.read_bytes_per_s, self.socket.frames
        self.socket.read(1 << 20 if rate is None else int(rate * min(now_s - self._read_s, 0.2)))
        self._read_s = now_s
        while frames and append(batch, frames[0].content, 0, self.address):
            frames.popleft()

    def send(self, batch, now_s):
        with contextlib.suppress(OSError):
            self.socket.send(*(Frame(BINARY, each) for _, each in contents(batch) if each))


def make_certificate(folder, name):
    """Write NAME.crt, for 127.0.0.1, and NAME.key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


class WebServer(NamedTuple):
    control: Served
    url: str

    @property
    def http(self):
        return Served(self.control.process, "http" + self.url[2:].removesuffix("/play"), None)

    def guest(self, **body):
        status, answer = self.http.request("/guest", json.dumps(body).encode())
        assert status == 200, answer
        answer = json.loads(answer)
        return base64.b64decode(answer["token"]), answer["key"]

    def token(self, **claims):
        status, token = self.control.request("/v1/token", json.dumps(claims).encode(), **AUTHORIZED)
        assert status == 200, token
        return token

    def metric(self, name):
        text = self.control.request("/metrics", **AUTHORIZED)[1].decode()
        return float(re.search(rf"^hordegrid_{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])

    def refusals(self, reason):
        return self.metric(f'web_refusals_total{{reason="{reason}"}}')


@contextlib.contextmanager
def web_server(*flags, start=world, **env):
    with start("--web-port=0", *flags, **env) as server:
        for line in server.process.stdout:
            if found := re.match(r"Browsers connect to (\S+?)(;|$)", line):
                yield WebServer(server, found[1])
                return
