"""Reading a scenario from TOML, with one clear message for whatever is wrong with it."""

import codecs
import tomllib
import typing
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from hordegrid.server.navigation.chart import with_map, world_size
from hordegrid.server.quantities import suggest
from hordegrid.server.scenario import FORMAT_VERSION, MapSettings, Scenario

MAX_FILE_BYTES = 1 << 20
_BUILT_IN = resources.files("hordegrid.server.scenarios")


class ScenarioError(ValueError):
    """A scenario that cannot be used."""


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
) -> Scenario:
    """Read a built-in scenario by name, or a TOML file. The keywords override what it says."""
    content = {"name": Path(source).stem} | _parse(source, _read(source))
    if isinstance(version := content.get("format"), int) and version > FORMAT_VERSION:
        raise ScenarioError(
            f"{source} has format {version}, and this release reads up to {FORMAT_VERSION}:"
            " upgrade hordegrid"
        )
    try:
        content = Scenario.model_validate(_sized_by_its_map(source, content)).model_dump()
        for section, key in ((content, "module"), (content["bots"], "script")):
            section[key] = section[key] and _beside(source, section[key])
        if seed is not None:
            content["seed"] = seed
        if view_radius is not None:
            content["replication"]["view_radius"] = view_radius
        scenario = Scenario.model_validate(content)
        scenario = scenario if monsters is None else scenario.with_monsters(monsters)
        return with_map(scenario, map_file, tile_size, collision)
    except ValidationError as error:
        raise ScenarioError(f"{source}: {explain(error, Scenario)}") from None


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Put the likeliest cause in one line. A misspelt key also makes one missing, so it leads."""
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


def _sized_by_its_map(source: str | Path, content: dict[str, Any]) -> dict[str, Any]:
    if "map" not in content or not isinstance(world := content.get("world", {}), dict):
        return content
    settings = _MapOnly(map=content["map"]).map
    if settings.file:
        settings = settings.model_copy(update={"file": _beside(source, settings.file)})
    return content | {"map": settings, "world": world | world_size(settings)}


def _beside(source: str | Path, name: str) -> str:
    path = Path(source).parent / name.replace("\\", "/")
    if not path.is_file():
        raise ScenarioError(f"{source} names {name!r}, but there is no file {path}")
    return str(path.resolve())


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
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ScenarioError(f"{source}: line {line} is not UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        hint = 'text such as "15%", "100k" or "90s" needs its quotes'
        raise ScenarioError(f"{source} is not valid TOML: {error}; {hint}") from None
