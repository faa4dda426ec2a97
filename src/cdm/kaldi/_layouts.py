"""Which column of a list is which: as the caller says, as its header says, or by its words."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from cdm.kaldi._files import read_text
from cdm.kaldi._labels import are_labels
from cdm.kaldi._words import Block, is_number, split_table

# The role of each column; None for one that is ignored.
Layout: TypeAlias = Sequence[str | None]

_HEADINGS = {
    "enrol": re.compile(rb"(?:enroll?(?:ment)?|model)[-_]?(?:id|key)?", re.IGNORECASE),
    "test": re.compile(rb"(?:test|segment|evaluation-file)[-_]?(?:id|key)?", re.IGNORECASE),
    "side": re.compile(rb"side|channel", re.IGNORECASE),
    "label": re.compile(rb"label|target[-_]?type|is[-_]?target|same|key", re.IGNORECASE),
    "score": re.compile(rb"score|llr", re.IGNORECASE),
}
_QUOTED = re.compile(rb'"([^"\s]+)"')
_WHOLE_NUMBER = re.compile(rb"[-+]?\d+")


def open_list(
    name: str, columns: Layout | None, needed: Sequence[str], usual: str, keys: Container[bytes]
) -> tuple[Layout | None, Iterator[Block]]:
    """The layout if it is stated, and the lines after any header. No key is a heading."""
    if columns is not None:
        _check(columns, needed)
        usual = repr(" ".join(role or "_" for role in columns))
    widths = range(len(needed), 1000) if columns is None else [len(columns)]
    text = read_text(name)
    # R and spreadsheets put every word in quotation marks.
    text = _QUOTED.sub(rb"\1", text) if _QUOTED.match(text[:1000].lstrip()) else text
    blocks = split_table(text, name, widths, usual)
    first = next(blocks)
    top = [column[0] for column in first.columns()]
    if any(word in keys or is_number(word) or are_labels([word]) for word in top):
        return columns, chain([first], blocks)
    headed = [
        next((r for r, form in _HEADINGS.items() if form.fullmatch(word)), None) for word in top
    ]
    is_named = all(headed.count(role) == 1 for role in needed)
    if not (is_named or {"label", "score"} & set(columns or ())):
        return columns, chain([first], blocks)
    rest = first.without_first_line() if len(first.lines) > 1 else next(blocks, None)
    if rest is None:
        raise ValueError(f"{name} has a header and nothing else. Check the step that wrote it.")
    return columns or headed, chain([rest], blocks)


def _check(columns: Layout, needed: Sequence[str]) -> None:
    roles = [role for role in columns if role is not None]
    if not (set(needed) <= set(roles) <= set(_HEADINGS) and len(set(roles)) == len(roles)):
        raise ValueError(
            f"columns must list the role of each column: {', '.join(map(repr, needed))}, perhaps "
            f"'label' and 'side', each once, and None for a column to ignore. It is {columns!r}."
        )


def layout_of_scores(block: Block, name: str) -> Layout:
    """That of Kaldi, WeSpeaker, SpeechBrain or VoxSRC. Kaldi's wins if it fits."""
    columns = block.columns()
    if len(columns) == 3:
        if not _are_scores(columns[0]):
            return "enrol", "test", "score"
        if not _are_scores(columns[2]):
            return "score", "enrol", "test"
    elif are_labels(columns[2]) and (not are_labels(columns[3]) or _are_scores(columns[3])):
        if len(columns) == 4:
            label_first = all(map(is_number, columns[3])) or not is_number(columns[2][0])
            return "enrol", "test", *(("label", "score") if label_first else ("score", "label"))
    elif len(columns) == 4 and are_labels(columns[0]) and not are_labels(columns[3]):
        if _are_scores(columns[3]) and not _are_scores(columns[2]):
            return "label", "enrol", "test", "score"
    elif len(columns) == 4 or are_labels(columns[3]):
        return "enrol", "test", "score", "label"
    raise unclear(name, block)


def unclear(name: str, block: Block) -> ValueError:
    return ValueError(
        f"{name}, line {block.lines[0]}: it is not clear which column of {block.quote_line(0)} is "
        "which. Name them, as in columns=['enrol', 'test', 'side', 'label']."
    )


def _are_scores(words: list[bytes]) -> bool:
    """Whole numbers may as well be keys."""
    return all(map(is_number, words)) and not all(map(_WHOLE_NUMBER.fullmatch, words))
