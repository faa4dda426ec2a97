"""Each claim of Minka (2000) and Breuel (2003), reproduced as a small table or a figure.

Usage: python papers.py [PICTURE]

Errors are in per cent. docs/papers.md lists the claims, and where the papers need correcting.
"""

import itertools
import sys
import warnings

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax
from scipy.stats import norm
from sklearn.datasets import make_moons
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier

import cdm

EXACT = {"shrinkage": 0, "length_norm": False, "calibrate": False}


def error(predicted, truth):
    return 100 * np.mean(predicted != truth)


def nearest(A, B):
    return np.square(A[:, None] - B).sum(axis=2).argmin(axis=1)


def draw_classes(rng, psi, n_classes, size, noise=1.0):
    y = np.arange(n_classes).repeat(size)
    means = np.sqrt(psi) * rng.normal(size=(n_classes, len(psi)))
    return means[y] + noise * rng.normal(size=(len(y), len(psi))), y


def known_tasks(rng, ax):
    """Minka 1: no choice of neighbour errs less, over 100 known tasks, than the canonical one."""
    points = rng.uniform(size=(330, 6))
    # Every task cuts one of the first two columns, and the other four are noise.
    labels = points[:, rng.integers(2, size=100)] > rng.uniform(size=100)
    chosen = {
        "canonical": cdm.canonical_distance(labels[30:], labels[:30]).argmin(axis=1),
        "Euclidean": nearest(points[30:], points[:30]),
    }
    return {name: error(labels[index], labels[30:]) for name, index in chosen.items()}


def no_metric(rng, ax):
    """Minka eq. 5: an item is nearer a surer one than itself, and a loss makes it asymmetric."""
    x1, x2, loss = [[[0.8, 0.2]]], [[[0.9, 0.1]]], [[0, 10], [1, 0]]
    return {
        "d(x1, x2)": cdm.canonical_distance(x1, x2).item(),
        "d(x1, x1)": cdm.canonical_distance(x1, x1).item(),
        "d(x1, x2) with a loss": cdm.canonical_distance(x1, x2, loss=loss).item(),
        "d(x2, x1) with a loss": cdm.canonical_distance(x2, x1, loss=loss).item(),
    }


def cross_validation(rng, ax):
    """Minka 1: with empirical counts, the distance is the cost that cross-validation counts."""
    first, second = rng.choice(3, 200, p=[0.6, 0.3, 0.1]), rng.choice(3, 300, p=[0.2, 0.7, 0.1])
    shares = [np.bincount(labels)[None, None] / len(labels) for labels in (first, second)]
    return {
        "distance": cdm.canonical_distance(*shares).item(),
        "counted": np.mean(first[:, None] != second),
    }


def one_task(rng, ax):
    """Minka eqs. 6-10: for two Gaussian classes, only the Fisher direction counts."""
    y = np.arange(400) % 2
    X = np.outer(y, [1.5, 0]) + rng.normal(size=(400, 2)) @ [[1, 0.7], [0, 0.7]]
    measure, query = cdm.PosteriorCDM().fit(X, y), np.array([[1.5, 0]])
    noise = np.cov(X[y == 0].T) + np.cov(X[y == 1].T)
    fisher = np.linalg.solve(noise, X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))
    fisher /= np.linalg.norm(fisher)
    grid = np.stack(np.meshgrid(np.linspace(-3, 4.5, 60), np.linspace(-3, 3, 60)), axis=-1)
    distances = measure.distance(query, grid.reshape(-1, 2)).reshape(60, 60)
    ax.figure.colorbar(ax.contourf(*grid.transpose(2, 0, 1), distances, 12, cmap="Greys"))
    ax.scatter(*X.T, c=np.where(y, "C1", "C0"), s=4)
    ax.plot(*query[0], "*", color="red", markersize=12)
    ax.set_title("One task: the distance from the star")
    moved = measure.distance(query, query + np.array([[0, 0], fisher, fisher[::-1] * [1, -1]]))[0]
    return {"change along it": abs(moved[1] - moved[0]), "change across": abs(moved[2] - moved[0])}


