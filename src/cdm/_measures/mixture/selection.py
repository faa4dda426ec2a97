"""Choosing the number of components, and how far they are shrunk, on held-out classes.

Two kinds of evidence are weighed. The likelihood is precise, but a likelier prior need not rank
pairs better. The errors are what matters, but are noisy. So a component is added only if the
likelihood plainly rises, the errors rule out the candidates that rank worse, and the likeliest of
those left is taken.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdm._heldout.calibrator import HeldOut
from cdm._heldout.judge import FLOORS, Judge
from cdm._measures.gaussian.splits import Split
from cdm._measures.mixture.basis import MixtureBasis
from cdm._measures.mixture.em import Classes, Mixture, MixtureLikelihood, starting_points
from cdm._util.progress import Advance
from cdm._util.types import Doubles

_COMPONENT_COUNTS = (2, 3, 4, 6, 8)
IMAGINED_CLASSES = (1.0, 8.0, 64.0, 512.0)
LEAST_CLASSES_A_COMPONENT = 20
# Enough to rank candidates; the final fit goes further.
_TOLERANCE = 1e-3
# Of the equal error rate, the minimum Cllr and the nearest-neighbour error.
_WEIGHTS = np.array([0.4, 0.4, 0.2])
# Errors within this share of each other count as equal.
_MARGIN = 0.02
# Guards against luck: a mixture must also cut the errors by this share over the number of
# classes, and raise the likelihood by this many standard errors.
_CAUTION = 3.0
_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Candidate:
    """Everything that the search may choose."""

    n_components: int
    n_imagined: float
    length_norm: bool


@dataclass(frozen=True)
class Learner:
    """How mixtures are fitted, whatever the candidate."""

    shared: bool
    plug_in: bool
    seed: int

    def starts(self, classes: Classes, n_components: int) -> list[Doubles]:
        """Return responsibilities to climb from."""
        return starting_points(classes, n_components, self.seed, by_spread=not self.shared)

    def likelihood(
        self, classes: Classes, basis: MixtureBasis, n_imagined: float
    ) -> MixtureLikelihood:
        """Return what is to be maximised."""
        psi = basis.model.psi[: basis.head]
        return MixtureLikelihood(classes, psi, n_imagined, shared=self.shared, plug_in=self.plug_in)


class Trial:
    """Fits mixtures without the classes of one fold, and tries them on those."""

    def __init__(
        self, split: Split, basis: MixtureBasis, training: Classes, learner: Learner
    ) -> None:
        self._split, self._basis, self._training, self._learner = split, basis, training, learner
        self._judge = Judge(split.fold)
        features = basis.features(split.rows)
        self._held = Classes.of(features[:, : basis.head], np.bincount(split.fold.codes))
        judged = features[self._judge.rows, None]
        self._tail_scores = basis.tail_scores(judged, judged)
        self._judged = judged[..., : basis.head].copy()
        self._mixtures = {Candidate(1, 0.0, basis.length_norm): basis.single()}
        self._starts: dict[int, list[Doubles]] = {}

    def errors(self, candidate: Candidate, advance: Advance) -> Doubles:
        """Return the judge's three errors on the held-out rows."""
        mixture = self._mixture(candidate, advance)
        scores = self._basis.head_scores(mixture, self._judged, self._judged)
        return self._judge.errors(scores + self._tail_scores)

    def log_evidence(self, candidate: Candidate, advance: Advance) -> Doubles:
        """Return the log density, in the head, of each held-out class."""
        mixture, held = self._mixture(candidate, advance), self._held
        terms = [held.log_evidence(one, one.project(held.means)) for one in mixture.components]
        return np.asarray(np.logaddexp.reduce(terms + np.log(mixture.weights)[:, None]))

    def held_out(self, candidate: Candidate, marginal: bool, advance: Advance) -> HeldOut:
        """Offer the held-out rows for calibration."""
        mixture = self._mixture(candidate, advance)
        return self._basis.held_out(mixture, self._split.rows, self._split.fold.codes, marginal)

    def _mixture(self, candidate: Candidate, advance: Advance) -> Mixture:
        if candidate not in self._mixtures:
            count, learner = candidate.n_components, self._learner
            if count not in self._starts:
                self._starts[count] = learner.starts(self._training, count)
            likelihood = learner.likelihood(self._training, self._basis, candidate.n_imagined)
            point, _ = likelihood.maximise(self._starts[count], _TOLERANCE, advance)
            self._mixtures[candidate] = self._basis.truncated(point.mixture)
        return self._mixtures[candidate]


