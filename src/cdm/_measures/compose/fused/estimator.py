"""Several measures as one, with weights from held-out classes."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags

from cdm._base.held_out import CalibrateSetting, check_calibrate, offered
from cdm._base.measure import Measure, checked_measure, is_frozen, scorer_of, unfrozen
from cdm._base.parts import fitted_copy, settled
from cdm._base.ratio import RatioMeasure
from cdm._base.suspects import Suspects, find_suspects, quiet_about_suspects
from cdm._heldout.calibrator import fit_calibration
from cdm._heldout.sampler import Fold, Sampler, check_class_sizes
from cdm._measures.compose.fused.contributions import contributions_of
from cdm._measures.compose.fused.fields import Field, PartColumns, as_table, shape_of
from cdm._measures.compose.fused.fitting import fold_trials, weights_of
from cdm._measures.compose.fused.scorer import FusedScorer
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Doubles, Indices, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import count_rows, take_rows
from cdm._util.warn import warn

_MOST_FOLDS = 4


class FusedCDM(RatioMeasure[FusedScorer]):
    """A weighted sum of measures, each of the whole row or of some of its columns.

    The weights and the calibration come from held-out classes. A part whose field is missing on
    either side gives no evidence. If all parts are bilinear, so is the sum: it keeps screened
    search and `Gallery.vectors`. If all parts score sets, so does the sum.

    Parameters
    ----------
    parts : list of (name, measure) or (name, measure, columns)
        As in ``ColumnTransformer``: one name or position gives the part a 1-D column, such as
        strings or vectors, and a list, a slice or a mask gives it a table. A field is missing if
        any of its cells is. A `sklearn.frozen.FrozenEstimator` keeps its fit.
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    measures_ : dict
        The fitted parts by name, without a calibration of their own.
    weights_ : dict
        The factor on each part's score, before the calibration. None is negative.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(100), 4)
    >>> X = 2 * rng.normal(size=(100, 8))[y] + rng.normal(size=(400, 8))
    >>> parts = [("voice", cdm.GaussianCDM(), slice(5)), ("face", cdm.GaussianCDM(), slice(5, 8))]
    >>> measure = cdm.FusedCDM(parts).fit(X, y)
    >>> X[1, 5:] = np.nan
    >>> measure.contributions(X[[0]], X[[1]])["face"]
    array([[0.]])
    """

    def __init__(
        self,
        parts: Sequence[tuple[str, Measure] | tuple[str, Measure, Any]],
        *,
        calibrate: CalibrateSetting = "auto",
        verbose: bool = False,
    ) -> None:
        self.parts = parts
        self.calibrate = calibrate
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; those of a part are ``<its name>__<parameter>``."""
        params: dict[str, Any] = super().get_params(deep)
        for name, measure, *_ in self.parts if deep and _are_parts(self.parts) else ():
            params |= {f"{name}__{key}": value for key, value in measure.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of the parameters that `get_params` names."""
        nested = {key: params.pop(key) for key in list(params) if "__" in key}
        super().set_params(**params)
        if unknown := sorted(nested.keys() - self.get_params().keys()):
            raise ValueError(f"Invalid parameter {unknown[0]!r} for FusedCDM. See get_params().")
        for key, value in nested.items():
            name, own = key.split("__", 1)
            next(part[1] for part in self.parts if part[0] == name).set_params(**{own: value})
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if _are_parts(self.parts):
            tags.input_tags.sparse = all(
                get_tags(unfrozen(p[1])).input_tags.sparse for p in self.parts
            )
            tags.input_tags.allow_nan = all(len(part) == 3 for part in self.parts)
        return tags

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:
        """Fit each part, and then the weights, on rows of at least two classes.

        Parameters
        ----------
        X : array-like or frame of shape (n, n_features)
            Or whatever else the parts take, if none of them names columns.
        y : array-like of shape (n,)
        """
        calibrate = check_calibrate(self.calibrate)
        if not _are_parts(self.parts) or len({part[0] for part in self.parts}) < len(self.parts):
            raise TypeError(
                "parts must be a list of (name, measure) or (name, measure, columns), with "
                f"distinct names and no '__' in them, not {self.parts!r}."
            )
        table = as_table(X, "X") if any(len(part) == 3 for part in self.parts) else X
        selections = tuple(
            _selection(table, part[0], part[2]) if len(part) == 3 else None for part in self.parts
        )
        codes, columns = class_codes(y, count_rows(table))[1], Columns.of(self, X, shape_of(table))
        check_class_sizes(np.bincount(codes))
        given = [part[1] if is_frozen(part[1]) else _uncalibrated(part[1]) for part in self.parts]
        names, zeros = tuple(part[0] for part in self.parts), np.zeros(len(given))

        def fused(measures: list[Any], kept: Indices) -> tuple[list[Any], FusedScorer]:
            own = table if len(kept) == len(codes) else take_rows(table, kept)
            with quiet_about_suspects():
                fitted = [
                    _fitted_part(*part, own, codes[kept])
                    for part in zip(names, measures, selections, strict=True)
                ]
            scorers = tuple(map(scorer_of, fitted))
            return fitted, FusedScorer(
                scorers, names, selections, zeros + 1, zeros, columns=columns
            )

        with progress(self.verbose, "fitting", None, "step") as advance:
            fitted, whole = fused(given, everything := np.arange(len(codes)))
            rows = whole.check(X, "X")
            suspects = _suspects(whole, rows, codes).report() if calibrate else Suspects(codes)
            if len(kept := suspects.kept) < len(everything):
                fitted, whole = fused(given, kept)
            folds = [
                replace(fold, rows=kept[fold.rows])
                for fold in Sampler(codes[kept], whole.keys(rows)[kept]).folds()[:_MOST_FOLDS]
            ]
            stand_ins = []
            for fold in folds:
                again = [own if is_frozen(own) else settled(own) for own in fitted]
                stand_ins.append(fused(again, kept[~np.isin(codes[kept], fold.classes)])[1])
                advance(1)
            if not folds:
                warn(
                    "y has too few classes to hold some out, so the weights and the calibration "
                    "come from the classes that the parts have seen. Add classes."
                )
                folds, stand_ins = Sampler(codes, whole.keys(rows)).samples(), [whole]
            scorer = _weighted(whole, stand_ins, folds, rows, calibrate, int(codes.max()) + 1)
        self._adopt(scorer.laid_out(rows), codes=codes[kept])
        self.measures_ = dict(zip(names, map(unfrozen, fitted), strict=True))
        self.weights_ = dict(zip(names, scorer.weights.tolist(), strict=True))
        self.suspects_ = suspects.rows
        return self

    def contributions(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None
    ) -> dict[str, Doubles]:
        """Each part's share of the scores, by name: why two rows match, or do not.

        Arguments and shapes are those of `similarity`, and the terms add up to it. They are in
        nats, and a missing field has 0. The last term, "overall", is what the calibration adds.
        """
        return contributions_of(self._fitted_scorer(), X, Y, pairs)


def _are_parts(parts: Any) -> bool:
    return bool(isinstance(parts, list | tuple) and parts) and all(
        isinstance(part, list | tuple)
        and len(part) in (2, 3)
        and isinstance(part[0], str)
        and "__" not in part[0]
        and isinstance(unfrozen(part[1]), Measure)
        for part in parts
    )


def _selection(table: Rows, name: str, columns: Any) -> PartColumns:
    names = list(getattr(table, "column_names", None) or getattr(table, "columns", ()))

    def position(column: Any) -> int:
        if isinstance(column, str) and column in names:
            return names.index(column)
        if isinstance(column, int | np.integer) and -table.shape[1] <= column < table.shape[1]:
            return int(column % table.shape[1])
        raise ValueError(
            f"The part {name!r} asks for the column {column!r}, which X does not have."
        )

    if isinstance(columns, slice):
        start, stop = (
            position(end) + i if isinstance(end, str) else end
            for i, end in enumerate([columns.start, columns.stop])
        )
        columns = range(table.shape[1])[start : stop : columns.step]
    if isinstance(columns, str) or not np.iterable(columns):
        return position(columns)
    listed = np.flatnonzero(mask) if (mask := np.asarray(columns)).dtype.kind == "b" else columns
    return tuple(map(position, listed))


def _uncalibrated(measure: Measure) -> Any:
    """The fusion's own calibration takes the place of the parts'."""
    switches = [
        key for key in checked_measure(measure).get_params() if key.split("__")[-1] == "calibrate"
    ]
    return copy.deepcopy(measure).set_params(**dict.fromkeys(switches, False))


def _fitted_part(
    name: str, measure: Any, selection: PartColumns, table: Rows, codes: Indices
) -> Any:
    field = Field.of(table, selection)
    try:
        return fitted_copy(
            measure, field.rows, codes if field.places is None else codes[field.places >= 0], name
        )
    except (ValueError, TypeError) as error:
        if selection is None:
            raise
        raise type(error)(
            f"The part {name!r} could not be fitted on its columns: {error}"
        ) from error


def _suspects(whole: FusedScorer, rows: Rows, codes: Indices) -> Suspects:
    """By the whole rows if they are numbers; otherwise by the parts, each in its own deviations."""
    first = rows.fields[0].rows
    if whole.selections[0] is None and isinstance(first, np.ndarray) and first.ndim == 2:
        return find_suspects(first, codes)
    sample = Sampler(codes, whole.keys(rows)).samples()[0]
    weights, offsets = weights_of(
        *fold_trials(whole, rows[sample.rows], sample.codes), len(sample.classes)
    )
    return find_suspects(rows, codes, replace(whole, weights=weights, offsets=offsets))


def _weighted(
    whole: FusedScorer,
    stand_ins: list[FusedScorer],
    folds: list[Fold],
    rows: Rows,
    calibrate: CalibrateSetting,
    n_classes: int,
) -> FusedScorer:
    both = list(zip(stand_ins, folds, strict=False))
    scores, same = map(
        np.concatenate,
        zip(*(fold_trials(own, rows[fold.rows], fold.codes) for own, fold in both), strict=True),
    )
    weights, offsets = weights_of(scores, same, sum(len(fold.classes) for fold in folds))
    whole = replace(whole, weights=weights, offsets=offsets)
    if not calibrate:
        return whole
    held_out = (
        offered(
            replace(own, weights=weights, offsets=offsets).laid_out(rows),
            rows[fold.rows],
            fold.codes,
        )
        for own, fold in both
    )
    curve_for = None if calibrate == "affine" else n_classes
    return whole.calibrated(
        fit_calibration(held_out, sets=whole.pooling is not None, curve_for=curve_for)
    )