def local_and_per_feature(rng, ax):
    """Minka 2: estimating the classes locally, or a feature at a time, finds better neighbours."""
    moons, y = make_moons(1500, noise=0.2, random_state=0)
    X = np.hstack([moons / moons.std(axis=0), rng.normal(size=(1500, 20))])
    classifiers = {
        "Euclidean": KNeighborsClassifier(5),
        "local": cdm.NeighborsClassifier(cdm.LocalCDM(), 5),
        "per feature": cdm.NeighborsClassifier(cdm.FeatureCDM(), 5),
    }
    return {
        name: error(classifier.fit(X[:500], y[:500]).predict(X[500:]), y[500:])
        for name, classifier in classifiers.items()
    }


def mahalanobis(rng, ax):
    """Minka 3: a Gaussian prior picks Mahalanobis's neighbours, but only as psi grows (% alike)."""
    spreads, agreement = 10.0 ** np.arange(5), []
    for psi in spreads:
        X = draw_classes(rng, np.full(4, psi), 600, 1)[0]
        measure = cdm.GaussianCDM.from_params(np.zeros(4), psi * np.eye(4), np.eye(4))
        found = measure.similarity(X[:300], X[300:]).argmax(axis=1)
        agreement.append(100 - error(found, nearest(X[:300], X[300:])))
    ax.semilogx(spreads, agreement, "o-")
    ax.set(title="Same neighbour as Mahalanobis", xlabel="psi", ylabel="% of queries")
    return {f"psi = {psi:g}": share for psi, share in zip(spreads, agreement, strict=True)}


def crude_estimate(rng, ax):
    """Minka 3: taking class means to be exact is suboptimal. The true psi here is 0.5."""
    X, y = draw_classes(rng, np.full(4, 0.5), 2000, 2)
    fits = {method: cdm.GaussianCDM(**EXACT, method=method) for method in ("em", "plug-in")}
    return {f"{method} psi": fit.fit(X, y).psi_.mean() for method, fit in fits.items()}


def mixture(rng, ax):
    """Minka 3: a mixture of Gaussians is a more flexible prior (equal error rate)."""
    # Every other class is noisy in the first two columns, and the rest in the last two.
    noise = np.repeat([[1.5, 1.5, 0.2, 0.2], [0.2, 0.2, 1.5, 1.5]], 5, axis=0)
    X, y = draw_classes(rng, np.ones(4), 600, 5, noise=np.tile(noise, (300, 1)))
    measures = {"one Gaussian": cdm.GaussianCDM(), "mixture": cdm.MixtureCDM(2)}
    return {
        name: 100 * cdm.evaluate(measure.fit(X[:2000], y[:2000]), X[2000:], y[2000:]).eer
        for name, measure in measures.items()
    }


def typical_classes(rng, ax):
    """Minka 3: dropping the marginal favours typical classes, and raises 20-way one-shot error."""
    training, figures = draw_classes(rng, np.full(4, 3.0), 1000, 5), {}
    runs = draw_classes(rng, np.full(4, 3.0), 4000, 2)[0].reshape(200, 20, 2, 4)
    for name, marginal in [("evidence ratio", True), ("Yianilos", False)]:
        measure = cdm.GaussianCDM(**EXACT, marginal=marginal).fit(*training)
        found = np.array([measure.similarity(r[:, 0], r[:, 1]).argmax(axis=1) for r in runs])
        lengths = np.take_along_axis(np.linalg.norm(runs[:, :, 1], axis=2), found, axis=1)
        figures |= {name: error(found, np.arange(20)), f"{name}, length of match": lengths.mean()}
    return figures


def compression(rng, ax):
    """Minka 3: code lengths estimate the ratio and tell Markov sources apart (equal error rate)."""
    texts, sources = [], np.arange(5).repeat(4)
    followers = [[rng.permutation(8) for _ in range(2)] for _ in range(5)]
    for source in sources:
        letters = [0]
        for turn in rng.integers(2, size=1000):
            letters.append(int(followers[source][turn][letters[-1]]))
        texts.append(bytes(letters))
    return {"zlib": 100 * cdm.evaluate(cdm.CompressionCDM(), texts, sources).eer}


def fisher_limit(rng, ax):
    """Minka A: if every psi is 0 or huge, the ratio is the scatter along the spanned directions."""
    huge, D = 1e8, rng.normal(size=(4, 5))
    measure = cdm.GaussianCDM.from_params(np.zeros(5), np.diag([huge, huge, 0, 0, 0]), np.eye(5))
    scatter = np.square(D[:, :2] - D[:, :2].mean(axis=0)).sum()
    # The last term is the factor that eq. 36 lacks.
    limit = 3 * np.log(huge) - scatter / 2 - np.log(len(D))
    return {"log ratio": measure.log_ratio(D), "eq. 36, corrected": limit}


