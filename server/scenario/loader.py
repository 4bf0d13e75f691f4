"""Loading a scenario from TOML. Any fault in it is reported as one clear message."""

import os.path
import re
import tomllib
import typing
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from hordegrid.server.scenario.map_data import preview_tiles, unknown_area, with_map, world_size
from hordegrid.server.scenario.model import FORMAT_VERSION, MapSettings, Scenario
from hordegrid.server.scenario.quantities import POINT_OR_THOUSANDS, suggest
from hordegrid.spatial.maps.load import warn_of
from hordegrid.spatial.text import decode_text

MAX_FILE_BYTES = 1 << 20
_BACKSLASH_HINT = "write a path with / or in 'single quotes'"
_QUOTES_HINT = 'text such as "15%", "100k" or "90s" needs its quotes'
_COMMON_MISTAKES = {
    r"\\": _BACKSLASH_HINT,
    r"=\s*\d+[, ]\d[\d, .]*$": "write a number like 100_000 or 0.15",
    r"=\s*(True|False|TRUE|FALSE)\b": "true and false are in lower case",
    r"[=\[,]\s*[\d._]+ ?[a-zA-Z%]|=\s*[a-zA-Z]": _QUOTES_HINT,
}
_BUILT_IN = resources.files("hordegrid.server.scenarios")


class ScenarioError(ValueError):
    """A scenario that cannot be used."""


class _AsWritten(float):
    """A float that prints with its three zeros, so that `parse_count` can reject `100.000`."""

    def __repr__(self) -> str:
        return f"{self:.3f}"


class _MapOnly(BaseModel):
    map: MapSettings


def built_in_names() -> list[str]:
    return sorted(
        f.name.removesuffix(".toml") for f in _BUILT_IN.iterdir() if f.name.endswith(".toml")
    )


def load_scenario(
    source: str | Path = "battlefield",
    *,
    monsters: int | None = None,
    seed: int | None = None,
    view_radius: float | None = None,
    map_file: str | Path | None = None,
    tile_size: float | None = None,
    collision: str | Sequence[str] | None = None,
    level: str | None = None,
) -> Scenario:
    """Read a built-in scenario by name, or a TOML file. The keywords override what it says."""
    content: dict[str, Any] = {"name": Path(source).stem} | _parse(source, _read(source))
    if isinstance(version := content.get("format"), int) and version > FORMAT_VERSION:
        raise ScenarioError(
            f"{source} has format {version}, and this release reads up to {FORMAT_VERSION}:"
            " upgrade hordegrid"
        )
    if map_file is None and isinstance(content.get("map"), dict):  # It may not load without them.
        overrides = {"collision": collision or None, "level": level}
        content["map"] |= {key: value for key, value in overrides.items() if value is not None}
    try:
        content = Scenario.model_validate(_with_world_size_from_map(source, content)).model_dump()
        for section, key in ((content, "module"), (content["bots"], "script")):
            section[key] = section[key] and _resolve_file(source, section[key])
        if database := content["players"]["database"]:
            content["players"]["database"] = _database_file(source, database)
        if seed is not None:
            content["seed"] = seed
        if view_radius is not None:
            content["replication"]["view_radius"] = view_radius
        scenario = Scenario.model_validate(content)
        scenario = scenario if monsters is None else scenario.with_monsters(monsters)
        scenario = with_map(scenario, map_file, tile_size, collision, level)
    except ValidationError as error:
        raise ScenarioError(f"{source}: {explain(error, Scenario)}") from None
    if scenario.map and scenario.map.file:
        tiles = preview_tiles(scenario.map)
        if fault := unknown_area(scenario, tiles.objects):
            raise ScenarioError(f"{source}: {fault}")
        warn_of(tiles.doubts)
    return scenario


