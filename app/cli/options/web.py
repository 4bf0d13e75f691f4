"""The web port's flags, which `serve` and `gateway` share."""

from pathlib import Path
from typing import Any

import click

from hordegrid.cli.options.values import (
    INPUT_FILE,
    MAX_CLIENTS,
    PORT,
    Parsed,
    count,
    group,
)
from hordegrid.server.host.web_settings import (
    WebSettings,
    parse_network,
    parse_origin,
    parse_socket_url,
)

web_port = group(
    click.option(
        "--web-port",
        type=PORT,
        help="Serve browsers on this TCP port of --host, at /play. 0 picks a free one.",
    ),
    click.option(
        "--web-root",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Serve a game's built files from this folder.",
    ),
    click.option("--web-guests", is_flag=True, help="Give anyone a player's token, at /guest."),
    click.option(
        "--web-origin",
        type=Parsed("ORIGIN", parse_origin),
        multiple=True,
        help="Allow this site's pages too. Repeatable.",
    ),
    click.option("--web-cert", type=INPUT_FILE, help="Use TLS, with this PEM certificate chain."),
    click.option("--web-key", type=INPUT_FILE, help="The certificate's private key."),
    click.option(
        "--web-url",
        type=Parsed("URL", parse_socket_url),
        help="The WebSocket's URL, as browsers reach it.",
    ),
    click.option(
        "--web-proxy",
        type=Parsed("NETWORK", parse_network),
        multiple=True,
        help="Believe X-Forwarded-For from this proxy. Repeatable.",
    ),
    click.option(
        "--web-per-address",
        type=count(1, 2 * MAX_CLIENTS),
        metavar="N",
        help=f"The most connections from one address.  [default: {WebSettings.max_per_address}]",
    ),
)


class CommandWithWebPort(click.Command):
    """Its help lists the web port's flags in a section of their own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [row for param in self.get_params(ctx) if (row := param.get_help_record(ctx))]
        for title, is_web in (("Options", False), ("For browsers", True)):
            with formatter.section(title):
                formatter.write_dl([row for row in rows if row[0].startswith("--web-") == is_web])


def take_web_settings(flags: dict[str, Any]) -> WebSettings | None:
    """Remove the flags of `web_port` from a command's, and return what they say."""
    web = {name.removeprefix("web_"): flags.pop(name) for name in list(flags) if "web_" in name}
    if web["port"] is None:
        if given := [name for name, value in web.items() if value]:
            raise click.UsageError(f"--web-{given[0].replace('_', '-')} needs --web-port")
        return None
    if bool(web["cert"]) != bool(web["key"]):
        raise click.UsageError("give both --web-cert and --web-key, or neither")
    return WebSettings(
        port=web["port"],
        root=web["root"] and web["root"].absolute(),
        origins=web["origin"],
        allows_guests=web["guests"],
        cert=web["cert"],
        key=web["key"],
        url=web["url"],
        proxies=web["proxy"],
        max_per_address=web["per_address"] or WebSettings.max_per_address,
    )


def describe_web_port(web: WebSettings, url: str) -> str:
    page_url = "http" + url.removeprefix("ws").removesuffix("play")
    return f"Browsers connect to {url}" + (f"; the game is at {page_url}" if web.root else "")
