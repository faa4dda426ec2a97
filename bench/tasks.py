"""The canonical distance of known tasks, against SciPy and NumPy. Its time includes validation."""

import numpy as np
from scipy.spatial.distance import cdist

import cdm

from harness import agree, main, race, report_speedup

ROWS, TASKS, CLASSES = 4000, 100, 10


def labels():
    rng = np.random.default_rng(0)
    for job, n_labels, weights, least in [
        ("10 labels a task", CLASSES, None, 15),
        ("1,000 labels a task", 1000, None, None),
        ("10 labels a task, weighted", CLASSES, rng.random(TASKS), None),
    ]:
        P, Q = rng.integers(n_labels, size=(2, ROWS, TASKS))
        seconds, outputs = race(_label_contenders(P, Q, weights), rounds=3)
        agree(all(np.allclose(outputs["cdm"], other) for other in outputs.values()), job)
        peers = [name for name in seconds if name != "cdm"]
        report_speedup(f"{ROWS:,} x {ROWS:,}, {job}", seconds, *peers, least=least)


def _label_contenders(P, Q, weights):
    doubles = P.astype(float), Q.astype(float)
    return {
        "cdm": lambda: cdm.canonical_distance(P, Q, weights=weights),
        "cdist of integers": lambda: cdist(P, Q, "hamming", w=weights),
        "cdist of doubles": lambda: cdist(*doubles, "hamming", w=weights),
    }


def probabilities():
    rng = np.random.default_rng(0)
    loss = 10 * rng.random((CLASSES, CLASSES)) * (1 - np.eye(CLASSES))
    for dtype, tolerance in [("float64", 1e-7), ("float32", 1e-3)]:
        P, Q = rng.dirichlet(np.ones(CLASSES), (2, ROWS, TASKS)).astype(dtype)
        seconds, outputs = race(_probability_contenders(P, Q, loss))
        agree(np.abs(outputs["cdm"] - outputs["NumPy"]).max() <= tolerance, dtype)
        report_speedup(f"{ROWS:,} x {ROWS:,}, a loss matrix, {dtype}", seconds, "NumPy", least=1)


def _probability_contenders(P, Q, loss):
    # NumPy is timed on the product alone: its operands have the loss folded in beforehand.
    costs = (P @ loss.T / TASKS).astype(P.dtype).reshape(ROWS, -1)
    flat = Q.reshape(ROWS, -1)
    return {
        "cdm": lambda: cdm.canonical_distance(P, Q, loss=loss),
        "NumPy": lambda: costs @ flat.T,
    }


if __name__ == "__main__":
    main({"labels": labels, "probabilities": probabilities}, __doc__)
