"""A ``y`` of one task, or of several with missing labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from cdm._measures.tasks.checks import as_outputs
from cdm._util.labels import check_labels, class_codes, unlabelled_rows
from cdm._util.types import Array, Indices, Labels
from cdm._util.validation import missing_values


@dataclass(frozen=True)
class TaskLabels:
    name: str
    rows: Indices | None  # those with a label; None means all
    classes: Array
    codes: Indices  # for each of those rows, its position in classes

    def require_two_classes(self) -> None:
        if len(self.classes) < 2:
            raise ValueError(
                f"{self.name} has {len(self.classes)} class(es) among its labelled rows, so there "
                "is nothing to tell apart. Each task needs at least two classes."
            )

    @property
    def _plain(self) -> bool:
        """Whether scikit-learn takes these classes. It refuses fractions and mixed types."""
        if self.classes.dtype.kind == "f":
            return bool((self.classes == np.round(self.classes)).all())
        return self.classes.dtype.kind in "biuU"

    def targets(self) -> Array:
        """For a classifier: the labels if it can take them, so that ``class_weight`` applies."""
        return self.classes[self.codes] if self._plain else self.codes

    def classes_of(self, classifier: Any) -> Array:
        """The class behind each column of its probabilities, once it is fitted on `targets`."""
        if not hasattr(classifier, "classes_"):
            raise TypeError(
                f"estimator is a {type(classifier).__name__}, which has no classes_ after fit. "
                "Pass a scikit-learn classifier."
            )
        own = np.asarray(classifier.classes_)
        return own if self._plain or isinstance(classifier, FrozenEstimator) else self.classes[own]


def labels_by_task(y: Labels, n_rows: int) -> tuple[list[TaskLabels], bool]:
    """The tasks, and whether ``y`` is 2-D."""
    table = None if y is None else as_outputs(y, "y")
    if table is None or table.ndim != 2:
        labels = check_labels(y, n_rows)
        labelled = np.flatnonzero(~unlabelled_rows(labels))
        rows = labelled if len(labelled) < n_rows else None
        return [_task("y", labels[labelled], rows, len(labelled))], False
    if len(table) != n_rows or not table.shape[1]:
        raise ValueError(
            f"y has shape {table.shape}: {len(table)} labels for {n_rows} rows. "
            "Pass one row of labels for each row of X, and one column a task."
        )
    tasks = []
    for position, column in enumerate(table.T):
        labelled = np.flatnonzero(~missing_values(column))
        labelled = labelled[~unlabelled_rows(column[labelled])]
        rows = labelled if len(labelled) < n_rows else None
        tasks.append(_task(f"y[:, {position}]", column[labelled], rows, len(labelled)))
    return tasks, True


def _task(name: str, labels: Labels, rows: Indices | None, count: int) -> TaskLabels:
    classes, codes = class_codes(labels, count, name)
    if classes.dtype.kind in "OT":
        # Frames and missing labels turn a column into objects; give it its own type back.
        values = classes.tolist()
        if len(set(map(type, values))) == 1 and np.isscalar(values[0]):
            classes = np.array(values)
    return TaskLabels(name, rows, classes, codes)
