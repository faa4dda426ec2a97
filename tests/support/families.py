"""Rows and labels drawn from each family's own prior."""

import numpy as np


def labels(n_classes, size):
    return np.repeat(np.arange(n_classes), size)


def counts(n_classes=30, size=5, alpha=(0.4,) * 12, seed=0):
    rng, y = np.random.default_rng(seed), labels(n_classes, size)
    topics = rng.dirichlet(alpha, n_classes)
    return rng.multinomial(rng.integers(3, 25, len(y)), topics[y]).astype(float), y


def bits(n_classes=30, size=5, alpha=(0.5,) * 24, beta=0.8, seed=0):
    rng, y = np.random.default_rng(seed), labels(n_classes, size)
    chances = rng.beta(alpha, beta, (n_classes, len(alpha)))
    return (rng.random((len(y), len(alpha))) < chances[y]).astype(float), y


def spreads(n_classes=30, size=5, mean=(1, -2, 5, 0), kappa=0.2, shape=2.0, rate=3.0, seed=0):
    rng, y = np.random.default_rng(seed), labels(n_classes, size)
    deviations = rng.gamma(shape, 1 / np.asarray(rate), (n_classes, len(mean))) ** -0.5
    centres = rng.normal(mean, deviations / np.sqrt(kappa))
    return rng.normal(centres[y], deviations[y]), y


def markov(n_classes=18, size=5, length=80, seed=0):
    """Strings from chains that all use eight letters equally often, but in different orders."""
    rng, y = np.random.default_rng(seed), labels(n_classes, size)
    successors = rng.permuted(np.tile(np.arange(8), (n_classes, 3, 1)), axis=2)
    states = [rng.integers(8, size=len(y))]
    for choice in rng.choice(3, (length - 1, len(y)), p=[0.6, 0.3, 0.1]):
        states.append(successors[y, choice, states[-1]])
    return [bytes(row).decode() for row in (np.array(states).T + ord("a")).tolist()], y
