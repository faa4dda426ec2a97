"""A user's program. The lint task checks it with strict mypy against the installed wheel."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import cdm


def verify(X: NDArray[np.float32], y: list[str], path: Path) -> float:
    measure = cdm.GaussianCDM(shrinkage=(0.1, 0.2), length_norm=True).fit(X, y)
    assert_type(measure.adapt(X).recalibrate(X, y), cdm.GaussianCDM)
    gallery = cdm.Gallery(measure, X, y)
    found = gallery.search(X, k=3)
    assert_type(found.index, NDArray[np.int64])
    assert_type(gallery.index("ada"), int)
    cdm.save(gallery, path)
    loaded: cdm.Gallery = cdm.load(path, mmap=True)
    same = found.label[:, 0] == y
    cdm.plot.det(same, found.similarity[:, 0]).set_title("DET")
    assert_type(cdm.metrics.eer(same, loaded.identify(X, prior_new=0.1).probability), float)
    gallery.search(X, k="three")  # type: ignore[arg-type]
    return cdm.evaluate(cdm.MixtureCDM().fit(X, y), X, y).eer


def score_trials(folder: Path) -> None:
    keys, X = cdm.kaldi.read_vectors(folder / "x.ark")
    trials = cdm.kaldi.read_trials(folder / "trials", keys)
    scores = cdm.kaldi.read_plda(folder / "plda").similarity(X, pairs=trials.pairs)
    cdm.kaldi.write_scores(folder / "scores", trials, scores)


class Constant(cdm.EvidenceMeasure):
    def log_evidence(self, D: NDArray[np.float64]) -> float:
        return -float(len(D))
