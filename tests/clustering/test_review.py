"""Doubts, answers, and ids that last."""

import copy
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._measures.records.candidates import Finder
from cdm._measures.records.survey import Survey

from support.data import classes
from support.records import people

FRAME, Y = people(300, 200)
ORDER = np.random.default_rng(0).permutation(500)
FRAME, Y = FRAME.iloc[ORDER].reset_index(drop=True), Y[ORDER]
LINE = cdm.GaussianCDM.from_params([0], [[400]], [[1]])


def reviewed(rows, truth, wrong=()):
    found, sheets = cdm.Clustering().fit(rows), []
    for turn in range(8):
        sheet = found.doubts(5).to_frame()
        lies = np.isin(5 * turn + np.arange(5), wrong)
        sheets.append(sheet.assign(same=(truth[sheet["left"]] == truth[sheet["right"]]) != lies))
        found.fit(rows, verdicts=pd.concat(sheets))
    return found, pd.concat(sheets)


@pytest.mark.parametrize("wrong", [(), (3, 14, 22, 37)])
def test_answers_teach_what_the_rows_cannot_show_and_always_hold(wrong):
    """Near copies with another badge are other entities."""
    rows, truth = pd.concat([FRAME.assign(badge=own) for own in "ab"]), np.r_[Y, Y + 300]
    assert adjusted_rand_score(truth, cdm.Clustering().fit_predict(rows)) < 0.6
    found, sheet = reviewed(rows, truth, wrong)
    assert adjusted_rand_score(truth, found.labels_) > 0.9
    assert np.array_equal(
        found.labels_[sheet["left"]] == found.labels_[sheet["right"]], sheet["same"]
    )
    assert not sheet.duplicated(["left", "right"]).any()


def test_confirming_the_surest_matches_harms_nothing():
    top = cdm.Clustering().fit(FRAME).links_.to_frame().nlargest(50, "probability")
    found = cdm.Clustering().fit(FRAME, verdicts=top.assign(same="yes"))
    assert adjusted_rand_score(Y, found.labels_) > 0.97


def test_a_sheet_survives_a_file(tmp_path):
    found = cdm.Clustering().fit(FRAME)
    sheet = found.doubts(6).to_frame(FRAME)
    assert sheet["same"].isna().all()
    assert np.array_equal(sheet["name_right"], FRAME["name"][sheet["right"]])
    sheet["same"] = ["yes", "No", "TRUE", 1, None, 0]
    sheet.to_csv(tmp_path / "sheet.csv")
    labels = found.fit(FRAME, verdicts=pd.read_csv(tmp_path / "sheet.csv")).labels_
    together = (labels[sheet["left"]] == labels[sheet["right"]])[[0, 1, 2, 3, 5]]
    assert together.tolist() == [True, False, True, True, False]
    assert not len(found.doubts(400).to_frame().merge(sheet, on=["left", "right"]))


def test_a_refit_reuses_its_comparisons_and_comes_to_the_same():
    found, verdicts = cdm.Clustering().fit(FRAME), [(0, 1, "yes"), (2, 3, "no")]
    fresh = cdm.Clustering().fit(FRAME, verdicts=verdicts)
    with mock.patch.object(Survey, "of") as survey, mock.patch.object(Finder, "nearest") as nearest:
        found.fit(FRAME, verdicts=verdicts)
    assert not survey.called
    assert not nearest.called
    assert np.array_equal(found.links_.probability, fresh.links_.probability)
    changed = FRAME.assign(street=FRAME["street"][::-1].to_numpy())
    assert np.array_equal(
        found.fit(changed).probabilities_, cdm.Clustering().fit(changed).probabilities_
    )


def test_the_measure_is_fitted_unless_it_already_is():
    unfitted, fitted = cdm.RecordCDM({"town": None}), cdm.RecordCDM().fit(FRAME)
    assert cdm.Clustering(unfitted).fit(FRAME).measure_.comparisons_["town"] is None
    assert not hasattr(unfitted, "comparisons_")
    assert cdm.Clustering(fitted).fit(FRAME[:9]).measure_ is fitted
    assert cdm.Clustering().fit_predict(FRAME[:1]).tolist() == [0]
    assert cdm.Clustering().fit_predict([]).tolist() == []


def rows_of(kind):
    if kind == "vectors":
        X, y = classes(200, 5, depth=24)
        return cdm.GaussianCDM().fit(X[500:], y[500:]), X[ORDER], y[ORDER]
    return None, FRAME if kind == "table" else (FRAME["name"] + " " + FRAME["street"]).tolist(), Y


