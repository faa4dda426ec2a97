"""Speed and accuracy of the measures for counts, bits, spreads, families and strings."""

from pathlib import Path

import numpy as np
from scipy.special import gammaln
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer

import cdm

from harness import agree, main, race, report, report_speedup, unseen_sets


def text_sets(folder: Path):
    return [(name, data) for name, data in unseen_sets(folder) if "text" in data]


def on_unseen_classes(measure, X, data):
    train, test, y = data["train"], data["test"], data["y"]
    return cdm.evaluate(measure.fit(X[train], y[train]), X[test], y[test])


def report_error(job, found, **target):
    note = f"Cllr {found.cllr:.3f}, nearest-neighbour error {100 * found.nn_error:.1f}%"
    report(job, 100 * found.eer, "%", note=note, **target)


def cosine_error(unit_rows, y):
    upper = np.triu_indices(len(y), 1)
    return 100 * cdm.metrics.eer((y[:, None] == y)[upper], (unit_rows @ unit_rows.T)[upper])


def with_gammaln(X, Y, alpha, shared_only):
    """Each query's non-zeros against every entry, or against only those that have the word."""

    def overlap(alpha, a, b):
        return gammaln(alpha + a + b) - gammaln(alpha + b) - (gammaln(alpha + a) - gammaln(alpha))

    by_word, out = Y.T.tocsr(), np.empty((X.shape[0], Y.shape[0]), np.float32)
    totals, groups = np.unique(np.asarray(Y.sum(axis=1), float).ravel(), return_inverse=True)
    concentration = alpha.sum()
    for row, (start, stop) in enumerate(zip(X.indptr[:-1], X.indptr[1:], strict=True)):
        words, counts = X.indices[start:stop], X.data[start:stop].astype(float)
        others = by_word[words]
        if shared_only:
            word = np.arange(len(words)).repeat(np.diff(others.indptr))
            terms = overlap(alpha[words[word]], counts[word], others.data)
            of_words = np.bincount(others.indices, terms, Y.shape[0])
        else:
            of_words = overlap(alpha[words, None], counts[:, None], others.toarray()).sum(axis=0)
        out[row] = of_words - overlap(concentration, counts.sum(), totals)[groups]
    return out


def multinomial_speed(folder: Path) -> None:
    for name, data in text_sets(folder):
        counts = CountVectorizer(dtype=np.float32).fit_transform(data["text"])
        measure = cdm.MultinomialCDM(calibrate=False).fit(counts, data["y"])
        X, Y = (counts[rows] for rows in np.random.default_rng(0).choice(len(data["y"]), (2, 2000)))
        seconds, outputs = race(
            {
                "cdm": lambda X=X, Y=Y, m=measure: m.similarity(X, Y),
                "gammaln": lambda X=X, Y=Y, m=measure: with_gammaln(X, Y, m.alpha_, False),
                "inverted index": lambda X=X, Y=Y, m=measure: with_gammaln(X, Y, m.alpha_, True),
            },
            rounds=3,
        )
        for peer in ("gammaln", "inverted index"):
            agree(np.allclose(outputs["cdm"], outputs[peer], 1e-5, 1e-3), peer)
        report_speedup(f"{name}, 2,000 x 2,000, rows' non-zeros", seconds, "gammaln", least=20)
        report_speedup(f"{name}, 2,000 x 2,000, shared words only", seconds, "inverted index")


def normal_gamma_speed(folder: Path) -> None:
    kappa, shape, depth = 0.1, 3.0, 32
    X, Y = np.random.default_rng(0).normal(size=(2, 1000, depth)).astype(np.float32)
    measure = cdm.NormalGammaCDM.from_params(np.zeros(depth), kappa, shape, 0.5)

    def with_numpy():
        def misfit(rows):
            return (shape + 0.5) * np.log1p(kappa / (kappa + 1) * rows**2).sum(axis=1)

        constant = gammaln(shape + 1) - 2 * gammaln(shape + 0.5) + gammaln(shape)
        constant += np.log1p(1 / (kappa * (kappa + 2))) / 2
        out = misfit(X)[:, None] + misfit(Y) + np.float32(depth * constant)
        columns = np.ascontiguousarray(Y.T)
        for scores, x in zip(out, X[:, :, None], strict=True):
            rate = 1 + (x - columns) ** 2 / 2 + kappa / (2 * kappa + 4) * (x + columns) ** 2
            scores -= (shape + 1) * np.log(rate, out=rate).sum(axis=0)
        return out

    seconds, outputs = race({"cdm": lambda: measure.similarity(X, Y), "NumPy": with_numpy}, 3)
    agree(np.allclose(outputs["cdm"], outputs["NumPy"], 1e-5, 1e-3), "NumPy")
    report_speedup(f"1,000 x 1,000, d={depth}", seconds, "NumPy")


