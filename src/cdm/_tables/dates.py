"""Dates, as people write them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

import numpy as np
from dateutil import parser

_THREE_NUMBERS = re.compile(r"(\d{1,4})[-/. ](\d{1,2})[-/. ](\d{1,4})(?![\d/.-])")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHAPE = re.compile(
    rf"{_THREE_NUMBERS.pattern}.*|[12]\d{{3}}[01]\d[0-3]\d(t.*)?|.*\d.*{_MONTH}.*\d.*"
    rf"|.*{_MONTH}\W+\d+\D+\d.*"
)
_LONGEST = 48


class _Century(parser.parserinfo):
    """dateutil would put a year of two digits near today's, and so read it anew each year."""

    usual_year = 2000

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if year >= 100 or century_specified:
            return year
        return year + 100 * round((self.usual_year - year) / 100)


@dataclass(frozen=True)
class DateStyle:
    """What a column's dates show, and a single one may not."""

    order: str = "ymd"
    """Or "dmy" or "mdy": how most of them are written."""
    day_first: bool = False
    usual_year: int = 2000

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        found = [match.groups() for text in texts if (match := _THREE_NUMBERS.match(text))]
        year_last = [(int(a), int(b)) for a, b, _ in found if len(a) < 3]
        day_first = sum(a > 12 for a, _ in year_last) > sum(b > 12 for _, b in year_last)
        order = "ymd" if 2 * len(year_last) <= len(texts) else "dmy" if day_first else "mdy"
        years = [int(year) for text in texts for year in re.findall(r"\b[12]\d{3}\b", text)[:1]]
        return cls(order, day_first, int(round(np.median(years or [1990]), -1)))

    @cached_property
    def _parser(self) -> parser.parser:
        century = _Century()
        century.usual_year = self.usual_year
        return parser.parser(century)

    def read(self, texts: Sequence[str]) -> list[datetime | None]:
        """In UTC where there is a zone, and None for a text that is no date."""
        with warnings.catch_warnings(action="ignore", category=parser.UnknownTimezoneWarning):
            return [self._date(text) for text in texts]

    def _date(self, text: str) -> datetime | None:
        if len(text) > _LONGEST or not _SHAPE.fullmatch(text):
            return None
        try:
            if text[:4].isdigit() and (text[4] == "-" == text[7:8] or text.isdigit()):
                moment = datetime.fromisoformat(text.upper())  # a hundred times as fast
            else:
                day_first = self.day_first and not text[:4].isdigit()
                moment = self._parser.parse(text.upper(), datetime(2000, 1, 1), dayfirst=day_first)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            return None

    def spelt(self, moment: datetime) -> str:
        """In the column's own order, so that a date with a slip in it still looks like it."""
        parts = {"y": f"{moment.year:04}", "m": f"{moment.month:02}", "d": f"{moment.day:02}"}
        time = f"{moment:%H%M%S}" if moment.hour or moment.minute or moment.second else ""
        return "".join(parts[part] for part in self.order) + time
