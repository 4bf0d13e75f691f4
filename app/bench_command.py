"""`hordegrid bench`: the index, path search, and a crowd finding its way."""

from pathlib import Path

import click

from hordegrid import bench_navigation, bench_paths, options, terminal
from hordegrid.bench_index import IndexBench, compare_with_kdtree
from hordegrid.report import describe_machine
from hordegrid.report_words import machine_line, number


@click.group(invoke_without_command=True)
@click.option("--monsters", type=options.count(1000, 10**7), default="100k", show_default=True)
@options.seed
@click.pass_context
def bench(context: click.Context, monsters: int, seed: int | None) -> None:
    """Time the spatial index beside scipy's cKDTree, on the same work."""
    if context.invoked_subcommand:
        return
    try:
        with terminal.noting_compiles():
            result = compare_with_kdtree(monsters, 1 if seed is None else seed)
    except ImportError:
        raise _needs("scipy") from None
    _print_index_bench(result)
    click.echo(machine_line(describe_machine()))


@bench.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--maps",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of Moving AI maps, each with its .scen, to race nano-astar on.",
)
@click.option(
    "--sample",
    type=options.count(1, 10**6),
    default=str(bench_paths.SAMPLE),
    show_default=True,
    help="Queries for each map.",
)
@options.seed
def paths(names: tuple[str, ...], maps: Path | None, sample: int, seed: int | None) -> None:
    """Time path search on a cluttered map, and with --maps beside nano-astar, a C++ A*.

    Each NAME is a map of that folder, without its ending. The default is six well-known ones.
    """
    if names and not maps:
        raise click.UsageError("give --maps, the folder that holds those maps")
    with terminal.noting_compiles():
        if maps:
            bench_paths.print_path_bench(_race(maps, names or bench_paths.MAPS, sample))
            click.echo()
        bench_paths.print_clutter_bench(bench_paths.time_cluttered_map(1 if seed is None else seed))
    click.echo(machine_line(describe_machine()))


@bench.command()
@click.option("--map", "map_file", type=options.INPUT_FILE, help="[default: the city]")
@click.option("--monsters", type=options.count(1, 10**6), default="5000", show_default=True)
@options.seed
def navigation(map_file: Path | None, monsters: int, seed: int | None) -> None:
    """Send a crowd to one point of a map, and time it against the shortest paths."""
    try:
        with terminal.noting_compiles():
            result = bench_navigation.measure_convergence(
                map_file, monsters, seed=1 if seed is None else seed
            )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    bench_navigation.print_convergence(result)


def _race(maps: Path, names: tuple[str, ...], sample: int) -> bench_paths.PathBench:
    try:
        return bench_paths.compare_with_nano_astar(maps, names, sample)
    except ImportError:
        raise _needs("nano-astar") from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    except RuntimeError as error:
        raise click.ClickException(str(error)) from None


def _needs(package: str) -> click.ClickException:
    return click.ClickException(f"this needs {package}: install hordegrid's 'bench' extra")


def _print_index_bench(result: IndexBench) -> None:
    console = terminal.new_console()
    console.print(
        f"{result.points:,} points; {result.queries:,} queries of 10 m"
        f" with {result.results:,} answers"
    )
    table = terminal.new_table("median ms", ">rebuild", ">queries", ">both")
    fastest_tree = f"cKDTree, at its fastest: {result.kdtree_options}"
    for name, rebuild, queries in (
        ("GridHash", result.grid_rebuild, result.grid_queries),
        (fastest_tree, result.kdtree_rebuild, result.kdtree_queries),
    ):
        times_ms = rebuild.median_ms, queries.median_ms, rebuild.median_ms + queries.median_ms
        table.add_row(name, *map(number, times_ms))
    table.add_row("cKDTree, with its defaults", "", "", number(result.kdtree_defaults_ms))
    terminal.print_table(console, table)
    console.print(f"GridHash is {result.ratio:.1f} times as fast as the fastest, and they agree.")
    console.print(f"Moving 2% of the points costs {result.move_share:.2f} of a rebuild.")
