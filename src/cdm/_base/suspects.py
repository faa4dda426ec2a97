"""Training rows that a fit leaves out: those with a wild cell, and those with a wrong label."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cdm._base.scorer import Scorer
from cdm._heldout.sampler import Sampler, row_keys
from cdm._heldout.whitened import whitened_comparer
from cdm._heldout.wild_cells import column_extremes, wild_rows
from cdm._heldout.wrong_labels import Comparer, sample_of, wrongly_labelled
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Array, Floats, Indices, Rows
from cdm._util.warn import warn


def _none() -> Indices:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Suspects:
    codes: Indices
    """The class of every row."""
    wild: Indices = field(default_factory=_none)
    wild_columns: Indices = field(default_factory=_none)
    mislabelled: Indices = field(default_factory=_none)

    @property
    def rows(self) -> Indices:
        """The most suspect first."""
        return np.concatenate([self.wild, self.mislabelled])

    @property
    def kept(self) -> Indices:
        """The others; or all, if too little would be left to learn from."""
        everything = np.arange(len(self.codes))
        kept = np.delete(everything, self.rows)
        sizes = np.bincount(self.codes[kept], minlength=1)
        enough = 3 * len(kept) > len(everything) and np.count_nonzero(sizes) > 1 < sizes.max()
        return kept if enough else everything

    def without(self, rows: Rows) -> tuple[Rows, Indices]:
        """The kept rows, uncopied if that is all, and their classes numbered without gaps."""
        if not len(self.rows):
            return rows, self.codes
        kept = self.kept
        return rows[kept], np.unique(self.codes[kept], return_inverse=True)[1]

    def report(self, where: str = "suspects_ lists them", numbered: bool = True) -> "Suspects":
        causes = []
        if len(self.wild):
            row = f"row {self.wild[0]}, " if numbered else ""
            causes.append(
                f"{len(self.wild):,} with a value far beyond the rest of its column, "
                f"as at {row}column {self.wild_columns[0]}"
            )
        if len(self.mislabelled):
            row = f", as row {self.mislabelled[0]}" if numbered else ""
            causes.append(f"{len(self.mislabelled):,} unlike the rest of their class{row}")
        if causes:
            left_out = len(self.kept) < len(self.codes)
            fate = "They were left out" if left_out else "They are too many to leave out"
            warn(
                f"Some of the {len(self.codes):,} rows are suspect: {'; '.join(causes)}. {fate}, "
                f"and {where}. Check them for wrong labels and for codes that stand for missing "
                "values."
            )
        return self


@contextmanager
def quiet_about_suspects() -> Iterator[None]:
    """For fitting the parts of a measure that looks for suspects itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some of the .* rows are suspect")
        yield


def find_suspects(
    rows: Rows,
    codes: Indices,
    scorer: Scorer | None = None,
    *,
    labels: bool = True,
) -> Suspects:
    """Among checked rows. With ``labels=False``, only wild cells are looked for.

    Labels are judged by ``scorer``. Dense rows need none.
    """
    if len(codes) < 2 or not rows.shape[-1]:
        return Suspects(codes)
    dense = isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf"
    sampler = (
        sampler_of(rows, codes) if dense or scorer is None else Sampler(codes, scorer.keys(rows))
    )
    with np.errstate(all="ignore"):  # The fit itself reports values that are too extreme for it.
        wild, columns = wild_rows(rows, codes, sample_of(sampler)) if dense else (_none(), _none())
        if not labels or 2 * len(wild) > len(codes):
            return Suspects(codes, wild, columns)

        def learn(trusted: Indices) -> Comparer:
            if scorer is None:
                return whitened_comparer(rows, codes, trusted)
            return partial(_listed, scorer, rows)

        return Suspects(codes, wild, columns, wrongly_labelled(learn, codes, sampler, wild))


def _listed(scorer: Scorer, rows: Array, some: Indices) -> Callable[[Indices], Floats]:
    items = scorer.encode(rows[some], FLOAT64)
    return partial(scorer.scores(items, items, FLOAT64).at, advance=silent)


def sampler_of(rows: Array, codes: Indices) -> Sampler:
    """For dense rows. It ignores the order of the rows, units and constant columns."""
    lows, highs = column_extremes(rows)
    with np.errstate(all="ignore"):
        return Sampler(codes, np.nan_to_num(row_keys(rows, lows, highs - lows)))
