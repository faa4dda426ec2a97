"""The learnt quadratic score of `PairCDM`, of rows in the basis of its Gaussian model."""

import numpy as np

from cdm._base.scorer import BilinearScorer
from cdm._core.rows.steps import Chain, Joined, Step, Taken
from cdm._engine import steps
from cdm._engine.compiled import compiled
from cdm._engine.projection import squares
from cdm._measures.gaussian.space import GaussianSpace, checked_lengths
from cdm._util.types import Array, Doubles, Indices


class QuadraticScorer(BilinearScorer):
    """``sum(cross * u(x) * u(y)) + bias(x) + bias(y)``, ``bias = own @ v^2 + linear @ x + k/2``.

    u and v are the row with its leading coordinates turned to `cross_axes` and to `own_axes`,
    which are empty if nothing was learnt.
    """

    space: GaussianSpace
    cross: Doubles
    cross_axes: Doubles
    own: Doubles
    own_axes: Doubles
    linear: Doubles
    constant: float

    @property
    def needs_calibration(self) -> bool:
        return False

    @property
    def signs(self) -> Doubles:
        """The weights of a query's vector: the learnt form need not be positive definite."""
        return np.asarray(np.sign(self.cross[self.cross != 0]))

    @compiled
    def _head(self) -> Step:
        """From the model's basis to the vector, followed by the bias."""
        count, width = len(self.linear), len(self.cross)

        def turned(axes: Doubles) -> Step:
            rest = steps.taken(count, width)
            return Joined(steps.projected(axes), rest) if count else rest

        roots = steps.scaled(np.zeros(width), np.sqrt(np.abs(self.cross)))
        vector = Chain(turned(self.cross_axes), roots, Taken(np.flatnonzero(self.cross)))
        bias: Step = Chain(turned(self.own_axes), steps.summed_squares(self.own, self.constant / 2))
        if count:
            terms = Joined(steps.projected(self.linear[None]), bias)
            bias = Chain(terms, steps.projected(np.ones((1, 2))))
        return Joined(vector, bias)

    def embed(self, rows: Array) -> tuple[Doubles, Doubles]:
        both = steps.features_of(self._head(), checked_features(self.space, rows))
        return both[:, :-1].copy(), both[:, -1].copy()

    def embedding(self, sizes: Indices) -> steps.Embedding | None:
        if not (features := self.space.step()):
            return None
        depth = self._head().width - 1
        biases = Taken(np.full(len(sizes), depth))
        return steps.Embedding(Chain(features, self._head()), depth, biases)


def checked_features(space: GaussianSpace, rows: Array) -> Doubles:
    features = space.features(rows)
    checked_lengths(squares(features, np.ones(features.shape[1])))
    return features
