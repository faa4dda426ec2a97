"""Print how near reconstructed posteriors come to the Bayes rule, beside each target.

Classes are equally likely unit Gaussians whose means are all the same distance apart. P(same)
depends on a row only through its posterior, so each row here simply is its true posterior.
"""

import warnings

import numpy as np
from scipy.special import softmax

from cdm import ReconstructionClassifier, reconstruct_posteriors

REFERENCES, QUERIES, DRAWS = 200, 1000, 20
AMBIGUOUS_PROTOTYPES = np.array([[0.4, 0.3, 0.3], [0.45, 0.55, 0], [0.45, 0, 0.55]])


def draw(rng, n_rows, n_classes, spacing=2):
    """Return the true posteriors and the classes of random rows."""
    y = rng.integers(n_classes, size=n_rows)
    means = np.eye(n_classes) * spacing / np.sqrt(2)
    return softmax((means[y] + rng.standard_normal((n_rows, n_classes))) @ means, axis=1), y


def errors(rng, references, y, *, spacing=2, noise=0):
    """Return the per cent errors of the Bayes rule, 1-NN and reconstruction on new rows."""

    def p_same(X, Y):
        matrix = X @ Y.T + noise * rng.standard_normal((len(X), len(Y)))
        if noise and X is Y:
            np.fill_diagonal(matrix, 1)
        return matrix

    queries, truth = draw(rng, QUERIES, references.shape[1], spacing)
    nearest = y[y >= 0][p_same(queries, references[y >= 0]).argmax(axis=1)]
    classifier = ReconstructionClassifier(p_same, unlabelled=-1).fit(references, y)
    predictions = [queries.argmax(axis=1), nearest, classifier.predict(queries)]
    return 100 * np.mean(predictions != truth[None], axis=1)


def prototype_errors(rng, prototypes, spacing):
    """Label nothing but one prototype of each class."""
    unlabelled, _ = draw(rng, REFERENCES, len(prototypes), spacing)
    y = np.r_[np.arange(len(prototypes)), np.full(REFERENCES, -1)]
    return errors(rng, np.vstack([prototypes, unlabelled]), y, spacing=spacing)


def noisy_errors(rng, n_classes):
    """Label 20 rows a class on average, and add noise and a false diagonal to P(same)."""
    references, y = draw(rng, REFERENCES, n_classes)
    y[20 * n_classes :] = -1
    return errors(rng, references, y, noise=0.05)


def exact_deviation(rng, n_classes):
    """Return the largest error of any posterior when P(same) is exact."""
    posteriors, y = draw(rng, REFERENCES, n_classes)
    y[20 * n_classes :] = -1
    if n_classes > 2:
        posteriors[1 - n_classes :] = np.eye(n_classes)[:-1]
    return np.abs(reconstruct_posteriors(posteriors @ posteriors.T, y) - posteriors).max()


def repeat(experiment, *arguments, draws=DRAWS):
    return np.array([experiment(np.random.default_rng(seed), *arguments) for seed in range(draws)])


def show(name, results, target):
    bayes, nearest, reconstructed = results.mean(axis=0)
    print(f"{name:36}{bayes:6.2f}{nearest:7.2f}{reconstructed:15.2f}   {target}")


def main():
    print(f"{'error, per cent':36} Bayes   1-NN  reconstructed   target")
    show("unambiguous prototypes", repeat(prototype_errors, np.eye(3), 2), "1-NN equals Bayes")
    with warnings.catch_warnings():
        # Three ambiguous labels favour the right naming by only 1.6 to 1.
        warnings.filterwarnings("ignore", "The labels cannot decide")
        showcase = repeat(prototype_errors, AMBIGUOUS_PROTOTYPES, 4)
    show("three ambiguous prototypes", showcase, "within 0.5 of Bayes; 1-NN about 35")
    for n_classes in (2, 3, 5):
        results = repeat(noisy_errors, n_classes)
        show(f"{n_classes} classes, noise 0.05", results, "within 0.5 of Bayes")
    print("\nlargest posterior error from exact P(same)")
    for n_classes in (2, 3, 5):
        print(f"{n_classes} classes {repeat(exact_deviation, n_classes).max():9.1e}   target 1e-5")


if __name__ == "__main__":
    main()
