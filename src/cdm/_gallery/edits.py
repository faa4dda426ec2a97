"""The changes to a gallery, each from one state to the next."""

import numpy as np

from cdm._gallery.labels import is_one_label
from cdm._gallery.state import State
from cdm._util.labels import by_first_appearance, check_labels
from cdm._util.progress import progress
from cdm._util.types import Labels, Rows


def added(state: State, rows: Rows, labels: Labels | None, verbose: bool) -> State:
    n_rows, known = int(rows.shape[0]), state.labels
    known.check_style(labels is not None)
    if labels is None:
        codes = np.arange(n_rows)
        positions, extended = len(known) + codes, known.extended(n_rows)
    else:
        labels = [labels] * n_rows if is_one_label(labels) else labels
        distinct, codes = by_first_appearance(check_labels(labels, n_rows, "labels"), "labels")
        positions = known.find(distinct)
        new = positions < 0
        positions[new] = len(known) + np.arange(np.count_nonzero(new))
        extended = known.extended(distinct[new])
    with progress(verbose, "enrolling", n_rows, "row") as advance:
        index = state.index.added(rows, codes, positions, len(known), advance)
    return State(state.measure, index, extended)


def removed(state: State, labels: Labels) -> State:
    kept = np.delete(np.arange(len(state.labels)), state.labels.index(labels))
    return State(state.measure, state.index.kept(kept, len(state.labels)), state.labels.kept(kept))
