import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from cdm import kaldi
from cdm.kaldi import VectorTransformer


@parametrize_with_checks([VectorTransformer(length_norm=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", ["", ".text"])
def test_matches_kaldis_three_programs(data, form):
    files = data / f"mean{form}.vec", data / f"transform{form}.mat"
    X, expected = (kaldi.read_vectors(data / f"{n}.ark")[1] for n in ("vectors", "transformed"))
    found = kaldi.read_transform(*files, length_norm=True).transform(X)
    assert_allclose(found, expected, atol=1e-5, strict=True)


def test_text_however_saved(resaved):
    matrix = kaldi.read_transform(matrix=resaved(b" [\n  1 2.5 \n  3 4 ]\n")).matrix
    assert matrix.tolist() == [[1, 2.5], [3, 4]]


def test_the_width_decides_between_linear_and_affine():
    transformer = VectorTransformer(matrix=[[1, 2, 3]])
    assert transformer.transform([[1, 1, 2]]).tolist() == [[9]]
    assert transformer.transform([[1, 1]]).tolist() == [[6]]
    assert transformer.transform(np.empty((0, 2))).shape == (0, 1)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_length_normalisation_at_any_scale(scale):
    X = np.array([[3.0, -4], [0, 0]]) * scale
    assert_allclose(VectorTransformer(length_norm="unit").transform(X), [[0.6, -0.8], [0, 0]])
    assert X[0, 0] == 3 * scale


@pytest.mark.parametrize(
    ("given", "returned"), [("u1", "f8"), ("f2", "f4"), (">f4", "f4"), ("f8", "f8")]
)
def test_dtypes(given, returned):
    found = VectorTransformer([5, 5]).transform(np.array([[1, 2]], given))
    assert_array_equal(found, np.array([[-4, -3]], returned), strict=True)


def test_frames_in_a_pipeline():
    frame = pd.DataFrame({"a": [1.0], "b": [2.0]})
    pipeline = make_pipeline(VectorTransformer(matrix=[[1, 1]])).set_output(transform="pandas")
    assert pipeline.fit_transform(frame).to_dict("list") == {"vectortransformer0": [3]}
    with pytest.raises(ValueError, match="same order"):
        pipeline.transform(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"mean": [1]}, [[1, 2]], "X has 2 columns, but mean has 1"),
        ({"matrix": [[1, 2, 3]]}, [[1]], "matrix takes 3, or 2"),
        ({"mean": [1], "matrix": [[1, 2, 3]]}, [[1]], "one model"),
        ({"mean": [[1]]}, [[1]], "mean must be 1-D"),
        ({"matrix": [[np.nan]]}, [[1]], "matrix has NaN"),
        ({"length_norm": "kaldi"}, [[1]], "length_norm must be"),
        ({}, [[1, np.inf]], "row 0, column 1"),
        ({}, [1, 2], "Reshape"),
    ],
)
def test_bad_input_leaves_it_unfitted(parameters, X, message):
    transformer = VectorTransformer(**parameters)
    for method in (transformer.fit, transformer.transform):
        with pytest.raises(ValueError, match=message):
            method(X)
    assert not hasattr(transformer, "n_features_in_")


def test_overflow_is_an_error():
    with pytest.raises(ValueError, match="Row 0 of X overflows float32"):
        VectorTransformer(matrix=[[1e30]]).transform(np.float32([[1e30]]))


def test_files_in_the_wrong_place(data):
    with pytest.raises(ValueError, match="expected a vector, found a 3 x 5 matrix"):
        kaldi.read_transform(data / "transform.mat")
    with pytest.raises(ValueError, match="expected a matrix, found a vector"):
        kaldi.read_transform(matrix=data / "mean.vec")
    with pytest.raises(TypeError, match="use read_transform"):
        VectorTransformer("mean.vec").transform([[1]])


@pytest.mark.parametrize("name", ["", "_pandas"])
def test_feature_names_out(name):
    check = getattr(estimator_checks, f"check_transformer_get_feature_names_out{name}")
    check("VectorTransformer", VectorTransformer(length_norm=True))
    estimator_checks.check_get_feature_names_out_error("VectorTransformer", VectorTransformer())