def words(folder: Path) -> None:
    """Equal error rates, each of which must be below that of TF-IDF cosine."""
    for name, data in text_sets(folder):
        text, train, test = data["text"], data["train"], data["test"]
        vectorizers = {
            "training words": CountVectorizer().fit(text[train]),
            "also unseen words": CountVectorizer().fit(text),
            "2^20 hashed columns": HashingVectorizer(alternate_sign=False, norm=None),
        }
        for kind, vectorizer in vectorizers.items():
            X = vectorizer.transform(text)
            # The better of weights from the training texts and from all texts.
            weighted = (TfidfTransformer().fit(rows).transform(X[test]) for rows in (X[train], X))
            peer = min(cosine_error(rows, data["y"][test]) for rows in map(used_columns, weighted))
            found = on_unseen_classes(cdm.MultinomialCDM(), X, data)
            report_error(f"{name}, {kind}", found, most=peer)


def used_columns(rows):
    return rows[:, np.unique(rows.indices)].toarray()


def vectors(folder: Path) -> None:
    """Equal error rates on the sets of few columns, and on those of 8-bit pixels."""
    for name, data in unseen_sets(folder):
        X = data["X"]
        if X.dtype == np.uint8:
            found = on_unseen_classes(cdm.BernoulliCDM(binarize=32), X, data)
            report_error(f"{name}, BernoulliCDM(binarize=32)", found)
            ink = (X[data["test"]] > 32).astype(np.float32)
            ink /= np.linalg.norm(ink, axis=1, keepdims=True).clip(min=1)
            report(f"{name}, cosine of those bits", cosine_error(ink, data["y"][data["test"]]), "%")
        if X.shape[1] > 100:
            continue
        gaussian, own = cdm.GaussianCDM(), cdm.NormalGammaCDM()
        report_error(f"{name}, GaussianCDM", on_unseen_classes(gaussian, X, data))
        report_error(f"{name}, NormalGammaCDM", on_unseen_classes(own, X, data))
        found = on_unseen_classes(own, gaussian.transform(X), data)
        report_error(f"{name}, NormalGammaCDM on Fisher features", found)
        both = cdm.FamilyCDM([cdm.GaussianCDM(), cdm.NormalGammaCDM()])
        report_error(f"{name}, FamilyCDM of the two", on_unseen_classes(both, X, data))


def markov(folder: Path) -> None:
    """Ten chains on eight letters, all with the same letter frequencies; six strings from each."""
    rng, y = np.random.default_rng(0), np.repeat(np.arange(10), 6)
    successors = rng.permuted(np.tile(np.arange(8), (10, 3, 1)), axis=2)
    states = [rng.integers(8, size=len(y))]
    for choice in rng.choice(3, (999, len(y)), p=[0.6, 0.3, 0.1]):
        states.append(successors[y, choice, states[-1]])
    letters = np.array(states, np.uint8).T + ord("a")
    for length in (100, 1000):
        for name in ("zlib", "bz2", "lzma"):
            X = [row[:length].tobytes() for row in letters]
            found = cdm.evaluate(cdm.CompressionCDM(name), X, y)
            report_error(f"{length} letters, {name}", found, most=5 if length == 1000 else None)


if __name__ == "__main__":
    jobs = [multinomial_speed, normal_gamma_speed, words, vectors, markov]
    main({job.__name__: job for job in jobs}, __doc__, "of .npz sets with unseen classes")
