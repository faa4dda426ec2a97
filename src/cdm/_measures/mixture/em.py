"""EM for a mixture of two-covariance Gaussians, in the basis of the single Gaussian.

There the single Gaussian has mean 0, within-class covariance I and between-class ``diag(psi)``.
Every component is also given some imagined classes that follow it exactly. They shrink the
component towards it, and, being data like any other, leave each step certain to climb.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from cdm._measures.gaussian.em import Update, em_step
from cdm._measures.gaussian.model import GaussianModel, diagonalise
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices

MAX_ITERATIONS = 200
# Each start takes this many steps before the best is chosen to go on.
_TRIAL_STEPS = 3
# A residual is a difference of the class means' squares. Where psi is vast, its rounding error
# could outweigh the scatter, which is therefore raised by this share of those squares.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Classes:
    """``C`` classes in ``q`` dimensions, each with its own scatter."""

    sizes: Indices
    """``(C,)``"""
    means: Doubles
    """``(C, q)``"""
    scatters: Doubles
    """``(C, q * q)``"""

    @classmethod
    def of(cls, rows: Doubles, sizes: Indices) -> "Classes":
        """Summarise rows that come class by class."""
        depth, starts = rows.shape[1], np.cumsum(sizes) - sizes
        means, scatters = np.empty((len(sizes), depth)), np.empty((len(sizes), depth, depth))
        for size in np.unique(sizes):
            alike = sizes == size
            members = rows[starts[alike, None] + np.arange(size)]
            means[alike] = members.mean(axis=1)
            members -= means[alike, None]
            scatters[alike] = members.transpose(0, 2, 1) @ members
        return cls(sizes, means, scatters.reshape(len(sizes), -1))

    def log_evidence(self, model: GaussianModel, projected: Doubles) -> Doubles:
        """Return each class's log density under a model, which has `projected` their means."""
        distinct, group = np.unique(self.sizes, return_inverse=True)
        spread, projection = distinct[:, None] * model.psi, model.dense_projection()
        a_row = len(model.psi) * np.log(2 * np.pi) + model.log_det_within
        constant = distinct * a_row + np.log1p(spread).sum(axis=1)
        of_mean = np.einsum("ij,ij->i", projected**2, (distinct[:, None] / (1 + spread))[group])
        of_scatter = self.scatters @ (projection @ projection.T).ravel()
        return np.asarray(-(constant[group] + of_mean + of_scatter) / 2)


@dataclass(frozen=True)
class Mixture:
    """A prior under which each class belongs to one of several Gaussian models."""

    weights: Doubles
    """``(K,)`` positive, summing to one."""
    components: tuple[GaussianModel, ...]


@dataclass(frozen=True)
class Point:
    """A mixture on the way to the maximum."""

    mixture: Mixture
    responsibilities: Doubles
    """``(K, C)``"""
    objective: float
    """The log likelihood of the real and the imagined classes."""


