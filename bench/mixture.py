"""MixtureCDM: speed against NumPy and SciPy, memory, and accuracy against GaussianCDM."""

import time
from pathlib import Path

import numpy as np
from scipy.linalg import eigh
from scipy.special import logsumexp

import cdm

from harness import agree, extra_memory, main, race, report, report_speedup, unscreened, unseen_sets

COMPONENTS = 8
MATRIX_ROWS = 4000
GALLERY_ROWS, QUERIES = 100_000, 1000
# Rows and columns of a block: NumPy is given whichever suits it best.
BLOCKS = [(32, 1000), (64, 2000), (128, 500), (256, 500), (128, 4000)]


def random_prior(rng, n_components, depth):
    """Weights, means and both covariances of components that overlap."""

    def covariances():
        roots = rng.normal(size=(n_components, depth, 2 * depth))
        return roots @ roots.transpose(0, 2, 1) / (2 * depth)

    means = 0.5 * rng.normal(size=(n_components, depth))
    weights = rng.dirichlet(np.full(n_components, 20))
    return weights, means, covariances(), 0.3 * covariances() + 0.7 * np.eye(depth)


def draw(rng, prior, n_classes, size):
    weights, means, betweens, withins = prior
    kinds = rng.choice(len(weights), n_classes, p=weights)
    X = np.empty((n_classes, size, means.shape[1]), np.float32)
    for kind, (mean, between, within) in enumerate(zip(means, betweens, withins, strict=True)):
        count = np.count_nonzero(kinds == kind)
        centres = rng.multivariate_normal(mean, between, (count, 1))
        X[kinds == kind] = centres + rng.multivariate_normal(0 * mean, within, (count, size))
    return X.reshape(n_classes * size, -1), np.repeat(np.arange(n_classes), size)


class NumpyMixture:
    """The same scores in float32 NumPy, with the biases folded into one batched product."""

    def __init__(self, weights, means, betweens, withins):
        spectra, bases = zip(*map(eigh, betweens, withins), strict=True)
        psi = np.array(spectra)[:, :, None]
        cross = psi / (1 + 2 * psi)
        log_weights = np.log(weights)[:, None]
        log_dets = np.linalg.slogdet(betweens + withins)[1][:, None]
        constant = (np.log1p(psi) - np.log1p(2 * psi) / 2).sum(axis=1)
        self.means, self.bases = np.float32(means[:, None]), np.float32(bases)
        self.roots = np.float32(np.sqrt(cross).transpose(0, 2, 1))
        self.quadratic = np.float32(np.dstack([-1 / (2 + 2 * psi), -cross * psi / (2 + 2 * psi)]))
        self.prior = np.float32(log_weights - log_dets / 2)
        self.constant = np.float32((constant - log_weights) / 2)

    def features(self, X):
        projected = (X - self.means) @ self.bases
        density, own = np.moveaxis(projected**2 @ self.quadratic, 2, 0)
        joint = density + self.prior
        bias = joint - logsumexp(joint, axis=0) + own + self.constant
        return projected * self.roots, bias[..., None], np.ones_like(bias[..., None])

    def operands(self, X, Y):
        (left, left_bias, left_ones), (right, right_bias, right_ones) = map(self.features, (X, Y))
        right = np.dstack([right, right_ones, right_bias]).transpose(0, 2, 1)
        return np.dstack([left, left_bias, left_ones]), np.ascontiguousarray(right)

    def stacked(self, X, Y):
        return logsumexp(np.matmul(*self.operands(X, Y)), axis=0)

    def blocked(self, X, Y, height, width):
        left, right = self.operands(X, Y)
        out = np.empty((len(X), len(Y)), np.float32)
        buffer = np.empty((len(left), height, width), np.float32)
        for first in range(0, len(Y), width):
            for top in range(0, len(X), height):
                rows, columns = slice(top, top + height), slice(first, first + width)
                block = out[rows, columns]
                terms = buffer[:, : block.shape[0], : block.shape[1]]
                np.matmul(left[:, rows], right[:, :, columns], out=terms)
                largest = terms.max(axis=0)
                terms -= largest
                # Subnormal results would slow both exp and the sum several times over.
                np.maximum(terms, -80, out=terms)
                np.exp(terms, out=terms)
                np.add(np.log(terms.sum(axis=0)), largest, out=block)
        return out


def matrix(_folder: Path) -> None:
    for depth, least in (32, 2.0), (128, 1.6):
        _matrix(depth, least)


