"""Per-feature scores: which features are looked up, which computed, and what a row stores.

Items have the columns

``codes``   ``(m, listed)`` uint8, the levels of the features that are looked up
``vector``  ``(m, computed, width)``, the profiles of the others
``risk``    the same as a query sees them, under an expected loss alone
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from cdm._core.forms.lookup import Lookup
from cdm._engine.items import Items
from cdm._engine.scores import Compiled
from cdm._util.types import Doubles, FloatType, Indices

# Each level costs a line in every panel. With more, computing the distances is cheaper.
_MOST_LEVELS_LISTED = 34


@dataclass(frozen=True)
class Profiles:
    """For each feature, one vector a level, from which its distances follow."""

    listed: Indices
    computed: Indices
    tables: Doubles  # (listed, levels, levels): [query level, entry level]
    starts: Indices  # (computed,): each feature's first row of the vectors
    vectors: dict[str, Doubles]  # by column of the items: (all computed levels + 1, width)

    @classmethod
    def of(
        cls,
        posteriors: Sequence[Doubles],
        discrete: Sequence[bool],
        loss: Doubles | None,
        expected_loss: bool,
    ) -> "Profiles":
        """``discrete`` marks the features whose positions are always whole levels."""
        sizes = np.array([len(levels) for levels in posteriors], np.int64)
        small = np.array(discrete, bool) & (sizes <= _MOST_LEVELS_LISTED)
        listed, computed = np.flatnonzero(small), np.flatnonzero(~small)
        profiles = [_profiles(levels, loss, expected_loss) for levels in posteriors]

        n_codes = sizes[listed].max(initial=0)
        tables = np.zeros((len(listed), n_codes, n_codes))
        for table, feature in zip(tables, listed, strict=True):
            own = profiles[feature]
            table[: sizes[feature], : sizes[feature]] = (
                own["risk"] @ own["vector"].T
                if expected_loss
                else scipy.spatial.distance.cdist(own["vector"], own["vector"], "cityblock")
            )
        # The spare last row lets the last level be interpolated like any other.
        spare = profiles[0] if profiles else _profiles(np.ones((1, 1)), None, expected_loss)
        vectors = {
            name: np.concatenate([*(profiles[feature][name] for feature in computed), rows[:1]])
            for name, rows in spare.items()
        }
        return cls(listed, computed, tables, np.cumsum(sizes[computed]) - sizes[computed], vectors)

    def encode(self, positions: Doubles) -> Items:
        """Rows from the positions of their values, ``(rows, features)``."""
        columns = {"codes": positions[:, self.listed].astype(np.uint8, order="C")}
        shares, whole = np.modf(np.ascontiguousarray(positions[:, self.computed]))
        below = whole.astype(np.int64) + self.starts
        for name, vectors in self.vectors.items():
            lower, step = vectors[below], vectors[below + 1]
            step -= lower
            step *= shares[..., None]
            columns[name] = np.add(lower, step, out=lower)
        return Items(columns)

    def scores(self, queries: Items, entries: Items, p: int, dtype: FloatType) -> Compiled:
        product = "risk" in self.vectors
        form = Lookup(
            self.tables,
            queries["codes"],
            entries["codes"],
            queries["risk" if product else "vector"],
            entries["vector"],
            product,
            p == 2,
        )
        return Compiled(form, dtype)


def _profiles(posteriors: Doubles, loss: Doubles | None, expected_loss: bool) -> dict[str, Doubles]:
    risks = 1 - posteriors if loss is None else posteriors @ loss.T
    if expected_loss:
        return {"vector": posteriors, "risk": risks}
    if posteriors.shape[1] != 2:
        return {"vector": risks / 2}
    # Both risks are linear in one probability, so one number carries the distance.
    slope = 1 if loss is None else np.abs(loss[:, 0] - loss[:, 1]).sum() / 2
    return {"vector": slope * posteriors[:, :1]}
