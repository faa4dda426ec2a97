"""The steps of a clustering, in order. Arguments are already checked."""

from dataclasses import dataclass

import numpy as np

from cdm._clustering import linking, rules, splitting, variational
from cdm._clustering.clusters import Clusters
from cdm._clustering.graph import GraphClusters
from cdm._clustering.matrix import MatrixClusters, average_linkage
from cdm._clustering.prior import Prior, estimated_prior
from cdm._clustering.reassignment import Reassignment
from cdm._clustering.similarities import FromIndex, FromMatrix, Similarities
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Floats, Indices
from cdm._util.validation import log_odds

# Under calibrated ratios, 2% of the pairs within clusters do not score lower than this.
_LOWEST_MATCH = -3.0
# Fragments are dissolved only where a few large clusters hold most of the rows.
_MOST_RIVALS, _LEAST_TYPICAL_SIZE, _LEAST_HELD = 64, 12, 0.8


@dataclass(frozen=True)
class Procedure:
    similarities: Similarities
    fewest: int
    most: int
    ordered: bool
    gaussian: tuple[Floats, Doubles] | None
    """The Fisher features and psi, if the measure has them."""
    curved: bool
    """Whether the scores were calibrated by a curve, and so hold where matches are rare."""
    advance: Advance

    def by_linkage(self, threshold: float, match: float) -> Indices:
        """Plain average linkage, within the bounds."""
        return self._reduced(self._linked(threshold, self.fewest).labels, match)

    def by_evidence(
        self, share: float | None, threshold: float | None
    ) -> tuple[Indices, Doubles, float]:
        """For log ratios."""
        if self.similarities.constraints.two_sides:
            grouping = linking.linked(self.similarities, share, threshold)
            if self.fewest <= grouping[0].max() + 1 <= self.most:
                return grouping
        against = None if share is None else -log_odds(share)
        prior = estimated_prior(self.similarities, against, self.curved)
        if threshold is not None:
            labels = self.by_linkage(threshold, max(prior.match, threshold))
            step = Reassignment(self.similarities, threshold, self.ordered)
            if self.ordered:
                return *step.run(labels, self.fewest, self.advance), prior.share
            return labels, step.assess(labels)[1], prior.share
        clusters = self._linked(prior.threshold, 1)
        rules.absorb_stragglers(clusters, prior.threshold, self.advance)
        labels = splitting.split_plain_mixtures(self.similarities, clusters.labels)
        labels, sure = self._refined(labels, prior, 1)
        if (more := self._with_enough(labels)).max() > labels.max():
            labels, sure = self._refined(more, prior, more.max() + 1)
        if labels.max() >= self.most:
            fewer = self._reduced(labels, max(prior.match, prior.threshold))
            alone = np.bincount(labels)[labels] == 1
            if len(np.unique(fewer[~alone])) < len(np.unique(labels[~alone])):
                labels, sure = self._refined(fewer, prior, self.most)
            else:  # Only strays were placed, and one far out would drive its hosts' rows away.
                labels = fewer
                sure = np.where(alone & (np.bincount(fewer)[fewer] > 1), 1 - sure, sure)
        return labels, sure, prior.share

    def _clusters(self, labels: Indices, least: float = -np.inf) -> Clusters:
        if isinstance(self.similarities, FromIndex):
            return GraphClusters(self.similarities, labels, least)
        assert isinstance(self.similarities, FromMatrix)
        return MatrixClusters(self.similarities, labels)

    def _linked(self, threshold: float, fewest: int) -> Clusters:
        if isinstance(self.similarities, FromMatrix):
            return self._clusters(average_linkage(self.similarities, threshold, fewest))
        # A cluster's best pair with another is above their mean, so weaker links lead nowhere.
        clusters = self._clusters(
            self.similarities.constraints.units, min(threshold, threshold / 3)
        )
        rules.link_in_rounds(clusters, threshold, fewest, self.advance)
        return clusters

    def _reduced(self, labels: Indices, match: float) -> Indices:
        if labels.max() < self.most:
            return labels
        rules.reduce_count(clusters := self._clusters(labels), match, self.most, self.advance)
        stuck = len(clusters) > self.most
        return (
            linking.packed(self.similarities, clusters.labels, self.most)
            if stuck
            else clusters.labels
        )

    def _with_enough(self, labels: Indices) -> Indices:
        strays = np.bincount(labels) == 1
        if self.fewest == self.most and 0 < strays.sum() < rules.STRAY_SHARE * len(labels):
            # A count is better spent on two likely classes than on a stray row.
            room = self.most - int((~strays).sum())
            labels = splitting.split_plain_mixtures(
                self.similarities, labels, splitting.LIKELY, room
            )
        if labels.max() + 1 < self.fewest:
            return splitting.split_until(self.similarities, labels, self.fewest)
        return labels

    def _refined(self, labels: Indices, prior: Prior, fewest: int) -> tuple[Indices, Doubles]:
        similarities, sizes = self.similarities, np.bincount(labels)
        rivals = np.argsort(-sizes, kind="stable")[:_MOST_RIVALS]
        few_and_large = rules.typical_size(labels) >= _LEAST_TYPICAL_SIZE and sizes[
            rivals
        ].sum() >= _LEAST_HELD * len(labels)
        lowest = _lowest_match(similarities, labels) if few_and_large else 0.0
        overconfident = lowest < _LOWEST_MATCH
        grouped = (similarities.constraints.groups >= 0).any()
        if self.gaussian and few_and_large and (overconfident or self.ordered) and not grouped:
            new, sure = self._by_variational_bayes(labels, rivals, 2 * min(lowest, -1))
            if new.max() + 1 >= fewest:
                return new, sure
        elif overconfident and fewest == 1:
            rules.absorb_fragments(clusters := self._clusters(labels), 2 * lowest)
            labels = clusters.labels
        trust = _LOWEST_MATCH / lowest / 2 if overconfident else 1.0
        step = Reassignment(similarities, prior.threshold, self.ordered, trust)
        return step.run(labels, fewest, self.advance)

    def _by_variational_bayes(
        self, labels: Indices, rivals: Indices, alien: float
    ) -> tuple[Indices, Doubles]:
        """A small cluster that scores below ``alien`` with every full one is a class, and stays."""
        assert self.gaussian
        (features, psi), sizes = self.gaussian, np.bincount(labels)
        full = sizes >= rules.typical_size(labels) / 3
        hosts, small = np.flatnonzero(full), np.flatnonzero(~full[labels])
        means = self.similarities.mean_with(
            small.repeat(len(hosts)), np.tile(hosts, len(small)), labels
        )
        sums = np.zeros((len(sizes), len(hosts)))
        np.add.at(sums, labels[small], means.reshape(len(small), len(hosts)))
        pinned = self.similarities.constraints.known >= 0
        stays = ~full & (sums.max(axis=1) < alien * sizes)
        stays |= (np.bincount(labels, pinned) > 0) & ~np.isin(np.arange(len(sizes)), rivals)
        rows, new, sure = np.flatnonzero(~stays[labels]), labels.copy(), np.ones(len(labels))
        new[rows], sure[rows] = variational.refined(
            features[rows],
            psi,
            labels[rows],
            rivals[~stays[rivals]],
            pinned[rows],
            self.ordered,
            self.advance,
        )
        return np.unique(new, return_inverse=True)[1], sure


def _lowest_match(similarities: Similarities, labels: Indices) -> float:
    """The 2% point of the scores within clusters, from a sample."""
    rng = np.random.default_rng(0)
    sizes = np.bincount(labels)
    order = np.argsort(labels, kind="stable")
    rows = rng.integers(len(labels), size=min(5000, 20 * len(labels)))
    mates = order[(np.cumsum(sizes) - sizes)[labels[rows]] + rng.integers(sizes[labels[rows]])]
    return float(np.quantile(similarities.at(rows, mates), 0.02))
