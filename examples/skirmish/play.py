"""`make play`: builds the page, and serves it with a world and some bots until Ctrl-C."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import psutil

HERE = Path(__file__).resolve().parent
PAGE = HERE / "web"
CLIENT = HERE.parents[1] / "clients/web"
NEEDS_NODE = "the page is built with npm and Node.js 20.19, 22.12 or later"


@click.command(context_settings={"show_default": True})
@click.option("--port", envvar="PORT", type=click.IntRange(0, 65535), default=8000)
@click.option("--lan", envvar="LAN", is_flag=True, help="Let other machines and phones join.")
@click.option("--bots", envvar="BOTS", type=click.IntRange(0, 1000), default=60)
@click.option("--monsters", envvar="MONSTERS", help="[default: the scenario's]")
@click.option(
    "--saved",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=HERE / "saved",
    help="The folder for the characters, the server's key and the bots' log.",
)
def play(port: int, lan: bool, bots: int, monsters: str | None, saved: Path) -> None:
    """Play skirmish in a browser. With make, give the options as in `make play LAN=1 PORT=9000`."""
    host = "0.0.0.0" if lan else "127.0.0.1"
    check_node()
    check_port(host, port)
    saved.mkdir(parents=True, exist_ok=True)
    (PAGE / "dist").mkdir(exist_ok=True)
    serve = [
        *("serve", HERE / "scenario.toml", *(["--monsters", monsters] if monsters else [])),
        *("--host", host, "--port=0", "--public-address=127.0.0.1:0", "--http-port=0"),
        *("--web-port", port, "--web-root", PAGE / "dist", "--web-guests"),
        f"--database=sqlite:///{quote(str(saved / 'players.db'))}",
    ]
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # A script's background job ignores the first.
        signal.signal(getattr(signal, name), signal.default_int_handler)

    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        click.echo("Building the page and starting the server. The first time takes two minutes.")
        env = os.environ | {"HORDEGRID_KEY": lasting_key(saved / "key")}
        server = stack.enter_context(running(serve, stdout=subprocess.PIPE, env=env))
        build_page()  # Meanwhile the server compiles its kernels.
        control_url = read_until(server, r"control plane are at (\S+)")
        port = int(read_until(server, r"the game is at \S+:(\d+)/"))
        if bots:
            log = stack.enter_context((saved / "bots.log").open("w"))
            swarm = ["swarm", control_url, "--clients", bots, "--bot-script", HERE / "bots.py"]
            stack.enter_context(running([*swarm, "--duration=1000h"], stdout=log, stderr=log))
        click.echo(directions(port, lan, control_url))
        sys.exit(server.wait())


def check_node() -> None:
    if not (shutil.which("node") and shutil.which("npm")):
        raise click.ClickException(f"{NEEDS_NODE}. Install them, and try again.")
    version = subprocess.check_output(["node", "--version"], text=True).strip()
    major, minor = map(int, re.findall(r"\d+", version)[:2])
    if not ((major == 20 and minor >= 19) or (major, minor) >= (22, 12)):
        raise click.ClickException(f"{NEEDS_NODE}, but this is Node.js {version}.")


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise click.ClickException(
            f"cannot use port {port}: {os.strerror(error.errno or 0)}."
            " Choose another, as in `make play PORT=9000`."
        ) from None


def lasting_key(file: Path) -> str:
    """A guest's key leads to its character only while the server's key stays the same."""
    file.touch(mode=0o600)
    if not file.read_text():
        file.write_text(secrets.token_hex(32))
    return file.read_text()


def build_page() -> None:
    for folder in (CLIENT, PAGE):
        if is_older(folder / "node_modules/.package-lock.json", folder / "package.json"):
            npm(folder, "install", "--ignore-scripts", "--no-package-lock", "--no-audit")
    library = CLIENT / "dist/index.js"
    if is_older(library, *CLIENT.glob("*.json"), *CLIENT.glob("src/**/*")):
        npm(CLIENT, "run", "prepare")
    if is_older(PAGE / "dist/index.html", library, *PAGE.glob("*.*"), *PAGE.glob("src/**/*")):
        npm(PAGE, "run", "build")


def is_older(output: Path, *inputs: Path) -> bool:
    return not output.exists() or any(output.stat().st_mtime < i.stat().st_mtime for i in inputs)


def npm(folder: Path, *args: str) -> None:
    result = subprocess.run(["npm", *args], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        output = (result.stdout + result.stderr).strip()
        raise click.ClickException(f"`npm {' '.join(args)}` failed in {folder}:\n{output}")


@contextlib.contextmanager
def running(args: list[Any], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """In a session of its own it misses Ctrl-C, so the bots can be stopped before their server."""
    command = [sys.executable, "-m", "hordegrid", *map(str, args)]
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def read_until(server: subprocess.Popen[str], pattern: str) -> str:
    for line in server.stdout or ():
        if found := re.search(pattern, line):
            return found[1]
    sys.exit(server.wait())  # It has said why.


def directions(port: int, lan: bool, control_url: str) -> str:
    addresses = [
        f"http://{each.address}:{port}/"
        for interface in psutil.net_if_addrs().values()
        for each in interface
        if each.family == socket.AF_INET and not each.address.startswith("127.")
    ]
    on_phone = " or ".join(addresses) or "this machine is on no network"
    return (
        f"\n  Play at         {click.style(f'http://127.0.0.1:{port}/', bold=True)}"
        "\n  Two players     open it in a second window"
        f"\n  On a phone      {on_phone if lan else 'start with `make play LAN=1`'}"
        f"\n  The live view   {control_url}"
        "\n\nPress Ctrl-C to stop."
    )


if __name__ == "__main__":
    play()
