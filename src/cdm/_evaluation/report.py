"""How well a measure tells same from different, over all pairs of labelled rows."""

from dataclasses import dataclass

from cdm._base.measure import Measure, scorer_of
from cdm._heldout.all_pairs import all_pair_counts
from cdm._heldout.roc import Costs
from cdm._util.types import Labels, Rows


@dataclass(frozen=True)
class Report:
    """The result of `evaluate`. Rates are fractions, and lower is better throughout.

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
    """

    eer: float
    min_dcf: float
    cllr: float
    min_cllr: float
    nn_error: float
    prior: float
    n_same: int
    n_different: int

    def __str__(self) -> str:
        lines = [
            ("pairs", f"{self.n_same:,} same, {self.n_different:,} different"),
            ("equal error rate", f"{self.eer:.2%}"),
            ("minimum detection cost", f"{self.min_dcf:.3f} at prior {self.prior:g}"),
            ("Cllr", f"{self.cllr:.3f} bits, at best {self.min_cllr:.3f}"),
            ("nearest-neighbour error", f"{self.nn_error:.2%}"),
        ]
        return "\n".join(f"{name:<25}{value}" for name, value in lines)


def evaluate(
    measure: Measure, X: Rows, y: Labels, *, prior: float = 0.01, verbose: bool = False
) -> Report:
    """Score every pair of rows and report the error rates, in memory that grows with ``len(X)``.

    Up to 1,024 rows the figures are exact. Beyond, they come from a fine histogram of the scores.

    Parameters
    ----------
    measure : a fitted measure
    X : array-like of shape (n, n_features)
    y : array-like of shape (n,)
        Use classes that the measure was not fitted on, to learn how it will do on new ones.
    prior : float
        The share of same-class pairs for which ``min_dcf`` is reported.

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> cdm.evaluate(measure, [[-4], [-3], [3], [5]], ["a", "a", "b", "b"]).eer
    0.0
    """
    costs = Costs(prior)
    counts, nn_error = all_pair_counts(*scorer_of(measure).all_pairs(X), y, verbose)
    return Report(
        eer=counts.eer(),
        min_dcf=counts.min_dcf(costs),
        cllr=counts.cllr(),
        min_cllr=counts.min_cllr(),
        nn_error=nn_error,
        prior=float(prior),
        n_same=int(counts.same.sum()),
        n_different=int(counts.different.sum()),
    )
