"""The server's log: named events with fields, each on one line of bounded length.

It writes to `sys.stderr`, which a server replaces with a stream that never blocks: see
host/streams.py.
"""

import contextlib
import json
import logging
import math
import reprlib
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from hordegrid.netcode.common.scripts import describe

LOG_FORMATS = ("json", "text")
MAX_FIELD_CHARS = 4000
FAILING_AFTER_S = 5.0

_log = logging.getLogger("hordegrid")
_log_format: str | None = None
_dropped_lines = 0
_unwritten_since_s = math.inf


def log_event(event: str, **fields: Any) -> None:
    _log.info(event, extra={"event": event, "fields": fields})


def log_notice(event: str, sentence: str, **fields: Any) -> None:
    """As `log_error`, for what is no fault."""
    _log.warning(sentence, extra={"event": event, "fields": fields})


def log_error(event: str, sentence: str, **fields: Any) -> None:
    """Log an event that the operator must see. Without a log format, the sentence is written."""
    _log.error(sentence, extra={"event": event, "fields": fields})


def log_format() -> str | None:
    return _log_format


def dropped_lines() -> int:
    """Return how many lines this process has dropped from its output, or failed to write."""
    return _dropped_lines


def count_dropped(lines: int) -> None:
    global _dropped_lines
    _dropped_lines += lines


def is_log_failing() -> bool:
    """Say whether the log's reader, or its disk, has accepted nothing for FAILING_AFTER_S."""
    return time.perf_counter() - _unwritten_since_s >= FAILING_AFTER_S


def note_write_began() -> None:
    global _unwritten_since_s
    _unwritten_since_s = min(_unwritten_since_s, time.perf_counter())


def note_write_succeeded() -> None:
    global _unwritten_since_s
    _unwritten_since_s = math.inf


def dropped_notice(lines: int, cause: str) -> str:
    """Return the line that marks a gap in the log."""
    if not _log_format:
        return f"hordegrid: {lines:,} lines could not be written: {cause}\n"
    fields = {"events": lines, "cause": cause}
    return _line(_log_format, datetime.now(UTC), "warning", "log_dropped", fields)


@contextlib.contextmanager
def logging_events(log_format: str | None) -> Iterator[None]:
    """Write events to standard error in one of LOG_FORMATS. With None, only problems show."""
    global _log_format
    if log_format and log_format not in LOG_FORMATS:
        raise ValueError(f"HORDEGRID_LOG is {log_format!r}; use {' or '.join(LOG_FORMATS)}")
    with contextlib.ExitStack() as undo:
        undo.callback(logging.setLogRecordFactory, logging.getLogRecordFactory())
        logging.setLogRecordFactory(_OneLineRecord)
        if log_format:
            undo.callback(_log.setLevel, _log.level)
            _log.setLevel(logging.INFO)
            _log.addHandler(handler := _EventHandler(log_format))
            undo.callback(_log.removeHandler, handler)
            # A handler on the root logger would make the game's `logging.basicConfig` do nothing.
            undo.callback(setattr, logging, "lastResort", logging.lastResort)
            logging.lastResort = _EventHandler(log_format, logging.WARNING)
        _log_format = log_format
        try:
            yield
        finally:
            _log_format = None


class _OneLineRecord(logging.LogRecord):
    """Keeps a player's text from forging a line, in the game's own handlers too."""

    def getMessage(self) -> str:  # noqa: N802
        text = _shortened(super().getMessage())
        if text.isprintable():
            return text
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class _EventHandler(logging.Handler):
    def __init__(self, log_format: str, level: int = logging.NOTSET) -> None:
        super().__init__(level)
        self._log_format = log_format

    def emit(self, record: logging.LogRecord) -> None:
        try:
            when, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
            sys.stderr.write(_line(self._log_format, when, level, *_event_of(record)))
        except Exception:  # the message's arguments are the game's, and may raise anything
            count_dropped(1)


def _event_of(record: logging.LogRecord) -> tuple[str, dict[str, Any]]:
    extra = vars(record)
    if record.name == _log.name and "event" in extra:
        return extra["event"], extra["fields"]
    text = logging.LogRecord.getMessage(record)  # unescaped, since JSON escapes it
    if record.exc_info and (error := record.exc_info[1]):
        text = f"{text}: {describe(error)}"
    return "message", {"text": text}


def _line(log_format: str, when: datetime, level: str, event: str, fields: dict[str, Any]) -> str:
    """Return one ASCII line, whatever the fields contain."""
    stamp = when.isoformat(timespec="milliseconds")
    fields = {name: _bounded(value) for name, value in fields.items()}
    if log_format == "json":
        return json.dumps({"time": stamp, "level": level, "event": event, **fields}) + "\n"
    pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
    return " ".join([stamp, level, event, *pairs]) + "\n"


def _bounded(value: Any) -> Any:
    """Return the value if it makes short JSON, and otherwise a short text that describes it."""
    if isinstance(value, str):
        return _shortened(value)
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        if len(json.dumps(value, allow_nan=False)) <= MAX_FIELD_CHARS:
            return value
    return _shortened(reprlib.repr(value))


def _shortened(text: str) -> str:
    excess = len(text) - MAX_FIELD_CHARS
    return text if excess <= 0 else f"{text[:MAX_FIELD_CHARS]}... ({excess:,} more characters)"
