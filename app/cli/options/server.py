"""The flags that set up a world, a server or a gateway."""

import click

from hordegrid.cli.options.values import (
    ADDRESS,
    HOST,
    MAX_CLIENTS,
    OUTPUT_FILE,
    PORT,
    Parsed,
    count,
    group,
    parse_number,
)
from hordegrid.client_sim.swarm.ray.workers import parse_ray_address
from hordegrid.netcode.replication.wire.limits import (
    MAX_VIEW_RADIUS_M,
)
from hordegrid.server.host.settings import Settings
from hordegrid.server.logs import LOG_FORMATS
from hordegrid.server.net.gateways.hub import MAX_GATEWAYS
from hordegrid.server.scenario.quantities import parse_duration_s
from hordegrid.spatial.jit.threads import MAX_THREADS

seed = click.option("--seed", type=count(0, 2**63 - 1), help="The seed of all random numbers.")
view_radius = click.option(
    "--view-radius",
    type=Parsed("M", parse_number, (1, MAX_VIEW_RADIUS_M)),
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
        help="The address to listen on for clients.",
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
