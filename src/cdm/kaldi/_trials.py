"""Trial lists, resolved to rows of the enrolment and test vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat

import numpy as np

from cdm._util.types import Indices, Mask
from cdm.kaldi._columns import Column, ColumnBuilder
from cdm.kaldi._files import FilePath, file_name, read_file
from cdm.kaldi._keys import check_keys, encode_keys
from cdm.kaldi._labels import label_comes_first, read_labels
from cdm.kaldi._words import split_table

_LAYOUTS = "'enrol test', 'enrol test label' or 'label enrol test'"


@dataclass(frozen=True, eq=False)
class Trials:
    """The comparisons to make, as `read_trials` returns them. ``len()`` counts them.

    Attributes
    ----------
    enrol_keys, test_keys : tuple of str
        The keys of the rows that `pairs` refers to.
    pairs : int64 ndarray of shape (n_trials, 2)
        An enrolment row and a test row for each trial: the `pairs` argument of a measure.
    same : bool ndarray of shape (n_trials,), or None
        True for a target trial. None if the list has no labels.
    skipped_lines : int64 ndarray of shape (n_skipped,)
        The numbers, from 1, of the lines left out for an unknown key.

    Examples
    --------
    >>> import numpy as np
    >>> from cdm import kaldi
    >>> len(kaldi.Trials(("ann",), ("clip1", "clip2"), np.array([[0, 0], [0, 1]])))
    2
    """

    enrol_keys: tuple[str, ...] = field(repr=False)
    test_keys: tuple[str, ...] = field(repr=False)
    pairs: Indices
    same: Mask | None = None
    skipped_lines: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.pairs)


def read_trials(
    path: FilePath,
    enrol_keys: Iterable[str | int],
    test_keys: Iterable[str | int] | None = None,
    *,
    skip_unknown: bool = False,
) -> Trials:
    r"""Read a trial list in Kaldi's or VoxCeleb's layout, and find the rows it names.

    Lines are ``enrol test``, ``enrol test label`` or ``label enrol test``, alike throughout the
    file. Labels are target/nontarget, 1/0, tgt/imp or true/false, in any letter case. A name such
    as ``id1/video/001.wav`` that is not a key is also tried as Kaldi's ``id1-video-001``.

    Parameters
    ----------
    path : str or path-like
        The list.
    enrol_keys : sequence of str or int
        The key of each enrolment row, from `read_vectors` or a gallery's labels.
    test_keys : sequence of str or int, optional
        The key of each test row. By default the same as `enrol_keys`.
    skip_unknown : bool, default=False
        Leave out a trial that names an unknown key, and its label, instead of raising.

    Returns
    -------
    Trials
        In the file's order.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trials")
    ...     _ = path.write_text("ann clip2 target\nbob clip2 nontarget\n")
    ...     trials = kaldi.read_trials(path, ["ann", "bob"], ["clip1", "clip2"])
    >>> trials.pairs.tolist(), trials.same.tolist()
    ([[0, 1], [1, 1]], [True, False])
    """
    name = file_name(path)
    enrol_names = check_keys(enrol_keys, "enrol_keys")
    test_names = enrol_names if test_keys is None else check_keys(test_keys, "test_keys")
    columns, lines = _read_columns(name)
    same = None
    if len(columns) == 3:
        labels = columns.pop(0 if label_comes_first(columns[0], columns[2], name) else 2)
        same = read_labels(labels, lines, name)

    pairs = find_pairs(columns, enrol_names, test_names)
    if pairs.min() >= 0:
        return Trials(enrol_names, test_names, pairs, same)
    known = pairs.min(axis=1) >= 0
    if not skip_unknown:
        row = int(known.argmin())
        side = int(pairs[row].argmin())
        remedy = "Add their vectors, or pass skip_unknown=True."
        if find_pairs(columns, test_names, enrol_names).min() >= 0:
            remedy = "The test key comes first in this list: swap enrol_keys and test_keys."
        raise ValueError(
            f"{name}, line {lines[row]}: {columns[side].quote_word(row)} is not among the "
            f"{('enrolment', 'test')[side]} keys. Unknown keys affect {(~known).sum()} of "
            f"{len(known)} trials. {remedy}"
        )
    same = None if same is None else same[known]
    return Trials(enrol_names, test_names, pairs[known], same, lines[~known])


def find_pairs(
    columns: Sequence[Column], enrol_keys: Sequence[str], test_keys: Sequence[str]
) -> Indices:
    """The rows that two columns of keys name, (lines, 2), with -1 for an unknown key."""
    enrol, test = columns
    return np.column_stack([_find_rows(enrol, enrol_keys), _find_rows(test, test_keys)])


def _find_rows(column: Column, keys: Sequence[str]) -> Indices:
    row_of = dict(zip(encode_keys(keys), count()))
    rows = np.fromiter(map(row_of.get, column.words, repeat(-1)), np.int64, len(column.words))
    for code in np.flatnonzero(rows < 0).tolist():
        kaldi_key = column.words[code].removesuffix(b".wav").replace(b"/", b"-")
        rows[code] = row_of.get(kaldi_key, -1)
    return rows[column.codes]


def _read_columns(name: str) -> tuple[list[Column], Indices]:
    builders: list[ColumnBuilder] = []
    lines = []
    for block in split_table(read_file(name), name, [2, 3], _LAYOUTS):
        builders = builders or [ColumnBuilder(column) for column in range(block.widths[0])]
        for builder in builders:
            builder.add(block)
        lines.append(block.lines)
    return [builder.finish() for builder in builders], np.concatenate(lines)


def check_trials(trials: Trials) -> Trials:
    """A `Trials` that a user may have built or altered, with sound keys and pairs."""
    if not isinstance(trials, Trials):
        raise TypeError(f"trials must be what read_trials returns, got {type(trials).__name__}.")
    enrol_keys = check_keys(trials.enrol_keys, "trials.enrol_keys")
    test_keys = check_keys(trials.test_keys, "trials.test_keys")
    pairs = np.asarray(trials.pairs)
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,):
        raise ValueError(
            f"trials.pairs must be integers of shape (n_trials, 2), got {pairs.dtype} of shape "
            f"{pairs.shape}."
        )
    for rows, keys in zip(pairs.T, (enrol_keys, test_keys), strict=True):
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(keys):
            raise ValueError(
                f"trials.pairs has rows from {rows.min()} to {rows.max()} for {len(keys)} keys. "
                "Each must be the position of a key."
            )
    return Trials(enrol_keys, test_keys, pairs.astype(np.int64, copy=False), trials.same)
