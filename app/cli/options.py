"""The flags that commands share, and the parsers of their values."""

import dataclasses
import ipaddress
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from hordegrid.client_sim.client.control_client import parse_url
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.client_sim.swarm.ray.workers import parse_ray_address
from hordegrid.netcode.io.udp import parse_address
from hordegrid.netcode.link import Netem
from hordegrid.netcode.replication.wire.limits import (
    MAX_BYTES_PER_S,
    MAX_VIEW_RADIUS_M,
    MIN_BYTES_PER_S,
)
from hordegrid.report.thresholds import Threshold
from hordegrid.server.host.settings import Settings
from hordegrid.server.logs import LOG_FORMATS
from hordegrid.server.net.gateways.hub import MAX_GATEWAYS
from hordegrid.server.scenario.quantities import parse_count, parse_duration_s, parse_share
from hordegrid.server.snapshot import archive
from hordegrid.spatial.jit.threads import MAX_THREADS
from hordegrid.spatial.text import decode_text

MAX_CLIENTS = 65_536
THRESHOLD_FAILED = 99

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


def _budget(text: str) -> int:
    return MAX_BYTES_PER_S if text == "unlimited" else min(parse_count(text), MAX_BYTES_PER_S)


def _number(text: str) -> float:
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


seed = click.option("--seed", type=count(0, 2**63 - 1), help="The seed of all random numbers.")
view_radius = click.option(
    "--view-radius",
    type=Parsed("M", _number, (1, MAX_VIEW_RADIUS_M)),
    help="How far clients see, in metres.",
)
record = click.option(
    "--record", type=OUTPUT_FILE, help="Record the run to this file, for `hordegrid replay`."
)
database = click.option(
    "--database",
    metavar="URL",
    help="Keep players' data in this database: sqlite:///FILE or postgresql://USER@HOST/NAME.",
)
threads = click.option(
    "--threads",
    type=count(1, MAX_THREADS),
    default="1",
    show_default=True,
    help="Threads for the world's kernels. More than one helps a very large world.",
)
reload = click.option(
    "--reload", is_flag=True, help="Reload the game module and the scenario when they change."
)
listening = group(
    click.option(
        "--host",
        type=HOST,
        default=Settings.host,
        show_default=True,
        help="The address to listen on for UDP.",
    ),
    click.option(
        "--port",
        type=PORT,
        default=Settings.port,
        show_default=True,
        help="The UDP port. 0 picks a free one.",
    ),
    click.option(
        "--public-address",
        type=ADDRESS,
        help="The server address to put in connect tokens, as host:port.",
    ),
    click.option(
        "--max-clients",
        type=count(1, MAX_CLIENTS),
        default="4096",
        show_default=True,
        help="The most clients that may be connected at once.",
    ),
    click.option(
        "--http-host",
        type=HOST,
        default=Settings.http_host,
        show_default=True,
        help="The address to listen on for HTTP.",
    ),
)
drain_timeout = click.option(
    "--drain-timeout",
    "drain_timeout_s",
    type=Parsed("TIME", parse_duration_s, (2, 3600)),
    default=f"{Settings.drain_timeout_s:g}s",
    show_default=True,
    help="The time allowed for a graceful shutdown, from SIGTERM to exit.",
)
log = click.option(
    "--log", type=click.Choice(LOG_FORMATS), help="Log events to standard error, in this format."
)
gateways = click.option(
    "--gateways",
    type=count(0, MAX_GATEWAYS),
    default="0",
    show_default=True,
    help="Serve the clients from this many gateway processes.",
)
ray_for_gateways = click.option(
    "--ray",
    type=Parsed("ADDRESS", parse_ray_address),
    help="Run the gateways on an existing Ray cluster. Give its head node's host:port, or 'auto'.",
)
link = group(
    click.option(
        "--netem",
        type=Parsed("SPEC", Netem.parse),
        help="Impair each direction, in tc netem's syntax: 'delay 50ms 10ms loss 15%'.",
    ),
    click.option(
        "--loss",
        type=Parsed("SHARE", parse_share),
        help="Packet loss: 15% is short for --netem 'loss 15%'.",
    ),
)
bots = group(
    click.option(
        "--clients",
        type=count(0, MAX_CLIENTS),
        help="The number of bots.  [default: the scenario's]",
    ),
    click.option(
        "--spawn-rate",
        type=Parsed("N", _number, (0.01, 1_000_000)),
        default="100",
        show_default=True,
        help="How many bots join each second.",
    ),
    click.option(
        "--processes", type=count(1, 64), help="The number of processes that run the bots."
    ),
    click.option(
        "--spectate",
        is_flag=True,
        help="Make the bots watch the world's centre instead of playing.",
    ),
    click.option(
        "--byte-budget",
        type=Parsed("N", _budget, (MIN_BYTES_PER_S, MAX_BYTES_PER_S)),
        help="Each bot's bandwidth limit in bytes a second, or 'unlimited'.",
    ),
    click.option(
        "--websocket", is_flag=True, help="Connect the bots to the web port, as browsers do."
    ),
    click.option("--bot-script", type=INPUT_FILE, help="A Python file that scripts the bots."),
    link,
)
thresholds = click.option(
    "--threshold",
    "thresholds",
    type=Parsed("KEY<N", Threshold.parse),
    multiple=True,
    help="A limit on a figure of the report, such as 'tick.latency_ms.p99_9<16'. Repeatable.",
)
load = group(
    bots,
    click.option(
        "--duration", type=DURATION, default="20s", show_default=True, help="The measured time."
    ),
    click.option(
        "--json", "json_file", type=OUTPUT_FILE, help="Write the full report to this file."
    ),
    click.option("--html", "html_file", type=OUTPUT_FILE, help="Write the report as a web page."),
    thresholds,
)


