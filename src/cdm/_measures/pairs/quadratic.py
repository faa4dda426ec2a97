"""The symmetric quadratic score of a pair, and its discriminative training.

A score is a Gaussian model's log ratio, which treats each direction by itself, plus a correction
in the leading directions. With d the difference of two rows there, and s their sum in units of its
spread within a class, the correction is

    d' D d + s' S s + c' s + k.

That spans the same functions as x'Ly + x'Gx + y'Gy + c'(x + y) + k. But the parameters act on
numbers near 1 wherever pairs are hard, so one penalty suits all and the descent is short.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from cdm._measures.pairs.pair_loss import AllPairs, ListedPairs
from cdm._util.progress import Advance
from cdm._util.types import FLOAT32, Doubles, Floats

MOST_LEARNT = 128
_MOST_ITERATIONS = 50
# Descent is in float32 if it is long, and if scores are small enough to stay accurate.
_FLOAT32_WORK = 1e8
_FLOAT32_PSI = 3e3


@dataclass(frozen=True)
class Start:
    """``sum(cross * x * y + own * (x^2 + y^2)) + constant``"""

    cross: Doubles
    own: Doubles
    constant: float
    sum_scale: Doubles
    """One over the spread of the sum of two rows of a class."""

    @classmethod
    def of_gaussian(cls, psi: Doubles, style: Doubles | float = 0.0) -> Self:
        """The log ratio of two rows that share a style of this variance."""
        matched, unmatched = 1 + 2 * psi + 2 * style, 1 + psi + 2 * style
        of_difference, of_sum = -psi / (1 + psi) / 4, psi / (matched * unmatched) / 4
        constant = float((np.log1p(psi) - np.log1p(psi / unmatched)).sum() / 2)
        return cls(2 * (of_sum - of_difference), of_sum + of_difference, constant, matched**-0.5)

    def calibrated(self, scale: float, offset: float) -> Self:
        constant = float(scale * self.constant + offset)
        return replace(self, cross=scale * self.cross, own=scale * self.own, constant=constant)


class Objective:
    """Scores of some rows as a function of the correction's parameters, D, S, c and k in turn."""

    def __init__(self, start: Start, features: Floats) -> None:
        self.start, self.features = start, features
        self.n_learnt = min(features.shape[1], MOST_LEARNT)
        self.size = 2 * self.n_learnt**2 + self.n_learnt + 1
        self._learnt = np.ascontiguousarray(features[:, : self.n_learnt])
        self._left = features * start.cross.astype(features.dtype)
        self._bias = np.square(features) @ start.own + start.constant / 2
        self._start_left = self._left[:, : self.n_learnt].copy()

    def operands(self, parameters: Doubles) -> tuple[Floats, Floats, Doubles]:
        """Arrays that give the scores ``left[i] @ right[j] + bias[i] + bias[j]``."""
        cross, own, linear, constant = correction(self.start, parameters)
        learnt, dtype = self._learnt, self._learnt.dtype
        self._left[:, : self.n_learnt] = self._start_left + learnt @ cross.astype(dtype)
        bias = np.einsum("ij,ij->i", learnt @ own.astype(dtype) + linear.astype(dtype), learnt)
        return self._left, self.features, self._bias + bias + constant / 2

    def loss_and_gradient(
        self, parameters: Doubles, pairs: AllPairs | ListedPairs
    ) -> tuple[float, Doubles]:
        slopes = pairs.slopes(*self.operands(parameters), self.n_learnt)
        weighted = self._learnt * slopes.bias.astype(self._learnt.dtype)[:, None]
        own, scale = self._learnt.T @ weighted, self.start.sum_scale[: self.n_learnt]
        parts = [
            own - 2 * slopes.cross,
            (own + 2 * slopes.cross) * np.outer(scale, scale),
            weighted.sum(axis=0) * scale,
            slopes.bias.sum() / 2,
        ]
        return slopes.loss, np.concatenate([np.ravel(part) for part in parts])


def correction(start: Start, parameters: Doubles) -> tuple[Doubles, Doubles, Doubles, float]:
    """The parameters as L, G, c and k."""
    scale = start.sum_scale[:MOST_LEARNT]
    matrices = parameters[: 2 * len(scale) ** 2].reshape(2, len(scale), len(scale))
    of_difference, of_sum = (matrices + matrices.transpose(0, 2, 1)) / 2
    of_sum *= np.outer(scale, scale)
    linear = parameters[-1 - len(scale) : -1] * scale
    return 2 * (of_sum - of_difference), of_sum + of_difference, linear, float(parameters[-1])


class Descent:
    """Minimises the loss plus ``penalty * |parameters|^2 / 2``, each time from the last answer."""

    def __init__(self, start: Start, features: Doubles, pairs: AllPairs | ListedPairs) -> None:
        long = isinstance(pairs, AllPairs) and len(features) * features.size > _FLOAT32_WORK
        narrow = long and np.square(features).sum(axis=1).mean() < _FLOAT32_PSI
        self._objective = Objective(start, features.astype(FLOAT32) if narrow else features)
        self._pairs = pairs
        self._parameters = np.zeros(self._objective.size)

    def run(self, penalty: float, advance: Advance) -> Doubles:
        # The first step of L-BFGS has length 1, which in these units is seldom too far.
        unit = 0.1 / (1 + penalty)

        def penalised(scaled: Doubles) -> tuple[float, Doubles]:
            parameters = unit * scaled
            loss, gradient = self._objective.loss_and_gradient(parameters, self._pairs)
            advance(1)
            loss += penalty * float(parameters @ parameters) / 2
            return loss, unit * (gradient + penalty * parameters)

        result = minimize(
            penalised,
            self._parameters / unit,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": _MOST_ITERATIONS, "ftol": 3e-6, "gtol": 1e-10, "maxls": 10},
        )
        self._parameters = unit * result.x
        return self._parameters
