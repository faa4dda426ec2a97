"""What every measure promises, whatever it computes."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

import cdm
from cdm._base.measure import scorer_of
from cdm._heldout import all_pairs

from cases import every, take
from reference import core as reference
from support.checks import assert_above, assert_precise, assert_top_k, documented_attributes
from support.machine import Machine

LABELS = np.array([7, 3, 7, 7, 5, 3, 9, 1, 1, 7, 2, 4])


@every()
def test_listed_pairs_and_parts_agree_with_the_matrix(case):
    measure, (X, _), (Y, _) = case.fitted(), case.rows(0, 9), case.rows(5, 25)
    exact = measure.similarity(X, Y)
    assert exact.shape == (9, 20)
    assert np.isfinite(exact).all()
    assert len(np.unique(exact)) > 1
    pairs = np.random.default_rng(0).integers((9, 20), size=(30, 2))
    assert_precise(measure.similarity(X, Y, pairs=pairs), exact[tuple(pairs.T)])
    assert_precise(measure.similarity(take(X, [4]), Y), exact[4])
    assert_precise(measure.similarity(X), measure.similarity(X, X))
    with Machine("baseline", 3, small_slabs=True).running():
        assert_precise(measure.similarity(X, Y), exact)


@every(lambda case: documented_attributes(type(case.make())))
def test_a_fitted_measure_has_the_attributes_that_it_documents(case):
    measure = case.fitted()
    assert documented_attributes(type(measure)) <= {*dir(type(measure)), *vars(measure)}


@every()
def test_distance_and_p_same_follow_the_similarity(case):
    measure, (X, _) = case.fitted(), case.rows(0, 9)
    similarity = measure.similarity(X)
    if scorer_of(measure).symmetric:
        assert_precise(similarity, similarity.T)
    if scorer_of(measure).kind == "ratio":
        expected = [[reference.sigmoid(s + np.log(1 / 4)) for s in row] for row in similarity]
        assert_precise(measure.p_same(X, prior=0.2), expected)
        assert_precise(1 - measure.distance(X, prior=0.2), expected)
    else:
        assert_precise(-measure.distance(X), similarity)
    if hasattr(measure, "p_same"):
        assert_precise(1 - measure.distance(X), measure.p_same(X))
        assert_precise(cdm.Gallery(measure, X).p_same(X), measure.p_same(X))


@every()
def test_search_and_above_agree_with_the_matrix(case):
    measure, (X, _), (Y, _) = case.fitted(), case.rows(0, 8), case.rows(8, 30)
    exact, gallery = measure.similarity(X, Y), cdm.Gallery(FrozenEstimator(measure), Y)
    assert_precise(gallery.similarity(X), exact)
    found = gallery.search(X, k=5)
    assert_top_k(found.similarity, found.index, exact)
    threshold = float(np.median(exact))
    listed = gallery.above(X, threshold=threshold)
    assert_above(listed.query, listed.index, listed.similarity, exact, threshold)

    exact = gallery.similarity(gallery)
    np.fill_diagonal(exact, -np.inf)
    found = gallery.search(k=3)
    assert_top_k(found.similarity, found.index, exact)
    if scorer_of(measure).symmetric:
        exact[np.tril_indices(len(exact))] = -np.inf
    listed = gallery.above(threshold=threshold)
    assert_above(listed.query, listed.index, listed.similarity, exact, threshold)


@every()
def test_identical_entries_tie_and_the_lower_index_wins(case):
    (X, _), (Y, _) = case.rows(0, 3), case.rows(3, 6)
    picks = np.arange(70) % 3
    found = cdm.Gallery(case.fitted(), take(Y, picks)).search(X, k=70)
    for scores, index in zip(found.similarity, found.index, strict=True):
        for row in range(3):
            assert len(set(scores[picks[index] == row])) == 1
            assert (np.diff(index[picks[index] == row]) > 0).all()


@every()
def test_a_label_is_one_entry_however_its_rows_arrive(case):
    measure, (X, _), (Y, _) = case.fitted(), case.rows(0, 5), case.rows(5, 17)
    at_once = cdm.Gallery(measure, Y, LABELS)
    in_steps = cdm.Gallery(measure, take(Y, [0, 1]), LABELS[:2])
    for rows in ([2], [3, 4, 5, 6], [], [7], [8, 9, 10, 11]):
        in_steps.add(take(Y, rows), LABELS[rows])
    assert in_steps.labels.tolist() == at_once.labels.tolist() == [7, 3, 5, 9, 1, 2, 4]
    exact = at_once.similarity(X)
    assert_precise(in_steps.similarity(X), exact)
    assert_precise(in_steps.similarity(at_once), at_once.similarity(at_once))
    found = in_steps.search(X, k=4)
    assert_top_k(found.similarity, found.index, exact)
    pairs = np.argwhere(np.ones((7, 7)))[::-1]
    assert_precise(
        in_steps.similarity(at_once, pairs=pairs), at_once.similarity(at_once).flat[::-1]
    )
    if not scorer_of(measure).pooling:
        sets = [np.flatnonzero(label == LABELS) for label in at_once.labels]
        rows, by_best = [[i] for i in range(5)], cdm.Gallery(measure, Y, LABELS, pool="set")
        assert_precise(
            by_best.similarity(X), reference.best_of_sets(measure.similarity(X, Y), rows, sets)
        )


@every()
def test_evaluate_agrees_with_the_metrics_of_the_matrix(case, monkeypatch):
    measure, (X, y) = case.fitted(), case.rows(0, 30)
    others = ~np.eye(30, dtype=bool)
    wanted = np.triu(others) if scorer_of(measure).symmetric else others
    same, scores = (y[:, None] == y)[wanted], measure.similarity(X)[wanted]
    assert measure.score(X, y) == pytest.approx(1 - cdm.metrics.eer(same, scores))
    exact = cdm.evaluate(measure, X, y, prior=0.1)
    monkeypatch.setattr(all_pairs, "_MOST_ROWS_SORTED", 0)
    binned = cdm.evaluate(measure, X, y, prior=0.1)
    assert exact.cllr == pytest.approx(cdm.metrics.cllr(same, scores))
    assert exact.min_dcf == pytest.approx(cdm.metrics.min_dcf(same, scores, prior=0.1))
    assert (binned.n_same, binned.n_different) == (same.sum(), (~same).sum())
    assert binned.nn_error == exact.nn_error
    assert binned.cllr == pytest.approx(exact.cllr, rel=1e-4, abs=1e-4)


@every()
def test_recalibrate_is_an_increasing_map_of_a_copy(case):
    measure, (X, y) = case.fitted(), case.rows(0, 24)
    assert hasattr(measure, "recalibrate") == (scorer_of(measure).kind in ("ratio", "raw"))
    if hasattr(measure, "recalibrate"):
        before = measure.similarity(X).ravel()
        after = measure.recalibrate(X, y, method="affine").similarity(X).ravel()
        curved = measure.recalibrate(X, y)
        bent = curved.similarity(X).ravel()
        for rising in (before, bent):
            assert (np.diff(rising[np.argsort(after)]) > -1e-7).all()
        assert_precise(curved.recalibrate(X, y, method="affine").similarity(X), after)
        if not scorer_of(measure).curved:
            assert_precise(after, np.polyval(np.polyfit(before, after, 1), before))
        found = cdm.Gallery(curved, X).search(X, k=3)
        assert_top_k(found.similarity, found.index, bent.reshape(24, 24))
        assert np.array_equal(measure.similarity(X).ravel(), before)


@every()
def test_pickle_copy_and_clone(case):
    measure, (X, _) = case.fitted(), case.rows(0, 12)
    exact, gallery = measure.similarity(X), cdm.Gallery(measure, X, LABELS)
    assert np.array_equal(pickle.loads(pickle.dumps(measure)).similarity(X), exact)
    assert_precise(clone(measure).fit(*case.data()).similarity(X), exact)
    for twin in (pickle.loads(pickle.dumps(gallery)), copy.copy(gallery)):
        before = gallery.similarity(gallery)
        assert_precise(twin.similarity(gallery), before)
        twin.add(X, LABELS[::-1])
        assert np.array_equal(gallery.similarity(gallery), before)


@every(lambda case: case.saves)
@pytest.mark.parametrize("mmap", [False, True])
def test_save_and_load(case, mmap, tmp_path):
    measure, (X, _) = case.fitted(), case.rows(0, 12)
    gallery = cdm.Gallery(measure, X, LABELS)
    for name, original in [("measure", measure), ("gallery", gallery)]:
        cdm.save(original, tmp_path / name)
        loaded = cdm.load(tmp_path / name, mmap=mmap)
        assert type(loaded) is type(original)
        assert np.array_equal(loaded.similarity(X), original.similarity(X))
    assert repr(loaded) == repr(gallery)
    for twin in (loaded, gallery):
        twin.add(X, LABELS + 1)
        twin.remove(3)
    assert np.array_equal(loaded.similarity(gallery), gallery.similarity(gallery))


@every(lambda case: not case.saves)
def test_save_refuses_the_users_own_code(case, tmp_path):
    with pytest.raises(TypeError, match="pickle or skops"):
        cdm.save(case.fitted(), tmp_path / "measure")
    assert not list(tmp_path.iterdir())


@every()
def test_an_unfitted_measure_says_so(case):
    measure, (X, _) = case.make(), case.rows(0, 3)
    if not get_tags(measure).requires_fit:
        assert_precise(measure.similarity(X), case.fitted().similarity(X))
        return
    for use in (measure.similarity, lambda rows: cdm.Gallery(measure, rows)):
        with pytest.raises(NotFittedError):
            use(X)


@every()
def test_progress_is_shown_only_on_request(case, capsys):
    measure, (X, _), y = case.fitted(), case.rows(0, 5), [0, 0, 1, 1, 1]
    cdm.Gallery(measure, X).search(k=1)
    measure.score(X, y)
    assert capsys.readouterr() == ("", "")
    measure.similarity(X, verbose=True)
    assert "100%" in capsys.readouterr().err
    measure.score(X, y, verbose=True)
    assert "100%" in capsys.readouterr().err


@every()
def test_a_note_on_a_measure_leaves_it_the_same_measure(case):
    measure, (X, _) = copy.deepcopy(case.fitted()), case.rows(0, 4)
    gallery = cdm.Gallery(measure, X)
    measure.note = "trained on Tuesday"
    assert_precise(gallery.similarity(cdm.Gallery(measure, X)), gallery.similarity(X))


def test_every_public_measure_is_held_to_this_contract():
    public = {value for name in cdm.__all__ if isinstance(value := getattr(cdm, name), type)}
    measures = {kind for kind in public if issubclass(kind, cdm.Measure)}
    tested = {type(case.make()) for case in every().args[1]}
    assert measures - tested == {cdm.Measure, cdm.EvidenceMeasure}
