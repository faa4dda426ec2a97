"""Cosine of dense rows, sparse rows and strings, with labels and without."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm

from reference import features as reference
from support.checks import assert_precise, may_be_unusual, may_find_nothing, may_find_suspects
from support.data import classes
from support.records import names

X, Y = classes(depth=12)
TEXT = cdm.CosineCDM(calibrate=False).fit(names()[0])


@pytest.mark.parametrize(
    ("centre", "kind"), [(True, np.array), (False, np.array), (False, sparse.coo_matrix)]
)
def test_it_is_the_cosine(centre, kind):
    measure = cdm.CosineCDM(centre=centre, calibrate=False).fit(kind(X), Y)
    rows = X[:6] - centre * X.mean(axis=0)
    exact = [[reference.cosine(a, b) for b in rows] for a in rows]
    assert_precise(measure.similarity(kind(X[:6])), exact)


def test_few_classes_are_not_centred():
    assert cdm.CosineCDM().fit(X, Y).centre_
    assert not cdm.CosineCDM().fit(X[:15], Y[:15]).centre_
    with pytest.raises(ValueError, match="would make sparse rows or strings dense"):
        cdm.CosineCDM(centre=True).fit(["ab", "cd"])


@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("qwxyj holdings", "qwxyj holding", "jjwwq holdings"),
        ("Иван Петров", "иван петрова", "Олег Сидоров"),
        ("東京都港区", "東京都港区芝", "大阪府北区"),
        ("राम कुमार", "राम कुमारी", "सीता देवी"),
        ("DSC-W55", "dscw55", "DSC-H20"),
    ],
)
def test_text_that_the_fit_never_saw_counts(text, near, far):
    itself, close, distant = TEXT.similarity([text], [text, near, far])[0]
    assert itself == pytest.approx(1, abs=1e-6)
    assert itself > close > distant + 0.1


def test_case_accents_and_spacing_do_not_matter():
    scores = TEXT.similarity(
        ["José  Müller"], ["jose muller", "JOSÉ\u00a0MÜLLER ", "Jose\u0301 Muller"]
    )
    np.testing.assert_allclose(scores, 1, atol=1e-6)


@pytest.mark.parametrize("kind", [np.array, tuple, pd.Series, pl.Series, pd.Categorical])
def test_strings_in_any_container(kind):
    texts = names()[0][:5]
    assert np.array_equal(TEXT.similarity(kind(texts)), TEXT.similarity(texts))


def test_awkward_strings():
    texts = ["", None, "  ", "\udcff", "ab " * 340_000, "x" * 2**20]
    scores = TEXT.similarity(texts)
    assert not scores[:3].any()
    np.testing.assert_allclose(scores[3:, 3:], np.eye(3), atol=1e-6)
    with pytest.raises(TypeError, match=r"For one string, pass \[X\]"):
        TEXT.similarity("acme")


@pytest.mark.parametrize("n_labelled", [0, 60, 1000])
def test_duplicates_are_found_with_any_number_of_labels(n_labelled):
    (texts, y), (others, labels) = names(n_people=600, n_copies=150), names(seed=1)
    given = (others[:n_labelled], labels[:n_labelled]) if n_labelled else (texts,)
    found = cdm.Clustering(cdm.CosineCDM(calibrate="curve").fit(*given)).fit_predict(texts)
    assert adjusted_rand_score(y, found) > 0.95


def test_no_duplicates_are_invented():
    texts = names(n_people=500, n_copies=0)[0]
    assert cdm.Clustering(cdm.CosineCDM().fit(texts)).fit(texts).n_clusters_ == 500


def test_a_sparse_value_that_is_not_finite_is_located():
    broken = sparse.lil_array(X)
    broken[7, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 7, column 2"):
        cdm.CosineCDM().fit(broken, Y)


@may_be_unusual
@may_find_nothing
@may_find_suspects
@parametrize_with_checks([cdm.CosineCDM()])
def test_scikit_learn(estimator, check):
    check(estimator)
