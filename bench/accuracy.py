"""The default GaussianCDM on classes that it never saw, beside cosine and other libraries."""

import shutil
import subprocess
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import euclidean_distances, roc_auc_score
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import normalize

import cdm
from cdm import kaldi, metrics

from gaussian_data import World
from harness import main, race, report, unseen_sets

PAPER = {"shrinkage": 0, "length_norm": False, "calibrate": False}
# Equal error rate in % and Cllr of a plain grid search over shrinkage with one affine calibration,
# which the defaults must match: at most 1.03 and 1.1 times these.
BASELINE = {
    "banking77": (8.68, 0.305),
    "clinc150": (5.22, 0.216),
    "glass": (0.72, 0.035),
    "librispeech_dvectors": (1.38, 0.052),
    "librispeech_mfcc": (2.62, 0.144),
    "omniglot": (21.41, 0.646),
}


class Split:
    def __init__(self, data: dict) -> None:
        X, y = data["X"].astype(np.float64), data["y"]
        self.train, self.test = ((X[data[part]], y[data[part]]) for part in ("train", "test"))
        self.measure = cdm.GaussianCDM().fit(*self.train)

    def centred(self, X: np.ndarray) -> np.ndarray:
        return normalize(X - self.train[0].mean(axis=0))

    def rates(self, scores: np.ndarray) -> tuple[float, float]:
        """Equal error rate and nearest-neighbour error in %, of a matrix over the test rows."""
        y, upper = self.test[1], np.triu(np.ones(scores.shape, bool), 1)
        np.fill_diagonal(scores, -np.inf)
        has_mate = (y[:, None] == y).sum(axis=1) > 1
        nearest = np.mean(y[scores.argmax(axis=1)] != y, where=has_mate)
        return 100 * metrics.eer((y[:, None] == y)[upper], scores[upper]), 100 * nearest

    def cosine(self, rows: np.ndarray) -> tuple[float, float]:
        return self.rates(normalize(rows) @ normalize(rows).T)

    def enrolment(self, rng: np.random.Generator, classes: np.ndarray) -> np.ndarray:
        """A mask of five test rows from each of these classes."""
        mask = np.zeros(len(self.test[1]), bool)
        for label in classes:
            mask[rng.choice(np.flatnonzero(self.test[1] == label), 5, replace=False)] = True
        return mask

    def prototype_cosines(self, enrolled: np.ndarray, labels: np.ndarray, X: np.ndarray):
        rows, y = self.centred(self.test[0][enrolled]), self.test[1][enrolled]
        return self.centred(X) @ normalize([rows[y == label].mean(axis=0) for label in labels]).T


@cache
def splits(folder: Path) -> dict[str, Split]:
    return {name: Split(data) for name, data in unseen_sets(folder)}


def defaults(folder: Path) -> None:
    ratios = []
    for name, split in splits(folder).items():
        ours, (X, _) = cdm.evaluate(split.measure, *split.test), split.test
        plain, centred = split.cosine(X), split.cosine(split.centred(X))
        eer, cllr = BASELINE.get(name, (None, None))
        note = f"cosine {plain[0]:.2f}, centred cosine {centred[0]:.2f}"
        report(f"{name}: equal error rate", 100 * ours.eer, "%", most=eer and 1.03 * eer, note=note)
        note = f"centred cosine {centred[1]:.2f}"
        report(
            f"{name}: nearest-neighbour error",
            100 * ours.nn_error,
            "%",
            most=centred[1] + 0.5,
            note=note,
        )
        report(
            f"{name}: Cllr",
            ours.cllr,
            most=cllr and 1.1 * cllr,
            note=f"at best {ours.min_cllr:.3f}",
        )
        ratios += [100 * ours.eer / eer] if eer else []
    if ratios:
        report(
            "equal error rate over the baseline's, geometric mean",
            np.exp(np.log(ratios).mean()),
            "x",
            most=1,
        )


def maximum_likelihood(folder: Path) -> None:
    for name, split in splits(folder).items():
        try:
            result = cdm.evaluate(cdm.GaussianCDM(**PAPER).fit(*split.train), *split.test)
        except ValueError:
            print(f"  {name}: the within-class covariance is singular")
            continue
        most = 0.75 if name == "glass" else None
        report(
            f"{name}: equal error rate",
            100 * result.eer,
            "%",
            most=most,
            note=f"Cllr {result.cllr:.3f}",
        )


