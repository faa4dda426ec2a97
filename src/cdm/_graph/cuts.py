"""The levels at which a tree can be cut, and how much the shape of the collection favours each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import Neighbourhood, random_pairs
from cdm._graph.tree import Tree
from cdm._util.types import Doubles, Floats, Indices

# Cuts that are weighed, and those of them whose isolation is found, at a pass over the graph each.
_CUTS, _PASSES = 480, 32
# Cuts are compared as if they shared this many further pairs a row, so that all which join next to
# nothing agree. The merges of those pairs have no lifetime, or one near copy would decide the cut.
_FEW_A_ROW = 0.03
# Clusters with no link between them are taken to merge at the height of so many typical links over
# all pairs. At 300, long classes that do not touch are split.
_UNLINKED = 30
# The weight in the merit of isolation's fourth power. At 5, tight classes that come in families
# are lost to those families; at 30, loose classes are split into their near copies.
_ISOLATION = 16
# Of full agreement with very many answers; and the number of answers that has half of that weight.
# People are asked about the odd pairs, so above 2 their answers can pull a good cut away.
_AGREEMENT, _HALF_AGREEMENT = 1.4, 50
# Keeps the logarithm of the persistence from ruling out a cut that the measure is sure of.
_LEAST_PERSISTENCE = 0.2
# The cost of having all pairs inside. With none, one class that lies apart hides all the others.
_COARSENESS = 0.6


@dataclass(frozen=True)
class Cuts:
    around: Neighbourhood
    tree: Tree
    """Of the ties, within the sources but free of labels and verdicts."""
    merges: Indices
    """How many each cut makes, ascending from none. None of them makes a single cluster."""

    @classmethod
    def of(cls, around: Neighbourhood) -> Self:
        sources = around.graph.sources
        tree = Tree.of(around.graph, around.ties, Knowledge(np.full(len(sources), -1), sources))
        inside, most = np.r_[0, tree.crossing.cumsum()], np.count_nonzero(tree.heights)
        # Evenly on the scale of the pairs inside, and wherever the heights fall most.
        steps = np.argsort(np.diff(np.log(tree.heights + 1e-300)), kind="stable")[: _CUTS // 4] + 1
        merges = np.r_[0, inside.searchsorted(np.geomspace(1, inside[-1], _CUTS)), steps]
        return cls(around, tree, np.unique(merges.clip(max=min(most, len(sources) - 2))))

    def total(self, of_merges: Doubles) -> Doubles:
        """For each cut, the sum over its merges."""
        return np.asarray(np.r_[0, of_merges.cumsum()][self.merges])

    @cached_property
    def inside(self) -> Doubles:
        """The pairs within the clusters of each cut."""
        return self.total(self.tree.crossing)

    def rand(self, shared: Floats, ours: Floats, theirs: Floats | float) -> Doubles:
        """The adjusted Rand index, from counts of pairs."""
        few = _FEW_A_ROW * len(self.tree.order)
        shared, ours, theirs = shared + few, ours + few, theirs + few
        chance = ours * theirs / (self.tree.crossing.sum() + 2 * few)
        return np.asarray(((shared - chance) / ((ours + theirs) / 2 - chance)).clip(0, 1))

    @cached_property
    def persistence(self) -> Doubles:
        """The range of log heights over which the clusters stay much as they are."""
        heights, n_rows = self.tree.heights, len(self.tree.order)
        if not heights[0]:
            return np.zeros(len(self.merges))
        ties = self.around.ties
        lowest = np.median(ties[ties > 0]) * _UNLINKED / n_rows**2
        highest = max(heights[int(_FEW_A_ROW * n_rows)], lowest)
        lives = -np.diff(np.log(np.r_[highest, heights].clip(lowest, highest)))
        own = self.inside[:, None]
        alike = self.rand(np.minimum(own, self.inside), own, self.inside) ** 4
        # A cut that only sets a stray row or two aside shows no classes.
        parted = (self.tree.crossing.sum() - self.inside) / (3 * n_rows)
        return np.asarray(alike @ np.add.reduceat(lives, self.merges) * parted.clip(max=1))

    @cached_property
    def isolation(self) -> Doubles:
        """From 0 to 1: how much nearer rows are to their whole cluster than to any other row."""
        tree, nearest, far = self.tree, self.around.nearest, self.around.nearest_distances
        sums = tree.means(self.around.distance(tree.sample[0])) * tree.crossing
        # The last neighbour stands for the rows beyond it.
        far = np.minimum(far, np.where(np.isfinite(far), far, 0).max(axis=1, keepdims=True))
        beyond, rows = far.max(axis=1), np.arange(len(far))

        def of(n_merges: int) -> float:
            sizes = np.bincount(labels := tree.cut(n_merges))
            totals = np.bincount(
                labels[tree.order[tree.spans[:n_merges, 0]]], sums[:n_merges], len(sizes)
            )
            within = totals / np.maximum(sizes * (sizes - 1) / 2, 1)
            first = (outside := labels[nearest] != labels[:, None]).argmax(axis=1)
            out = (
                np.bincount(labels, np.where(outside[rows, first], far[rows, first], beyond))
                / sizes
            )
            each = (out - within) / (np.maximum(out, within) + 1e-12)
            return float((sizes * (sizes > 1)) @ each / len(labels))

        # A cluster that holds all of its rows' neighbours has none to be isolated from.
        fine = self.merges[self.inside <= nearest.size]
        evenly = fine[np.linspace(0, len(fine) - 1, _PASSES).astype(np.int64)]
        # It peaks where the heights fall most, and a line between two other cuts would miss that.
        heights = np.log(tree.heights + 1e-300)
        steepest = np.argsort(heights[fine] - heights[(fine - 1).clip(0)], kind="stable")
        some = np.union1d(evenly, fine[steepest[: _PASSES // 4]])
        return np.asarray(np.interp(self.merges, some, [of(own) for own in some], right=0).clip(0))

    @cached_property
    def by_isolation(self) -> Doubles:
        return self.isolation + _ISOLATION * self.isolation**4

    @cached_property
    def shape(self) -> Doubles:
        """The merit of each cut on the shape of the collection alone."""
        coarseness = _COARSENESS * self.inside / self.tree.crossing.sum()
        by_persistence = np.log(self.persistence + _LEAST_PERSISTENCE)
        return np.asarray(by_persistence + self.by_isolation - coarseness)

    def agreement(self, knowledge: Knowledge) -> Doubles:
        """The merit of each cut for the labels and verdicts that it keeps by itself."""
        if not (len(knowledge.pairs) or (knowledge.labels >= 0).any()):
            return np.zeros(len(self.merges))
        graph, named = self.around.graph, np.flatnonzero(knowledge.labels >= 0)
        # Every pair of labelled rows counts once: the near ones are listed, and the rest are drawn.
        drawn = random_pairs(len(named))
        far = Graph.of(graph.sources, *named[drawn].T)
        far, each = (
            far.where(~graph.holds(far)),
            len(named) * (len(named) - 1) / 2 / max(len(drawn), 1),
        )
        near = graph.pairs[(knowledge.labels[graph.pairs] >= 0).all(axis=1)]
        pairs = np.vstack([knowledge.pairs, near, far.pairs])
        weights = np.repeat([1, each], [len(pairs) - len(far), len(far)])
        same = knowledge.answers_of(pairs)
        gains = np.bincount(
            self.tree.joined_at(pairs), weights * (2 * same - 1), len(self.tree.spans)
        )
        n_answers = float(weights @ same + np.sum(~knowledge.same))
        return _AGREEMENT * self.total(gains.astype(np.float64)) / (n_answers + _HALF_AGREEMENT)

    def obeying(self, knowledge: Knowledge) -> Tree:
        """The tree in which the labels hold too."""
        if knowledge.labels.max() < 0:
            return self.tree
        labelled = Knowledge(knowledge.labels, knowledge.sources)
        return Tree.of(self.around.graph, self.around.ties, labelled)

    def merges_of(self, tree: Tree, place: int) -> int:
        """How many merges of a tree that obeys lie above one of these cuts."""
        if tree is self.tree:
            return int(self.merges[place])
        return int(
            np.count_nonzero(tree.heights > self.tree.heights[self.merges[place]] * 1.000001)
        )
