"""The learnt quadratic score of `PairCDM`, of rows in the basis of its Gaussian model."""

import numpy as np

from cdm._base.scorer import BilinearScorer
from cdm._engine.projection import project, squares
from cdm._measures.gaussian.space import GaussianSpace, checked_lengths
from cdm._util.types import Array, Doubles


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

    def embed(self, rows: Array) -> tuple[Doubles, Doubles]:
        features = checked_features(self.space, rows)
        leading = np.array(features[:, : len(self.linear)], order="C")
        bias = np.full(len(features), self.constant / 2)
        if leading.size:
            bias += project(leading, self.linear[None])[:, 0]
            features[:, : len(self.linear)] = project(leading, self.own_axes)
        bias += squares(features, self.own)
        if leading.size:
            features[:, : len(self.linear)] = project(leading, self.cross_axes)
        features *= np.sqrt(np.abs(self.cross))
        return features.compress(self.cross != 0, axis=1), bias


def checked_features(space: GaussianSpace, rows: Array) -> Doubles:
    features = space.features(rows)
    checked_lengths(squares(features, np.ones(features.shape[1])))
    return features
