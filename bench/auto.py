"""AutoCDM and Smoothed on unseen classes: accuracy, safety on awkward splits, and cost."""

import time
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

import cdm
from cdm import metrics

from harness import THREADS, main, race, report

# Equal error rates in % of AutoCDM and of Smoothed.
TARGETS = {
    "clinc150": (5.0, 3.6),
    "banking77": (8.3, 5.8),
    "librispeech_dvectors": (1.2, 0.3),
    "librispeech_mfcc": (2.45, 1.2),
    "glass": (0.53, 0.3),
    "omniglot": (10.5, None),
}


@cache
def split(folder: Path, name: str) -> tuple[tuple, tuple]:
    data = np.load(folder / "unseen" / f"{name}.npz")
    X, y = data["X"].astype(np.promote_types(data["X"].dtype, "f4")), data["y"]
    return tuple((X[data[part]], y[data[part]]) for part in ("train", "test"))


def timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


@cache
def fitted(folder: Path, name: str) -> tuple[cdm.AutoCDM, float]:
    return timed(lambda: cdm.AutoCDM().fit(*split(folder, name)[0]))


def error(measure, X, y) -> float:
    return 100 * (1 - measure.score(X, y))


def cosine_error(X, y) -> float:
    upper, rows = np.triu_indices(len(y), 1), normalize(X)
    return 100 * metrics.eer((y[:, None] == y)[upper], (rows @ rows.T)[upper])


def accuracy(folder: Path) -> None:
    for name, (most, smoothed) in TARGETS.items():
        (train, test), (auto, seconds) = split(folder, name), fitted(folder, name)
        gaussian, least = timed(lambda own=train: cdm.GaussianCDM().fit(*own))
        result = cdm.evaluate(auto, *test)
        parts = getattr(auto.measure_, "shares", [type(auto.measure_).__name__])
        note = f"Gaussian {error(gaussian, *test):.2f}; Cllr {result.cllr:.3f}; {', '.join(parts)}"
        report(f"{name}: equal error rate", 100 * result.eer, "%", most=most, note=note)
        report(
            "  the fit over GaussianCDM's", seconds / least, "x", most=15, note=f"{seconds:.1f} s"
        )
        if smoothed:
            report("  smoothed", error(cdm.Smoothed(auto, test[0]), *test), "%", most=smoothed)


def one_shot(folder: Path) -> None:
    runs, auto = np.load(folder / "omniglot_runs.npz"), fitted(folder, "omniglot")[0]
    both = zip(runs["queries"], runs["enrolled"], strict=True)
    answers = [auto.similarity(*run).argmax(axis=1) for run in both]
    report("Lake's runs: error", 100 * np.mean(answers != runs["answer"]), "%", most=33)


def some_rows(X, y, count: int) -> tuple:
    order = np.random.default_rng(0).permutation(len(y))
    kept = np.sort(pd.Series(order).groupby(y[order]).head(count).to_numpy())
    return X[kept], y[kept]


def some_classes(X, y, count: int, seed: int = 0) -> tuple:
    kept = np.isin(y, np.random.default_rng(seed).permutation(np.unique(y))[:count])
    return X[kept], y[kept]


def other_splits(folder: Path) -> Iterator[tuple[str, tuple, tuple]]:
    for name in list(TARGETS)[:5]:
        train, test = split(folder, name)
        yield f"{name}, swapped", test, some_rows(*train, 15)
        yield f"{name}, 12 classes", some_rows(*some_classes(*train, 12), 40), test
        yield f"{name}, 30 classes", some_rows(*some_classes(*train, 30, 1), 20), test
        yield f"{name}, few rows", some_rows(*train, 2 if name == "glass" else 3), test
    yield "chicago_sites", *split(folder, "chicago_sites")
    for name, column in [("vowel", "label"), ("vowel", "speaker"), ("segment", "label")]:
        table = pd.read_csv(folder / "tables" / f"{name}.csv")
        y = np.unique(table[column], return_inverse=True)[1]
        X = table.drop(columns=["label", "speaker", "train"], errors="ignore").to_numpy(float)
        for half in (y % 2 == 0, y % 2 == 1):
            yield f"{name}, by {column}", (X[half], y[half]), some_rows(X[~half], y[~half], 150)
    train, test = split(folder, "omniglot")
    yield "omniglot, 60 classes", some_classes(*train, 60), some_classes(*test, 300)


