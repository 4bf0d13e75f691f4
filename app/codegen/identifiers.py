"""Turns a game's names, which may be any text, into distinct C# identifiers."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence

_LETTERS = {"Lu", "Ll", "Lt", "Lm", "Lo"}
_WORD_CHARACTERS = {*_LETTERS, "Nd", "Mn", "Mc"}
_MAX_CHARACTERS = 100


def identifiers(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """Return PascalCase, which no keyword is in. A name that is taken gets a number, from 2."""
    stems, taken = list(map(_pascal_case, names)), set(reserved)
    chosen = []
    for stem in stems:
        numbered = (f"{stem}{n}" for n in itertools.count(2) if f"{stem}{n}" not in stems)
        chosen.append(next(each for each in itertools.chain([stem], numbered) if each not in taken))
        taken.add(chosen[-1])
    return chosen


def _pascal_case(name: str) -> str:
    characters = unicodedata.normalize("NFKC", name)
    words = "".join(c if _is_in(_WORD_CHARACTERS, c) else " " for c in characters).split()
    text = "".join(map(_capitalised, words))[:_MAX_CHARACTERS] or "Unnamed"
    return text if _is_in(_LETTERS, text[0]) else f"_{text}"


def _capitalised(word: str) -> str:
    capital = word[0].upper()
    return capital + word[1:] if all(_is_in(_LETTERS, c) for c in capital) else word


def _is_in(categories: set[str], character: str) -> bool:
    """C# reads UTF-16 units, and a compiler on an old Mono knows only an old Unicode."""
    known = {unicodedata.category(character), unicodedata.ucd_3_2_0.category(character)}
    return known <= categories and ord(character) <= 0xFFFF
