"""Flags and secrets that come from environment variables."""

import os
from pathlib import Path

import click

from hordegrid.spatial.text import decode_text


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