def posteriors_and_labels(rng, count, spacing):
    """Three equally likely Gaussian classes. Each row is given as its true posterior."""
    y, means = rng.integers(3, size=count), np.eye(3) * spacing / np.sqrt(2)
    return softmax((means[y] + rng.normal(size=(count, 3))) @ means, axis=1), y


def unambiguous_prototypes(rng, ax):
    """Breuel eq. 2: with unambiguous prototypes, the nearest neighbour is the Bayes rule."""
    P, y = posteriors_and_labels(rng, 2000, 2)
    found = cdm.canonical_distance(P[:, None], np.eye(3)[:, None]).argmin(axis=1)
    return {"1-NN": error(found, y), "Bayes": error(P.argmax(axis=1), y)}


def two_classes(rng, ax):
    """Breuel theorem 1: P(same) gives the posterior up to a swap, which a few labels settle."""
    x = np.sort(rng.uniform(-4, 4, 150))
    P = softmax(np.outer(np.sin(x) + x / 2, [-1, 1]), axis=1)
    y = np.where(np.arange(150) % 12 == 0, rng.random(150) < P[:, 1], -1)
    found = cdm.reconstruct_posteriors(P @ P.T, y)
    ax.plot(x, P[:, 1], label="true")
    ax.plot(x[::3], found[::3, 1], ".", label="reconstructed")
    ax.plot(x, np.square(P).sum(axis=1), ":", label="P(same | x, x)")
    ax.set(title="A posterior from P(same)", xlabel="x")
    ax.legend()
    return {"largest error": np.abs(found - P).max()}


def many_classes(rng, ax):
    """Breuel 3-4: from ambiguous prototypes, reconstruction reaches Bayes where 1-NN does not."""
    prototypes = np.array([[0.4, 0.3, 0.3], [0.45, 0.55, 0], [0.45, 0, 0.55]])
    P, y = posteriors_and_labels(rng, 2200, 4)
    classifier = cdm.ReconstructionClassifier(lambda A, B: A @ B.T, unlabelled=-1)
    with warnings.catch_warnings():
        # Three ambiguous labels favour the right naming of the classes only slightly.
        warnings.filterwarnings("ignore", "The labels cannot decide")
        classifier.fit(np.vstack([prototypes, P[:200]]), np.r_[0, 1, 2, np.full(200, -1)])
    return {
        "1-NN": error((P[200:] @ prototypes.T).argmax(axis=1), y[200:]),
        "reconstructed": error(classifier.predict(P[200:]), y[200:]),
        "Bayes": error(P[200:].argmax(axis=1), y[200:]),
    }


def rotations(rng, ax):
    """Breuel 4, corrected: five rows of three classes can have other posteriors and the same S."""
    P = np.array([[5, 3, 2], [2, 5, 3], [3, 1, 6], [4, 4, 2], [6, 2, 2]]) / 10
    other = P @ np.array([[2, 2, -1], [-1, 2, 2], [2, -1, 2]]) / 3
    return {
        "change in S": np.abs(other @ other.T - P @ P.T).max(),
        "change in the sorted posteriors": np.abs(np.sort(other) - np.sort(P)).max(),
    }


def draw_batches(rng, y, batch):
    styles = 4 * rng.normal(size=(batch.max() + 1, 2))
    return np.outer(y, [3, 0]) + styles[batch] + rng.normal(size=(len(y), 2))


def whole_batches(rng, ax):
    """Breuel eqs. 14-15: rows that share a style are better classified together than alone."""
    y, batch = rng.integers(3, size=4000), np.arange(4000) // 8
    classifier = cdm.BatchClassifier().fit(draw_batches(rng, y, batch), y, batch=batch)
    sizes, errors = [1, 2, 4, 8, 40], []
    for size in sizes:
        batch = np.arange(4000) // size
        errors.append(error(classifier.predict(draw_batches(rng, y, batch), batch), y))
    ax.semilogx(sizes, errors, "o-")
    ax.set(title="Classifying a batch together", xlabel="rows a batch", ylabel="error, %")
    return {f"batches of {size}": rate for size, rate in zip(sizes, errors, strict=True)}


