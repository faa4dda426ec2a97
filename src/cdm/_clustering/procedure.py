"""The groups of rows with log ratios, from the graph of their nearest neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, softmax

from cdm._clustering import variational, voices
from cdm._clustering.bounds import with_at_most, with_enough
from cdm._clustering.merging import Merging, mean_between
from cdm._clustering.odds import Census
from cdm._clustering.placing import Placing
from cdm._graph.comparisons import Comparisons
from cdm._graph.cuts import Cuts
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import NEAREST, Neighbourhood
from cdm._graph.repair import repaired
from cdm._graph.tree import Tree, released
from cdm._util.types import Doubles, Floats, Indices

# Weights in the merit: of the Rand index that the measure expects of a cut, and of its logarithm.
# Higher ones follow a measure from another domain into coarse clusters; lower ones follow the
# shape where only the measure can tell the classes apart.
_TRUST, _TRUST_IN_DOUBT = 1.0, 0.3
# With so many rows, matches a row, or dimensions, the shape has half of its weight.
_FEW_ROWS, _FEW_MATCHES, _FEW_DIMENSIONS = 20, 0.4, 20
# A tie is halved at so many nats against a match. At 0, loose classes lose their odd rows.
_BENEFIT_OF_THE_DOUBT = 3.0
# Clusters of this persistence are classes, however alike the measure finds them. Rows with no
# classes show about half of it.
_PLAIN = 2.6
# A row leaves its cluster below these odds of having a match there, if this share of the rows do.
# At 0.4, loose classes lose their members; at 0.02, people who occur once stay with look-alikes.
_LEAST_ODDS, _MANY_ALONE = 0.14, 0.1
# A row so many times as remote as is usual is judged by all of its cluster. At 1.8, topics fray.
_REMOTE = 2.1
# Under calibrated ratios, 2% of the pairs within clusters do not score lower than this.
_LOWEST_MATCH = -3.0
# The belief in a cut grows e-fold with each such fraction of merit. Less makes every row doubtful.
_BELIEF = 4
# A logistic regression on the neighbour pairs of the benchmark's sets: the weights of a pair's own
# log odds, of its rows' probabilities if they share a cluster and if they do not, and an offset.
_PAIR_WEIGHTS = 0.25, 2.9, -0.6, -1.0


@dataclass(frozen=True)
class Procedure:
    compared: Comparisons
    knowledge: Knowledge
    copies: Indices
    """How many rows each stands for."""
    prior: float | None
    ordered: bool
    gaussian: tuple[Floats, Doubles] | None
    """The Fisher features and psi, if the measure has them."""

    @cached_property
    def _neighbours(self) -> tuple[Neighbourhood, int]:
        compared, sources = self.compared, self.knowledge.sources
        if self.ordered:
            return voices.beyond(compared, sources)
        nearest = compared.nearest(min(NEAREST, len(compared) - 1))
        return Neighbourhood.of(nearest, sources, compared.raw), 0

    @cached_property
    def around(self) -> Neighbourhood:
        trust = expit(self.scores + self._level + _BENEFIT_OF_THE_DOUBT)
        return replace(self._neighbours[0], trust=trust)

    @cached_property
    def scores(self) -> Doubles:
        """Of the pairs of the graph."""
        return self.compared.at(self._neighbours[0].graph.pairs)

    @cached_property
    def merging(self) -> Merging:
        links = self.around.graph.pairs[np.argsort(-self.scores, kind="stable")]
        return Merging(self.compared, self.knowledge, links, self.copies, may_search=True)

    @cached_property
    def _census(self) -> Census:
        return Census.of(self.compared, self._neighbours[0].graph, self.scores)

    @cached_property
    def _level(self) -> float:
        return self._census.level() if self.prior is None else float(logit(self.prior))

    @cached_property
    def _cuts(self) -> Cuts:
        return Cuts.of(self.around)

    @cached_property
    def _tree(self) -> Tree:
        return self._cuts.obeying(self.knowledge)

    @cached_property
    def _merged_scores(self) -> Doubles:
        return self.compared.at(self._cuts.tree.sample[0])

    @cached_property
    def _merits(self) -> Doubles:
        """Of each cut: by the shape of the rows, by the measure, and by the answers."""
        cuts, n_rows = self._cuts, len(self.compared)
        chances = cuts.tree.means(expit(self._merged_scores + self._level))
        shared = cuts.total(chances * cuts.tree.crossing)
        matches = max(self._census.matches(self._level), shared[-1])
        expected = cuts.rand(shared, cuts.inside, matches)
        by_measure = _TRUST * expected + _TRUST_IN_DOUBT * np.log(expected + 1e-3)
        # The shape says little of a few rows, or where the measure finds next to no matches. In
        # few dimensions, rows fall into tight groups by chance.
        say = n_rows / (n_rows + _FEW_ROWS) / (1 + (_FEW_MATCHES * n_rows / (matches + 1e-9)) ** 2)
        say /= 1 + (_FEW_DIMENSIONS / self.around.dimension) ** 2
        by_shape = say * cuts.shape if self.prior is None else 0
        return np.asarray(by_shape + by_measure + cuts.agreement(self.knowledge))

    def labels(self, fewest: int, most: int) -> Indices:
        labels = self._free
        if (count := min(max(int(labels.max()) + 1, fewest), most)) == labels.max() + 1:
            return labels
        if (lacking := count - labels.max() - 1) > 0:
            # Where many rows are alone, the missing classes are more of those; else they are large.
            alone = (np.bincount(labels)[labels] == 1) | self.around.remote(_REMOTE)
            if alone.sum() < 2 + lacking / 4:
                labels = self._cut(len(labels) - count)
            labels = with_enough(
                labels, self.probabilities(labels, False), self.knowledge.units, count
            )
        return self.placed(with_at_most(labels, self.merging, count), count)

    def _cut(self, n_merges: int, settle: bool = False) -> Indices:
        labels = self._tree.cut(min(n_merges, int(np.count_nonzero(self._tree.heights))))
        labels = self._with_strays_settled(labels) if settle else labels
        return repaired(labels, self.around.graph, self.around.ties, self.knowledge)

    @cached_property
    def _best_cut(self) -> Indices:
        return self._cut(self._cuts.merges_of(self._tree, int(self._merits.argmax())), settle=True)

    def _with_strays_settled(self, labels: Indices) -> Indices:
        """The tree places rows that match nobody, and leaves some odd members of a class alone."""
        known, shared = self.knowledge, np.bincount(labels)[labels] > 1
        if not shared.any():
            return labels
        odds = self._odds_of_a_match(labels, self._level)[0]
        # Among the many rows of a large cluster, even a stranger finds one that it resembles.
        remote = np.flatnonzero(self.around.remote(_REMOTE) & shared)
        pairs, rows = np.column_stack([remote, labels[remote]]), np.arange(len(labels))
        means = mean_between(self.compared.at, rows, labels, pairs, 32)
        odds[remote] = np.minimum(odds[remote], np.exp(np.minimum(means + self._level, 30)))
        # The prior is mostly that of the large clusters, and too high for a small one.
        sizes = np.bincount(labels)[labels]
        odds *= np.minimum(sizes / sizes.mean(), 1)
        # Under a weak measure no row has good odds.
        least, share = min(_LEAST_ODDS, np.median(odds[shared]) / 4), 1.0
        for _ in range(4):
            # The fewer rows are alone, the likelier it is that one which seems so is not.
            needed = least * max(share / _MANY_ALONE, 0.1) ** 3
            share = float(np.mean(odds < min(needed, least)))
        lone = np.flatnonzero(~shared & (known.labels < 0) & (known.sources < 0))
        nearest = self.around.nearest[lone, 0]
        chosen = self.compared.at(np.column_stack([lone, nearest])) + self._level > np.log(needed)
        joins = chosen & shared[nearest] & (needed < least)
        labels, strays = labels.copy(), shared & (odds < min(needed, least)) & (known.labels < 0)
        labels[lone[joins]] = labels[nearest[joins]]
        return released(labels, strays)

    @cached_property
    def _free(self) -> Indices:
        cuts, place, n_rows = self._cuts, int(self._merits.argmax()), len(self.compared)
        n_merges, persistence = cuts.merges_of(self._tree, place), cuts.persistence[place]
        if (settled := self._by_variational_bayes(n_merges, place)) is not None:
            return self._in_turns(settled)
        if self.ordered and (persistence < _PLAIN or n_rows - n_merges <= voices.PIECES):
            pieces = self._cut(n_rows - min(voices.PIECES, max(n_rows - n_merges, n_rows // 4)))
            if pieces.max() < 4 * voices.PIECES:
                around, lag = self._neighbours
                most = n_rows if persistence < _PLAIN else n_rows - n_merges
                labels = voices.clear_classes(pieces, around.distance, lag, self.knowledge, most)
                return self.placed(labels, 1)
        # The more alike the measure finds most pairs, the plainer a shape it takes to part them.
        median = self._census.median + (0 if self.prior is None else self._level)
        if median > 0 and persistence < min(_PLAIN, (1 + median) / 1.5):
            return self.merging.run(self._best_cut, 0, 1, by_size=False)
        return self.placed(self._in_turns(self._best_cut), 1)

    def placed(self, labels: Indices, fewest: int) -> Indices:
        placing = Placing(self.around, self.knowledge)
        return placing.moved(labels, fewest) if self.ordered else labels

    def _in_turns(self, labels: Indices) -> Indices:
        """Joins the rows of a brief turn. They overlap, and so are not each other's neighbours."""
        rows, known = np.arange(len(labels)), self.knowledge
        lone = (np.bincount(labels)[labels] == 1) & (known.labels < 0) & (known.sources < 0)
        lone &= ~np.isin(rows, known.pairs) & (self._neighbours[1] > 0)
        follows = np.r_[False, lone[1:] & lone[:-1]]
        follows[follows] = self.compared.at(np.c_[rows - 1, rows][follows]) + self._level > 0
        return np.unique(labels[np.maximum.accumulate(rows * ~follows)], return_inverse=True)[1]

    def _by_variational_bayes(self, n_merges: int, place: int) -> Indices | None:
        """None unless a Gaussian model is overconfident about a few large classes."""
        known, cuts = self.knowledge, self._cuts
        within = self._merged_scores[cuts.tree.sample[1] < cuts.merges[place]]
        if not (self.gaussian and len(within)) or self.prior or known.sources.max() >= 0:
            return None
        if (lowest := float(np.quantile(within, 0.02))) > _LOWEST_MATCH:
            return None
        labels, alien = self._cut(n_merges), 2 * lowest
        return variational.settled(self.compared, self.gaussian, labels, known, self.ordered, alien)

    def _odds_of_a_match(self, labels: Indices, level: float) -> tuple[Doubles, Doubles]:
        """For each row, among its neighbours in its cluster and among those outside."""
        graph, odds = self.around.graph, np.exp(np.minimum(self.scores + level, 30))
        inside = labels[graph.left] == labels[graph.right]
        return graph.per_row(odds * inside), graph.per_row(odds * ~inside)

    def level(self, labels: Indices) -> float:
        """What to add to a log ratio for the log odds of a match."""
        return self._census.level_of(labels) if self.prior is None else self._level

    def probabilities(self, labels: Indices, chosen: bool) -> Doubles:
        """That a row belongs in a cluster, that it is this one, and that the cut is right.

        The last counts only if the labels were ``chosen`` here, and not by a threshold.
        """
        sizes, known = np.bincount(labels)[labels], self.knowledge
        own, other = self._odds_of_a_match(labels, self.level(labels))
        among = Placing(self.around, known).assess(labels, self.ordered)[1]
        sure = np.where(sizes > 1, among * np.sqrt(own / (1 + own)), 1 / (1 + other))
        # If most pairs give no evidence either way, the rows may be of one class or of none.
        of_one = float(expit(self._census.median))
        sure[sizes == 1] *= max(1 - of_one, 0.5)
        sure[sizes == len(labels)] *= max(of_one, 0.5)
        if chosen and np.array_equal(labels, self._best_cut):
            sure *= self._steadiness(labels)
        elif chosen and not np.array_equal(labels, self._free):
            sure *= self._steadiness(labels) ** 0.25  # A bound has settled most of the doubt.
        return np.where(
            (known.labels >= 0) | (np.bincount(known.units)[known.units] > 1), 1.0, sure
        )

    def _steadiness(self, labels: Indices) -> Doubles:
        """How much of its company a row keeps at the other cuts, by their merits."""
        belief = softmax(_BELIEF * self._merits).cumsum()
        places, counts = np.unique_counts(belief.searchsorted(np.arange(0.05, 1, 0.1)))
        sizes, kept = np.bincount(labels)[labels], np.zeros(len(labels))
        for place, count in zip(places, counts, strict=True):
            other = self._cut(self._cuts.merges_of(self._tree, place))
            both = np.unique(other * len(labels) + labels, return_inverse=True)[1]
            kept += count * np.bincount(both)[both] / np.maximum(sizes, np.bincount(other)[other])
        # A stray is one at every cut.
        return np.where(sizes > 1, kept / counts.sum(), 1.0)

    def log_odds(self, labels: Indices, sure: Doubles) -> Doubles:
        """That the pairs of the graph match: by their scores, and by their rows' clusters."""
        graph, (by_score, together, apart, offset) = self.around.graph, _PAIR_WEIGHTS
        both = np.sqrt(sure[graph.left] * sure[graph.right])
        by_clusters = both * np.where(labels[graph.left] == labels[graph.right], together, apart)
        log_odds = by_score * (self.scores + self.level(labels)) + by_clusters + offset
        answers = self.knowledge.answers(graph)
        return np.where(np.isnan(answers), log_odds, 60 * answers - 30)
