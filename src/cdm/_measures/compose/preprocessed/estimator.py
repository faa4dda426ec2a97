"""A measure behind a scikit-learn transformer."""

from collections.abc import Callable
from typing import Any, Literal, Self

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cdm._base.estimator import output_setting
from cdm._base.measure import Measure, checked_measure, scoring_copy, unfrozen
from cdm._base.parts import batch_argument, copy_to_fit, fitted_copy
from cdm._base.scorer import Kind
from cdm._base.wrapper import MeasureWrapper
from cdm._measures.compose.preprocessed.scorer import PreprocessedScorer, locating_bad_values
from cdm._util.columns import Columns
from cdm._util.types import Labels, Rows
from cdm._util.unlabelled import labelled_rows, only
from cdm._util.validation import as_numbers, check_option


class Preprocessed(MeasureWrapper[PreprocessedScorer]):
    """A measure that transforms its rows first: a pipeline that is still a measure.

    It needs no `fit` if both parts are fitted. It has `p_same`, `adapt` and `recalibrate`
    if ``measure`` has them, and galleries pool, screen and export as they do for ``measure``.

    Parameters
    ----------
    transformer : a scikit-learn transformer
        It may take whatever it likes: numbers, frames, text. `cdm.save` can write
        `cdm.kaldi.VectorTransformer` and `GaussianCDM`; others need pickle. Identical rows tie
        exactly if it maps them to identical rows, which those two promise.
    measure : a measure
    average_first : bool
        How a gallery pools the rows of a label. By default each row is transformed, and then they
        are pooled. With True their raw mean is transformed, and counts as that many rows, as in
        Kaldi's SRE16 recipe. The rows must then be dense numbers.

    Attributes
    ----------
    transformer_, measure_
        The copies that `fit` made. A `sklearn.frozen.FrozenEstimator` is kept as it is.

    Examples
    --------
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> of_logs = cdm.GaussianCDM.from_params([0], [[9]], [[0.1]])
    >>> measure = cdm.Preprocessed(FunctionTransformer(np.log), of_logs)
    >>> measure.p_same([[100]], [[120], [1]]).round(1)
    array([[1., 0.]])
    """

    def __init__(self, transformer: Any, measure: Measure, *, average_first: bool = False) -> None:
        self.transformer = transformer
        self.measure = measure
        self.average_first = average_first

    def fit(self, X: Rows, y: Labels = None, *, batch: Labels | None = None) -> Self:
        """Fit a copy of the transformer, then one of the measure on what that gives.

        ``batch`` is passed on to a measure whose fit takes it.
        """
        checked_measure(self.measure)
        X = as_numbers(X, "X", ragged=True)
        transformer = copy_to_fit(_checked_transformer(self.transformer), "transformer")
        with locating_bad_values(X, "X"):
            if (kept := labelled_rows(X, y)) is not None and _needs_labels(transformer):
                rows = transformer.fit(*only(kept, X, y)).transform(X)
            elif hasattr(transformer, "fit_transform"):
                rows = transformer.fit_transform(X, y)
            else:
                rows = transformer.fit(X, y).transform(X)
            measure = fitted_copy(self.measure, rows, y, **batch_argument(self.measure, batch))
        self.transformer_, self.measure_ = transformer, measure
        return self

    @available_if(lambda self: self._score_kind() in ("ratio", "raw"))  # type: ignore[untyped-decorator]
    def recalibrate(
        self,
        X: Rows,
        y: Labels,
        *,
        method: Literal["affine", "curve"] = "curve",
        verbose: bool = False,
    ) -> Self:
        """Return a copy whose measure is recalibrated on these rows, of classes new to it."""
        return self._around(
            lambda inner, rows: inner.recalibrate(rows, y, method=method, verbose=verbose), X
        )

    @available_if(lambda self: hasattr(self._inner, "adapt"))  # type: ignore[untyped-decorator]
    def adapt(self, X: Rows, y: Labels | None = None, **options: float) -> Self:
        """Return a copy whose measure is adapted to these rows; see `GaussianCDM.adapt`.

        The transformer stays as it is.
        """
        return self._around(lambda inner, rows: inner.adapt(rows, y, **options), X)

    def _around(self, changed: Callable[[Any, Rows], Measure], X: Rows) -> Self:
        """A copy around what becomes of the inner measure, given the transformed rows."""
        scorer = self._fitted_scorer()
        inner = changed(self._inner, scorer.transformed(scorer.check(X, "X")))
        twin = scoring_copy(self)
        twin.transformer_, twin.measure_ = twin._transformer, inner
        return twin

    def _first_part(self) -> Any:
        return self._transformer

    @property
    def _transformer(self) -> Any:
        return unfrozen(getattr(self, "transformer_", self.transformer))

    def _parts(self) -> list[Any]:
        return [self.transformer, self.measure]

    def _check_parts(self) -> None:
        check_is_fitted(_checked_transformer(self._transformer))
        super()._check_parts()

    def _score_kind(self) -> Kind:
        return self._inner._score_kind()

    def _fitted_record(self) -> PreprocessedScorer:
        self._check_parts()
        transformer, frames = self._transformer, None
        # The library's own transformers have a form that can be saved, and needs no scikit-learn.
        if "_fitted_transform" in vars(type(transformer)):
            frames = output_setting(transformer) or "default"
            transformer = transformer._fitted_transform()
        inner, columns = self._inner._fitted_scorer(), Columns.recorded_on(self)
        averages = check_option(self.average_first, "average_first", [True, False])
        return PreprocessedScorer(
            transformer, inner, frames, averages, columns=columns, prior=inner.prior
        )

    def _use_record(self, record: PreprocessedScorer) -> None:
        """All that it needs is in its parts."""


def _needs_labels(transformer: Any) -> bool:
    """Another library's would take -1 for a class. One that needs none gains from all the rows."""
    steps = [transformer, *getattr(transformer, "get_params", dict)().values()]
    return any(
        isinstance(step, BaseEstimator) and get_tags(step).target_tags.required for step in steps
    )


def _checked_transformer(transformer: Any) -> Any:
    if isinstance(transformer, type) or not (
        hasattr(transformer, "fit") and hasattr(transformer, "transform")
    ):
        raise TypeError(
            "transformer must be an instance with fit and transform, such as StandardScaler(), "
            f"not {transformer!r}. For a function, use sklearn's FunctionTransformer."
        )
    return transformer
