"""Fitting from chunks that are summarised where they lie."""

from typing import Any

from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.gaussian.settings import checked_settings
from cdm._measures.gaussian.summary import Summary, merge, summarise_chunk
from cdm._measures.gaussian.training import Stream
from cdm._util.columns import Columns
from cdm._util.labels import check_labels
from cdm._util.types import Labels, Rows
from cdm._util.validation import check_matrix, check_training_shape, is_lazy
from cdm.distributed import _tasks
from cdm.distributed._chunks import Chunks


def fit(measure: GaussianCDM, X: Rows, y: Labels, *, client: Any = None) -> GaussianCDM:
    """Fit ``measure`` to Dask arrays, reading each chunk once, and return it.

    Workers reduce their chunks to class statistics, which are merged in a tree; the model is
    then estimated here. With fixed settings it is that of ``measure.fit``. The "auto" settings
    are chosen on a sample of at most 30,000 rows, as by `GaussianCDM.partial_fit`.

    Parameters
    ----------
    measure : GaussianCDM
    X : Dask array or frame of shape (n, n_features)
        A memory map or an array in memory is cut into chunks, and not copied.
    y : Dask array or array-like of shape (n,)
        A class may occur in any chunks.
    client : dask.distributed.Client, optional

    Examples
    --------
    >>> import dask.array as da
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(600) % 100
    >>> X = da.from_array(3 * rng.normal(size=(100, 4))[y] + rng.normal(size=(600, 4)), (250, 4))
    >>> cdm.distributed.fit(cdm.GaussianCDM(), X, y).n_features_in_
    4
    """
    if not isinstance(measure, GaussianCDM):
        raise TypeError(
            f"measure must be a GaussianCDM, not a {type(measure).__name__}: only its statistics "
            "merge across chunks. Fit other measures on a sample."
        )
    settings = checked_settings(measure)
    chunks = Chunks.of(X, "X", client)
    parts = zip(
        chunks.tasks,
        chunks.labels(y if is_lazy(y) else check_labels(y, len(chunks)), "y", client),
        chunks.starts.tolist(),
        strict=False,
    )
    summaries = [_tasks.task(_summarise, *part, settings.holds_out) for part in parts]
    summary = _tasks.compute(_tasks.merged(summaries, merge), client, measure.verbose)
    check_training_shape(shape := (len(chunks), summary.statistics.means.shape[1]))
    stream = Stream((summary,), settings, Columns.of(measure, X, shape))
    measure._adopt(stream.scorer(measure.verbose))
    return measure


def _summarise(X: Rows, y: Labels, first_row: int, sampled: bool) -> Summary:
    rows = check_matrix(X, "X", first_row)
    name = f"y[{first_row}:]" if first_row else "y"
    return summarise_chunk(rows, y, name, sampled=sampled)
