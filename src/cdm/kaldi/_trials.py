"""Trial lists, resolved to rows of the enrolment and test vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from cdm._util.types import Indices, Mask
from cdm._util.warn import warn
from cdm.kaldi._columns import ColumnBuilder, WordColumn
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._keys import check_keys, encode_keys
from cdm.kaldi._labels import label_comes_first, read_labels
from cdm.kaldi._layouts import Layout, open_list, unclear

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
    columns: Sequence[str | None] | None = None,
) -> Trials:
    r"""Read a trial list in Kaldi's, VoxCeleb's or NIST's layout, and find the rows it names.

    Lines are ``enrol test``, ``enrol test label`` or ``label enrol test``, alike throughout the
    file, or follow a header such as ``modelid segmentid side targettype``. Labels are
    target/nontarget, 1/0, tgt/imp or true/false, in any letter case. A name that is not a key is
    also tried with or without an audio extension, and with hyphens for slashes. Side a of the test
    recording ``call`` has the key ``call_a``, ``call-A`` or the like. It may be just ``call`` if
    the list never asks for side b.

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
        Leaving out most of the trials gives a warning, and all of them an error.
    columns : sequence of str or None, optional
        For any other layout, the role of each column: "enrol", "test", "side", "label", or None
        to ignore it. A header is then skipped.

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
    sides, same, lines = _read_columns(name, columns, {*encode_keys(enrol_names + test_names)})
    pairs = find_pairs(sides, enrol_names, test_names)
    if pairs.min() >= 0:
        return Trials(enrol_names, test_names, pairs, same)
    known = pairs.min(axis=1) >= 0
    row = int(known.argmin())
    side = int(pairs[row].argmin())
    given = (enrol_names, test_names)[side]
    example = f", such as {given[0]!r}" if given else ""
    problem = (
        f"{name}, line {lines[row]}: {sides[side].quote_word(row)} is not among the "
        f"{('enrolment', 'test')[side]} keys{example}. "
        f"Unknown keys affect {(~known).sum()} of {len(known)} trials."
    )
    remedy = "Check that the list and the vectors belong together."
    if find_pairs(sides, test_names, enrol_names).min() >= 0:
        remedy = "The test key comes first in this list: swap enrol_keys and test_keys."
    elif known.any() and not skip_unknown:
        remedy = "Add their vectors, or pass skip_unknown=True."
    if not (skip_unknown and known.any()):
        raise ValueError(f"{problem} {remedy}")
    if known.mean() < 0.5:
        warn(f"{problem} {remedy}")
    same = None if same is None else same[known]
    return Trials(enrol_names, test_names, pairs[known], same, lines[~known])


def find_pairs(
    columns: Sequence[WordColumn], enrol_keys: Sequence[str], test_keys: Sequence[str]
) -> Indices:
    """The rows that two columns of keys name, (lines, 2), with -1 for an unknown key."""
    enrol, test = columns
    return np.column_stack([enrol.rows_among(enrol_keys), test.rows_among(test_keys)])


def _read_columns(
    name: str, columns: Layout | None, keys: set[bytes]
) -> tuple[list[WordColumn], Mask | None, Indices]:
    """The two columns of keys, the labels, and the number of each line."""
    layout, blocks = open_list(name, columns, ["enrol", "test"], _LAYOUTS, keys)
    first, numbers = next(blocks), []
    if not layout and first.widths[0] > 3:
        raise unclear(name, first)
    wanted = [i for i in range(first.widths[0]) if not layout or layout[i]]
    builders = [ColumnBuilder(column) for column in wanted]
    for block in chain([first], blocks):
        for builder in builders:
            builder.add(block)
        numbers.append(block.lines)
    found, lines = [builder.finish() for builder in builders], np.concatenate(numbers)
    if not layout:
        label_first = len(found) == 3 and label_comes_first(found[0], found[2], name)
        layout = ("label", "enrol", "test") if label_first else ("enrol", "test", "label")
    by_role = dict(zip(filter(None, layout), found, strict=False))
    same = read_labels(by_role["label"], lines, name) if "label" in by_role else None
    if "side" in by_role:
        by_role["test"] = by_role["test"].with_sides(by_role["side"])
    return [by_role["enrol"], by_role["test"]], same, lines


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
