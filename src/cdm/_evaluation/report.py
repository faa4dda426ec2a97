"""How well a measure tells same from different, over all pairs of labelled rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from cdm._base.measure import Measure, scorer_of
from cdm._calibration.roc import Costs, ScoreCounts
from cdm._evaluation.ranking import Rankings, rankings
from cdm._evaluation.resampling import resampled
from cdm._heldout.all_pairs import all_pair_counts
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Indices, Labels, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_count


@dataclass(frozen=True)
class Report:
    """The result of `evaluate`. Rates are fractions, and lower is better but for the precision.

    Attributes
    ----------
    eer : float
        The equal error rate, on the convex hull of the ROC curve.
    min_dcf : float
        The detection cost at the best threshold for ``prior``; 1 is that of a fixed answer.
    cllr : float
        The cost in bits of reading the similarities as log ratios; 1 is that of answering 0.
        It means little unless the measure is a ratio measure.
    min_cllr : float
        ``cllr`` after the best increasing recalibration. The gap is the calibration's loss.
    nn_error : float
        How often a row's most similar other row is of another class, among the rows whose class
        has another.
    prior : float
    n_same, n_different : int
        The pairs counted. An asymmetric measure counts each in both orders.
    cross_entropy, min_cross_entropy : float
        As ``cllr`` and ``min_cllr``, but at ``prior``. A gap between them means that the high
        probabilities, which decide when matches are rare, cannot be trusted.
    mean_average_precision : float
        How well a row ranks the others of its class; 1 puts them all first.
    top5_error : float
        How often none of a row's five most similar is of its class.
    intervals : dict
        With ``bootstrap``, a 95% interval ``(low, high)`` for each figure above, by its name.

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> cdm.evaluate(measure, [[-4], [-3], [3], [4]], ["ada", "ada", "bo", "bo"]).eer
    0.0
    """

    eer: float
    min_dcf: float
    cllr: float
    min_cllr: float
    nn_error: float
    prior: float
    n_same: int
    n_different: int
    cross_entropy: float = math.nan
    min_cross_entropy: float = math.nan
    mean_average_precision: float = math.nan
    top5_error: float = math.nan
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        def shown(name: str, form: str = ".3f") -> str:
            ends = " to ".join(format(end, form) for end in self.intervals.get(name, ()))
            return format(getattr(self, name), form) + (f" ({ends})" if ends else "")

        at_prior = f"at prior {self.prior:g}"
        lines = [
            ("pairs", f"{self.n_same:,} same, {self.n_different:,} different"),
            ("equal error rate", shown("eer", ".2%")),
            ("minimum detection cost", f"{shown('min_dcf')} {at_prior}"),
            ("Cllr", f"{shown('cllr')} bits, at best {self.min_cllr:.3f}"),
            (
                "cross-entropy",
                f"{shown('cross_entropy')} {at_prior}, at best {self.min_cross_entropy:.3f}",
            ),
            ("nearest-neighbour error", shown("nn_error", ".2%")),
            ("top-5 error", shown("top5_error", ".2%")),
            ("mean average precision", shown("mean_average_precision")),
        ]
        return "\n".join(f"{name:<25}{value}" for name, value in lines)


@on_labelled_rows
def evaluate(
    measure: Measure,
    X: Rows,
    y: Labels,
    *,
    prior: float = 0.01,
    bootstrap: int = 0,
    verbose: bool = False,
) -> Report:
    """Score every pair of rows and report the error rates, in memory that grows with ``len(X)``.

    Up to 1,024 rows the figures are exact. Beyond, they come from a fine histogram of the scores.
    Beyond 5,000 rows, the top-5 error and the precision are those of 1,000 sampled queries or more.

    Parameters
    ----------
    measure : a fitted measure
    X : array-like of shape (n, n_features)
    y : array-like of shape (n,)
        Use classes that the measure was not fitted on, to learn how it will do on new ones.
    prior : float
        The share of same-class pairs for which ``min_dcf`` and ``cross_entropy`` are reported.
    bootstrap : int
        Draw the classes with replacement this many times, to give each figure an interval. 200
        is enough.
    verbose : bool
        Show progress bars.

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> cdm.evaluate(measure, [[-4], [-3], [3], [5]], ["a", "a", "b", "b"]).eer
    0.0
    """
    costs, n_draws = Costs(prior), check_count(bootstrap, "bootstrap", 0)
    scorer = scorer_of(measure)
    rows = scorer.checked(X, "X")
    items = scorer.items_of(rows, dtype := scorer.dtype(rows))
    codes = class_codes(y, rows.shape[0])[1]
    scores = scorer.scores(items, items, dtype)
    counts, nn_error = all_pair_counts(scores, scorer.symmetric, codes, verbose)
    ranked = rankings(scorer, items, dtype, codes, verbose)
    figures = _figures(counts, costs, ranked, np.ones(codes.max() + 1, np.int64))
    figures["nn_error"] = nn_error
    sizes = int(counts.same.sum()), int(counts.different.sum())
    report = Report(
        prior=float(prior), n_same=sizes[0], n_different=sizes[1], intervals={}, **figures
    )
    if not n_draws:
        return report
    draws = []
    with progress(verbose, "resampling", n_draws + 1, "draw") as advance:
        for drawn, trials in resampled(scores, scorer.symmetric, codes, counts, n_draws):
            draws.append(list(_figures(trials, costs, ranked, drawn).values()))
            advance(1)
    # The draws come from a sample of the pairs, whose own small error is taken out.
    ends = np.quantile(draws[1:], [0.025, 0.975], axis=0) - draws[0] + list(figures.values())
    highest = [np.inf if name in ("cllr", "cross_entropy") else 1 for name in figures]
    lows, highs = ends.clip(0, highest).tolist()
    return replace(report, intervals=dict(zip(figures, zip(lows, highs, strict=True), strict=True)))


def _figures(
    counts: ScoreCounts, costs: Costs, ranked: Rankings, drawn: Indices
) -> dict[str, float]:
    weights = drawn[ranked.codes] if drawn[ranked.codes].any() else None
    return {
        "eer": counts.eer(),
        "min_dcf": counts.min_dcf(costs),
        "cllr": counts.cllr(),
        "min_cllr": counts.min_cllr(),
        "cross_entropy": counts.cross_entropy(costs.prior),
        "min_cross_entropy": counts.hull.cross_entropy(costs.prior),
        "nn_error": float(np.average(ranked.first_match > 1, weights=weights)),
        "top5_error": float(np.average(ranked.first_match > 5, weights=weights)),
        "mean_average_precision": float(np.average(ranked.average_precision, weights=weights)),
    }
