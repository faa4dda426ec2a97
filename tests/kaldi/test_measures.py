"""Models as measures, against scores that Kaldi computed."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator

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


def recipe():
    return kaldi.read_transform(DATA / "mean.vec", DATA / "transform.mat", length_norm=True)


def test_sre16_averages_before_it_transforms(tmp_path):
    plda = kaldi.read_plda(DATA / "transformed.plda")
    cdm.save(cdm.Preprocessed(recipe(), plda, average_first=True), tmp_path / "measure")
    assert_scores_as_kaldi(cdm.load(tmp_path / "measure"), "scores.sre16")
    with pytest.raises(AssertionError):
        assert_scores_as_kaldi(cdm.Preprocessed(recipe(), plda), "scores.sre16")


def test_a_preprocessed_measure_adapts():
    plda, domain = kaldi.read_plda(DATA / "transformed.plda"), VECTORS[:20] + 1
    adapted = cdm.Preprocessed(recipe(), FrozenEstimator(plda)).adapt(domain, within_share=0.75)
    by_hand = plda.adapt(recipe().transform(domain), within_share=0.75)
    expected = by_hand.similarity(recipe().transform(VECTORS))
    np.testing.assert_allclose(adapted.similarity(VECTORS), expected, atol=1e-3)
    assert not hasattr(cdm.Preprocessed(recipe(), cdm.PosteriorCDM()), "adapt")


def test_a_request_for_frames_brings_no_warning():
    with sklearn.config_context(transform_output="pandas"):
        read = cdm.Preprocessed(recipe(), kaldi.read_plda(DATA / "transformed.plda"))
        fitted = cdm.Preprocessed(recipe(), cdm.GaussianCDM(**PAPER)).fit(VECTORS, SPEAKERS)
        inside = [own.similarity(VECTORS) for own in (read, fitted)]
    assert np.array_equal(inside, [own.similarity(VECTORS) for own in (read, fitted)])


@pytest.mark.parametrize(("convention", "first", "last"), [("vbx", 1, 1), ("pyannote", 2, 3**0.5)])
def test_the_transform_of_vbx_and_pyannote(tmp_path, convention, first, last):
    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    mean1, mean2, lda = VECTORS[0] + 1, VECTORS[1, :3], VECTORS[2:6, :3]
    np.savez(tmp_path / "xvec.npz", mean1=mean1, mean2=mean2, lda=lda)
    found = kaldi.read_xvec_transform(tmp_path / "xvec.npz", convention=convention).transform(
        VECTORS
    )
    np.testing.assert_allclose(
        found, last * unit(first * unit(VECTORS - mean1) @ lda - mean2), atol=1e-5
    )


def test_an_npy_header_may_have_its_keys_in_any_order(tmp_path):
    with zipfile.ZipFile(tmp_path / "plda.npz", "w") as archive:
        for name, shape in {"mu": (1,), "tr": (1, 1), "psi": (1,)}.items():
            header = repr({"shape": shape, "fortran_order": False, "descr": "<f8"}).encode() + b"\n"
            start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
            archive.writestr(f"{name}.npy", start + header + np.array(3.0, "<f8").tobytes())
    assert kaldi.read_pyannote(tmp_path / "plda.npz").psi_.tolist() == [3]
    with pytest.raises(ValueError, match=r"zip archive, such as an \.npz"):
        cdm.load(tmp_path / "plda.npz")
