"""The baseline: cosine, with a calibration that makes it a log ratio."""

from typing import Literal, Self

import numpy as np
from sklearn.utils import Tags

from cdm._base.held_out import CalibrateSetting, check_calibrate
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._base.suspects import Suspects, find_suspects
from cdm._heldout.sampler import check_class_sizes
from cdm._measures.cosine.fitting import (
    calibrated_cosine,
    cosine_rows,
    dense_cosine,
    should_centre,
)
from cdm._measures.cosine.sparse_scorer import SparseCosineScorer
from cdm._measures.cosine.text_fitting import text_cosine
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_option, is_sparse


class CosineCDM(RatioMeasure[Scorer]):
    """The cosine of two rows, calibrated so that it is a log evidence ratio.

    It takes dense rows, sparse rows, or strings in any script. Strings are compared by the TF-IDF
    of their words and of their character n-grams, without case or accents; a word that is first
    seen after the fit counts as a rare one. A set of dense rows is their mean direction, and any
    other set takes its best row.

    Parameters
    ----------
    centre : "auto" or bool
        Subtract the training mean from dense rows. "auto" does so unless there are labels of fewer
        than ten classes. Sparse rows and strings are never centred.
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios, by a curve. "affine" fits only a scale and an offset.
        Without labels, the map is fitted on classes that are guessed from the rows.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    centre_ : bool
        The setting in use.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> names = ["Acme Ltd", "ACME Ltd.", "Bolt & Co", "Bolt and Co", "Crane Inc", "Crane, Inc."]
    >>> measure = cdm.CosineCDM().fit(names, [0, 0, 1, 1, 2, 2])
    >>> measure.similarity(["Zenith Foods"], ["zenith food", "Acme Foods"]).argmax()
    np.int64(0)
    """

    def __init__(
        self,
        *,
        centre: Literal["auto"] | bool = "auto",
        calibrate: CalibrateSetting = "auto",
        verbose: bool = False,
    ) -> None:
        self.centre = centre
        self.calibrate = calibrate
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Learn the mean or the rarity of tokens, and the calibration.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features), or n strings
        y : array-like of shape (n,), optional
            Class labels of any type.
        """
        centre = check_option(self.centre, "centre", ["auto", True, False])
        calibrate = check_calibrate(self.calibrate)
        rows = cosine_rows(X)
        dense = not is_sparse(rows) and rows.ndim == 2
        if centre is True and not dense:
            raise ValueError(
                "centre=True would make sparse rows or strings dense. Leave it 'auto'."
            )
        columns, codes = Columns.of(self, X, rows.shape), None
        if y is not None:
            check_class_sizes(np.bincount(codes := class_codes(y, rows.shape[0])[1]))
        centre = dense and (should_centre(codes) if centre == "auto" else centre)
        suspects = Suspects(np.arange(rows.shape[0]))
        if dense and calibrate:
            suspects = find_suspects(rows, suspects.codes if codes is None else codes).report()
            rows, cleaned = suspects.without(rows)
            codes = None if codes is None else cleaned
        with progress(self.verbose, "fitting", None, "step") as advance:
            plain: Scorer
            if dense:
                plain = dense_cosine(rows, centre, columns)
            elif is_sparse(rows):
                plain = SparseCosineScorer(columns=columns)
            else:
                plain = text_cosine(rows, codes, columns, bool(calibrate), advance)
            scorer: Scorer = plain
            if plain.calibration is None:
                scorer = calibrated_cosine(plain, rows, codes, calibrate, advance)
        self._adopt(scorer, rows, codes)
        self.centre_, self.suspects_ = bool(centre), suspects.rows
        return self
