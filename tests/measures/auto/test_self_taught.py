"""What AutoCDM learns from dense rows with no labels or few, and the groups that follow."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._measures.auto import directions, self_taught


def blobs(sizes, depth=48, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    return rng.normal(size=(len(sizes), depth))[y] + 0.7 * rng.normal(size=(len(y), depth)), y


def with_nuisance(n_classes, size, seed=0):
    """Much of the noise lies in three directions, which are the same for every seed."""
    (X, y), axes = (
        blobs([size] * n_classes, 24, seed),
        np.random.default_rng(9).normal(size=(3, 24)),
    )
    return X + 0.45 * np.random.default_rng(seed + 1).normal(size=(len(y), 3)) @ axes, y


def grouped(X):
    return cdm.Clustering(cdm.AutoCDM().fit(X)).fit(X)


def error(measure, X, y):
    return 1 - measure.score(X, y)


@pytest.mark.parametrize("sizes", [[30] * 10, [60, 40], [3] * 80, [150, 60, 20] + [1] * 60])
def test_classes_of_any_size_are_found(sizes):
    X, y = blobs(sizes)
    found = grouped(X)
    assert adjusted_rand_score(y, found.labels_) > 0.97
    assert found.measure.prior_ == pytest.approx(np.mean(y[:, None] == y) - 1 / len(y), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_two_classes_are_not_taken_for_one_long_cloud(seed):
    X, y = blobs([60, 40], 64, seed)
    assert adjusted_rand_score(y, grouped(X).labels_) == 1


def test_curved_classes_are_followed():
    X, y = make_moons(500, noise=0.05, random_state=0)
    assert adjusted_rand_score(y, grouped(X).labels_) == 1


def test_tight_classes_are_not_lost_to_their_families():
    rng, y = np.random.default_rng(0), np.arange(120).repeat(3)
    X = rng.normal(size=(8, 16))[y // 15] + 0.4 * rng.normal(size=(120, 16))[y]
    assert adjusted_rand_score(y, grouped(X + 0.15 * rng.normal(size=X.shape)).labels_) > 0.95


@pytest.mark.parametrize("sizes", [[200], [1] * 200])
def test_rows_that_show_no_classes_stay_alone_and_in_doubt(sizes):
    found = grouped(blobs(sizes)[0])
    assert found.n_clusters_ == 200
    assert found.probabilities_.max() < 0.7
    assert "show no classes" in found.measure.summary_


def test_a_few_near_copies_are_found_among_rows_with_no_classes():
    X = blobs([1] * 300)[0]
    X = np.vstack([X, X[:3] + 0.2 * np.random.default_rng(1).normal(size=(3, 48))])
    assert grouped(X).labels_.tolist() == [*range(300), 0, 1, 2]


@pytest.mark.parametrize(
    "limit", [None, (self_taught, "_MOST_ROWS_TO_REPEAT", 0), (directions, "_MOST_COLUMNS", 47)]
)
def test_it_beats_centred_cosine_on_new_classes(limit, monkeypatch):
    if limit:
        monkeypatch.setattr(*limit)
    (X, _), (new, y) = with_nuisance(40, 15), with_nuisance(40, 6, seed=5)
    if limit and limit[0] is directions:  # Only 23 main directions are kept.
        X, new = np.tile(X, 2), np.tile(new, 2)
    measure, cosine = cdm.AutoCDM().fit(X), cdm.CosineCDM(centre=True, calibrate=False).fit(X)
    assert error(measure, new, y) < 0.7 * error(cosine, new, y)
    assert cdm.evaluate(measure, new, y).cllr < 0.3


def test_units_order_and_copies_do_not_matter():
    X, rng = blobs([10] * 12)[0], np.random.default_rng(0)
    expected, units = cdm.AutoCDM().fit(X).similarity(X[:20]), 10 ** rng.uniform(-3, 3, 48)
    shuffled = X[rng.permutation(np.r_[:120, :40])]
    assert np.array_equal(cdm.AutoCDM().fit(shuffled).similarity(X[:20]), expected)
    scaled = cdm.AutoCDM().fit(X * units + 5).similarity(X[:20] * units + 5)
    assert np.corrcoef(scaled.ravel(), expected.ravel())[0, 1] > 0.999


def test_unlabelled_rows_add_to_a_few_labels():
    (X, y), new = with_nuisance(40, 10), with_nuisance(40, 6, seed=5)
    few = (y < 5) & (np.arange(400) % 10 < 2)
    partly = cdm.AutoCDM().fit(X, np.where(few, y, -1))
    assert error(partly, *new) < 0.5 * error(cdm.AutoCDM().fit(X[few], y[few]), *new)
    assert "some labels" in partly.summary_


def test_verdicts_and_sources_teach_it():
    X = blobs([1] * 150)[0]
    X = np.vstack([X, X[:12] + 2.0 * np.random.default_rng(1).normal(size=(12, 48))])
    verdicts = pd.DataFrame({"left": range(8), "right": range(150, 158), "same": True})
    pairs = np.column_stack([range(8, 12), range(158, 162)])
    without, told = (cdm.AutoCDM().fit(X, verdicts=own) for own in (None, verdicts))
    assert told.similarity(X, pairs=pairs).min() > without.similarity(X, pairs=pairs).max()
    X = blobs([10] * 12)[0]
    assert (
        cdm.AutoCDM().fit(X, apart=np.arange(120) % 2).prior_
        < 2 / 120
        < cdm.AutoCDM().fit(X).prior_
    )


def test_adapting_to_another_domain():
    first = cdm.AutoCDM().fit(*blobs([5] * 40, 24))
    (X, y), (new, classes) = with_nuisance(40, 15), with_nuisance(40, 6, seed=5)
    before, adapted = first.similarity(new[:5]), first.adapt(X + 1)
    assert np.array_equal(first.similarity(new[:5]), before)
    assert error(adapted, new + 1, classes) < 0.8 * error(first, new, classes)
    report = cdm.evaluate(adapted, new + 1, classes)
    assert report.cllr < 1.15 * report.min_cllr
    ours, theirs = (
        adjusted_rand_score(y, cdm.Clustering(own).fit_predict(rows))
        for own, rows in [(adapted, X + 1), (first, X)]
    )
    assert ours > theirs + 0.05
    with pytest.raises(ValueError, match="24"):
        first.adapt(X[:, :5])
    with pytest.raises(ValueError, match="call fit"):
        first.adapt(sparse.csr_array(X))


@pytest.mark.parametrize("adapted", [False, True])
def test_its_measure_fits_by_itself_and_is_saved_without_rows(adapted, tmp_path):
    X = blobs([8] * 12, 12)[0]
    auto = cdm.AutoCDM().fit(X + 0.5).adapt(X) if adapted else cdm.AutoCDM().fit(X)
    assert np.array_equal(clone(auto.measure_).fit(X).similarity(X), auto.similarity(X))
    cdm.save(auto, tmp_path / "file")
    assert np.array_equal(cdm.load(tmp_path / "file").similarity(X), auto.similarity(X))
    assert not any(row.tobytes() in (tmp_path / "file").read_bytes() for row in X)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_plain_cosine_is_calibrated_on_guessed_classes(kind):
    X, y = blobs([6] * 40)
    measure = cdm.CosineCDM().fit(kind(X))
    new, classes = blobs([6] * 40, seed=1)
    assert cdm.evaluate(measure, kind(new), classes).cllr < 0.15
    assert adjusted_rand_score(y, cdm.Clustering(measure).fit_predict(kind(X))) > 0.97


@pytest.mark.parametrize("X", [np.ones((5, 3)), np.eye(2), np.eye(3)])
def test_next_to_no_rows(X):
    found = grouped(X)
    assert np.isfinite(found.measure.similarity(X)).all()
    assert found.n_clusters_ == len(np.unique(X, axis=0))


@pytest.mark.parametrize(("n_columns", "noise"), [(8, 0.1), (16, 0.2)])
@pytest.mark.parametrize("n_copies", [0, 20, 150])
def test_a_few_near_copies_are_found_also_in_few_columns(n_columns, noise, n_copies):
    rng, y = np.random.default_rng(0), np.r_[:1500, :n_copies]
    X = rng.normal(size=(1500, n_columns))[y] + noise * rng.normal(size=(len(y), n_columns))
    labels = cdm.Clustering().fit_predict(X)
    found = np.sum(labels[:n_copies] == labels[1500:])
    assert found >= 0.5 * n_copies
    assert len(y) - len(set(labels)) - found <= 0.1 * n_copies + 1
