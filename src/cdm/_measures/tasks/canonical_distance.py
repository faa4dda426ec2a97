"""The canonical distance between items whose outputs under every task are given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._measures.tasks.checks import (
    as_outputs,
    check_hard_labels,
    check_losses,
    check_probabilities,
    check_weights,
)
from cdm._measures.tasks.expected_loss import ExpectedLoss
from cdm._measures.tasks.hard_labels import mismatches, stored_labels
from cdm._measures.tasks.losses import Loss
from cdm._measures.tasks.outputs import Task, encoded, task_scores
from cdm._util.types import Array, Doubles, Floats, FloatType, Rows
from cdm._util.validation import answer_dtype
from cdm._util.warn import warn


def canonical_distance(
    P: Rows,
    Q: Rows | None = None,
    *,
    loss: Any = None,
    weights: ArrayLike | None = None,
    pairs: Any = None,
    verbose: bool = False,
) -> Floats:
    """The expected loss of giving each query the label of each neighbour, over a set of tasks.

    This is Minka's eqs. 1-4. No other choice of nearest neighbour has a lower expected loss. It
    need not be symmetric, and an uncertain item is not at distance 0 from itself.

    Parameters
    ----------
    P : array-like of shape (n, n_tasks) or (n, n_tasks, n_classes)
        What each task gives for each query: a label of any type, a real value, or class
        probabilities. Pad a task that has fewer classes with zeros. Items come first, so stack
        the ``predict_proba`` of several tasks with ``np.stack(..., axis=1)``.
    Q : array-like of shape (m, n_tasks) or (m, n_tasks, n_classes), optional
        The same for the neighbours; by default, the queries.
    loss : None, "squared", array-like of shape (n_classes, n_classes), or a list of these
        ``loss[predicted, true]`` is the cost of taking the neighbour's class when the query's is
        the true one; hard labels are then positions in it. None is the 0/1 loss. ``"squared"``
        compares real values, or the positions of classes. A list gives each task its own.
    weights : array-like of shape (n_tasks,), optional
        How likely each task is, up to a factor. By default, equally.
    pairs : array-like of int, shape (p, 2), optional
        Compare only these rows of ``P`` with these rows of ``Q``.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n, m), or (p,) with ``pairs``
        float32 if both inputs are float32 or float16, and otherwise float64.

    See Also
    --------
    TaskCDM : The same as a measure, for galleries and search.

    Examples
    --------
    >>> cdm.canonical_distance([["tall", "nurse"]], [["tall", "nurse"], ["tall", "pilot"]])
    array([[0. , 0.5]])

    In the paper's example, an item is closer to a more certain one than to itself:

    >>> cdm.canonical_distance([[[0.8, 0.2]]], [[[0.9, 0.1]], [[0.8, 0.2]]]).round(2)
    array([[0.26, 0.32]])
    """
    sides = {"P": _table(P, "P")} | ({} if Q is None else {"Q": _table(Q, "Q")})
    queries, entries = sides["P"], sides.get("Q", sides["P"])
    if queries.shape[1:] != entries.shape[1:]:
        raise ValueError(
            f"P has shape {queries.shape} and Q {entries.shape}. Give both the same tasks, and "
            "either labels for both or probabilities of the same classes."
        )
    headers = [getattr(outputs, "columns", None) for outputs in (P, Q)]
    if len({tuple(header) for header in headers if header is not None}) > 1:
        raise ValueError("Q has other columns than P. Give both the same tasks, in the same order.")
    losses, shares = check_losses(loss, queries.shape[1]), check_weights(weights, queries.shape[1])
    dtype = np.promote_types(answer_dtype(queries), answer_dtype(entries))

    def scores() -> Scores:
        if queries.ndim == 3:
            return _of_probabilities(sides, losses, shares, dtype)
        if all(each is None for each in losses):
            return _of_labels(sides, shares, dtype)
        return _of_columns(sides, losses, shares, dtype)

    return sinks.matrix_or_pairs((len(queries), len(entries)), dtype, pairs, verbose, scores)


def _table(outputs: Rows, name: str) -> Array:
    table = as_outputs(outputs, name)
    if table.ndim not in (2, 3) or not table.shape[1]:
        raise ValueError(
            f"{name} must have shape (items, tasks) or (items, tasks, classes), with at least one "
            f"task, not {table.shape}. Reshape it with {name}[:, None] if it is one task, or "
            f"{name}[None] if it is one item."
        )
    converted = table.ndim == 2 and table.dtype == np.float64 and not hasattr(outputs, "dtype")
    if converted and 2**53 <= np.abs(table).max(initial=0) < np.inf:
        # Beside a column of floats, large integer labels would be rounded into each other.
        if hasattr(outputs, "columns"):
            return np.array([outputs[column].to_list() for column in outputs.columns], object).T
        return np.array(outputs, object)
    return table


def _of_labels(sides: dict[str, Array], weights: Doubles, dtype: FloatType) -> Scores:
    stored = [stored_labels(check_hard_labels(table, name)) for name, table in sides.items()]
    queries = sides["P"]
    fractional = queries.dtype.kind == "f" and stored[0].dtype.hasobject
    if fractional and queries.min() >= 0 and np.allclose(queries.sum(axis=1), 1, atol=1e-2):
        warn(
            "The rows of P look like probabilities, but a 2-D array is read as one label for each "
            "task. For the probabilities of one task, pass P[:, None].",
        )
    return Compiled(mismatches(stored[0], Items({"label": stored[-1]}), weights, 1), dtype)


def _of_columns(
    sides: dict[str, Array], losses: Sequence[Loss], weights: Doubles, dtype: FloatType
) -> Scores:
    items = []
    for name, table in sides.items():
        tasks = [Task(f"{name}[:, {column}]", loss) for column, loss in enumerate(losses)]
        items.append(encoded(tasks, list(table.T), dtype))
    return task_scores(tasks, weights, items[0], items[-1], dtype)


def _of_probabilities(
    sides: dict[str, Array], losses: Sequence[Loss], weights: Doubles, dtype: FloatType
) -> Scores:
    checked = [check_probabilities(table, name) for name, table in sides.items()]
    n_classes = sides["P"].shape[2]
    if all(loss is losses[0] for loss in losses):
        matrices = [_padded_loss(losses[0], list(sides.values()), "P")] * len(losses)
    else:
        matrices = [
            _padded_loss(loss, [table[:, task] for table in sides.values()], f"P[:, {task}]")
            for task, loss in enumerate(losses)
        ]
    expected = ExpectedLoss([n_classes] * len(losses), matrices, weights)
    return Compiled(expected.form(checked[0][0], *checked[-1], dtype), dtype)


def _padded_loss(loss: Loss, tables: Sequence[Array], name: str) -> Doubles | None:
    """The matrix for these probabilities. It need not cover classes that are only padding."""
    n_classes = tables[0].shape[-1]
    if isinstance(loss, np.ndarray) and (size := len(loss)) < n_classes:
        unused = not any(table[..., size:].any() for table in tables)
        loss = np.pad(loss, (0, n_classes - size)) if unused else loss
    return Task(name, loss).matrix(n_classes)