def scikit_learn(folder: Path) -> None:
    """The best of shrinkage LDA and NCA, each with cosine and Euclidean distance."""
    for name, split in splits(folder).items():
        (X, y), rates = split.train, {}
        varying = X.std(axis=0) > 0
        # NCA is quadratic in the rows, so it gets about 2,000: some of each of at most 400 classes.
        classes = np.unique(y)[:400]
        few = np.concatenate([np.flatnonzero(y == c)[: 2000 // len(classes)] for c in classes])
        with warnings.catch_warnings(action="ignore"):
            models = {
                "LDA": LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto").fit(
                    X[:, varying], y
                ),
                "NCA": NeighborhoodComponentsAnalysis(max_iter=20, random_state=0).fit(
                    X[few][:, varying], y[few]
                ),
            }
        for model, fitted in models.items():
            rows = fitted.transform(split.test[0][:, varying]) - fitted.transform(
                X[:, varying]
            ).mean(axis=0)
            rates[f"{model}, cosine"] = split.cosine(rows)[0]
            rates[f"{model}, Euclidean"] = split.rates(-euclidean_distances(rows))[0]
        best = min(rates, key=rates.__getitem__)
        report(f"{name}: equal error rate", rates[best], "%", note=best)


def kaldi_plda(folder: Path) -> None:
    """The better of length normalisation on and off, with Kaldi's own model."""
    if not (program := shutil.which("ivector-compute-plda")):
        print("  skipped: ivector-compute-plda is not on the path")
        return
    for name, split in splits(folder).items():
        X, y = split.train
        with tempfile.TemporaryDirectory() as scratch:
            varying = X.std(axis=0) > 0
            kaldi.write_vectors(Path(scratch, "x.ark"), range(len(X)), X[:, varying])
            lines = (f"s{c} {' '.join(map(str, np.flatnonzero(y == c)))}\n" for c in np.unique(y))
            Path(scratch, "spk2utt").write_text("".join(lines))
            command = [program, "ark:spk2utt", "ark:x.ark", "plda"]
            if subprocess.run(command, cwd=scratch, capture_output=True).returncode:
                print(f"  {name}: Kaldi fails")
                continue
            models = [
                kaldi.read_plda(Path(scratch, "plda"), length_norm=n) for n in ("kaldi", False)
            ]
        results = (cdm.evaluate(m, split.test[0][:, varying], split.test[1]) for m in models)
        best = min(results, key=lambda result: result.eer)
        report(f"{name}: equal error rate", 100 * best.eer, "%", note=f"Cllr {best.cllr:.3f}")


def with_large_classes(folder: Path) -> dict[str, Split]:
    sizes = {
        name: np.unique(s.test[1], return_counts=True)[1] for name, s in splits(folder).items()
    }
    return {name: split for name, split in splits(folder).items() if sizes[name].min() >= 20}


def five_enrolled(folder: Path) -> None:
    for name, split in with_large_classes(folder).items():
        (X, y), figures = split.test, []
        for seed in range(10):
            enrolled = split.enrolment(np.random.default_rng(seed), np.unique(y))
            gallery = cdm.Gallery(split.measure, X[enrolled], y[enrolled])
            scores, same = gallery.similarity(X[~enrolled]), y[~enrolled, None] == gallery.labels
            cosines = split.prototype_cosines(enrolled, gallery.labels, X[~enrolled])
            errors = [
                np.mean(gallery.labels[s.argmax(axis=1)] != y[~enrolled]) for s in (scores, cosines)
            ]

            def cllr(affine, scores=scores, same=same):
                return metrics.cllr(same.ravel(), affine[0] * scores.ravel() + affine[1])

            figures.append([*errors, cllr([1, 0]), minimize(cllr, [1, 0], tol=1e-3).fun])
        ours, cosine, actual, best = np.mean(figures, axis=0)
        report(
            f"{name}: error",
            100 * ours,
            "%",
            most=100 * cosine,
            note="the target is centred cosine's",
        )
        report(
            f"{name}: Cllr over the best affine map's",
            actual / best,
            "x",
            most=1.1,
            note=f"Cllr {actual:.3f}",
        )


def open_set(folder: Path) -> None:
    """Half the test classes are enrolled with five rows, and the others are new."""
    for name, split in with_large_classes(folder).items():
        (X, y), figures = split.test, []
        for seed in range(20):
            rng, classes = np.random.default_rng(seed), np.unique(y)
            enrolled = split.enrolment(rng, rng.permutation(classes)[: len(classes) // 2])
            gallery = cdm.Gallery(split.measure, X[enrolled], y[enrolled])
            p_new = gallery.identify(X[~enrolled], prior_new=0.5).p_new
            new = ~np.isin(y[~enrolled], gallery.labels)
            cosines = split.prototype_cosines(enrolled, gallery.labels, X[~enrolled]).max(axis=1)
            figures.append(
                [roc_auc_score(new, p_new), roc_auc_score(new, -cosines), p_new.mean(), new.mean()]
            )
        ours, cosine, mean, truth = np.mean(figures, axis=0)
        has_target = name == "clinc150"
        note = f"centred cosine {cosine:.3f}"
        report(
            f"{name}: AUC of p_new", ours, least=cosine + 0.01 if has_target else None, note=note
        )
        note = f"{mean:.3f} against {truth:.3f}"
        report(
            f"{name}: error of the mean p_new",
            abs(mean - truth),
            most=0.05 if has_target else None,
            note=note,
        )


def adaptation(folder: Path) -> None:
    if not {"clinc150", "banking77"} <= splits(folder).keys():
        print("  skipped: it needs clinc150 and banking77")
        return
    measure, target = splits(folder)["clinc150"].measure, splits(folder)["banking77"]
    X, y = target.train

    def eer(adapted):
        return 100 * cdm.evaluate(adapted, *target.test).eer

    draws = (
        np.random.default_rng(seed).choice(np.unique(y), 10, replace=False) for seed in range(10)
    )
    labelled = [eer(measure.adapt(X[few], y[few])) for few in (np.isin(y, draw) for draw in draws)]
    report("clinc150 on banking77, not adapted", eer(measure), "%")
    report("adapted without labels", eer(measure.adapt(X)), "%", most=10.6)
    report("adapted to ten labelled classes, mean of ten draws", np.mean(labelled), "%", most=10.4)


def wide_fit(folder: Path) -> None:
    world, y = World(1024), np.arange(7000) // 10
    X = world.rows(0.3 * world.classes(700)[y])
    fixed = {"shrinkage": 0.1, "length_norm": False, "calibrate": False}
    fits = {
        name: lambda own=own: cdm.GaussianCDM(**own).fit(X[:5000], y[:5000])
        for name, own in {"default": {}, "fixed": fixed}.items()
    }
    seconds, fitted = race(fits, rounds=2)
    note = f"equal error rate {1 - fitted['default'].score(X[5000:], y[5000:]):.3%}"
    ratio = seconds["default"] / seconds["fixed"]
    report("default fit of 5,000 x 1,024, over fixed settings", ratio, "x", most=6, note=note)


def model_data(folder: Path) -> None:
    """With plenty of classes drawn from the model itself, the defaults should cost nothing."""
    rng = np.random.default_rng(0)
    for depth, n_classes in [(8, 2000), (32, 5000)]:
        psi, y = np.geomspace(24 / depth, 0.8 / depth, depth), np.arange(n_classes + 1000).repeat(8)
        X = (np.sqrt(psi) * rng.normal(size=(y[-1] + 1, depth)))[y] + rng.normal(
            size=(len(y), depth)
        )
        train = y < n_classes
        true = cdm.GaussianCDM.from_params(np.zeros(depth), np.diag(psi), np.eye(depth))
        ours, best = (
            cdm.evaluate(m, X[~train], y[~train]).eer
            for m in (cdm.GaussianCDM().fit(X[train], y[train]), true)
        )
        report(
            f"{n_classes:,} classes, {depth} columns: over the true model's rate",
            ours / best,
            "x",
            most=1.03,
        )


if __name__ == "__main__":
    jobs = [defaults, maximum_likelihood, scikit_learn, kaldi_plda, five_enrolled, open_set]
    main(
        {job.__name__: job for job in [*jobs, adaptation, wide_fit, model_data]},
        __doc__,
        folder="a folder of .npz files: X, y, and the row masks train and test",
    )