def check_outputs(
    json_file: Path | None, html_file: Path | None, record: Path | None = None
) -> None:
    """Refuse to write a report over another output, a snapshot or a recording."""
    paths = [path.resolve() for path in (json_file, html_file, record) if path]
    for path in filter(None, (json_file, html_file)):
        if paths.count(path.resolve()) > 1:
            raise click.UsageError(
                f"one output would overwrite another in {path}: give each a file"
            )
        if archive.is_archive(path):
            raise click.UsageError(
                f"{path} is a snapshot or a recording: give the report another file"
            )


def plan(flags: dict[str, Any], default_clients: int, seed: int) -> Plan:
    """Build the swarm's plan from the flags in `bots`."""
    return Plan(
        clients=default_clients if flags["clients"] is None else flags["clients"],
        netem=str(combined_link(flags["netem"], flags["loss"])),
        seed=seed,
        spawn_rate=flags["spawn_rate"],
        spectates=flags["spectate"],
        uses_websockets=flags["websocket"],
        view_radius=flags.get("view_radius"),
        byte_budget=flags["byte_budget"],
        script=flags["bot_script"] and str(flags["bot_script"]),
    )


def combined_link(netem: Netem | None, loss: float | None) -> Netem:
    netem = netem or Netem()
    if loss is None:
        return netem
    if netem.loss or netem.gemodel:
        raise click.UsageError("--netem already has a loss clause: give that or --loss, not both")
    return dataclasses.replace(netem, loss=loss)


def token_key() -> bytes | None:
    text = _secret("HORDEGRID_KEY")
    if text and (len(text) != 64 or set(text.lower()) - set("0123456789abcdef")):
        raise click.UsageError("HORDEGRID_KEY must be 64 hex digits")
    return bytes.fromhex(text) or None


def admin_token() -> str | None:
    token = _secret("HORDEGRID_ADMIN_TOKEN")
    if not (token.isascii() and token.isprintable()):
        raise click.UsageError("HORDEGRID_ADMIN_TOKEN must be printable ASCII, to fit in a header")
    return token or None


def database_url(flag: str | None) -> str | None:
    """A URL may hold a password, so it too can come from a file."""
    return flag or _secret("HORDEGRID_DATABASE") or None


def _secret(name: str) -> str:
    """Read a variable, or the file that `name`_FILE names, which is how secrets are mounted."""
    text, file = os.getenv(name, "").strip(), os.getenv(f"{name}_FILE")
    if not file:
        return text
    if text:
        raise click.UsageError(f"set {name} or {name}_FILE, not both")
    try:
        text = decode_text(Path(file).read_bytes()).strip()
    except OSError as error:
        raise click.UsageError(f"{name}_FILE: cannot read {file}: {error.strerror}") from None
    if not text:
        raise click.UsageError(f"{name}_FILE: {file} is empty")
    return text


def from_environment(command: click.Command) -> click.Command:
    """Let HORDEGRID_HTTP_PORT set --http-port, and so on. The command line takes precedence."""
    for param in command.params:
        param.envvar = f"HORDEGRID_{param.opts[0].lstrip('-').replace('-', '_').upper()}"
        if isinstance(param, click.Option):
            param.show_envvar = True
    return command
