"""Maximum likelihood for classes of unequal sizes: Fisher scoring, with EM as its safeguard.

EM crawls along the directions whose psi is near zero. In the model's diagonal basis, the Fisher
information couples each entry of one covariance only with the same entry of the other, so a
scoring step costs no more than an EM step and needs a few where EM needs tens. It may overshoot;
an EM step, which cannot, then takes its place. The likelihood therefore never falls.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from cdm._measures.gaussian.em import em_step
from cdm._measures.gaussian.model import GaussianModel, descending_eigh, diagonalise
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices
from cdm._util.warn import warn

MAX_ITERATIONS = 200
# The climb ends when a step gains less than this, in nats for each value of the training matrix.
TOLERANCE = 1e-7


@dataclass(frozen=True)
class _Point:
    """A model, the data in its basis, and its log likelihood."""

    model: GaussianModel
    means: Doubles
    scatter: Doubles
    likelihood: float


class Likelihood:
    """The likelihood of class sizes, class means and a positive definite pooled scatter."""

    def __init__(self, sizes: Indices, means: Doubles, scatter: Doubles) -> None:
        order = np.argsort(sizes, kind="stable")
        self._sizes, self._means, self._scatter = sizes[order], means[order], scatter
        self._distinct, self._counts = np.unique(sizes, return_counts=True)
        self._groups = [
            slice(end - count, end)
            for end, count in zip(np.cumsum(self._counts), self._counts, strict=True)
        ]

    def maximise(self, start: GaussianModel, advance: Advance) -> tuple[GaussianModel, int]:
        """Return the model at the maximum and the number of steps taken to it."""
        enough = TOLERANCE * self._sizes.sum() * len(start.psi)
        steps = islice(pairwise(self.climb(start)), MAX_ITERATIONS)
        for n_steps, ((_, before), (model, after)) in enumerate(steps, start=1):
            advance(1)
            if after - before < enough:
                return model, n_steps
        warn(
            f"EM did not converge in {MAX_ITERATIONS} steps. The model is usable, but its "
            "likelihood is short of the maximum; method='plug-in' needs no iteration.",
            "ConvergenceWarning",
        )
        return model, MAX_ITERATIONS

    def climb(self, start: GaussianModel) -> Iterator[tuple[GaussianModel, float]]:
        """Yield `start` and then ever likelier models, each with its log likelihood."""
        point = self._at(start)
        while True:
            yield point.model, point.likelihood
            point = self._scoring_step(point) or self._em_step(point)

    def _precisions(self, psi: Doubles) -> Doubles:
        """The precision of a class mean, for each distinct size and each dimension."""
        return np.asarray(1 / (psi + 1 / self._distinct[:, None]))

    def _at(self, model: GaussianModel) -> _Point:
        projection = model.dense_projection()
        means = self._means @ projection
        means -= model.mean @ projection
        scatter = projection.T @ self._scatter @ projection
        squares = [np.einsum("ij,ij->j", means[group], means[group]) for group in self._groups]
        deviance = (
            self._sizes.sum() * (len(model.psi) * np.log(2 * np.pi) + model.log_det_within)
            + self._counts @ np.log1p(self._distinct[:, None] * model.psi).sum(axis=1)
            + np.vdot(squares, self._precisions(model.psi))
            + np.trace(scatter)
        )
        return _Point(model, means, scatter, float(-deviance / 2))

    def _em_step(self, point: _Point) -> _Point:
        update = em_step(point.model, self._sizes, point.means, np.ones(len(self._sizes)))
        within = (self._scatter + update.residual) / self._sizes.sum()
        return self._at(diagonalise(update.mean, update.between, within))

    def _scoring_step(self, point: _Point) -> _Point | None:
        shift, between_step, within_step = self._scoring_direction(point)
        model = point.model
        for length in (1.0, 0.5, 0.125):
            between = np.diag(model.psi) + length * between_step
            within = np.eye(len(shift)) + length * within_step
            try:
                local = diagonalise(shift, between, within)
            except np.linalg.LinAlgError:
                continue
            projection = model.dense_projection()
            moved = GaussianModel(
                model.mean + np.linalg.solve(projection.T, length * shift),
                projection @ local.dense_projection(),
                local.psi,
                model.log_det_within + local.log_det_within,
            )
            if (reached := self._at(moved)).likelihood >= point.likelihood:
                return reached
        return None

    def _scoring_direction(self, point: _Point) -> tuple[Doubles, Doubles, Doubles]:
        """Return the steps of the mean and of both covariances, in the point's basis."""
        psi, counts, noise = point.model.psi, self._counts, 1 / self._distinct
        precisions = self._precisions(psi)
        sums = np.array([point.means[group].sum(axis=0) for group in self._groups])
        shift = (precisions * sums).sum(axis=0) / (counts @ precisions)
        weighted = point.means - shift
        for group, precision in zip(self._groups, precisions, strict=True):
            weighted[group] *= precision
        degrees = self._sizes.sum() - len(self._sizes)
        between_slope = weighted.T @ weighted - np.diag(counts @ precisions)
        weighted /= np.sqrt(self._sizes)[:, None]
        within_slope = weighted.T @ weighted + point.scatter
        within_slope -= np.diag((counts * noise) @ precisions + degrees)
        of_between, shared, of_within = (
            (precisions.T * (counts * noise**power)) @ precisions for power in range(3)
        )
        of_within += degrees
        information = of_between - shared**2 / of_within
        target = np.diag(psi) + (between_slope - shared * within_slope / of_within) / information
        # The nearest positive semi-definite matrix, in a metric close to the information.
        unit = information.diagonal() ** 0.25
        values, vectors = descending_eigh(target * np.outer(unit, unit))
        root = vectors * np.sqrt(values) / unit[:, None]
        between_step = root @ root.T - np.diag(psi)
        return shift, between_step, (within_slope - shared * between_step) / of_within
