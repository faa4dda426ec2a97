"""What a Gaussian fit needs to know of its rows: class sizes, class means and pooled scatter."""

from dataclasses import dataclass

import numpy as np
import scipy

from cdm._engine.blocks import row_blocks
from cdm._util.memory import exceeds_memory
from cdm._util.types import Array, Doubles, Indices, Mask

# Beyond this many columns, a square matrix is formed only if the rows are at least as many.
MAX_SQUARE = 2048


@dataclass(frozen=True)
class ClassStatistics:
    """Sufficient statistics of labelled rows with ``d`` columns in ``C`` classes."""

    sizes: Indices
    """``(C,)`` rows in each class; zero for a class not yet seen."""
    means: Doubles
    """``(C, d)`` class means; zero for a class not yet seen."""
    scatter: Doubles
    """``(d, d)`` scatter of rows about their class means, or a factor of it: see `factored`."""
    varying: Mask
    """``(d,)`` true for the columns that take more than one value."""

    @property
    def factored(self) -> bool:
        """Whether `scatter` is ``(k, d)`` with ``k < d`` and stands for ``scatter.T @ scatter``."""
        return bool(self.scatter.shape[0] < self.scatter.shape[1])

    def square_scatter(self) -> Doubles:
        """Return the ``(d, d)`` scatter, however it is stored."""
        return self.scatter.T @ self.scatter if self.factored else self.scatter

    def centre(self) -> Doubles:
        """Return the mean row."""
        origin: Doubles = self.means[self.sizes.argmax()]
        return origin + self.sizes @ (self.means - origin) / int(self.sizes.sum())

    def _squares(self) -> Doubles:
        return np.asarray(
            (self.scatter**2).sum(axis=0) if self.factored else self.scatter.diagonal()
        )

    def noise(self) -> Doubles:
        """Return the variance of each column within the classes."""
        return np.asarray(self._squares() / max(self.sizes.sum() - np.count_nonzero(self.sizes), 1))

    def variances(self) -> Doubles:
        """Return the variance of each column over all rows."""
        between = self.sizes @ (self.means - self.centre()) ** 2
        return np.asarray((self._squares() + between) / self.sizes.sum())


def class_sums(rows: Doubles, codes: Indices, n_classes: int) -> Doubles:
    """Add up the rows of each class."""
    n_rows = len(codes)
    members = scipy.sparse.csc_array(
        (np.ones(n_rows), codes, np.arange(n_rows + 1)), shape=(n_classes, n_rows)
    )
    return np.asarray(members @ rows)


def check_memory(n_rows: int, n_columns: int) -> None:
    """The estimate holds at least this many float64 matrices at once."""
    side = n_rows if n_columns > max(MAX_SQUARE, n_rows) else n_columns
    if exceeds_memory(size := 8 * (3 * side * n_columns + 4 * side**2)):
        raise MemoryError(
            f"Fitting {n_rows:,} x {n_columns:,} rows needs over {size / 2**30:,.1f} GiB, which "
            "is more than this process may use. Reduce the columns first, as with "
            "Preprocessed(PCA(512), measure), or fit on fewer rows, or use CosineCDM."
        )


def class_statistics(
    X: Array, codes: Indices, n_classes: int, rows: Indices | None = None
) -> ClassStatistics:
    """Summarise finite rows, or those listed in `rows`, reading them once in blocks.

    `codes` has an integer below `n_classes` for every row of `X`.
    """
    n_columns = X.shape[1]
    # In class order, a block holds whole classes but for its first, which may have begun earlier.
    order = np.arange(len(codes)) if rows is None else rows
    check_memory(len(order), n_columns)
    order = order[np.argsort(codes[order], kind="stable")]
    sizes = np.zeros(n_classes, dtype=np.int64)
    means = np.zeros((n_classes, n_columns))
    factored = n_columns > max(MAX_SQUARE, len(order))
    scatter = np.zeros((len(order) if factored else n_columns, n_columns))
    varying = np.zeros(n_columns, dtype=np.bool_)
    for block in row_blocks(len(order), n_columns):
        classes, first, local, counts = np.unique(
            codes[order[block]], return_index=True, return_inverse=True, return_counts=True
        )
        residuals = np.asarray(X[order[block]], dtype=np.float64, order="C")
        if not varying.all():
            varying |= (residuals != X[order[:1]]).any(axis=0)
        # Measuring from one of its own rows keeps a column that is constant in a class exact.
        origins = residuals[first]
        residuals -= origins[local]
        shifts = class_sums(residuals, local, len(classes)) / counts[:, None]
        residuals -= shifts[local]
        block_means = origins + shifts
        if earlier := int(sizes[classes[:1]].sum()):
            count = int(counts[0])
            gap = means[classes[0]] - block_means[0]
            block_means[0] += gap * (earlier / (earlier + count))
            # The residuals sum to zero, so this adds exactly the scatter between the two parts.
            residuals[:count] += gap * np.sqrt(earlier / (earlier + count))
        sizes[classes] += counts
        means[classes] = block_means
        if factored:
            scatter[block] = residuals
        else:
            with np.errstate(over="ignore", invalid="ignore"):  # The estimate reports overflow.
                scatter += residuals.T @ residuals
    return ClassStatistics(sizes, means, scatter, varying)


def merge_statistics(first: ClassStatistics, second: ClassStatistics) -> ClassStatistics:
    """Return the statistics of both sets of rows together.

    A code means the same class in both. Either may list further classes at its end.
    """
    n_classes = max(len(first.sizes), len(second.sizes))
    if not (first.sizes.any() and second.sizes.any()):
        return _padded(first if first.sizes.any() else second, n_classes)
    padded = _padded(first, n_classes)
    sizes, means = padded.sizes, padded.means
    # Only the classes in both need arithmetic, and between chunks they are often few.
    both = np.flatnonzero((sizes[: len(second.sizes)] > 0) & (second.sizes > 0))
    share = second.sizes[both] / (sizes[both] + second.sizes[both])
    gaps = second.means[both] - first.means[both]
    bridge = np.sqrt(first.sizes[both] * share)[:, None] * gaps
    np.copyto(means[: len(second.sizes)], second.means, where=second.sizes[:, None] > 0)
    means[both] = first.means[both] + share[:, None] * gaps
    sizes[: len(second.sizes)] += second.sizes
    if len(first.scatter) + len(second.scatter) + len(bridge) < means.shape[1]:
        scatter = np.vstack([first.scatter, second.scatter, bridge])
    else:
        scatter = first.square_scatter() + second.square_scatter() + bridge.T @ bridge
    differ = first.means[first.sizes.argmax()] != second.means[second.sizes.argmax()]
    return ClassStatistics(sizes, means, scatter, first.varying | second.varying | differ)


def _padded(statistics: ClassStatistics, n_classes: int) -> ClassStatistics:
    """With sizes and means that are copies, even if nothing is added."""
    extra = (0, n_classes - len(statistics.sizes))
    return ClassStatistics(
        np.pad(statistics.sizes, extra),
        np.pad(statistics.means, (extra, (0, 0))),
        statistics.scatter,
        statistics.varying,
    )
