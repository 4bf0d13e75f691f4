"""Reading and validating a report file, so that it can safely be printed, drawn and compared."""

import json
from pathlib import Path
from typing import Annotated, Any, NoReturn, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hordegrid.report.levels import Outcome
from hordegrid.report.model import SCHEMA, Report, blank_report, overlaid
from hordegrid.server.scenario.loader import explain

MAX_FILE_BYTES = 16 << 20
_SECTIONS = ("schema", "scenario", "tick", "clients", "replication", "network")
_LARGEST = 1e30

_Amount = Annotated[float, Field(ge=0, le=_LARGEST)]
_Length = Annotated[float, Field(ge=0.001, le=_LARGEST)]
_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Series = Annotated[list[_Amount], Field(max_length=10_000)]


class ReportError(ValueError):
    """A file that is not a report that this release can read."""


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)


class _Summary(_Part):
    count: _Count
    mean: _Amount | None = None
    p50: _Amount | None
    p95: _Amount | None
    p99: _Amount | None
    p99_9: _Amount | None
    max: _Amount | None


class _Tick(_Part):
    phases: dict[str, _Summary]


class _Settings(_Part):
    netem: str
    scenario: dict[str, Any]


class _Level(_Part):
    name: str
    limit: _Amount
    unit: str
    measured: _Amount | None
    outcome: Outcome
    note: str
    is_floor: bool = False
    needed_s: _Count | None = None


class _Threshold(_Part):
    threshold: str
    measured: _Amount | bool | None
    passed: bool
    note: str = ""


class _Verdict(_Part):
    levels: list[_Level]
    thresholds: list[_Threshold]
    warnings: list[str]


class _History(_Part):
    end_s: _Series
    worst_latency_ms: _Series
    down_bytes_per_s: _Series
    up_bytes_per_s: _Series
    phases_ms: dict[str, _Series]

    @model_validator(mode="after")
    def _check(self) -> Self:
        series = [self.worst_latency_ms, self.down_bytes_per_s, self.up_bytes_per_s]
        if any(len(each) != len(self.end_s) for each in [*series, *self.phases_ms.values()]):
            raise ValueError("its lists differ in length")
        return self


class _Density(_Part):
    cell_m: _Length
    counts: list[Annotated[list[_Count], Field(min_length=1)]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(map(len, self.counts))) != 1:
            raise ValueError("its counts are not a rectangle")
        return self


class _CellSize(_Part):
    cell_m: _Length
    rebuild_ms: _Amount
    queries_ms: _Amount
    fullest: _Count
    cells_holding: Annotated[list[_Count], Field(max_length=64)]


class _Index(_Part):
    points: _Count
    queries: _Count
    radii_m: _Series
    server_cell_m: _Length
    fastest_cell_m: _Length
    sizes: Annotated[list[_CellSize], Field(min_length=1)]


class _Step(_Part):
    at_s: _Amount
    netem: str
    share: _Amount
    converged_s: _Amount | None


class _Gateway(_Part):
    address: str
    clients: _Amount | None
    cpu_ms: _Summary
    lag_ms: _Summary
    peak_rss_mb: _Amount | None
    link_down_bytes_per_s: _Amount | None
    link_up_bytes_per_s: _Amount | None
    is_lost: bool


class _Report(_Part):
    """Everything except the scalar figures, which are checked against a blank report's keys."""

    scenario: str
    machine: dict[str, Any]
    settings: _Settings
    interrupted: bool
    failure: str | None
    verdict: _Verdict
    tick: _Tick
    history: _History | None = None
    density: _Density | None = None
    index: _Index | None = None
    timeline: list[_Step] | None = None
    gateways: list[_Gateway] | None = None


def read_report(path: Path) -> Report:
    """Figures that are newer than the file are returned as None, like those without samples."""
    content = _parse(path)
    schema = content.get("schema") if isinstance(content, dict) else None
    if type(schema) is int and schema > SCHEMA:
        raise ReportError(
            f"{path} has schema {schema}, and this release reads up to {SCHEMA}: upgrade hordegrid"
        )
    if schema != SCHEMA or not all(name in content for name in _SECTIONS):
        raise ReportError(f"{path} is not a report from `hordegrid run` or `swarm` with --json")
    blank: Report = _without_figures(blank_report()) | {"machine": {}, "settings": {}}
    report = overlaid(blank, content)
    try:
        _check_figures(blank, report, "")
        _Report.model_validate(report)
    except ValidationError as error:
        raise ReportError(f"{path} is damaged: {explain(error, _Report)}") from None
    except ValueError as error:
        raise ReportError(f"{path} is damaged: {error}") from None
    return report


def _parse(path: Path) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is not a number")

    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ReportError(f"{path} is over {MAX_FILE_BYTES:,} bytes: too large for a report")
    try:
        return json.loads(data, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise ReportError(f"{path} is not JSON, or is damaged: {error}") from None


def _without_figures(section: Report) -> Report:
    """Turn a blank report's zeros to None, so that what a file lacks is not shown as 0."""
    return {
        name: _without_figures(value) if isinstance(value, dict) else None
        for name, value in section.items()
        if isinstance(value, dict | int | float | None)
    }


def _check_figures(blank: Report, section: Report, place: str) -> None:
    for name, expected in blank.items():
        value = section[name]
        if isinstance(expected, dict):
            if not isinstance(value, dict):
                raise ValueError(f"{place}{name} is not an object")
            _check_figures(expected, value, f"{place}{name}.")
        elif not (value is None or (isinstance(value, int | float) and 0 <= value <= _LARGEST)):
            raise ValueError(f"{place}{name} must be a number, 0 or more")
