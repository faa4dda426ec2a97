"""Rows as a class mean, plus a style that their batch shares, plus noise (Breuel, eqs. 14-16)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy

from cdm._core.rows.beam import Search
from cdm._engine import scores
from cdm._engine.projection import project
from cdm._engine.threads import threads_for
from cdm._measures.gaussian.model import GaussianModel
from cdm._measures.gaussian.space import GaussianSpace
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Doubles, Indices

# A batch so long that it would need more links than this is given a narrower beam.
_MOST_LINKS = 2**24
_LARGEST_COORDINATE = 1e100
_GOLDEN_RATIO = (1 + 5**0.5) / 2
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
        out = self._space.features(rows)
        if not (np.abs(out) < _LARGEST_COORDINATE).all():
            raise ValueError(
                "A row lies so far from the training data that its probabilities overflow "
                "float64. Check the rows for sentinel values and wrong units."
            )
        return out

    @cached_property
    def _space(self) -> GaussianSpace:
        return GaussianSpace(self.basis, False)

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
        return np.asarray(
            scipy.special.softmax(self._logits(whitened, 1 / (1 + self.basis.psi)), axis=1)
        )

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
        # Sorting by content makes the pruning independent of the order in which rows were given.
        random = np.random.default_rng(0)
        across_classes = random.normal(size=len(self.prior)) @ self._means
        keys = project(
            whitened, np.array([random.normal(size=len(across_classes)), across_classes])
        )
        order = np.lexsort((*keys.T, -known, batches, -np.bincount(batches)[batches]))
        whitened, fits, known = whitened[order], fits[order], known[order]
        new_batch = np.diff(batches[order], prepend=-1) != 0
        starts, batches = np.flatnonzero(new_batch), np.cumsum(new_batch) - 1

        # The beam settles on a style early, so the first rows must be typical of the batch: a run
        # of one class could pass for another. Golden-ratio steps spread them evenly.
        spread = ((np.arange(len(order)) - starts[batches]) * _GOLDEN_RATIO + 0.5) % 1
        visits = np.lexsort((spread, known < 0, batches))
        posteriors = np.empty_like(fits)
        posteriors[visits] = self._search(
            whitened[visits], fits[visits], np.append(starts, len(order)), width, advance
        )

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
        for first, last in pairwise(edges):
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
