"""Logistic regression that corrects given log odds, from answers that may be wrong."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from cdm._util.types import Doubles


@dataclass(frozen=True)
class Answers:
    design: Doubles
    start: Doubles
    """The log odds before any correction."""
    same: Doubles
    """From 0 to 1."""
    weights: Doubles
    wrong: Doubles
    """The chance of an answer whatever the truth."""

    def scaled(self, factor: float) -> Self:
        return replace(self, weights=factor * self.weights)

    def fitted(self, guesses: Self, spreads: Doubles) -> tuple[Doubles, float]:
        """The coefficients by Newton's method, and the log evidence by Laplace's.

        The prior is Gaussian with these ``spreads``, times the likelihood of the ``guesses``.
        """
        solution, precision = np.zeros(len(spreads)), np.diag(spreads**-2)

        def cost(own: Doubles) -> float:
            return self._cost(own) + guesses._cost(own) + float(own @ precision @ own) / 2

        before = np.linalg.slogdet(guesses._derivatives(solution)[1] + precision)[1] / 2
        before += guesses._cost(solution)
        lowest = cost(solution)
        for _ in range(30):
            (slope, bend), (pull, firmness) = (
                own._derivatives(solution) for own in (self, guesses)
            )
            curvature = bend + firmness + precision
            step = np.linalg.solve(curvature, slope + pull - precision @ solution)
            while (after := cost(solution + step)) > lowest and np.abs(step).max() > 1e-6:
                step /= 2
            solution += step
            if lowest - after < 0.01:
                break
            lowest = after
        return solution, float(before - after - np.linalg.slogdet(curvature)[1] / 2)

    def _chances(self, solution: Doubles) -> tuple[Doubles, Doubles]:
        log_odds = (self.start + self.design @ solution).clip(-300, 300)
        return expit(log_odds), expit(-log_odds)

    def _cost(self, solution: Doubles) -> float:
        yes, no = (np.log(own + self.wrong) for own in self._chances(solution))
        return float(-self.weights @ (self.same * yes + (1 - self.same) * no))

    def _derivatives(self, solution: Doubles) -> tuple[Doubles, Doubles]:
        """The likelihood's slope, and a positive stand-in for its curvature."""
        yes, no = self._chances(solution)
        up = self.weights * self.same * yes / (yes + self.wrong) * no
        down = self.weights * (1 - self.same) * no / (no + self.wrong) * yes
        bend = up * (yes + 0.01) + down * (no + 0.01)
        rooted = (self.design * np.sqrt(bend)[:, None]).astype(np.float32)
        return self.design.T @ (up - down), (rooted.T @ rooted).astype(np.float64)
