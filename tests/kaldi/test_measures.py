"""Models as measures, against scores that Kaldi computed."""

from pathlib import Path

import numpy as np
import pytest

import cdm
from cdm import kaldi

from reference import gaussian as reference
from support.data import PAPER, classes

DATA = Path(__file__).parent / "data"
KEYS, VECTORS = kaldi.read_vectors(DATA / "vectors.ark")
SPEAKERS = [key[:3] for key in KEYS]


def assert_scores_as_kaldi(measure, name):
    gallery = cdm.Gallery(measure, VECTORS, SPEAKERS)
    trials = kaldi.read_trials(DATA / "trials", gallery.labels, KEYS)
    ours = gallery.similarity(VECTORS, pairs=trials.pairs[:, ::-1])
    np.testing.assert_allclose(ours, kaldi.read_scores(DATA / name, trials).scores, atol=1e-4)


@pytest.mark.parametrize("file", ["plda", "plda.text"])
@pytest.mark.parametrize(
    ("length_norm", "name"),
    [("kaldi", "scores"), ("kaldi-simple", "scores.simple"), (False, "scores.no_norm")],
)
def test_enrolled_sets_score_as_in_kaldi(file, length_norm, name):
    assert_scores_as_kaldi(kaldi.read_plda(DATA / file, length_norm=length_norm), name)


def test_adaptation_is_kaldis():
    measure = kaldi.read_plda(DATA / "plda")
    assert_scores_as_kaldi(
        measure.adapt(kaldi.read_vectors(DATA / "domain.txt")[1]), "scores.adapted"
    )
    assert_scores_as_kaldi(measure, "scores")


def test_kaldi_scores_a_model_of_ours_as_we_do(tmp_path):
    measure = cdm.GaussianCDM(shrinkage=0.3, length_norm="kaldi", calibrate=False)
    assert_scores_as_kaldi(measure.fit(VECTORS, SPEAKERS), "scores.ours")
    kaldi.write_plda(measure, tmp_path / "plda", text=True)
    assert_scores_as_kaldi(kaldi.read_plda(tmp_path / "plda"), "scores.ours")


def test_a_model_that_was_read_has_its_density():
    measure = kaldi.read_plda(DATA / "plda", length_norm=False)
    exact = reference.log_evidence(VECTORS[:3], measure.mean_, measure.between_, measure.within_)
    assert measure.log_evidence(VECTORS[:3]) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("write", "read"),
    [(kaldi.write_plda, kaldi.read_plda), (kaldi.write_pyannote, kaldi.read_pyannote)],
)
def test_a_model_of_low_rank_with_redundant_columns_comes_back(tmp_path, write, read):
    X, y = classes()
    X = np.column_stack([X, X[:, 0], np.ones(len(X))])
    measure = cdm.GaussianCDM(**PAPER, rank=2).fit(X, y)
    write(measure, tmp_path / "model")
    again = read(tmp_path / "model", length_norm=False)
    np.testing.assert_allclose(again.similarity(X), measure.similarity(X), atol=1e-4)


@pytest.mark.parametrize(
    ("setting", "lost"),
    [
        ({"calibrate": True}, "calibration"),
        ({"marginal": False}, "marginal"),
        ({"length_norm": True}, "length_norm"),
    ],
)
def test_what_the_format_cannot_hold_is_named(tmp_path, setting, lost):
    measure = cdm.GaussianCDM(**PAPER | setting).fit(*classes())
    with pytest.warns(UserWarning, match=f"cannot hold .*{lost}"):
        kaldi.write_plda(measure, tmp_path / "plda")
    np.testing.assert_allclose(kaldi.read_plda(tmp_path / "plda").psi_, measure.psi_)


def test_mistakes(tmp_path):
    with pytest.raises(ValueError, match="length_norm"):
        kaldi.read_plda(DATA / "plda", length_norm="auto")
    with pytest.raises(TypeError, match="measure must be"):
        kaldi.write_plda(tmp_path / "plda", kaldi.read_plda(DATA / "plda"))
    with pytest.raises(ValueError, match="3 features"):
        kaldi.read_plda(DATA / "plda").similarity(VECTORS[:, :3])
