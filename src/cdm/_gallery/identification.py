"""Which enrolled class a query is of, or whether it is of a new one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdm._engine import sinks
from cdm._gallery.results import Identification
from cdm._gallery.state import State
from cdm._index import scans
from cdm._index.queries import Queries
from cdm._index.scans import Selector
from cdm._util.labels import as_objects
from cdm._util.progress import progress
from cdm._util.types import Doubles, Floats, Indices
from cdm._util.validation import check_number


@dataclass(frozen=True)
class ClassPriors:
    """Log weights: entry j has ``shared + own[j]``. ``own`` is None if all are alike."""

    new: float
    shared: float
    own: Doubles | None
    among: Indices | None
    """The entries that a query can be of, and that ``own`` is for."""
    count: int


def class_priors(
    prior_new: Any, class_prior: Any, n_entries: int, among: Indices | None
) -> ClassPriors:
    if not 0 <= check_number(prior_new, "prior_new") < 1:
        raise ValueError(f"prior_new must be at least 0 and below 1, not {prior_new}.")
    if not (count := n_entries if among is None else len(among)):
        return ClassPriors(0, 0, None, among, 0)
    new = math.log(prior_new) if prior_new else -math.inf
    if class_prior is None:
        return ClassPriors(new, math.log1p(-prior_new) - math.log(count), None, among, count)
    try:
        shares = np.asarray(class_prior, np.float64)
    except (TypeError, ValueError):
        raise TypeError("class_prior must be numbers, in the order of gallery.labels.") from None
    if shares.shape != (n_entries,):
        raise ValueError(
            f"class_prior has shape {shares.shape}, but the gallery has {n_entries} entries. "
            "Pass one share an entry, in the order of gallery.labels."
        )
    if not ((shares >= 0).all() and abs(shares.sum() - 1) < 1e-5):
        raise ValueError(
            "class_prior must be non-negative and sum to one; prior_new is separate. "
            "Divide counts by their sum."
        )
    if not (shares := shares if among is None else shares[among]).any():
        raise ValueError("class_prior is zero for every entry in among. Give one of them a share.")
    with np.errstate(divide="ignore"):
        return ClassPriors(new, math.log1p(-prior_new), np.log(shares / shares.sum()), among, count)


def identified(
    state: State, queries: Queries, priors: ClassPriors, verbose: bool
) -> Identification:
    if not priors.count:
        zeros = np.zeros(n := queries.count, state.index.dtype)
        return Identification(np.full(n, None), zeros, zeros + 1, np.full(n, -1), np.full(n, None))
    return named(state, priors, *_likeliest(state, queries, priors, verbose))


def named(
    state: State, priors: ClassPriors, best: Doubles, index: Indices, enrolled: Doubles
) -> Identification:
    """From each query's best score, its entry, and the log-sum-exp of all."""
    new = priors.new - priors.shared
    total = np.logaddexp(enrolled, new)
    probability, p_new = (np.exp(part - total).astype(state.index.dtype) for part in (best, new))
    nearest, is_new = state.labels.at(index), new > best
    # The labels keep their own type only where a new class is ruled out.
    label = nearest.copy() if new == -math.inf else as_objects(nearest)
    if is_new.any():
        label[is_new], index[is_new] = None, -1
    return Identification(label, probability, p_new, index, nearest)


def _likeliest(
    state: State, queries: Queries, priors: ClassPriors, verbose: bool
) -> tuple[Doubles, Indices, Doubles]:
    with progress(verbose, "identifying", queries.count * priors.count, "pair") as advance:
        selector = Selector(among=priors.among)
        return scans.likeliest(state.index, queries, priors.own, selector, advance)


def posterior(state: State, queries: Queries, priors: ClassPriors, similarity: Floats) -> Floats:
    """``similarity`` is against the entries that the priors allow."""
    out = sinks.allocate((len(similarity), len(state.labels) + 1), similarity.dtype)
    columns = slice(-1) if priors.among is None else priors.among
    if priors.among is not None:
        out[:] = -np.inf
    with np.errstate(invalid="ignore", over="ignore"):
        out[:, columns] = similarity if priors.own is None else similarity + priors.own
        out[:, -1] = priors.new - priors.shared
        top = out.max(axis=1, keepdims=True)
        out -= top
    np.exp(out, out=out)
    out /= out.sum(axis=1, keepdims=True, dtype=np.float64)
    # Between scores beyond float32 the winner takes all, and `identify` can still tell which.
    if len(lost := np.flatnonzero(~np.isfinite(top))):
        found = identified(state, queries, priors, False)
        out[lost] = 0
        out[lost, found.index[lost]] = 1 - found.p_new[lost]
        out[lost, -1] = found.p_new[lost]
    return out
