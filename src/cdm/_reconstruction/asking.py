"""Asking a measure, or a user's own function, for P(same)."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from cdm._base.measure import Measure, scorer_of, unfrozen
from cdm._reconstruction.from_matrix import as_floats, check_probabilities
from cdm._util.columns import names_optional
from cdm._util.types import Floats, Rows
from cdm._util.validation import length


def _p_same_of(measure: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(unfrozen(measure), "p_same", measure)
    if not callable(function):
        raise TypeError(
            "measure must have a p_same method, or be a callable (X, Y) that returns the "
            f"probabilities of the same class, got {measure!r}."
        )
    return function


def takes_prior(measure: Any) -> bool:
    function = _p_same_of(measure)
    if isinstance(unfrozen(measure), Measure):
        return scorer_of(measure).kind == "ratio"
    # Only its signature says whether a user's own function takes one.
    if isinstance(function, partial) and "prior" in function.keywords:
        return False
    try:
        return "prior" in inspect.signature(function).parameters
    except ValueError:  # Compiled functions may have no signature.
        return False


def ask(
    measure: Any,
    X: Rows,
    Y: Rows,
    prior: float | None,
    *,
    skip_diagonal: bool = False,
    verbose: bool = False,
) -> Floats:
    name, options = "The measure's p_same", {} if prior is None else {"prior": prior}
    if isinstance(unfrozen(measure), Measure):
        options["verbose"] = verbose
    # References that were a frame come back from a file as an array, which is no cause to warn.
    with names_optional() if hasattr(X, "columns") else nullcontext():
        matrix = as_floats(_p_same_of(measure)(X, Y, **options), name)
    expected = length(X), length(Y)
    if matrix.shape != expected:
        raise ValueError(f"{name} has shape {matrix.shape}. It must be {expected}: one a pair.")
    check_probabilities(matrix, name, skip_diagonal=skip_diagonal)
    return matrix
