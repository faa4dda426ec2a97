"""Fitting and trial scoring against Kaldi's programs, on made-up x-vectors."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import cdm
from cdm import kaldi

from gaussian_data import World
from harness import agree, main, process, race, report, report_speedup

PAPER = {"shrinkage": 0, "length_norm": False, "calibrate": False}
SCORE_TRIALS = """
from cdm import kaldi
keys, X = kaldi.read_vectors("x.ark")
trials = kaldi.read_trials("trials", keys)
kaldi.write_scores("ours", trials, kaldi.read_plda("plda").similarity(X, pairs=trials.pairs))
"""


def training_rows(world: World, n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    shares = world.rng.gamma(2, size=n_classes)
    y = np.r_[
        np.arange(n_classes),
        world.rng.choice(n_classes, n_rows - n_classes, p=shares / shares.sum()),
    ]
    return world.rows(world.classes(n_classes)[y]), y


def fit(binaries: Path) -> None:
    X, y = training_rows(World(256), 100_000, 5000)
    members = np.split(np.argsort(y, kind="stable"), np.cumsum(np.bincount(y))[:-1])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kaldi.write_vectors(folder / "x.ark", range(len(X)), X)
        lines = (f"s{c} {' '.join(map(str, rows))}\n" for c, rows in enumerate(members))
        (folder / "spk2utt").write_text("".join(lines))
        command = binaries.resolve() / "ivector-compute-plda", "ark:spk2utt", "ark:x.ark", "plda"
        contenders = {
            "cdm": lambda: cdm.GaussianCDM(**PAPER).fit(X, y),
            "default": lambda: cdm.GaussianCDM().fit(X, y),
            "Kaldi": process(folder, *command),
        }
        seconds, models = race(contenders, rounds=3)
        theirs = kaldi.read_plda(folder / "plda", length_norm=False)
    report_speedup("100,000 x 256, 5,000 classes, fixed settings", seconds, "Kaldi", least=5)
    gain = sum(
        models["cdm"].log_evidence(X[rows]) - theirs.log_evidence(X[rows]) for rows in members
    )
    report("its log likelihood over Kaldi's, nats a row", gain / len(X), least=0)
    report_speedup(
        "the same, default settings", {**seconds, "cdm": seconds["default"]}, "Kaldi", least=1
    )


def fit_scaling(binaries: Path) -> None:
    sets = {n: training_rows(World(128), n, n // 20) for n in (100_000, 1_000_000)}

    def in_chunks(X, y):
        measure = cdm.GaussianCDM(**PAPER)
        for start in range(0, len(X), 20_000):
            measure.partial_fit(X[start : start + 20_000], y[start : start + 20_000])
        return measure.psi_

    by_class = {n: (X[np.argsort(y)], np.sort(y)) for n, (X, y) in sets.items()}
    for name, run, data in [
        ("fixed settings", lambda X, y: cdm.GaussianCDM(**PAPER).fit(X, y), sets),
        ("default settings", lambda X, y: cdm.GaussianCDM().fit(X, y), sets),
        ("partial_fit, by class", in_chunks, by_class),
    ]:
        seconds = race({n: lambda n=n, run=run, data=data: run(*data[n]) for n in data}, rounds=3)[
            0
        ]
        note = f"{seconds[1_000_000]:.2f} s"
        report(
            f"ten times the rows and classes, {name}",
            seconds[1_000_000] / seconds[100_000],
            "x",
            most=11,
            note=note,
        )


def trials(binaries: Path) -> None:
    world = World(128)
    X, y = training_rows(world, 20_000, 1000)
    keys = [f"id{speaker:05}-{row:08x}-00001" for row, speaker in enumerate(y)]
    pairs = world.rng.integers(len(X), size=(1_000_000, 2))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kaldi.write_plda(world.measure, folder / "plda")
        kaldi.write_vectors(folder / "x.ark", keys, X)
        (folder / "trials").write_text("".join(f"{keys[i]} {keys[j]}\n" for i, j in pairs))
        scorer = binaries.resolve() / "ivector-plda-scoring"
        contenders = {
            "cdm": process(folder, sys.executable, "-c", SCORE_TRIALS),
            "Kaldi": process(folder, scorer, "plda", "ark:x.ark", "ark:x.ark", "trials", "theirs"),
        }
        seconds = race(contenders, rounds=3)[0]
        ours, theirs = (kaldi.read_scores(folder / file).scores for file in ("ours", "theirs"))
    agree(np.allclose(ours, theirs, rtol=1e-6, atol=1e-4), "scores")
    report_speedup("1,000,000 trials, files to file, whole process", seconds, "Kaldi", least=5)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (fit, fit_scaling, trials)}
    main(jobs, __doc__, folder="the folder of Kaldi's binaries")
