"""A gallery as plain data, for pickle and for files. The keys are part of the file format."""

from typing import Any

import numpy as np

from cdm._base.measure import fitted_measure
from cdm._engine.items import Items
from cdm._gallery.labels import EntryLabels
from cdm._index.index import Entries
from cdm._util.types import FLOAT32, FLOAT64


def state_of(entries: Entries, labels: EntryLabels) -> dict[str, Any]:
    return {
        "measure": entries.measure,
        "dtype": entries.dtype.name,
        "columns": dict(entries.items.columns),
        "sizes": entries.items.sizes,
        "owners": entries.owners,
        "labels": labels.values,
        "issued": labels.issued,
        "named": labels.named,
    }


def restored(state: dict[str, Any]) -> tuple[Entries, EntryLabels]:
    items, owners = Items(state["columns"], state["sizes"]), state["owners"]
    dtype = {"float32": FLOAT32, "float64": FLOAT64}[state["dtype"]]
    labels = EntryLabels(state["labels"], int(state["issued"]), bool(state["named"]))
    columns = [*items.columns.values(), items.sizes, owners]
    lengths = {column.shape[0] for column in columns if column is not None}
    if owners is None:
        consistent = lengths == {len(labels)}
    else:
        distinct = np.unique(owners)
        consistent = len(lengths) == 1 and len(distinct) == len(labels)
        consistent = consistent and np.array_equal(distinct, np.arange(len(distinct)))
    if not consistent:
        raise ValueError("the gallery's arrays disagree about its entries")
    return Entries(fitted_measure(state["measure"]), dtype, items, owners), labels