@dataclass(frozen=True)
class _Result:
    candidate: Candidate
    loss: float
    """A weighted logarithm of the errors."""
    log_evidence: Doubles
    """Of each held-out class."""


def choose_among(
    trials: dict[bool, list[Trial]], n_components: int, imagined: Sequence[float], advance: Advance
) -> Candidate:
    """Choose all but the number of components. `trials` are listed by length normalisation."""
    finalists = [
        _preferred([_tried(own, Candidate(n_components, one, norm), advance) for one in imagined])
        for norm, own in trials.items()
    ]
    return _plainest(finalists).candidate


def choose_components(
    trials: dict[bool, list[Trial]], length_norm: bool, n_classes: int, advance: Advance
) -> Candidate | None:
    """Return a mixture that is plainly better than the single Gaussian, if there is one.

    `length_norm` is that Gaussian's. `n_classes` counts the held-out classes of several rows.
    """
    singles = {norm: _tried(own, Candidate(1, 0.0, norm), advance) for norm, own in trials.items()}
    needed = singles[length_norm].loss - max(_MARGIN, _CAUTION / n_classes)
    finalists = []
    for norm, single in singles.items():
        results = _growing(trials[norm], single, n_classes, advance)
        if accepted := [result for result in results if result.loss < needed]:
            finalists.append(_preferred(accepted))
    return _plainest(finalists).candidate if finalists else None


def _growing(
    trials: list[Trial], single: _Result, n_classes: int, advance: Advance
) -> Iterator[_Result]:
    """Yield mixtures of ever more components, for as long as those help."""
    candidates = [replace(single.candidate, n_imagined=one) for one in IMAGINED_CLASSES]
    previous = single
    for count in _COMPONENT_COUNTS:
        if count * LEAST_CLASSES_A_COMPONENT > n_classes:
            return
        results = [_tried(trials, replace(one, n_components=count), advance) for one in candidates]
        likeliest = _likeliest(results)
        if not _plainly_likelier(likeliest, previous, n_classes):
            return
        yield from (result for result in results if _plainly_likelier(result, single, n_classes))
        if min(result.loss for result in results) > single.loss:
            return
        previous = likeliest
        candidates = list(dict.fromkeys([likeliest.candidate, _preferred(results).candidate]))


def _tried(trials: list[Trial], candidate: Candidate, advance: Advance) -> _Result:
    errors = np.mean([trial.errors(candidate, advance) for trial in trials], axis=0)
    evidence = np.concatenate([trial.log_evidence(candidate, advance) for trial in trials])
    return _Result(candidate, float(np.log(errors + FLOORS) @ _WEIGHTS), evidence)


def _likeliest(results: list[_Result]) -> _Result:
    return max(results, key=lambda result: result.log_evidence.sum())


def _preferred(results: list[_Result]) -> _Result:
    least = min(result.loss for result in results)
    return _likeliest([result for result in results if result.loss <= least + _MARGIN])


def _plainest(results: list[_Result]) -> _Result:
    """Normalised rows have another density, so only the errors can speak for normalising them."""
    return min(results, key=lambda result: result.loss + _MARGIN * result.candidate.length_norm)


def _plainly_likelier(challenger: _Result, incumbent: _Result, n_classes: int) -> bool:
    gains = challenger.log_evidence - incumbent.log_evidence
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(n_classes))
