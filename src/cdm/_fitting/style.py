"""Rows as a class mean, plus a style that their batch shares, plus noise (Breuel, eqs. 14-16)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from cdm._core.beam import Search
from cdm._engine import scores
from cdm._engine.projection import centred, project, row_blocks
from cdm._engine.threads import threads_for
from cdm._fitting.model import GaussianModel, LowRankProjection
from cdm._progress import Advance, silent
from cdm._types import Array, Doubles, Indices

# A batch so long that it would need more links than this is given a narrower beam.
_MOST_LINKS = 2**24
_LARGEST_COORDINATE = 1e100
# Of ranking a labelling and of its exponential, in multiply-adds.
_OVERHEAD = 100


@dataclass(frozen=True)
class StyleModel:
    """`basis` whitens the noise, and its ``psi`` is the variance of the style."""

    basis: GaussianModel
    class_means: Doubles
    """``(c, d)``, in the units of the rows."""
    prior: Doubles
    """``(c,)``"""

    def whitened(self, rows: Array) -> Doubles:
        """Rows in the basis, each independent of the rows beside it."""
        with np.errstate(over="ignore", invalid="ignore"):
            out = np.concatenate([self._whitened(rows[part]) for part in row_blocks(*rows.shape)])
        if not (np.abs(out) < _LARGEST_COORDINATE).all():
            raise ValueError(
                "A row lies so far from the training data that its probabilities overflow "
                "float64. Check the rows for sentinel values and wrong units."
            )
        return out

    def _whitened(self, rows: Array) -> Doubles:
        shifted, projection = centred(rows, self.basis.mean), self.basis.projection
        out = shifted
        for directions in self._directions:
            out = project(out, directions)
        if isinstance(projection, LowRankProjection):
            out += shifted[:, projection.columns] * projection.scale
        return out

    @cached_property
    def _directions(self) -> list[Doubles]:
        projection = self.basis.projection
        if isinstance(projection, LowRankProjection):
            return [np.ascontiguousarray(part.T) for part in (projection.left, projection.right)]
        return [np.ascontiguousarray(projection.T)]

    @cached_property
    def _means(self) -> Doubles:
        return self.whitened(self.class_means)

    def _metric(self, n_rows: int) -> Doubles:
        return self.basis.psi / (1 + n_rows * self.basis.psi)

    def _logits(self, whitened: Doubles, weights: Doubles | float = 1.0) -> Doubles:
        """``log prior - sum(weights * (row - mean)^2) / 2``, less what all classes share."""
        weighted = self._means * weights
        with np.errstate(divide="ignore"):
            constant = np.log(self.prior) - (weighted * self._means).sum(axis=1) / 2
        return np.asarray(project(whitened, weighted) + constant)

    def alone(self, whitened: Doubles) -> Doubles:
        """The class posteriors of rows that each have a style of their own (eq. 14)."""
        return np.asarray(softmax(self._logits(whitened, 1 / (1 + self.basis.psi)), axis=1))

    def together(
        self,
        whitened: Doubles,
        batches: Indices,
        known: Indices,
        width: int,
        advance: Advance = silent,
    ) -> Doubles:
        """The class posteriors of rows given their batches (eq. 15). `known` is -1 if it is not.

        Advances by two steps a row.
        """
        fits = self._logits(whitened)
        labelled = np.flatnonzero(known >= 0)
        fits[labelled] = -np.inf
        fits[labelled, known[labelled]] = 0.0
        # The clearest rows come first and pin the style down. Content decides the rest of the
        # order, so that the pruning does not depend on the order in which the rows were given.
        content = project(whitened, np.random.default_rng(0).normal(size=(1, whitened.shape[1])))
        clarity, sizes = self.alone(whitened).max(axis=1), np.bincount(batches)[batches]
        order = np.lexsort((content[:, 0], -clarity, -known, batches, -sizes))
        whitened, batches, known = whitened[order], batches[order], known[order]
        new_batch = np.diff(batches, prepend=-1) != 0
        starts = np.append(np.flatnonzero(new_batch), len(order))
        posteriors = self._search(whitened, fits[order], starts, width, advance)

        # Pruning can tell identical rows of a batch apart, which the model cannot.
        distinct = new_batch
        distinct[1:] |= (whitened[1:] != whitened[:-1]).any(axis=1) | (known[1:] != known[:-1])
        merged = np.add.reduceat(posteriors, np.flatnonzero(distinct))
        merged /= merged.sum(axis=1, keepdims=True)
        posteriors[order] = merged[np.cumsum(distinct) - 1]
        return posteriors

    def _search(
        self, whitened: Doubles, fits: Doubles, starts: Indices, width: int, advance: Advance
    ) -> Doubles:
        """Search batches that are sorted by descending length."""
        depth, n_classes = np.count_nonzero(self.basis.psi), len(self.prior)
        means, style = np.ascontiguousarray(self._means[:, :depth]), self.basis.psi[:depth].copy()
        lengths = np.diff(starts)
        widths = np.clip(_MOST_LINKS // lengths, 1, width if depth else 1)
        edges = np.append(np.flatnonzero(np.diff(widths, prepend=0)), len(lengths))
        posteriors = np.empty_like(fits)
        for first, last in zip(edges[:-1], edges[1:], strict=True):
            rows = slice(starts[first], starts[last])
            cost = int(widths[first]) * n_classes * (depth + _OVERHEAD)
            n_steps, done = 2 * int(rows.stop - rows.start), 0
            search = Search(
                np.ascontiguousarray(whitened[rows, :depth]),
                fits[rows],
                means,
                style,
                starts[first : last + 1] - starts[first],
                widths[first],
                min(threads_for(float(n_steps) * cost), last - first),
            )
            while done < n_steps:
                # These multiply-adds are several times slower than those of a tile.
                before, done = done, search.run(max(int(scores.SLAB_WORK / 8 / cost), 1))
                advance(done - before)
            posteriors[rows] = search.posteriors
        return posteriors

    def pair_terms(self, whitened: Doubles) -> Doubles:
        """``(n, 2, c)``: what a row adds to the logits of its own class and of its partner's."""
        metric = self._metric(2)
        partner = -project(whitened, self._means * metric)
        return np.stack([self._logits(whitened, 1 - metric), partner], axis=1)

    @cached_property
    def _coupling(self) -> Doubles:
        return project(self._means * self._metric(2), self._means)

    def p_same(self, first: Doubles, second: Doubles) -> Doubles:
        """P(same) of pairs from one batch, given their `pair_terms` (eq. 16, corrected)."""
        joint = (first[:, 0] + second[:, 1])[:, :, None] + (second[:, 0] + first[:, 1])[:, None]
        joint += self._coupling
        joint -= joint.max(axis=(1, 2), keepdims=True)
        np.exp(joint, out=joint)
        return np.asarray(np.minimum(joint.trace(axis1=1, axis2=2) / joint.sum(axis=(1, 2)), 1))