@pytest.mark.parametrize("kind", ["table", "strings", "vectors"])
def test_tomorrows_process_goes_on_with_yesterdays_ids(kind, tmp_path):
    measure, rows, truth = rows_of(kind)
    found = cdm.Clustering(measure).fit(rows[:300])
    for start in range(300, 500, 50):
        cdm.save(found, tmp_path / "groups")
        found, batch = cdm.load(tmp_path / "groups", mmap=start == 300), rows[start : start + 50]
        before, guessed = found.labels_.copy(), found.predict(batch)
        assert np.array_equal(found.labels_, before)
        new = found.partial_fit(batch).labels_[start:]
        assert np.array_equal(found.labels_[:start], before)
        assert (np.where(new > before.max(), -1, new) == guessed).mean() > 0.95
    at_once = cdm.Clustering(measure).fit_predict(rows)
    assert adjusted_rand_score(truth, found.labels_) > adjusted_rand_score(truth, at_once) - 0.03
    assert found.n_clusters_ == len(set(found.labels_)) == len(found.known_labels_)
    assert found.probabilities_.shape == (500,)
    assert found.links_.right.max() >= 450


def test_new_rows_match_each_other_and_a_bridge_joins_one_side_and_is_doubted():
    wide = cdm.GaussianCDM.from_params([0], [[1e6]], [[1]])
    found = cdm.Clustering(wide).fit([[0], [0.1], [7.4], [7.5], [30], [30.1], [-30], [-30.1]])
    assert found.labels_.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert found.partial_fit([[60], [3.6], [60.1]]).labels_[8:].tolist() == [4, 0, 4]
    doubt = found.doubts(1)
    assert (found.labels_[doubt.left].tolist(), doubt.right.tolist()) == ([1], [9])
    assert found.probabilities_[9] < 0.8 < found.probabilities_[8]


def test_a_count_holds_as_rows_are_added():
    found = cdm.Clustering(LINE, max_clusters=3).fit([[0], [0.1], [20], [20.1]])
    assert found.partial_fit([[-40], [60], [60.1]]).labels_[4:].tolist() == [0, 2, 2]
    assert found.predict([[-90]]).tolist() == [0]


def test_known_labels():
    rows = [[0], [20], [0.1], [40], [20.1]]
    found = cdm.Clustering(LINE).fit(rows, known=[None, 10**12, 7, None, None])
    assert found.labels_.tolist() == [7, 10**12, 7, 10**12 + 1, 10**12]
    assert found.partial_fit([[60], [0]]).labels_[5:].tolist() == [10**12 + 2, 7]
    found.fit(rows, known=[None, "bo", "ada", None, None])
    assert found.known_labels_ == {0: "ada", 1: "bo", 2: None}


def test_copies_grow_apart_and_a_failed_step_changes_nothing():
    found = cdm.Clustering().fit(FRAME[:300]).partial_fit(FRAME[300:310])
    twin, pickled = copy.copy(found), pickle.dumps(found)
    found.partial_fit(FRAME[310:400])
    twin.partial_fit(FRAME[400:490])
    expected = pickle.loads(pickled).partial_fit(FRAME[310:400]).predict(FRAME)
    with pytest.raises(ValueError, match="none of the columns"):
        found.partial_fit({"other": ["x"]})
    assert np.array_equal(found.partial_fit([]).predict(FRAME), expected)


def test_precomputed_scores_have_doubts_but_take_no_rows():
    found = cdm.Clustering("precomputed").fit(LINE.similarity([[0], [3], [30]]))
    assert found.doubts(1).to_frame()[["left", "right"]].to_numpy().tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="no way to score further rows"):
        found.predict([[0, 0, 0]])


def test_ids_and_headers_as_a_csv_file_gives_them():
    rows = pd.DataFrame({"name": ["Ada Lovelace", "Grace Hopper", "Emmy Noether"]})
    found = cdm.Clustering().fit(rows, known=pd.Series(["1007", "-1", "-1"]))
    assert found.known_labels_ == {0: "1007", 1: None, 2: None}
    assert found.predict(pd.DataFrame({"Name ": ["Grace Hopper"]})).tolist() == [1]
    with pytest.raises(TypeError, match="read_csv"):
        found.fit(rows, verdicts="sheet.csv")


def test_known_labels_teach_a_measure_that_is_fitted_here():
    rows, y = people()
    found = cdm.Clustering().fit(rows, known=np.where(y < 40, y, -1))
    assert f"{np.sum(y < 40)} labelled rows" in found.measure_.summary_


def test_a_third_row_needs_more_evidence_where_all_classes_have_two():
    wide, places = cdm.GaussianCDM.from_params([0], [[1e10]], [[1]]), 100.0 * np.arange(60)
    rows = (places.repeat(sizes)[:, None] for sizes in (2, [2, 3] * 30))
    pairs, triples = (cdm.Clustering(wide).fit(X + 1e-3 * np.arange(len(X))[:, None]) for X in rows)
    queries = np.linspace(3, 7, 21)[:, None]
    assert np.sum(pairs.predict(queries) == 0) < np.sum(triples.predict(queries) == 0) - 1
