"""The groups of rows that no one process holds."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.exceptions import NotFittedError

from cdm._base.measure import Measure, scorer_of
from cdm._base.scorer import Scorer
from cdm._clustering.estimator import Clustering
from cdm._clustering.grouping import Settings, grouped
from cdm._engine.items import Items
from cdm._engine.store import Store
from cdm._graph.knowledge import Knowledge
from cdm._graph.prior import share_of_matches
from cdm._graph.rivals import HOPELESS
from cdm._index.index import Index
from cdm._measures.auto.estimator import AutoCDM
from cdm._measures.records.scorer import RecordScorer
from cdm._util.progress import Advance, progress, stage
from cdm._util.types import FloatType, Indices, Labels, Rows
from cdm.distributed import _pilot, _tasks
from cdm.distributed._census import counted
from cdm.distributed._chunks import Chunks
from cdm.distributed._encoded import encoded, items_of, source_codes
from cdm.distributed._exchange import Mail, addressed, exchanged, opened
from cdm.distributed._links import Linker, Sets, by_blocking


def cluster(
    X: Rows,
    measure: Measure | None = None,
    *,
    apart: Labels = None,
    client: Any = None,
    verbose: bool = False,
) -> Any:
    """Group the rows of a Dask frame or array, as ``Clustering(measure).fit_predict`` does.

    Workers find the sets of rows that could match, and then group each set whole, wherever its rows
    lay. The work is done in this call. Up to 60,000 rows are simply gathered and grouped here.

    Parameters
    ----------
    X : Dask frame, series or array
        A table, strings or embeddings.
    measure : a measure of log ratios, optional
        By default `AutoCDM` is fitted on an excerpt, and so is a copy of an unfitted measure.
    apart : Dask array, series or array-like of shape (n,), optional
        A group for each row, or -1 or None. Rows of one group never share a cluster.
    client : dask.distributed.Client, optional
    verbose : bool
        Show each stage and its progress.

    Returns
    -------
    Dask array of shape (n,)
        Each row's cluster, numbered from 0 in order of first appearance, in the chunks of ``X``.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> names = {"name": ["Acme Trading Ltd", "Bolt & Co", "ACME Trading Limited"]}
    >>> cdm.distributed.cluster(dd.from_dict(names, npartitions=2)).compute()
    array([0, 1, 0])
    """
    chunks = Chunks.of(X, "X", client)
    aparts = [None] * len(chunks.tasks) if apart is None else chunks.labels(apart, "apart", client)
    source, sizes = (
        _pilot.Source(chunks, aparts, client, verbose),
        tuple(np.diff(chunks.starts).tolist()),
    )
    if len(chunks) <= _pilot.ROWS_AT_HAND:
        labels = np.empty(0, np.int64)
        if len(chunks):
            rows, known = source.gathered(np.arange(len(chunks)))
            labels = Clustering(measure, verbose=verbose).fit_predict(rows, apart=known.sources)
        return _tasks.array([labels[start:stop] for start, stop in chunks.spans], sizes)
    with progress(verbose, "clustering", None, "step") as advance:
        stage(advance, "fitting")
        later, firsts = _later_rows(*_fitted(measure, source), source, advance)
    numbers, ends = firsts - later.searchsorted(firsts), later.searchsorted(chunks.starts)
    return _tasks.array(
        [
            _tasks.task(
                _labels, start - low, stop - start, later[low:high] - start, numbers[low:high]
            )
            for (start, stop), low, high in zip(chunks.spans, ends, ends[1:], strict=False)
        ],
        sizes,
    )


def _fitted(measure: Measure | None, source: _pilot.Source) -> tuple[Measure, _pilot.Refit | None]:
    measure, refit = AutoCDM() if measure is None else measure, None
    try:
        scorer_of(measure)
    except NotFittedError:
        measure, refit = _pilot.fitted(measure, source)
    if scorer_of(measure).kind != "ratio":
        raise TypeError(
            f"cluster weighs log ratios, which a {type(measure).__name__} does not give. Use a "
            "ratio measure, or recalibrate this one."
        )
    return measure, refit


def _later_rows(
    measure: Measure, refit: _pilot.Refit | None, source: _pilot.Source, advance: Advance
) -> tuple[Indices, Indices]:
    """Ascending, the rows that are not the first of their cluster; and the first of each."""
    scorer, parts, n_rows = scorer_of(measure), source.parts(), len(source.chunks)
    dtype = scorer.dtype(scorer.check(source.gathered(np.zeros(1, np.int64))[0], "X"))
    linked, prior = _linked(scorer, dtype, source, advance), None
    if not len(linked.rows):
        return linked.rows, linked.rows
    if isinstance(scorer, RecordScorer) and refit:
        stage(advance, "counting values")
        rarities = counted(scorer, source, linked.rows[linked.rows != linked.firsts])
        stage(advance, "fitting again")
        prior = (scorer := scorer_of(refit(rarities))).prior
    elif isinstance(scorer, RecordScorer):  # Only there are all the likely pairs listed.
        n_possible, expected = n_rows * (n_rows - 1.0) / 2, scorer.matches_a_row * n_rows
        prior = share_of_matches(Sets.scores(), n_possible, expected, linked.counts)

    stage(advance, "grouping")
    largest, shared = int(np.diff(source.chunks.starts).max()), _tasks.shared(scorer)
    n_places = len(linked.rows) // max(largest, _pilot.ROWS_AT_HAND) + 1
    rows = source.dealt(linked.rows)
    places = np.split(linked.firsts % n_places, np.cumsum([len(own) for own in rows])[:-1])
    each = zip(parts, rows, places, strict=True)
    mails = [_tasks.task(_by_set, shared, *part, *own) for part, *own in each]
    jobs = [_tasks.task(_grouped, shared, dtype, own, prior) for own in exchanged(mails, n_places)]
    found = np.vstack(source.compute(jobs))
    later, firsts = found[np.argsort(found[:, 0])].T
    return later, firsts


def _linked(scorer: Scorer, dtype: FloatType, source: _pilot.Source, advance: Advance) -> Sets:
    parts, n_rows = source.parts(), len(source.chunks)
    least = max(min(np.log(n_rows), -logit(scorer.prior or 0.5)) + HOPELESS, 0)
    starts = np.array([start for *_, start in parts])
    linker, shared = _tasks.shared(Linker(scorer, dtype, starts, least)), _tasks.shared(scorer)

    def kept(tasks: list[_tasks.Task]) -> list[_tasks.Task]:
        return _tasks.persist(tasks, source.client, source.verbose)

    stage(advance, "encoding")
    chunks = kept([_tasks.task(encoded, shared, *part) for part in parts])
    stage(advance, "blocking")
    sets, unserved = by_blocking(linker, chunks)
    merged, *unserved = kept([_tasks.merged(sets, Sets.merged), *unserved])
    counts, largest = (
        source.compute([own[0] for own in unserved]),
        int(np.diff([*starts, n_rows]).max()),
    )
    batches = np.cumsum(counts) // (largest + 1)

    def with_searches(sets: list[_tasks.Task], inside: _tasks.Task) -> Sets:
        for batch in np.unique(batches[np.array(counts) > 0]):
            asked = [unserved[place][1] for place in np.flatnonzero(batches == batch)]
            sets += [_tasks.task(Linker.of_search, linker, asked, own, inside) for own in chunks]
        linked: Sets = source.compute(_tasks.merged(sets, Sets.merged))
        return linked

    stage(advance, "searching for the rest")
    linked = with_searches([merged, *(own[2] for own in unserved)], None)
    if isinstance(scorer, RecordScorer) and len(inside := linked.of_large_sets()):
        # A row whose slips make it rare is served by the rules, and so only its class can find it.
        stage(advance, "searching beyond the large sets")
        return with_searches([_tasks.shared(linked)], _tasks.shared(inside))
    return linked


def _by_set(
    scorer: Scorer, X: Rows, apart: Labels, start: int, rows: Indices, places: Indices
) -> Mail:
    if not len(rows):
        return {}
    return addressed(places, items_of(scorer, X, apart, start, rows - start).take)


def _grouped(scorer: Scorer, dtype: FloatType, mail: Mail, prior: float | None) -> Indices:
    """Each later row of whole sets, with the first of its cluster."""
    if not mail:
        return np.empty((0, 2), np.int64)
    columns = dict(Items.stacked(opened(mail)).columns)
    rows, sources = columns.pop("row"), source_codes(columns.pop("source"))
    index = Index(scorer, dtype, Store(Items(columns)))
    settings = Settings(1, len(rows), prior, None, ordered=False, verbose=False)
    labels = grouped(index, Knowledge(np.full(len(rows), -1), sources), settings).labels
    firsts = np.full(labels.max() + 1, rows.max())
    np.minimum.at(firsts, labels, rows)
    return np.compress(rows != firsts[labels], np.column_stack([rows, firsts[labels]]), axis=0)


def _labels(number: int, count: int, later: Indices, numbers: Indices) -> Indices:
    """Of a chunk whose first new cluster has this number."""
    labels: Indices = number - 1 + np.cumsum(np.bincount(later, minlength=count) == 0)
    labels[later] = numbers
    return labels
