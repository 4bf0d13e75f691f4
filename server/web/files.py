"""Serves a game's built files, and nothing outside their folder."""

import asyncio
from pathlib import Path

from aiohttp import web

from hordegrid.server.control.errors import http_error

_CHUNK_BYTES = 64 << 10


async def serve_file(root: Path, request: web.Request) -> web.StreamResponse:
    found = await asyncio.to_thread(_find, root, request.path)
    if not found:
        raise http_error(web.HTTPNotFound, "there is no such file")
    # A browser asks each time whether its copy still holds, so a new build shows at once.
    return web.FileResponse(found, _CHUNK_BYTES, headers={"Cache-Control": "no-cache"})


def _find(root: Path, url_path: str) -> Path | None:
    """Names that start with a dot are hidden, and links are followed only within the folder."""
    names = url_path.split("/")
    if any(name.startswith(".") or "\\" in name or ":" in name for name in names):
        return None
    try:
        path = root.joinpath(*names)
        path = (path / "index.html" if path.is_dir() else path).resolve()
        return path if path.is_relative_to(root.resolve()) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):  # too long, a zero byte, or a loop of links
        return None
