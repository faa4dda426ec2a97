"""Cells as folded text, in which equal values are spelt alike however they were stored."""

import math
import unicodedata
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from anyascii import anyascii

from cdm._core.text.tokeniser import Texts
from cdm._engine.threads import threads_for
from cdm._util.types import Array

LONGEST_CELL = 2**20
# Marks of these combining classes change the letter, as Japanese voicing and Thai vowels do.
_TELLING_MARKS = {7, 8, 9, *range(84, 133)}


class _Folding(dict[int, str]):
    """For ``str.translate``. It learns each character when it first meets it."""

    def __missing__(self, point: int) -> str:
        plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(point)).casefold())
        return self.setdefault(point, "".join(map(_folded_character, plain)))


def _folded_character(character: str) -> str:
    category, combining = unicodedata.category(character), unicodedata.combining(character)
    if character.isascii():
        return character
    if (combining and combining not in _TELLING_MARKS) or category == "Cf":
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    name = unicodedata.name(character, "")
    if name.startswith(("VARIATION SELECTOR", "ARABIC TATWEEL")):
        return ""
    if category[0] == "P" or category in ("Sm", "Sk") or name.startswith(("LATIN", "MODIFIER")):
        return anyascii(character).lower()
    return " " if category[0] == "Z" or category in ("Cc", "Sc") else character


_FOLDING = _Folding()


def folded(text: str) -> str:
    """Without case, accents, vowel marks or invisible characters, and with ASCII digits."""
    return (text.lower() if text.isascii() else text.translate(_FOLDING)).strip()


def holds_lists(values: Array) -> bool:
    kinds = set(map(type, values)) if values.dtype.kind == "O" else ()
    return any(issubclass(kind, list | tuple | set | frozenset | np.ndarray) for kind in kinds)


def as_objects(values: Array) -> Array:
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    elif values.dtype.kind == "f" and values.dtype.itemsize < 8:
        values = values.astype(str).astype(np.float64)  # 0.1 in float32 still means 0.1.
    return values.astype(object, copy=False)


def as_texts(values: Array, place: str) -> list[str]:
    """``place`` names the values in an error."""
    texts = as_objects(values).tolist()
    if not set(map(type, texts)) <= {str}:
        texts = [own if type(own) is str else _spelt(own, place) for own in texts]
    if max(map(len, texts), default=0) > LONGEST_CELL:
        raise ValueError(
            f"A cell in {place} has {max(map(len, texts)):,} characters, and the limit is "
            f"{LONGEST_CELL:,}. Shorten it, or drop the column."
        )
    if not (whole := "".join(texts)).isascii():
        return list(map(folded, texts))
    return list(map(str.strip, texts if whole == whole.lower() else map(str.lower, texts)))


def _spelt(value: Any, place: str) -> str:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError(
                f"A cell in {place} holds bytes that are not UTF-8: {value[:40]!r}. Decode them."
            ) from None
    if isinstance(value, str | bool | np.bool_ | Integral):
        return str(value)
    if isinstance(value, Real | Decimal):
        if not math.isfinite(value):
            return ""
        digits = format(Decimal(str(value if isinstance(value, Decimal) else float(value))), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        members = (folded(_spelt(own, place)) for own in value if own is not None)
        return " ".join(sorted(members))
    if isinstance(value, dict):
        raise TypeError(
            f"In {place}, each cell of the argument must be a string, a number, a date, a list "
            "or missing, not a dict. Give each part of such a cell a column of its own."
        )
    return value.isoformat() if isinstance(value, date) else str(value)


def for_the_core(texts: list[str]) -> Texts:
    return Texts(texts, threads_for(4000 * len(texts)))
