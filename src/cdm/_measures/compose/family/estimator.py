"""A prior whose parameter selects among families (Minka, section 3).

With r the posterior of each family given a set, and w its prior weight, two sets score::

    log sum r(A) r(B) / w * exp(the family's own log ratio)

Items hold each family's own columns, ``log_posterior`` ``(m, n_families)`` and ``evidence``.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, logsumexp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from cdm._base.evidence import EvidenceMeasure
from cdm._base.held_out import (
    CalibrateSetting,
    check_calibrate,
    check_classes,
    held_out_calibration,
)
from cdm._base.parts import fitted_copy, unfrozen
from cdm._core.forms.logsumexp import LogSumExp
from cdm._core.forms.rescaled import Rescaled
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores, Tiled
from cdm._measures.compose.family.proportions import fit_proportions
from cdm._measures.compression.estimator import CompressionCDM
from cdm._measures.conjugate.bernoulli.estimator import BernoulliCDM
from cdm._measures.conjugate.multinomial.estimator import MultinomialCDM
from cdm._measures.conjugate.normal_gamma.estimator import NormalGammaCDM
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.mixture.estimator import MixtureCDM
from cdm._util.progress import progress, silent
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT64, Doubles, FloatType, Indices, Labels, Mask, Rows
from cdm._util.validation import class_codes, record_columns

_BLOCK_SHAPE = (48, 64)
_EVIDENCE_IS_OF = {
    GaussianCDM: "real vectors",
    MixtureCDM: "real vectors",
    NormalGammaCDM: "real vectors",
    MultinomialCDM: "sequences of words",
    BernoulliCDM: "binary vectors",
    CompressionCDM: "bytes",
}


@saved_as("FamilyCDM")
class FamilyCDM(EvidenceMeasure):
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
    calibrate : "auto" or bool
        Fit a scale and an offset of the combined scores on held-out classes. With too few
        classes, "auto" warns and True is an error.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    measures_ : list
        The fitted families, uncalibrated.
    weights_ : ndarray of shape (len(measures),)
        The share of classes from each. They maximise the evidence of the training classes and of
        one imagined class from each family, so none is zero.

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
        measures: Sequence[Any],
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
            whole = FamilyCDM(self.measures)
            whole.measures_ = []
            for given in self.measures:
                whole.measures_.append(_as_part(fitted_copy(_plain(given), X, y)))
                advance(1)
            rows = whole._check_rows(X, "X")
            codes = class_codes(y, rows.shape[0])[1]
            check_classes(codes)
            whole._fit_weights(rows, codes)

            def refit(kept: Mask) -> FamilyCDM:
                chosen = np.flatnonzero(kept[codes])
                return whole._refitted(rows[chosen], (np.cumsum(kept) - 1)[codes[chosen]])

            calibration = held_out_calibration(whole, rows, codes, refit, calibrate, advance)
        if rows.ndim == 2:
            record_columns(self, X, rows.shape[1])
        self.measures_, self.weights_ = whole.measures_, whole.weights_
        self._set_calibration(calibration)
        return self

    def _refitted(self, rows: Rows, codes: Indices) -> "FamilyCDM":
        """The same families learnt from other classes, with the settings already chosen."""
        measure = FamilyCDM(self.measures)
        measure.measures_ = [
            part
            if isinstance(given, FrozenEstimator)
            else _as_part(_settled(part).fit(rows, codes))
            for given, part in zip(self.measures, self.measures_, strict=True)
        ]
        measure._fit_weights(rows, codes)
        return measure

    def _fit_weights(self, rows: Rows, codes: Indices) -> None:
        def evidence_of_classes(part: EvidenceMeasure) -> Doubles:
            items = part._encode_with_evidence(rows, FLOAT64)
            return part._log_evidence(part._pool(items, codes, int(codes.max()) + 1, FLOAT64))

        evidence = np.column_stack([evidence_of_classes(part) for part in self.measures_])
        self.weights_ = fit_proportions(evidence)

    def log_evidence(self, D: Rows) -> float:
        """The log of the families' weighted evidence for the rows ``D`` as one class."""
        return self._evidence_of_set(D)[0]

    def _check_rows(self, X: Rows, name: str) -> Rows:
        first, *others = self.measures_
        rows = first._check_rows(X, name)
        for part in others:
            part._check_rows(X, name)
        return rows

    def _row_keys(self, rows: Rows) -> Doubles:
        return self.measures_[0]._row_keys(rows)

    # A family's evidence and its ratio are large and cancel, so both stay in float64.

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._joined([part._encode_with_evidence(rows, FLOAT64) for part in self.measures_])

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        parts = enumerate(self.measures_)
        return self._joined([p._pool(items.part(i), owners, n_sets, FLOAT64) for i, p in parts])

    def _joined(self, encodings: list[Items]) -> Items:
        both = zip(self.measures_, encodings, strict=True)
        joint = np.column_stack([part._log_evidence(items) for part, items in both])
        joint += np.log(self.weights_)
        return Items.joined(encodings).extended(
            log_posterior=log_softmax(joint, axis=1), evidence=np.logaddexp.reduce(joint, axis=1)
        )

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        of_queries = queries["log_posterior"] - np.log(self.weights_)
        of_entries = entries["log_posterior"]

        def own_scores(some: Items, others: Items) -> list[Scores]:
            parts = enumerate(self.measures_)
            return [part._scores(some.part(i), others.part(i), FLOAT64) for i, part in parts]

        scores = own_scores(queries, entries)
        forms = [part.form for part in scores if isinstance(part, Compiled)]
        if len(forms) == len(scores):
            terms = [
                Rescaled(form, _maps(1, of_queries[:, i]), _maps(0, of_entries[:, i]))
                for i, form in enumerate(forms)
            ]
            return Compiled(LogSumExp(terms), dtype)

        def block(rows: slice, columns: slice) -> Doubles:
            parts = own_scores(queries.take(rows), entries.take(columns))
            ratios = np.stack([sinks.matrix(part) for part in parts], axis=-1)
            return np.asarray(logsumexp(ratios + of_queries[rows, None] + of_entries[columns], -1))

        def pairs(rows: Indices, columns: Indices) -> Doubles:
            positions = np.column_stack([rows, columns])
            ratios = np.column_stack([part.at(positions, silent) for part in scores])
            return np.asarray(logsumexp(ratios + of_queries[rows] + of_entries[columns], -1))

        return Tiled((len(queries), len(entries)), dtype, block, pairs, _BLOCK_SHAPE)


def _maps(scale: float, offsets: Doubles) -> Doubles:
    return np.column_stack([np.full(len(offsets), scale, FLOAT64), offsets])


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
    if _is_auto(settings.get("length_norm")):
        off.add("length_norm")
    return copy.copy(measure).set_params(**dict.fromkeys(off, False))


def _settled(part: EvidenceMeasure) -> Any:
    """An unfitted copy in which each "auto" setting is what the fit chose."""
    chosen = {
        name: getattr(part, f"{name}_")
        for name, value in part.get_params(deep=False).items()
        if _is_auto(value) and hasattr(part, f"{name}_")
    }
    return clone(part).set_params(**chosen)


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _as_part(fitted: Any) -> EvidenceMeasure:
    """An uncalibrated copy, whose scores are ratios of densities of the rows as given."""
    part: EvidenceMeasure = copy.deepcopy(unfrozen(fitted))
    if getattr(part, "length_norm_", False) or not getattr(part, "marginal", True):
        raise ValueError(
            f"measures holds a {type(part).__name__} that normalises lengths or drops the "
            "marginal, so it does not give evidence of the rows themselves. Fit it with "
            "length_norm=False and marginal=True."
        )
    part._set_calibration(None)
    return part
