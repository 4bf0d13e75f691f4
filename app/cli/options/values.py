"""The types of flags' values."""

import ipaddress
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from hordegrid.client_sim.client.control_client import parse_url
from hordegrid.netcode.io.udp import parse_address
from hordegrid.server.scenario.quantities import parse_count, parse_duration_s

MAX_CLIENTS = 65_536

_Command = TypeVar("_Command", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A flag's value, read by one of the library's parsers and checked against optional bounds."""

    def __init__(
        self, name: str, parse: Callable[[str], Any], bounds: tuple[float, float] | None = None
    ) -> None:
        self.name, self._parse, self._bounds = name, parse, bounds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            parsed = self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if self._bounds and not self._bounds[0] <= parsed <= self._bounds[1]:
            least, most = self._bounds
            self.fail(f"{value} is outside the range {least:,} to {most:,}", param, ctx)
        return parsed


def count(least: int, most: int) -> Parsed:
    return Parsed("N", parse_count, (least, most))


def parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def _output_file(text: str) -> Path:
    """Check up front that a file is writable, so that a finished run's results are not lost."""
    path = Path(text)
    folder = path.resolve().parent
    if path.is_dir() or not (path.exists() or folder.is_dir()):
        cause = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise ValueError(f"cannot write {text}: {cause}")
    if not os.access(path if path.exists() and not path.is_file() else folder, os.W_OK):
        raise ValueError(f"cannot write {text}: permission denied")
    return path


def _host(text: str) -> str:
    """Read a host name or an address, without a port. An IPv6 address may be in brackets."""
    host = text.strip()
    if ":" not in host:
        return host
    try:
        return str(ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        raise ValueError(f"{text!r} is not a host alone, such as 127.0.0.1 or ::1") from None


ADDRESS = Parsed("ADDR", parse_address)
HOST = Parsed("HOST", _host)
DURATION = Parsed("TIME", parse_duration_s, (0.1, 10_000_000))
OUTPUT_FILE = Parsed("FILE", _output_file)
INPUT_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
URL = Parsed("URL", lambda text: str(parse_url(text)))
PORT = click.IntRange(0, 65535)


def group(*options: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
