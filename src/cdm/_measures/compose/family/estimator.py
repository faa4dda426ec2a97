"""A prior whose parameter selects among families (Minka, section 3)."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from cdm._base.evidence import EvidenceMeasure, LearntEvidence
from cdm._base.held_out import CalibrateSetting, calibration_by_folds, check_calibrate
from cdm._base.measure import Measure, is_frozen, scorer_of, scoring_copy, unfrozen
from cdm._base.parts import fitted_copy, settled
from cdm._base.scorer import EvidenceScorer
from cdm._base.suspects import Suspects, find_suspects, quiet_about_suspects
from cdm._heldout.sampler import check_class_sizes
from cdm._measures.compose.family.proportions import fit_proportions
from cdm._measures.compose.family.scorer import FamilyScorer
from cdm._measures.compression.estimator import CompressionCDM
from cdm._measures.conjugate.bernoulli.estimator import BernoulliCDM
from cdm._measures.conjugate.multinomial.estimator import MultinomialCDM
from cdm._measures.conjugate.normal_gamma.estimator import NormalGammaCDM
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.mixture.estimator import MixtureCDM
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import FLOAT64, Doubles, Indices, Labels, Mask, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import is_auto, take_rows

_EVIDENCE_IS_OF = {
    GaussianCDM: "real vectors",
    MixtureCDM: "real vectors",
    NormalGammaCDM: "real vectors",
    MultinomialCDM: "sequences of words",
    BernoulliCDM: "binary vectors",
    CompressionCDM: "bytes",
}


class FamilyCDM(LearntEvidence[FamilyScorer]):
    """Compare items when each class comes from one of several families, and nobody says which.

    The evidence of a set is the weighted sum of its evidence under each family. **Those must be
    probabilities or densities of the same thing**: the same columns in the same units, with no
    constant left out. Otherwise one family wins for no good reason. A mismatch between the
    library's own families is an error; one in your own cannot be detected.

    Parameters
    ----------
    measures : list of evidence measures
        Each is cloned and fitted on all the classes, unless it is wrapped in
        ``sklearn.frozen.FrozenEstimator``. Their calibration is not used, and
        ``length_norm="auto"`` becomes False, since normalised rows are other rows.
    calibrate : "auto", "curve", "affine" or bool
        Make the scores log ratios that hold on new classes, by a curve that is fitted on held-out
        ones. "affine" fits only a scale and an offset. With too few classes to hold some out,
        "auto" warns and stays cautious, and "curve" and True are errors.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    measures_ : list
        The fitted families, uncalibrated.
    weights_ : ndarray of shape (len(measures),)
        The share of classes from each. They maximise the evidence of the training classes and of
        one imagined class from each family, so none is zero.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> spreads, y = rng.gamma(2, size=(60, 4)) ** -0.5, np.repeat(np.arange(60), 8)
    >>> X = spreads[y] * (3 * rng.normal(size=(60, 4))[y] + rng.normal(size=(480, 4)))
    >>> measure = cdm.FamilyCDM([cdm.GaussianCDM(), cdm.NormalGammaCDM()]).fit(X, y)
    >>> int(measure.weights_.argmax())  # these classes differ in spread
    1
    """

    measures_: list[EvidenceMeasure]
    weights_: Doubles

    def __init__(
        self,
        measures: Sequence[Measure],
        *,
        calibrate: CalibrateSetting = "auto",
        verbose: bool = False,
    ) -> None:
        self.measures = measures
        self.calibrate = calibrate
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; those of the first family are ``measures__0__<name>``, and so on."""
        params: dict[str, Any] = super().get_params(deep)
        if deep and _is_list_of_families(self.measures):
            for position, part in enumerate(self.measures):
                own = part.get_params().items()
                params |= {f"measures__{position}__{name}": value for name, value in own}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of the parameters that `get_params` names."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("measures__")}
        super().set_params(**params)
        if unknown := sorted(nested.keys() - self.get_params().keys()):
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for FamilyCDM. Name a family by its position, "
                "as in 'measures__0__shrinkage'; get_params() lists them all."
            )
        for key, value in nested.items():
            _, position, name = key.split("__", 2)
            self.measures[int(position)].set_params(**{name: value})
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if _is_list_of_families(self.measures):
            inputs = [get_tags(unfrozen(part)).input_tags for part in self.measures]
            tags.input_tags.sparse = all(part.sparse for part in inputs)
            tags.input_tags.positive_only = any(part.positive_only for part in inputs)
        return tags

    @on_labelled_rows
    def fit(self, X: Rows, y: Labels) -> Self:  # type: ignore[override]
        """Fit each family, and then their weights, on rows of at least two classes.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            Or whatever else all the families take.
        y : array-like of shape (n,)
            Class labels of any type.
        """
        calibrate = check_calibrate(self.calibrate)
        if not _is_list_of_families(self.measures):
            raise TypeError(
                "measures must be a list of one or more evidence measures, such as "
                f"[cdm.GaussianCDM(), cdm.NormalGammaCDM()], not {self.measures!r}."
            )
        _check_same_subject(self.measures)
        with progress(self.verbose, "fitting", None, "step") as advance:
            with quiet_about_suspects():
                parts = [_as_part(fitted_copy(_plain(given), X, y)) for given in self.measures]
            advance(len(parts))
            rows = [scorer_of(part).check(X, "X") for part in parts][0]  # noqa: RUF015
            codes, columns = class_codes(y, rows.shape[0])[1], Columns.of(self, X, rows.shape)
            check_class_sizes(np.bincount(codes))
            whole, suspects = _weighted(parts, rows, codes, columns), Suspects(codes)
            if calibrate and len((suspects := find_suspects(rows, codes, whole).report()).rows):
                rows, codes = suspects.without(rows)
                cleaned = take_rows(X, suspects.kept), codes
                parts = [_as_part(fitted_copy(_plain(given), *cleaned)) for given in self.measures]
                whole = _weighted(parts, rows, codes, columns)

            def refit(kept: Mask) -> FamilyScorer:
                """The same families learnt from other classes, with the settings already chosen."""
                chosen = np.flatnonzero(kept[codes])
                own = rows[chosen], (np.cumsum(kept) - 1)[codes[chosen]]
                refitted = [
                    part if is_frozen(given) else _as_part(settled(part).fit(*own))
                    for given, part in zip(self.measures, parts, strict=True)
                ]
                return _weighted(refitted, *own, columns)

            calibration = calibration_by_folds(whole, rows, codes, refit, calibrate, advance)
        self._adopt(whole.calibrated(calibration), whole.parts[0].usual and rows, codes)
        # Copies, since a family that the user wrote is itself part of the scorer.
        self.measures_, self.weights_ = copy.deepcopy(parts), whole.weights.copy()
        self.suspects_ = suspects.rows
        return self


