"""Turn coordinates that are known up to a rotation into posteriors of named classes.

Every P with PP' = S is ``1/c + coordinates @ axes``, where the c - 1 rows of ``axes`` are
orthonormal and each sums to zero. Two classes leave only a sign, which Breuel's eq. 11 settles.
More leave a continuous family, from which this module picks the member that makes the labels
likely and no probability negative.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import linear_sum_assignment, minimize

from cdm._util.progress import progress
from cdm._util.types import Doubles, Indices
from cdm._util.warn import warn

# The slack is how far below zero a probability may stray. It starts loose, so that the labels
# find the right basin, and tightens to the noise in the coordinates.
LOOSEST_SLACK = 0.3
TIGHTEST_SLACK = 1e-4
MAX_STEPS = 2000


@dataclass(frozen=True)
class Objective:
    """Minus the labels' log-likelihood, plus a penalty on every negative probability."""

    coordinates: Doubles  # (n, classes - 1)
    codes: Indices  # (n,); -1 for no label
    # Labels drawn per class have the likelihood p(x | class), proportional to the posterior
    # over the class's share, which is its mean posterior over the unlabelled rows.
    per_class: bool

    def __call__(self, axes: Doubles, slack: float) -> tuple[float, Doubles]:
        """Return the value and its gradient with respect to the axes."""
        posteriors = self._posteriors(axes)
        labelled = self.codes >= 0
        own_class = np.flatnonzero(labelled), self.codes[labelled]
        negative = np.minimum(posteriors, 0) / slack
        logs, slopes = _soft_log(posteriors[own_class], axes.shape[1])
        value = np.vdot(negative, negative) / 2 - logs.sum()
        gradient = negative / slack
        gradient[own_class] -= slopes
        if self.per_class:
            counts = np.bincount(self.codes[labelled])
            logs, slopes = _soft_log(posteriors[~labelled].mean(axis=0), axes.shape[1])
            value += counts @ logs
            gradient[~labelled] += counts * slopes / np.count_nonzero(~labelled)
        return float(value), self.coordinates.T @ gradient

    def naming_scores(self, axes: Doubles) -> Doubles:
        """Return the log-likelihood of each class's labels (rows) under each column."""
        n_classes = axes.shape[1]
        posteriors = self._posteriors(axes)
        labelled = self.codes >= 0
        logs, _ = _soft_log(posteriors[labelled], n_classes)
        if self.per_class:
            logs -= _soft_log(posteriors[~labelled].mean(axis=0), n_classes)[0]
        scores = np.zeros((n_classes, n_classes))
        np.add.at(scores, self.codes[labelled], logs)
        return scores

    def _posteriors(self, axes: Doubles) -> Doubles:
        posteriors: Doubles = 1 / axes.shape[1] + self.coordinates @ axes
        return posteriors


def orient(
    coordinates: Doubles, codes: Indices, noise: float, per_class: bool, verbose: bool
) -> tuple[Doubles, float, Indices]:
    """Return the axes, their log odds against the next best naming of the classes, and that naming.

    ``noise`` is the standard error of one reconstructed probability.
    """
    objective = Objective(coordinates, codes, per_class)
    tightest = max(noise, TIGHTEST_SLACK)
    slacks = [*np.geomspace(max(LOOSEST_SLACK, tightest), tightest, 3), tightest]
    candidates = []
    with progress(verbose, "orienting", 2 * len(slacks), "stage") as advance:
        for axes in _starts(coordinates, codes, per_class):
            for slack in slacks:
                axes, settled = _rotate(objective, axes, slack)
                _, naming = linear_sum_assignment(objective.naming_scores(axes), maximize=True)
                axes = axes[:, naming]
                advance(1)
            candidates.append((axes, settled))
    axes, settled = min(candidates, key=lambda candidate: objective(candidate[0], tightest)[0])
    if not settled:
        warn(
            f"The rotation of the posteriors had not settled after {MAX_STEPS} steps, so they "
            "are approximate. More labelled rows make it easier to find.",
            "ConvergenceWarning",
        )
    return axes, *runner_up(objective.naming_scores(axes))


def runner_up(scores: Doubles) -> tuple[float, Indices]:
    """Return how far the best assignment other than the diagonal falls short of it, and which."""
    rivals = []
    for forbidden in range(len(scores)):
        allowed = scores.copy()
        allowed[forbidden, forbidden] = -np.inf
        classes, naming = linear_sum_assignment(allowed, maximize=True)
        rivals.append((float(scores.trace() - scores[classes, naming].sum()), naming))
    shortfall, naming = min(rivals, key=lambda rival: rival[0])
    return shortfall, naming.astype(np.int64)


def _starts(coordinates: Doubles, codes: Indices, per_class: bool) -> list[Doubles]:
    """Return the Procrustes fit to the labels and its mirror image, which no rotation reaches."""
    n_classes = coordinates.shape[1] + 1
    contrasts = helmert(n_classes)
    targets = (codes[:, None] == np.arange(n_classes)).astype(np.float64)
    if per_class:
        targets /= targets.sum(axis=0)
    left, _, right = np.linalg.svd(coordinates.T @ targets @ contrasts.T)
    mirrored = left.copy()
    mirrored[:, -1] *= -1
    return [left @ right @ contrasts, mirrored @ right @ contrasts]


def _rotate(objective: Objective, axes: Doubles, slack: float) -> tuple[Doubles, bool]:
    """Minimise over rotations of the axes; also say whether that ended within the step limit."""
    rank = len(axes)
    if rank == 1:
        return axes, True
    upper = np.triu_indices(rank, 1)
    identity = np.eye(rank)

    # Cayley's map: for any skew K, 2 inverse(I - K) - I is a rotation. The angles are in units
    # of the slack, so that the optimiser's first step, of unit length, is of a useful size.
    def resolvent(angles: Doubles) -> Doubles:
        triangle = np.zeros((rank, rank))
        triangle[upper] = slack * angles
        return np.asarray(np.linalg.inv(identity - triangle + triangle.T), dtype=np.float64)

    def value_and_gradient(angles: Doubles) -> tuple[float, Doubles]:
        inverse = resolvent(angles)
        value, gradient = objective((2 * inverse - identity) @ axes, slack)
        full = 2 * slack * inverse.T @ gradient @ axes.T @ inverse.T
        return value, (full - full.T)[upper]

    result = minimize(
        value_and_gradient,
        np.zeros(len(upper[0])),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_STEPS, "ftol": 1e-12, "gtol": 1e-9},
    )
    return (2 * resolvent(result.x) - identity) @ axes, result.nit < MAX_STEPS


def _soft_log(probabilities: Doubles, n_classes: int) -> tuple[Doubles, Doubles]:
    """Return the logarithm and its slope, continued along the tangent below a small floor.

    One wrong label then cannot veto an orientation, and a negative value still has a gradient.
    """
    floor = min(0.01, 0.1 / n_classes)
    floored = np.maximum(probabilities, floor)
    return np.log(floored) + (probabilities - floored) / floor, 1 / floored
