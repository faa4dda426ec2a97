"""The words that mark a trial as same-class or different-class."""

from collections.abc import Iterable

import numpy as np

from cdm._util.types import Array, Indices, Mask
from cdm.kaldi._columns import WordColumn
from cdm.kaldi._words import is_number

_MEANINGS = {
    **dict.fromkeys([b"1", b"1.0", b"target", b"tgt", b"true"], 1),
    **dict.fromkeys([b"0", b"0.0", b"nontarget", b"non-target", b"imp", b"false"], 0),
}


def are_labels(words: Iterable[bytes]) -> bool:
    return all(word.lower() in _MEANINGS for word in set(words))


def _meanings(column: WordColumn) -> Array:
    """For each line 1, 0, or -1 where the word is not a label."""
    meanings = [_MEANINGS.get(word.lower(), -1) for word in column.words]
    return np.array(meanings, np.int8).take(column.codes)


def read_labels(column: WordColumn, lines: Indices, name: str) -> Mask:
    meanings = _meanings(column)
    if meanings[row := int(meanings.argmin())] < 0:
        raise ValueError(
            f"{name}, line {lines[row]}: {column.quote_word(row)} is not a label. "
            "Use target and nontarget, or 1 and 0; or name the columns with columns=."
        )
    return meanings.astype(bool)


def label_comes_first(first: WordColumn, last: WordColumn, name: str) -> bool:
    """Whether a list of three columns has VoxCeleb's layout rather than Kaldi's."""
    n_first, n_last = (int((_meanings(column) >= 0).sum()) for column in (first, last))
    if n_first != n_last or n_first < len(first.codes):
        return n_first > n_last
    # Keys can be numbers, but are hardly ever called "target".
    first_is_digits, last_is_digits = (
        all(map(is_number, column.words)) for column in (first, last)
    )
    if first_is_digits == last_is_digits:
        raise ValueError(
            f"{name}: both the first and the last column could be the labels. "
            "Say which with columns=, or write them as target and nontarget."
        )
    return last_is_digits
