"""Numbers and codes, as people write them."""

import re
from collections.abc import Sequence

import numpy as np

from cdm._util.types import Doubles

# A sign of currency or of per cent may stand beside it, and thousands may be set apart.
_AMOUNT = re.compile(r"([+-]?)[$ ]*([+-]?)(\d[\d.,' ]{0,40}|[.,]\d{1,30})(e[+-]?\d{1,3})?[$% ]*")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,' ])\d{2,3})*?([.,' ])\d{3}")
_DECIMAL_COMMA = re.compile(r"[^,]*\d,(\d{1,2}|\d{4,})\D*|.*\.\d{3},\d+\D*")
_DECIMAL_POINT = re.compile(r"[^.]*\d\.(\d{1,2}|\d{4,})\D*|.*,\d{3}\.\d+\D*")
_WHOLE_AS_A_FLOAT = re.compile(r"(\d+)\.0")


def decimal_mark(texts: Sequence[str]) -> str:
    """The one that most of these use. It decides what "1,200" is."""
    commas, points = (
        sum(1 for text in texts if mark.fullmatch(text))
        for mark in (_DECIMAL_COMMA, _DECIMAL_POINT)
    )
    return "," if commas > points else "."


def as_numbers(texts: Sequence[str], mark: str) -> Doubles:
    """NaN for a text that is no number."""
    return np.array([_number(text, mark) for text in texts], np.float64)


def _number(text: str, usual_mark: str) -> float:
    if not (found := _AMOUNT.fullmatch(text)):
        return np.nan
    digits = found[3].strip()
    whole, fraction = digits, ""
    if (last := max(digits.rfind("."), digits.rfind(","))) >= 0:
        mark = digits[last]
        could_group = mark != usual_mark and _GROUPED.fullmatch(digits)
        if digits.count(mark) == 1 and not (could_group and usual_mark not in digits):
            whole, fraction = digits[:last], digits[last + 1 :]
    if not (whole.isdigit() or not whole or _GROUPED.fullmatch(whole)):
        return np.nan
    if fraction and not fraction.isdigit():
        return np.nan
    sign = "-" if "-" in found[1] + found[2] else ""
    number = float(f"{sign}0{re.sub(r'[^0-9]', '', whole)}.{fraction}{found[4] or ''}")
    return number if np.isfinite(number) else np.nan


def as_code(text: str) -> str:
    """Without the ".0" that a spreadsheet adds, or the points of a telephone number."""
    if "." not in text:
        return text
    if found := _WHOLE_AS_A_FLOAT.fullmatch(text):
        return found[1]
    return text.replace(".", " ") if re.fullmatch(r"\+?\d+(\.\d{2,}){2,}", text) else text
