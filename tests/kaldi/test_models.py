import io
import zipfile
from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cdm import kaldi
from cdm.kaldi._objects import binary_object
from cdm.kaldi._plda import read_plda_arrays, write_plda_arrays
from cdm.kaldi._pyannote import read_pyannote_arrays, write_pyannote_arrays


@pytest.fixture
def model(data):
    return read_plda_arrays(data / "plda")


def assert_same_model(found, expected, rtol=0):
    for ours, theirs in zip(astuple(found), astuple(expected), strict=True):
        assert_allclose(ours, theirs, rtol=rtol, strict=True)


def test_the_files_together_give_kaldis_scores(data, model):
    speakers, enrolled = kaldi.read_vectors(data / "speakers.ark")
    keys, X = kaldi.read_vectors(data / "vectors.ark")
    trials = kaldi.read_trials(data / "trials", speakers, keys)
    counts = kaldi.read_num_utts(data / "num_utts.ark")
    n = np.array([[counts[speakers[row]]] for row in trials.pairs[:, 0]])
    psi = model.psi

    def project(rows, n):
        u = (rows - model.mean) @ model.transform.T
        return u / np.sqrt((u**2 / (psi + 1 / n)).mean(axis=1, keepdims=True))

    enrol, test = project(enrolled[trials.pairs[:, 0]], n), project(X[trials.pairs[:, 1]], 1)
    mean, variance = n * psi / (n * psi + 1) * enrol, 1 + psi / (n * psi + 1)
    terms = np.log((1 + psi) / variance) + test**2 / (1 + psi) - (test - mean) ** 2 / variance
    assert_allclose(terms.sum(axis=1) / 2, kaldi.read_scores(data / "scores").scores, atol=1e-5)


def test_writes_the_bytes_that_kaldi_does(data, model, tmp_path):
    write_plda_arrays(tmp_path / "plda", model)
    assert (tmp_path / "plda").read_bytes() == (data / "plda").read_bytes()


def test_text_however_saved(data, model, resaved):
    text = read_plda_arrays(resaved((data / "plda.text").read_bytes()))
    assert_same_model(text, model, rtol=1e-6)


def test_text_loses_nothing(model, tmp_path):
    write_plda_arrays(tmp_path / "plda", model, text=True)
    assert_same_model(read_plda_arrays(tmp_path / "plda"), model)


def test_single_precision(model, file_of):
    body = b"".join(binary_object(array.astype("f4")) for array in astuple(model))
    assert_same_model(read_plda_arrays(file_of(b"\0B<Plda> " + body + b"</Plda> ")), model, 1e-7)


def test_psi_is_sorted_and_rounding_removed(file_of):
    model = read_plda_arrays(file_of(b"<Plda> [ 1 2 ] [\n1 2\n3 4 ] [ -1e-17 5 ] </Plda>"))
    assert (model.psi.tolist(), model.transform.tolist()) == ([5, 0], [[3, 4], [1, 2]])


@pytest.mark.parametrize("name", ["plda", "plda.text"])
def test_every_truncation_is_refused(data, file_of, name):
    content = (data / name).read_bytes().rstrip()
    for size in range(len(content)):
        with pytest.raises(ValueError, match=r"truncated|damaged"):
            read_plda_arrays(file_of(content[:size]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"[ 1 2 ] [ 1 ] [ 1 ]", "shapes"),
        (b"[ nan ] [ 1 ] [ 1 ]", r"the mean has NaN or infinity at \[0\]"),
        (b"[ 1 ] [ 1 ] [ -1 ]", "cannot be negative"),
        (b"[ 1 ] [ 0 ] [ 1 ]", "singular"),
        (b"[ 1 2 ] [\n1 2\n3 ] [ 1 1 ]", "line 3: this row has 1 values"),
        (b"[ 1 ] [ 1 ] [ 1 ] </Plda>", "expected the end of the file"),
    ],
)
def test_bad_models(file_of, body, message):
    with pytest.raises(ValueError, match=message):
        read_plda_arrays(file_of(b"<Plda> " + body + b" </Plda>"))


@pytest.mark.parametrize("write", [write_plda_arrays, write_pyannote_arrays])
def test_a_bad_model_is_not_written(model, tmp_path, write):
    with pytest.raises(ValueError, match="shapes"):
        write(tmp_path / "model", replace(model, transform=model.transform[:2]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_reads_numpys_npz(model, tmp_path, save):
    transform = np.asfortranarray(model.transform)
    save(tmp_path / "plda.npz", mu=model.mean.astype(">f8"), tr=transform, psi=model.psi)
    assert_same_model(read_pyannote_arrays(tmp_path / "plda.npz"), model)


def test_numpy_reads_our_npz_and_psi_is_positive(model, tmp_path):
    write_pyannote_arrays(tmp_path / "plda.npz", replace(model, psi=np.array([3.0, 2, 1, 0])))
    with np.load(tmp_path / "plda.npz") as saved:
        assert_array_equal(saved["mu"], model.mean)
        assert_array_equal(saved["tr"], model.transform)
        assert saved["psi"].tolist() == [3, 2, 1, 1e-6]


def test_bad_npz(data, tmp_path):
    path = tmp_path / "plda.npz"
    with pytest.raises(ValueError, match=r"not an \.npz"):
        read_pyannote_arrays(data / "plda")
    np.savez(path, mean1=[1.0], lda=[[1.0]])
    with pytest.raises(ValueError, match=r"\['mean1', 'lda'\], not mu"):
        read_pyannote_arrays(path)
    np.savez(path, mu=np.array([None]), tr=[[1.0]], psi=[1.0])
    with pytest.raises(ValueError, match="pickles are never loaded"):
        read_pyannote_arrays(path)

    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("mu", "tr", "psi"):
            archive.writestr(f"{name}.npy", header.getvalue())
    with pytest.raises(ValueError, match="claims the shape"):
        read_pyannote_arrays(path)