@dataclass(frozen=True)
class ScenarioSource:
    """What `load_scenario` was given, so that it can be loaded again."""

    name: str
    overrides: dict[str, Any] = field(default_factory=dict)

    @property
    def file(self) -> Path | None:
        return None if self.name in built_in_names() else Path(self.name)

    def load(self) -> Scenario:
        return load_scenario(self.name, **self.overrides)


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Describe the likeliest cause in one line."""
    # A misspelt key is reported both as unknown and as missing. The first is more helpful.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"]).lstrip(".")
    if first["type"] == "extra_forbidden":
        keys = _keys_at(model, first["loc"][:-1])
        return f"unknown key {place!r}; {suggest(str(first['loc'][-1]), keys)}"
    if first["type"] == "missing":
        return f"{place} is missing"
    if first["type"] == "value_error":
        cause = first["msg"].removeprefix("Value error, ")
    else:
        cause = f"{first['msg'][0].lower()}{first['msg'][1:]}, not {first['input']!r:.60}"
    return f"{place}: {cause}" if place else cause


def _with_world_size_from_map(source: str | Path, content: dict[str, Any]) -> dict[str, Any]:
    if "map" not in content or not isinstance(world := content.get("world", {}), dict):
        return content
    settings = _MapOnly(map=content["map"]).map
    if settings.file:
        settings = settings.model_copy(update={"file": _resolve_file(source, settings.file)})
    return content | {"map": settings, "world": world | world_size(settings)}


def _resolve_file(source: str | Path, name: str) -> str:
    path = Path(source).parent / name.replace("\\", "/")
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        hint = "" if name.isprintable() else f"; {_BACKSLASH_HINT}"
        raise ScenarioError(f"{source} names {name!r}, but there is no file {path}{hint}")
    return str(path.resolve())


def _database_file(source: str | Path, name: str) -> str:
    if "://" in name:  # It would put its password into reports, snapshots and recordings.
        raise ScenarioError(
            f"{source}: players.database is a file's name; give a URL to --database"
        )
    return str((Path(source).parent / name.replace("\\", "/")).absolute())


def _keys_at(model: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    for step in path:
        if step in model.model_fields:
            model = _model_in(model.model_fields[str(step)].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)


def _read(source: str | Path) -> bytes:
    if source in built_in_names():
        return (_BUILT_IN / f"{source}.toml").read_bytes()
    try:
        with Path(source).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        hint = suggest(str(source), built_in_names())
        raise ScenarioError(f"{source} is not a file or a built-in scenario; {hint}") from None
    except OSError as error:
        raise ScenarioError(f"cannot read {source}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ScenarioError(f"{source} is over {MAX_FILE_BYTES:,} bytes: too large for a scenario")
    return data


def _parse(source: str | Path, data: bytes) -> dict[str, Any]:
    text = re.sub("\r\n?", "\n", decode_text(data))
    try:
        content = tomllib.loads(text, parse_float=_read_float)
    except (ValueError, RecursionError) as error:
        raise ScenarioError(f"{source} is not valid TOML: {error}{_hint(text, error)}") from None
    if not content:
        raise ScenarioError(f"{source} is empty; `hordegrid init` writes a scenario to start from")
    return content


def _read_float(text: str) -> float:
    return _AsWritten(text) if POINT_OR_THOUSANDS.fullmatch(text) else float(text)


def _hint(text: str, error: Exception) -> str:
    """Suggest a fix for the common mistakes, given where the TOML parser stopped."""
    if not (place := re.search(r"at line (\d+), column (\d+)", str(error))):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    letter, code = line[column : column + 1], line.partition("#")[0]
    if letter == "\0":
        return "; save it as UTF-8"
    if not (letter.isascii() and letter.isprintable()):
        name = f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip()
        hint = "a name with it needs quotes" if letter.isalpha() else "retype it"
        return f"; there is a {name} in {line!r:.80}: {hint}"
    for pattern, hint in _COMMON_MISTAKES.items():
        if re.search(pattern, code):
            return f" in {line!r:.80}; {hint}"
    return f" in {line!r:.80}"
