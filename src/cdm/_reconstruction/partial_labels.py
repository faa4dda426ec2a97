"""Labels of which some are unknown: their codes, and a bounded sample of their rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from cdm._util.labels import check_discrete, unlabelled_rows
from cdm._util.types import Array, Indices, Labels, Mask
from cdm._util.validation import missing_values


def encode(y: Labels, n_rows: int, unlabelled: Any) -> tuple[Array, Indices]:
    """Return the sorted classes and each row's index among them, -1 where it has no label."""
    if y is None:
        raise ValueError("Reconstruction requires y to be passed, but the target y is None.")
    if np.ndim(unlabelled) != 0:
        raise TypeError(f"unlabelled must be one value such as -1, got {unlabelled!r}.")
    # As objects, a list such as ["cat", -1] keeps its marker a number.
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    labels = column_or_1d(labels, warn=True) if labels.ndim != 1 else labels
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels)} labels for {n_rows} rows. Give one label a row.")
    known = _known(labels, unlabelled)
    try:
        classes, known_codes = np.unique(labels[known], return_inverse=True)
    except TypeError as error:
        raise TypeError(
            "y mixes labels that cannot be sorted together, such as strings and numbers. Use one "
            f"type, and mark rows without a label with unlabelled (it is {unlabelled!r})."
        ) from error
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    check_discrete(classes)
    if len(classes) < 2:
        raise ValueError(
            f"y names {len(classes)} class(es), but at least two are needed. Label at least one "
            "row of every class."
        )
    codes = np.full(n_rows, -1, dtype=np.int64)
    codes[known] = known_codes
    return classes, codes


def choose_references(codes: Indices, limit: int) -> Indices:
    """Return at most ``limit`` sorted rows, the same on every call, with some of every class.

    Labelled and unlabelled rows each get half the places, and any that the other leaves.
    Classes keep their shares, since the labels' likelihood depends on them.
    """
    if len(codes) <= limit:
        return np.arange(len(codes), dtype=np.int64)
    # A shuffle rather than a stride, which would miss whole classes of interleaved rows.
    shuffled = np.random.default_rng(0).permutation(len(codes))
    grouped = shuffled[np.argsort(codes[shuffled], kind="stable")]
    unlabelled, labelled = np.split(grouped, [np.count_nonzero(codes < 0)])
    n_labelled = min(len(labelled), max(limit // 2, limit - len(unlabelled)))
    _, firsts = np.unique(codes[labelled], return_index=True)
    others = np.delete(labelled, firsts)
    spread = np.linspace(0, len(others), n_labelled - len(firsts), endpoint=False).astype(np.int64)
    return np.sort(
        np.concatenate([labelled[firsts], others[spread], unlabelled[: limit - n_labelled]])
    )


def _known(labels: Array, unlabelled: Any) -> Mask:
    """Say which rows have a label; a missing one is an error unless NaN is the marker."""
    missing = missing_values(labels)
    if unlabelled is not None and missing_values(np.array([unlabelled], object))[0]:
        return ~missing
    if missing.any():
        raise ValueError(
            f"y has a missing label (NaN or None) in row {missing.argmax()}. Pass "
            "unlabelled=np.nan if such rows are meant to have no label."
        )
    if unlabelled is None:
        return ~unlabelled_rows(labels)
    # An array of strings has turned a marker of -1 into "-1".
    return np.asarray(labels != (str(unlabelled) if labels.dtype.kind == "U" else unlabelled))