def _matrix(depth, least):
    rng = np.random.default_rng(0)
    prior = random_prior(rng, COMPONENTS, depth)
    rows = draw(rng, prior, MATRIX_ROWS, 2)[0]
    X, Y = rows[::2].copy(), rows[1::2].copy()
    measure, peer = cdm.MixtureCDM.from_params(*prior), NumpyMixture(*prior)
    tuning = race({str(i): lambda b=b: peer.blocked(X, Y, *b) for i, b in enumerate(BLOCKS)}, 1)[0]
    block = BLOCKS[int(min(tuning, key=tuning.get))]
    seconds, outputs = race(
        {
            "cdm": lambda: measure.similarity(X, Y),
            "encoding": lambda: measure.similarity(X, Y, pairs=[[0, 0]]),
            "NumPy": lambda: peer.blocked(X, Y, *block),
            "SciPy": lambda: peer.stacked(X, Y),
        },
        rounds=3,
    )
    for name in "NumPy", "SciPy":
        agree(np.allclose(outputs["cdm"], outputs[name], rtol=1e-4, atol=2e-3), name)
    job = f"{MATRIX_ROWS:,} x {MATRIX_ROWS:,}, K={COMPONENTS}, d={depth}"
    report_speedup(f"{job}, blocked NumPy", seconds, "NumPy", least=least)
    report_speedup(f"{job}, logsumexp", seconds, "SciPy", least=10)
    report(f"{job}, spent on encoding", 100 * seconds["encoding"] / seconds["cdm"], "%")


def search(_folder: Path) -> None:
    for depth in 32, 128:
        _search(depth)


def _search(depth):
    rng = np.random.default_rng(0)
    prior = random_prior(rng, COMPONENTS, depth)
    rows = draw(rng, prior, GALLERY_ROWS, 2)[0]
    X, Y = rows[: 2 * QUERIES : 2].copy(), rows[1::2]
    mixture = cdm.Gallery(cdm.MixtureCDM.from_params(*prior), Y)
    single = cdm.Gallery(cdm.GaussianCDM.from_params(*(part[0] for part in prior[1:])), Y)

    memory, found = extra_memory(lambda: mixture.search(X, k=10))
    best = np.sort(NumpyMixture(*prior).blocked(X[:32], Y, *BLOCKS[0]))[:, :-11:-1]
    agree(np.allclose(found.similarity[:32], best, rtol=1e-4, atol=2e-3), "the top ten")
    seconds, _ = race(
        {
            "screened": lambda: mixture.search(X, k=10),
            "unscreened": unscreened(lambda: mixture.search(X, k=10)),
            "single": unscreened(lambda: single.search(X, k=10)),
        },
        rounds=3,
    )
    job, unit = f"top 10 of {GALLERY_ROWS:,}, d={depth}", COMPONENTS * seconds["single"]
    note = f"{seconds['screened'] * 1e3:.4g} ms for {QUERIES:,} queries"
    report(f"{job}, over K single Gaussians", seconds["screened"] / unit, "x", most=1.15, note=note)
    report(f"{job}, the same without the screen", seconds["unscreened"] / unit, "x")
    report(f"{job}, extra memory", memory, " MB", most=64)


def three_components(_folder: Path) -> None:
    rng = np.random.default_rng(0)
    weights, means, betweens, withins = random_prior(rng, 3, 8)
    prior = weights, 3 * means, betweens, withins * np.array([0.1, 0.4, 1.5])[:, None, None]
    training, test = draw(rng, prior, 600, 5), draw(rng, prior, 600, 5)
    mixture = cdm.MixtureCDM().fit(*training)
    true, fitted, single = (
        100 * cdm.evaluate(measure, *test).eer
        for measure in (
            cdm.MixtureCDM.from_params(*prior),
            mixture,
            cdm.GaussianCDM().fit(*training),
        )
    )
    agree(mixture.n_components_ == 3, f"{mixture.n_components_} components were found, not 3")
    report("equal error rate, against the true model's", fitted, "%", most=1.1 * true)
    report("equal error rate, against GaussianCDM's", fitted, "%", most=single)


def real(folder: Path) -> None:
    for name, data in unseen_sets(folder):
        training, test = ((data["X"][data[m]], data["y"][data[m]]) for m in ("train", "test"))
        seconds, reports = [], []
        for measure in cdm.GaussianCDM(), cdm.MixtureCDM():
            start = time.perf_counter()
            measure.fit(*training)
            seconds.append(time.perf_counter() - start)
            reports.append(cdm.evaluate(measure, *test))
        single, mixed = reports
        most = min(103 * single.eer, 0.65 if name == "glass" else 100)
        note = (
            f"K={measure.n_components_}, Cllr {mixed.cllr:.3f}; GaussianCDM {single.eer:.3%}, "
            f"{single.cllr:.3f}; fit {seconds[1] / seconds[0]:.1f}x as long"
        )
        report(f"{name}, equal error rate", 100 * mixed.eer, "%", most=most, note=note)


if __name__ == "__main__":
    jobs = {"matrix": matrix, "search": search, "three": three_components, "real": real}
    main(jobs, __doc__, "a folder of .npz files with X, y and the row masks train and test")