def _weighted(
    parts: list[EvidenceMeasure], rows: Rows, codes: Indices, columns: Columns
) -> FamilyScorer:
    def evidence_of_classes(part: EvidenceScorer) -> Doubles:
        items = part.encode_with_evidence(rows, FLOAT64)
        return part.log_evidence(part.pool(items, codes, int(codes.max()) + 1, FLOAT64))

    scorers = tuple(part._fitted_scorer() for part in parts)
    evidence = np.column_stack([evidence_of_classes(scorer) for scorer in scorers])
    return FamilyScorer(scorers, fit_proportions(evidence), columns=columns)


def _is_list_of_families(measures: Any) -> bool:
    if not isinstance(measures, list | tuple) or not measures:
        return False
    return all(isinstance(unfrozen(part), EvidenceMeasure) for part in measures)


def _families(measures: Sequence[Any]) -> Iterator[EvidenceMeasure]:
    """Those listed, with the members of any `FamilyCDM` among them in its place."""
    for part in map(unfrozen, measures):
        if isinstance(part, FamilyCDM) and _is_list_of_families(part.measures):
            yield from _families(part.measures)
        else:
            yield part


def _check_same_subject(measures: Sequence[Any]) -> None:
    subjects = {
        subject: type(part).__name__
        for part in _families(measures)
        for family, subject in _EVIDENCE_IS_OF.items()
        if isinstance(part, family)
    }
    if len(subjects) > 1:
        found = " and ".join(f"{name} describes {subject}" for subject, name in subjects.items())
        raise ValueError(
            f"measures must give evidence of the same thing, but {found}. Use one kind."
        )


def _plain(measure: Any) -> Any:
    """The measure, set to give its model's own evidence unless it is frozen."""
    if isinstance(measure, FrozenEstimator):
        return measure
    settings = measure.get_params(deep=False)
    off = {"calibrate"} & settings.keys()
    if is_auto(settings.get("length_norm")):
        off.add("length_norm")
    return copy.copy(measure).set_params(**dict.fromkeys(off, False))


def _as_part(fitted: Any) -> EvidenceMeasure:
    """An uncalibrated copy, whose scores are ratios of densities of the rows as given."""
    part: EvidenceMeasure = scoring_copy(unfrozen(fitted))
    if getattr(part, "length_norm_", False) or not getattr(part, "marginal", True):
        raise ValueError(
            f"measures holds a {type(part).__name__} that normalises lengths or drops the "
            "marginal, so it does not give evidence of the rows themselves. Fit it with "
            "length_norm=False and marginal=True."
        )
    part._use_record(part._fitted_scorer().calibrated(None))
    return part
