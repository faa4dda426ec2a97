"""How much of each further model to blend into the Gaussian, as held-out classes judge it.

The constants come from forty splits of real data. Held-out classes flatter the Gaussian, whose
settings they chose, and slight the other models, which need more classes than a fold leaves them.
So a small share of those gets the benefit of the doubt, and a large one must be proved.
That benefit fades where the classes are many.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdm._heldout.judge import FLOORS, Judge
from cdm._measures.auto.candidates import Tried
from cdm._util.types import Doubles, Floats

_SHARES = (0.2, 0.35, 0.5, 0.7, 1.0)
_STANDARD_ERRORS = 0.5
_CLASSES_OF_FULL_DOUBT, _ERRORS_TO_JUDGE_BY = 150, 2


def _beyond_a_third(share: float) -> float:
    return 0.05 * max(share - 0.35, 0)


def _given_the_doubt(credit: float, doubt: float) -> float:
    """With no doubt left, a blend must earn the slower search that it brings."""
    return doubt * credit - (1 - doubt) * 0.02


# What a blend is credited with, in the logarithm of its errors: by its share, the number of classes
# and the benefit of the doubt, from 0 to 1.
_CREDITS: dict[str, Callable[[float, int, float], float]] = {
    "network": lambda share, classes, doubt: (
        _given_the_doubt(0.1 * min(share, 0.3), doubt) - _beyond_a_third(share)
    ),
    # A few classes say little about the next, and cosine assumes nothing.
    "cosine": lambda share, classes, doubt: 1.2 * share / classes - 0.03,
    "ranks": lambda share, classes, doubt: (
        _given_the_doubt(0.04 * min(share, 0.35), doubt) - _beyond_a_third(share)
    ),
    "kernel": lambda share, classes, doubt: -0.04 - _beyond_a_third(share),
    # It is no inner product, so it cannot join the others without slowing every search.
    "mixture": lambda share, classes, doubt: -0.08 if share == 1 else -np.inf,
}


@dataclass
class Gate:
    """It holds the blend so far, as scores for each fold."""

    n_classes: int

    def __post_init__(self) -> None:
        self.shares: dict[str, float] = {}
        self.alone: dict[str, float] = {}
        """Each model's equal error rate by itself."""
        self._blend: list[tuple[Floats, Floats]] = []

    @property
    def error(self) -> float:
        return float(self._errors(self._blend)[:, 0].mean())

    def offer(self, name: str, tried: Tried) -> None:
        """The first model to be offered is the start."""
        raw, line = tried.trials, tried.line
        # As log ratios, so that a share means the same for every model.
        own = [(line.scale * same, line.scale * different) for same, different in raw]
        self.alone[name] = float(self._errors(own)[:, 0].mean())
        if not self._blend:
            self.shares, self._blend = {name: 1.0}, own
            return
        before, best, lowest = self._errors(self._blend) + FLOORS[:2], 0.0, 0.0
        n_errors = self.alone[next(iter(self.alone))] * sum(len(same) for same, _ in raw)
        if n_errors < _ERRORS_TO_JUDGE_BY and name != "cosine":
            return  # Any gain would be luck.
        benefit = min(_CLASSES_OF_FULL_DOUBT / self.n_classes, 1)
        for share in _SHARES:
            after = self._errors(self._blended(own, share)) + FLOORS[:2]
            by_fold = ((after - before) / before.mean(axis=0)).mean(axis=1)
            doubt = _STANDARD_ERRORS * by_fold.std(ddof=1) / np.sqrt(len(by_fold))
            change = np.log(after.mean(axis=0) / before.mean(axis=0)).mean()
            if (loss := change + doubt - _CREDITS[name](share, self.n_classes, benefit)) < lowest:
                best, lowest = share, loss
        if best and not line.useless:
            self._blend = self._blended(own, best)
            self.shares = {
                key: value * (1 - best) for key, value in self.shares.items() if best < 1
            } | {name: best}

    def _blended(
        self, own: list[tuple[Floats, Floats]], share: float
    ) -> list[tuple[Floats, Floats]]:
        both = zip(self._blend, own, strict=True)
        return [
            ((1 - share) * a + share * c, (1 - share) * b + share * d) for (a, b), (c, d) in both
        ]

    def _errors(self, folds: list[tuple[Floats, Floats]]) -> Doubles:
        return np.array(
            [Judge.detection_errors(same, different.copy()) for same, different in folds]
        )
