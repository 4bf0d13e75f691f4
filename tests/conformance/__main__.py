"""Record traces: `python -m tests.conformance OUT_DIR [SEED ...]`."""

import click

from tests.conformance import write_traces


@click.command(help="Record a conformance trace of every scene, for each seed.")
@click.argument("out_dir", type=click.Path(file_okay=False))
@click.argument("seeds", nargs=-1, type=click.IntRange(0))
def main(out_dir, seeds):
    for path in write_traces(out_dir, seeds or [0]):
        click.echo(f"{path}: {path.stat().st_size:,} bytes")


main()