def batch_training(rng, ax):
    """Breuel theorem 2: 1-NN within a batch needs a similarity that was trained within batches."""
    y, batch = rng.integers(3, size=2400), np.arange(2400) // 8
    X = draw_batches(rng, y, batch)
    with warnings.catch_warnings():
        # Three classes are too few to hold any out, and pooling has no batches to hold out.
        warnings.simplefilter("ignore", UserWarning)
        pooled = cdm.PairCDM().fit(X, y)
    measures = {"within batches": cdm.PairCDM().fit(X, y, batch=batch), "pooled": pooled}
    # Each new batch has a prototype of each class, then three queries.
    y, batch, known = np.arange(3000) % 3, np.arange(3000) // 6, np.arange(3000) % 6 < 3
    X, errors = draw_batches(rng, y, batch), {}
    for name, measure in measures.items():
        classifier = cdm.NeighborsClassifier(FrozenEstimator(measure), 1)
        classifier.fit(X[known], y[known], batch=batch[known])
        errors[name] = error(classifier.predict(X[~known], batch=batch[~known]), y[~known])
    return errors


def style_weights(rng, ax):
    """Breuel eq. 16, corrected: styles are weighed by their posterior, not by their prior."""
    means, styles, pair = np.array([-1, 1]), np.array([-2, 2]), np.array([1, 3])
    density = norm.pdf(pair[:, None, None], styles[:, None] + means, 0.5)  # row, style, class
    same = np.prod(density / density.sum(axis=2, keepdims=True), axis=0).sum(axis=1)
    rows = rng.choice(styles, (4 * 10**6, 1)) + (labels := rng.choice(means, (4 * 10**6, 2)))
    near = (np.abs(rows + rng.normal(0, 0.5, rows.shape) - pair) < 0.1).all(axis=1)
    return {
        "as printed": same.mean(),
        "corrected": np.average(same, weights=density.sum(axis=2).prod(axis=0)),
        "simulated": np.mean(labels[near, 0] == labels[near, 1]),
    }


def parity(rng, ax):
    """Breuel 5: within batches, equal values of P(same) can hide different joint distributions."""
    labellings, figures = np.array(list(itertools.product([0, 1], repeat=4))), {}
    for name, remainder in [("even", 0), ("odd", 1)]:
        tasks = labellings[labellings.sum(axis=1) % 2 == remainder]
        same = 1 - cdm.canonical_distance(tasks.T)[np.triu_indices(4, 1)]
        figures[f"{name} parity, P(same) of each pair"] = np.unique(same).item()
        figures[f"{name} parity, P(all same)"] = np.mean(np.ptp(tasks, axis=1) == 0)
    return figures


def discrimination(rng, ax):
    """Breuel 6: from matched and unmatched pairs alone, with no classes (equal error rate)."""
    psi, same = np.geomspace(0.3, 10, 8), np.arange(25_000) % 2 == 0
    A, partners = draw_classes(rng, psi, 25_000, 2)[0].reshape(-1, 2, 8).transpose(1, 0, 2)
    B = np.where(same[:, None], partners, draw_classes(rng, psi, 25_000, 1)[0])
    measures = {
        "learnt": cdm.PairCDM().fit_pairs(A[:5000], B[:5000], same[:5000]),
        "Bayes": cdm.GaussianCDM.from_params(np.zeros(8), np.diag(psi), np.eye(8)),
    }
    pairs = np.arange(5000, 25_000)[:, None].repeat(2, axis=1)
    return {
        name: 100 * cdm.metrics.eer(same[5000:], measure.similarity(A, B, pairs=pairs))
        for name, measure in measures.items()
    }


MINKA = [known_tasks, no_metric, cross_validation, one_task, local_and_per_feature, mahalanobis]
MINKA += [crude_estimate, mixture, typical_classes, compression, fisher_limit]
BREUEL = [unambiguous_prototypes, two_classes, many_classes, rotations, whole_batches]
BREUEL += [batch_training, style_weights, parity, discrimination]


def main(picture="papers.png"):
    figure = Figure(figsize=(9, 7), layout="constrained")
    drawn = [one_task, mahalanobis, two_classes, whole_batches]
    axes, results = dict(zip(drawn, figure.subplots(2, 2).flat, strict=True)), {}
    for claim in MINKA + BREUEL:
        results[claim.__name__] = figures = claim(np.random.default_rng(0), axes.get(claim))
        print(claim.__doc__)
        print("".join(f"    {name:<38}{value:.4g}\n" for name, value in figures.items()))
    figure.savefig(picture, dpi=100)
    print(f"Saved {picture}")
    return results


if __name__ == "__main__":
    main(*sys.argv[1:2])
