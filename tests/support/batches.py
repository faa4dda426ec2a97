"""Three classes in a row, shifted by a style that is wider than the gaps between them."""

import numpy as np

MEANS = np.array([[0.0, 0], [3, 0], [6, 0]])
STYLE, NOISE = 16 * np.eye(2), np.eye(2)


def styled(rng, labels):
    """Rows, labels and batches, for labels with one row a batch."""
    batch, y = np.repeat(np.arange(len(labels)), labels.shape[1]), labels.ravel()
    styles = 4 * rng.normal(size=(len(labels), 2))
    return MEANS[y] + styles[batch] + rng.normal(size=(len(y), 2)), y, batch


def batches(rng, n_batches, size):
    return styled(rng, rng.integers(3, size=(n_batches, size)))


def prototype_error(measure, rng, n_batches):
    """The error of 1-NN among one prototype a class from the query's own batch."""
    truth = rng.integers(3, size=n_batches)
    X, _, _ = styled(rng, np.column_stack([np.tile([0, 1, 2], (n_batches, 1)), truth]))
    prototypes = np.flatnonzero(np.arange(len(X)) % 4 < 3)
    scores = measure.similarity(X, pairs=np.column_stack([prototypes // 4 * 4 + 3, prototypes]))
    return np.mean(scores.reshape(-1, 3).argmax(axis=1) != truth)
