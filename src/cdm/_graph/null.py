"""Whether a cut is better than the best one of rows that have no classes."""

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._graph.comparisons import OfItems
from cdm._graph.cuts import Cuts
from cdm._graph.neighbourhood import NEAREST, Neighbourhood
from cdm._util.progress import silent
from cdm._util.types import FLOAT32, Doubles

# Rows from which the spectrum is taken, and rows that are drawn in all. More change little.
_ROWS_FOR_THE_SPECTRUM, _ROWS_DRAWN, _MOST_DRAWS = 300, 2000, 4
# The lead that shows classes, and that which is needed further over the root of the rows. Lower
# ones group rows that have no match; higher ones leave the rows of loose classes alone.
_LEAD, _LEAD_OF_FEW = 0.12, 2.1
# Two classes put most of the variance in one direction, along which even a normal draw falls apart.
_HIGHEST_BY_CHANCE = 1.0
# Normal and uniform rows stay well below this persistence, and the second over their number.
_PLAIN, _PLAIN_OF_FEW = 2.8, 50


def lead_over_chance(cuts: Cuts, place: int) -> float:
    """Positive if the cut has more merit than those of normal rows with the same spectrum."""
    n_rows = len(cuts.tree.order)
    if n_rows < 4:
        return -np.inf
    if (beyond := cuts.persistence[place] - _PLAIN - _PLAIN_OF_FEW / n_rows) > 0:
        return float(beyond)
    spreads, rng = _spreads(cuts.around), np.random.default_rng(0)
    count, merits = min(n_rows, _ROWS_DRAWN), []
    for _ in range(min(_ROWS_DRAWN // count, _MOST_DRAWS)):
        frame = rng.standard_normal((count, len(spreads)))
        rows = np.linalg.qr(frame - frame.mean(axis=0))[0] * spreads
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30
        items = Items({"vector": np.ascontiguousarray(rows, FLOAT32)})
        compared = OfItems(items, _products, _products, True, silent)
        nearest = compared.nearest(min(NEAREST, count - 1))
        around = Neighbourhood.of(nearest, np.full(count, -1), compared.raw)
        merits.append(Cuts.of(around).shape.max())
    by_chance = min(np.mean(merits), _HIGHEST_BY_CHANCE + cuts.by_isolation[place])
    return float(cuts.shape[place] - by_chance - _LEAD - _LEAD_OF_FEW / np.sqrt(n_rows))


def _spreads(around: Neighbourhood) -> Doubles:
    """Along the main directions, from the distances of some rows (classical scaling)."""
    count = min(len(around.nearest), _ROWS_FOR_THE_SPECTRUM)
    first, second = np.triu_indices(count, 1)
    products = np.zeros((count, count))
    products[first, second] = -around.distance(np.column_stack([first, second]))
    products += products.T
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    return np.asarray(np.sqrt(np.linalg.eigvalsh(products)[1:].clip(0)))


def _products(queries: Items, entries: Items) -> Scores:
    return Compiled(Bilinear(queries["vector"], entries["vector"]), FLOAT32)
