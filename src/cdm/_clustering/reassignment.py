"""Moving each row to the cluster that it fits best, and how sure that is, for any ratio measure."""

from dataclasses import dataclass

import numpy as np
import scipy

from cdm._clustering.similarities import FromMatrix, Similarities
from cdm._core.rows.chain import posteriors
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices

_MOST_STAY = 0.9
# With so few clusters, every row considers them all.
_FEW_CLUSTERS = 24
_STEPS_IN_TIME = (-3, -2, -1, 1, 2, 3)
# A tight cluster asks more of a member. This share of its excess tightness counts against it.
_TIGHTNESS = 0.25


def stay_probability(labels: Indices, ordered: bool) -> float:
    """How often neighbours in time share a cluster, beyond what chance gives."""
    if not ordered:
        return 0.0
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    beyond = (np.mean(labels[1:] == labels[:-1]) - chance) / (1.001 - chance)
    return float(np.clip(beyond + 0.05, 0, _MOST_STAY))


@dataclass(frozen=True)
class Reassignment:
    similarities: Similarities
    threshold: float
    ordered: bool
    trust: float = 1.0
    """A factor on overconfident scores."""

    def run(self, labels: Indices, fewest: int, advance: Advance) -> tuple[Indices, Doubles]:
        """New labels, and the probability of each."""
        rounds = 8 if isinstance(self.similarities, FromMatrix) else 2
        best, sure = self.assess(labels)
        for _ in range(rounds):
            moved = np.unique(self._allowed(labels, best), return_inverse=True)[1]
            if np.array_equal(moved, labels) or moved.max() + 1 < fewest:
                break
            labels, (best, sure) = moved, self.assess(moved)
            advance(1)
        return labels, sure

    def assess(self, labels: Indices) -> tuple[Indices, Doubles]:
        """Each row's likeliest cluster, and the probability of the one that it is in."""
        sizes, (rows, clusters) = np.bincount(labels), self._options(labels)
        means = self.similarities.mean_with(rows, clusters, labels)
        inside = labels[rows] == clusters
        own, shared = means[inside], sizes[labels] > 1
        usual = np.median(own[shared]) if shared.any() else 0.0
        tightness = np.bincount(labels, np.where(shared, own - usual, 0)) / sizes
        evidence = self.trust * (means - _TIGHTNESS * tightness[clusters])
        # A row by itself has the threshold to beat.
        evidence[np.isnan(means)] = self.trust * self.threshold
        others = np.maximum(sizes[clusters] - inside, 1)
        evidence += np.log(others / sizes[clusters]) / 2
        starts, priors = np.searchsorted(rows, np.arange(len(labels) + 1)), np.sqrt(sizes)
        stay = stay_probability(labels, self.ordered)
        chances = posteriors(starts, clusters, evidence, priors / priors.sum(), stay)
        # Among equals a row keeps its own cluster, or else takes the first.
        tops = np.flatnonzero(chances == np.maximum.reduceat(chances, starts[:-1])[rows])
        best, stays = tops[np.searchsorted(tops, starts[:-1])], tops[inside[tops]]
        best[rows[stays]] = stays
        moves = sizes[clusters[best]] > 1
        if not stay:
            moves &= means[best] > np.where(shared, min(self.threshold, 1), self.threshold)
        sure = chances[inside]
        if not stay:
            # A member could also be of a class by itself, as often as other rows are.
            prior_odds = others[inside] / (np.count_nonzero(~shared) + 1)
            sure[shared] *= scipy.special.expit((self.trust * own + np.log(prior_odds))[shared])
        sure[self.similarities.constraints.known >= 0] = 1
        return np.where(moves, clusters[best], labels), sure

    def _options(self, labels: Indices) -> tuple[Indices, Indices]:
        """Rows, ascending, each with its own cluster and with the others that it might join."""
        similarities = self.similarities
        constraints = self.similarities.constraints
        count = labels.max() + 1
        if count <= _FEW_CLUSTERS:
            rows, clusters = np.divmod(np.arange(len(labels) * count), count)
        else:
            rows, ranks = np.nonzero(similarities.nearest_scores > min(self.threshold, 0))
            clusters = labels[similarities.nearest[rows, ranks]]
            for step in _STEPS_IN_TIME if self.ordered else ():
                rows = np.r_[rows, similarities.rows]
                clusters = np.r_[clusters, np.roll(labels, step)]
        free = (clusters != labels[rows]) & (constraints.known[rows] < 0)
        if constraints.exist:
            taken = (labels * len(labels) + constraints.groups)[constraints.groups >= 0]
            free &= (constraints.groups[rows] < 0) | ~np.isin(
                clusters * len(labels) + constraints.groups[rows], taken
            )
        keys = np.r_[rows[free], similarities.rows] * count + np.r_[clusters[free], labels]
        keys = np.unique(keys, return_counts=True)[0]  # It then sorts, which beats its hash table.
        return keys // count, keys % count

    def _allowed(self, labels: Indices, wanted: Indices) -> Indices:
        """Of the rows of one group that want one cluster, the first gets it."""
        groups = self.similarities.constraints.groups
        movers = np.flatnonzero((wanted != labels) & (groups >= 0))
        first = np.unique(wanted[movers] * len(labels) + groups[movers], return_index=True)[1]
        wanted, refused = wanted.copy(), np.delete(movers, first)
        wanted[refused] = labels[refused]
        return wanted