def safety(folder: Path) -> None:
    """Each error is over that of the better of GaussianCDM and cosine."""
    ratios = []
    for name, train, test in other_splits(folder):
        with warnings.catch_warnings(action="ignore"):
            ours = error(cdm.AutoCDM().fit(*train), *test)
            simple = error(cdm.GaussianCDM().fit(*train), *test), cosine_error(*test)
        ratios.append(ours / min(simple))
        note = f"{ours:.2f}; Gaussian {simple[0]:.2f}, cosine {simple[1]:.2f}"
        report(name, ratios[-1], "x", most=1.05, note=note)
    report(f"geometric mean of {len(ratios)}", np.exp(np.log(ratios).mean()), "x", most=0.92)


def few_intents(folder: Path) -> None:
    (X, y), rng = split(folder, "clinc150")[1], np.random.default_rng(0)
    strangers = np.load(folder / "unseen" / "clinc150.npz")["X_out_of_scope"].astype("f4")
    for count in (2, 3):
        rates = []
        for seed in range(20):
            rows, labels = some_classes(X, y, count, seed)
            order = rng.permutation(len(labels))
            given = pd.Series(order).groupby(labels[order]).head(10).to_numpy()
            measure = cdm.AutoCDM().fit(rows[given], labels[given])
            gallery = cdm.Gallery(measure, rows[given], labels[given])
            known = gallery.identify(np.delete(rows, given, 0), prior_new=0.2).p_new
            new = gallery.identify(strangers, prior_new=0.2).p_new
            rates.append([np.mean(known < 0.5), np.mean(new > 0.5)])
        accepted, rejected = 100 * np.mean(rates, axis=0)
        report(f"{count} intents: in scope and accepted", accepted, "%", least=90)
        report(f"{count} intents: out of scope and rejected", rejected, "%", least=90)


def without_labels(folder: Path) -> None:
    for name in list(TARGETS)[:5]:
        X, y = split(folder, name)[1]
        ours, centred = error(cdm.AutoCDM().fit(X), X, y), cosine_error(X - X.mean(axis=0), y)
        report(f"{name}: equal error rate", ours, "%", most=1.001 * centred)


def cost(folder: Path) -> None:
    rng, seconds = np.random.default_rng(0), []
    for n_rows in (20_000, 200_000):
        y = np.arange(n_rows) // 10
        X = rng.normal(size=(n_rows // 10, 64))[y] * rng.random(64) + rng.normal(size=(n_rows, 64))
        auto, taken = timed(lambda X=X, y=y: cdm.AutoCDM().fit(X, y))
        seconds.append(taken)
    report("the fit of ten times the rows", seconds[1] / seconds[0], "x", most=10)
    X, linear = X.astype("f4"), cdm.GaussianCDM().fit(X, y)
    galleries = {"auto": cdm.Gallery(auto, X), "linear": cdm.Gallery(linear, X)}
    times = race({key: lambda g=own: g.search(X[:2000]) for key, own in galleries.items()})[0]
    note = f"it kept {type(auto.measure_).__name__}"
    report("search, over GaussianCDM's", times["auto"] / times["linear"], "x", most=1.1, note=note)


def metric_learning(folder: Path) -> None:
    """A network of our size under pytorch-metric-learning's contrastive loss, then cosine."""
    import torch
    from pytorch_metric_learning import losses, samplers

    torch.set_num_threads(THREADS)
    for name in TARGETS:
        (X, y), (T, truth) = split(folder, name)
        spread = X.std(axis=0) if X.shape[1] <= 64 else X.std()
        rows, held = (torch.tensor((own - X.mean(axis=0)) / spread).float() for own in (X, T))
        torch.manual_seed(0)
        layers = torch.nn.Linear(X.shape[1], 512), torch.nn.ReLU(), torch.nn.Linear(512, 128)
        network = torch.nn.Sequential(torch.nn.Dropout(0.1 * (X.shape[1] > 64)), *layers)
        optimiser, loss = torch.optim.AdamW(network.parameters()), losses.SupConLoss()
        size, start = 4 * min(64, len(set(y))), time.perf_counter()
        for batch in np.reshape(
            list(samplers.MPerClassSampler(y, 4, size, 500 * size)), (-1, size)
        ):
            optimiser.zero_grad()
            loss(network(rows[batch]), torch.tensor(y[batch])).backward()
            optimiser.step()
        seconds = time.perf_counter() - start
        theirs = cosine_error(network.eval()(held).detach().numpy(), truth)
        ours = error(fitted(folder, name)[0], T, truth)
        report(
            f"{name}: equal error rate", ours, "%", note=f"theirs {theirs:.2f} in {seconds:.0f} s"
        )


if __name__ == "__main__":
    every = accuracy, one_shot, safety, few_intents, without_labels, cost, metric_learning
    main({job.__name__: job for job in every}, __doc__, folder="the folder of unseen/ and tables/")
