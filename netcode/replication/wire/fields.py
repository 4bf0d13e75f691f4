"""Replicated fields, and the 32-bit words that stand for them in a record.

A record has one word for each field, then a second for each id field, then the traits word.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from hordegrid.spatial.jit import Column

Holds = Literal["int", "float", "id"]
SeenBy = Literal["all", "team", "owner", "server"]
HOLDS: tuple[Holds, ...] = get_args(Holds)
SEEN_BY: tuple[SeenBy, ...] = get_args(SeenBy)
"""From the widest audience to the narrowest."""

MAX_FIELDS = 32
"""An id field counts as two."""
MAX_WORDS = MAX_FIELDS + 1
ID_LOW_BITS = 24
"""An id's first word has these, or is -1 for no entity. Its second word has the rest."""
MAX_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Field:
    """A value that every entity has. It costs nothing on the wire while it holds its default."""

    name: str
    default: int | float = 0
    holds: Holds = "int"
    seen_by: SeenBy = "all"

    @property
    def default_word(self) -> int:
        if self.holds == "float":
            return int(np.float32(self.default).view(np.int32))
        return -1 if self.holds == "id" else int(self.default)

    def to_message(self) -> list[Any]:
        return [self.name, self.default_word, *([] if self.holds == "int" else [self.holds])]

    @classmethod
    def from_message(cls, message: Sequence[Any]) -> "Field":
        name, word, *rest = message
        if rest[:1] == ["float"]:
            return cls(str(name), float(np.int32(word).view(np.float32)), "float")
        return cls(str(name), int(word), *rest[:1])

    def checksummed_bytes(self) -> bytes:
        holds = b"" if self.holds == "int" else self.holds.encode()
        return self.name.encode() + b"\0" + struct.pack("<i", self.default_word) + holds


STANDARD_FIELDS = (Field("kind"), Field("health", 100))


def check_fields(fields: Sequence[Field]) -> None:
    names = ["id", "x", "y", *(field.name for field in fields)]
    if len(fields) + len(id_fields(fields)) > MAX_FIELDS or len(set(names)) < len(names):
        raise ValueError(
            f"give at most {MAX_FIELDS} fields (an id field counts as two), each name once: {names}"
        )
    for field in fields:
        if field.holds not in HOLDS:
            raise ValueError(f"holds must be one of {HOLDS}, not {field.holds!r}")
        if field.seen_by not in SEEN_BY:
            raise ValueError(f"seen_by must be one of {SEEN_BY}, not {field.seen_by!r}")
        lowest, limit = (-MAX_FLOAT, MAX_FLOAT) if field.holds == "float" else (-(2**31), 2**31)
        if not (lowest <= field.default < limit and math.isfinite(field.default)):
            raise ValueError("a field's default must fit in 32 bits")


def id_fields(fields: Sequence[Field]) -> list[Field]:
    return [field for field in fields if field.holds == "id"]


def default_words(fields: Sequence[Field]) -> Column:
    """Return the default of every word of a record."""
    extra = [0] * (len(id_fields(fields)) + 1)
    return np.array([*(field.default_word for field in fields), *extra], np.int32)


def columns_of(fields: Sequence[Field], words: Column) -> dict[str, Column]:
    """Return each field's values, by name, from [word, entity]."""
    columns, second_words = {}, iter(words[len(fields) :])
    for field, first in zip(fields, words, strict=False):
        if field.holds == "id":
            columns[field.name] = next(second_words).astype(np.int64) << ID_LOW_BITS | first
        else:
            columns[field.name] = first.view(np.float32) if field.holds == "float" else first
    return columns