class MixtureLikelihood:
    """The likelihood of `classes`, and of `n_imagined` more for each component.

    With `plug_in`, class means are taken to be exact, as Yianilos does: the mixture is fitted to
    them alone, and each class lends its scatter to the components that it belongs to.
    """

    def __init__(
        self, classes: Classes, psi: Doubles, n_imagined: float, *, shared: bool, plug_in: bool
    ) -> None:
        self._real, self._n_imagined = classes, n_imagined
        self._shared, self._plug_in = shared, plug_in
        # Two means on each axis have the single Gaussian's first two moments, and no more count.
        depth, size = len(psi), max(2, round(float(classes.sizes.mean())))
        axes = np.diag(np.sqrt(depth * (psi + 1 / size)))
        scatters = np.tile((size - 1) * np.eye(depth).ravel(), (2 * depth, 1))
        self._all = Classes(
            np.append(classes.sizes, np.full(2 * depth, size)),
            np.vstack([classes.means, axes, -axes]),
            np.vstack([classes.scatters, scatters]),
        )
        self._imagined_weights = np.full(2 * depth, n_imagined / (2 * depth))

    def maximise(
        self, starts: list[Doubles], tolerance: float, advance: Advance
    ) -> tuple[Point, int]:
        """Climb from the most promising of some responsibilities; also count the steps.

        It ends at `MAX_ITERATIONS`, or when a step gains under `tolerance` for each value of the
        class means.
        """
        climbs = [self.climb(start) for start in starts]
        points = [next(islice(climb, _TRIAL_STEPS, None)) for climb in climbs]
        enough = tolerance * self._real.means.size
        highest = max(point.objective for point in points)
        # Starts that differ by rounding alone must not be told apart by it.
        best = next(i for i, point in enumerate(points) if point.objective >= highest - enough)
        point, n_steps = points[best], _TRIAL_STEPS
        while n_steps < MAX_ITERATIONS:
            before, point, n_steps = point, next(climbs[best]), n_steps + 1
            advance(1)
            if point.objective - before.objective < enough:
                break
        return point, n_steps

    def climb(self, responsibilities: Doubles) -> Iterator[Point]:
        """Yield the plug-in mixture of ``(K, C)`` responsibilities, then ever likelier ones."""
        classes, n_real = self._all, len(self._real.sizes)
        imagined = np.tile(self._imagined_weights, (len(responsibilities), 1))
        shares = np.hstack([responsibilities, imagined])
        mixture = self._plugged_in(shares)
        while True:
            projected = [model.project(classes.means) for model in mixture.components]
            density = _density_of_means if self._plug_in else classes.log_evidence
            joint = np.array(list(map(density, mixture.components, projected)))
            joint += np.log(mixture.weights)[:, None]
            evidence = np.logaddexp.reduce(joint[:, :n_real])
            responsibilities = np.exp(joint[:, :n_real] - evidence)
            objective = evidence.sum() + np.vdot(imagined, joint[:, n_real:])
            yield Point(mixture, responsibilities, float(objective))
            shares = np.hstack([responsibilities, imagined])
            if self._plug_in:
                mixture = self._plugged_in(shares)
                continue
            parts = zip(mixture.components, projected, shares, strict=True)
            updates = [em_step(model, classes.sizes, means, share) for model, means, share in parts]
            mixture = self._updated(updates, shares, classes.sizes)

    def _plugged_in(self, shares: Doubles) -> Mixture:
        means, updates = self._all.means, []
        for share in shares / shares.sum(axis=1, keepdims=True):
            gaps = means - share @ means
            between = (gaps.T * share) @ gaps
            updates.append(Update(share @ means, between, np.zeros_like(between)))
        return self._updated(updates, shares, self._all.sizes - 1)

    def _updated(self, updates: list[Update], shares: Doubles, degrees: Indices) -> Mixture:
        scatters = np.array([update.residual for update in updates])
        scatters += (shares @ self._all.scatters).reshape(scatters.shape)
        rounding = _ROUNDING * (shares * self._all.sizes) @ self._all.means**2
        scatters += rounding[:, None] * np.eye(rounding.shape[1])
        counts = shares @ degrees
        if self._shared:
            scatters[:], counts[:] = scatters.sum(axis=0), counts.sum()
        components = (
            diagonalise(update.mean, update.between, scatter / count)
            for update, scatter, count in zip(updates, scatters, counts, strict=True)
        )
        return Mixture(shares.sum(axis=1) / shares.sum(), tuple(components))


def _density_of_means(model: GaussianModel, projected: Doubles) -> Doubles:
    constant = np.log(2 * np.pi * model.psi).sum() + model.log_det_within
    return np.asarray(-(constant + projected**2 @ (1 / model.psi)) / 2)


def starting_points(
    classes: Classes, n_components: int, seed: int, *, by_spread: bool
) -> list[Doubles]:
    """Group the classes by where they lie and, if asked, also by how widely their rows spread."""
    n_classes, depth = classes.means.shape
    # k-means cannot make more groups than there are distinct means. The others start empty.
    n_distinct = len(np.unique(classes.means.round(6), axis=0))
    from sklearn.cluster import KMeans  # slow to import
    from threadpoolctl import threadpool_limits

    k_means = KMeans(min(n_components, n_distinct), n_init=3, random_state=seed)
    # scikit-learn has its own OpenMP runtime, whose threads would hang a forked child.
    with threadpool_limits(1, "openmp"):
        groupings = [k_means.fit_predict(classes.means.round(6))]
    if by_spread:
        # One more degree of freedom at the expected spread places the classes of one row.
        spread = (classes.scatters[:, :: depth + 1].sum(axis=1) + depth) / classes.sizes
        ranks = np.argsort(np.argsort(spread.round(6), kind="stable"))
        groupings.append(ranks * n_components // n_classes)
    return [np.eye(n_components)[:, groups] for groups in groupings]
