"""`hordegrid codegen`."""

import contextlib
import sys
from pathlib import Path

import click

from hordegrid.cli import options
from hordegrid.cli.scenario_options import load_and_warn
from hordegrid.codegen.csharp import DEFAULT_NAMESPACE, check_namespace, csharp_source
from hordegrid.codegen.schema import GameSchema, schema_of
from hordegrid.codegen.typescript import typescript_source
from hordegrid.netcode.common.files import atomic_write

_scenario = click.argument("source", metavar="SCENARIO")
_output = click.option(
    "--output", type=options.OUTPUT_FILE, help="Write to this file, and not to standard output."
)


@click.group()
def codegen() -> None:
    """Write typed accessors for a game's kinds, fields, attacks, inputs and events."""


@codegen.command()
@_scenario
@_output
@click.option(
    "--namespace",
    type=options.Parsed("NAME", check_namespace),
    default=DEFAULT_NAMESPACE,
    show_default=True,
    help="The namespace of the types.",
)
def csharp(source: str, output: Path | None, namespace: str) -> None:
    """Write a C# file, for the client in Unity, Godot or .NET."""
    _write(csharp_source(_load(source), namespace), output)


@codegen.command()
@_scenario
@_output
def typescript(source: str, output: Path | None) -> None:
    """Write a TypeScript module, for the package hordegrid-client."""
    _write(typescript_source(_load(source)), output)


def _load(source: str) -> GameSchema:
    with contextlib.redirect_stdout(sys.stderr):  # What a game module prints is not source code.
        return schema_of(load_and_warn(source))


def _write(text: str, output: Path | None) -> None:
    """The text is UTF-8, whatever the locale."""
    if output is None:
        click.echo(text.encode(), nl=False)
        return
    with atomic_write(output) as file:
        file.write(text.encode())
