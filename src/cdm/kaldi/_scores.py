"""Score files: a line of `enrol test score` for each trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from cdm._util.atomic import atomic_write
from cdm._util.types import Array, Doubles, Indices, Mask
from cdm.kaldi._columns import ColumnBuilder, WordColumn
from cdm.kaldi._decimal import WIDTH, format_numbers
from cdm.kaldi._files import FilePath, file_name, quote
from cdm.kaldi._keys import decode_keys, encode_keys
from cdm.kaldi._labels import read_labels
from cdm.kaldi._layouts import layout_of_scores, open_list
from cdm.kaldi._trials import Trials, check_trials, find_pairs
from cdm.kaldi._words import Block, is_number, to_numbers

# Lines are assembled this many bytes at a time, to stay in the cache.
BLOCK_BYTES = 1 << 19
_LAYOUTS = "'enrol test score' or 'enrol test score label'"


@dataclass(frozen=True, eq=False)
class Scores:
    """Scored trials, as `read_scores` returns them. ``len()`` counts them.

    Attributes
    ----------
    enrol_keys, test_keys : tuple of str
        The distinct keys that `pairs` refers to.
    pairs : int64 ndarray of shape (n_trials, 2)
        Positions in `enrol_keys` and `test_keys`.
    scores : float64 ndarray of shape (n_trials,)
        The score of each pair.
    same : bool ndarray of shape (n_trials,), or None
        True for a target trial. None if there are no labels.

    Examples
    --------
    >>> import numpy as np
    >>> from cdm import kaldi
    >>> len(kaldi.Scores(("ann",), ("clip1",), np.array([[0, 0]]), np.array([2.5])))
    1
    """

    enrol_keys: tuple[str, ...] = field(repr=False)
    test_keys: tuple[str, ...] = field(repr=False)
    pairs: Indices
    scores: Doubles
    same: Mask | None = None

    def __len__(self) -> int:
        return len(self.pairs)


def write_scores(path: FilePath, trials: Trials, scores: ArrayLike) -> None:
    """Write ``enrol test score`` lines with seven significant digits, as Kaldi does.

    Parameters
    ----------
    path : str or path-like
        The score file.
    trials : Trials
        From `read_trials`. Lines follow its order and use its keys.
    scores : array-like of shape (len(trials),)
        Infinities are allowed, NaN is not.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> from cdm import kaldi
    >>> trials = kaldi.Trials(("ann",), ("clip1", "clip2"), np.array([[0, 0], [0, 1]]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "scores")
    ...     kaldi.write_scores(path, trials, [12.5, -1 / 3])
    ...     print(path.read_text(), end="")
    ann clip1 12.5
    ann clip2 -0.3333333
    """
    name = file_name(path)
    trials = check_trials(trials)
    values = _check_scores(scores, len(trials))
    enrol, test = _padded(trials.enrol_keys), _padded(trials.test_keys)
    step = max(1, BLOCK_BYTES // (enrol.shape[1] + test.shape[1] + WIDTH))
    with atomic_write(name) as file:
        for start in range(0, len(values), step):
            pairs = trials.pairs[start : start + step]
            fields = [
                enrol.take(pairs[:, 0], axis=0),
                test.take(pairs[:, 1], axis=0),
                format_numbers(values[start : start + step]),
                np.full((len(pairs), 1), ord("\n"), np.uint8),
            ]
            file.write(np.hstack(fields).tobytes().translate(None, b"\0"))


def read_scores(
    path: FilePath, trials: Trials | None = None, *, columns: Sequence[str | None] | None = None
) -> Scores:
    r"""Read a score file of Kaldi, WeSpeaker, SpeechBrain, VoxSRC or NIST.

    Lines are ``enrol test score``, perhaps with a label and further columns; or
    ``enrol test label score``; or ``score enrol test``; or they follow a header that names them.

    Parameters
    ----------
    path : str or path-like
        The score file. A NaN score is an error.
    trials : Trials, optional
        Return the scores of these trials, in their order and with their labels. They are matched
        by key, so a line that a scorer dropped is an error and cannot shift the labels.
    columns : sequence of str or None, optional
        For any other layout, the role of each column: "enrol", "test", "side", "score", "label",
        or None to ignore it. A header is then skipped.

    Returns
    -------
    Scores
        Without `trials`, in the file's order, with the keys in order of first appearance.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "scores")
    ...     _ = path.write_text("ann clip1 12.5 target\nann clip2 -3 nontarget\n")
    ...     result = kaldi.read_scores(path)
    >>> result.scores.tolist(), result.same.tolist()
    ([12.5, -3.0], [True, False])
    """
    name = file_name(path)
    trials = None if trials is None else check_trials(trials)
    layout, blocks = open_list(name, columns, ["enrol", "test", "score"], _LAYOUTS, ())
    first = next(blocks)
    layout = layout or layout_of_scores(first, name)
    builders = {
        role: ColumnBuilder(i) for i, role in enumerate(layout) if role not in (None, "score")
    }
    numbers, lines = [], []
    for block in chain([first], blocks):
        for builder in builders.values():
            builder.add(block)
        numbers.append(_parse_scores(block, list(layout).index("score"), name))
        lines.append(block.lines)
    sides, scores = [builders["enrol"].finish(), builders["test"].finish()], np.concatenate(numbers)
    if "side" in builders:
        sides[1] = sides[1].with_sides(builders["side"].finish())
    same = None
    if "label" in builders:
        same = read_labels(builders["label"].finish(), np.concatenate(lines), name)

    if trials is None:
        enrol_keys, test_keys = (tuple(decode_keys(side.words, name)) for side in sides)
        pairs = np.column_stack([side.codes for side in sides])
        return Scores(enrol_keys, test_keys, pairs, scores, same)
    rows = _match(trials, sides, scores, name)
    same = same[rows] if trials.same is None and same is not None else trials.same
    return Scores(trials.enrol_keys, trials.test_keys, trials.pairs, scores[rows], same)


def _padded(keys: tuple[str, ...]) -> Array:
    """One row of bytes a key: the key, zeros, and a space."""
    table = np.array(encode_keys(keys), np.bytes_)
    characters = table.view(np.uint8).reshape(len(table), table.itemsize)
    return np.pad(characters, [(0, 0), (0, 1)], constant_values=ord(" "))


def _check_scores(scores: ArrayLike, n_trials: int) -> Doubles:
    values = np.asarray(scores)
    if values.dtype.kind not in "iuf":
        raise TypeError(f"scores must hold real numbers, got dtype {values.dtype}.")
    if values.shape != (n_trials,):
        raise ValueError(
            f"scores has shape {values.shape} for {n_trials} trials. "
            "Score them with pairs=trials.pairs."
        )
    if (missing := np.isnan(values)).any():
        raise ValueError(f"scores[{missing.argmax()}] is NaN. Check that trial's vectors.")
    return values.astype(np.float64, copy=False)


def _parse_scores(block: Block, column: int, name: str) -> Doubles:
    words = block.words[column :: int(block.widths[0])]
    scores = to_numbers(words)
    if scores is not None and not np.isnan(scores).any():
        return scores
    row = next(i for i, word in enumerate(words) if not is_number(word) or np.isnan(float(word)))
    raise ValueError(
        f"{name}, line {block.lines[row]}: the score {quote(words[row])} is not a number. "
        f"Each line must be {_LAYOUTS}, with a decimal point; or name the columns with columns=."
    )


def _match(trials: Trials, columns: list[WordColumn], scores: Doubles, name: str) -> Indices:
    """For each trial, the row of the score file with its keys."""

    def describe(pair: Indices) -> str:
        return f"'{trials.enrol_keys[pair[0]]} {trials.test_keys[pair[1]]}'"

    pairs = find_pairs(columns, trials.enrol_keys, trials.test_keys)
    strides = np.array([len(trials.test_keys), 1])
    scored = np.where((pairs >= 0).all(axis=1), pairs @ strides, -1)
    wanted = trials.pairs @ strides
    distinct, first, inverse = np.unique(scored, return_index=True, return_inverse=True)
    if (conflicts := (scores != scores[first[inverse]]) & (scored >= 0)).any():
        raise ValueError(
            f"{name} has different scores for {describe(pairs[conflicts.argmax()])}. Keep one."
        )
    rows: Indices = first.take(np.searchsorted(distinct, wanted), mode="clip")
    if (missing := scored[rows] != wanted).any():
        raise ValueError(
            f"{name} has no score for {missing.sum()} of {len(trials)} trials, the first being "
            f"{describe(trials.pairs[missing.argmax()])}. Score them, or take them off the list."
        )
    return rows
