"""What RecordCDM finds in a table, with and without labels."""

from hashlib import md5

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm

from support.checks import assert_precise
from support.records import names, people

FRAME, Y = people(400, 200)
MEASURE = cdm.AutoCDM().fit(FRAME)
TWINS = np.flatnonzero(np.diff(Y) == 0)


def groups(X, y=None, **constraints):
    return cdm.Clustering(cdm.AutoCDM().fit(X, y)).fit_predict(X, **constraints)


def fitted_by(way):
    frame, y = people(200, 150, seed=1)
    twins = np.flatnonzero(np.diff(y) == 0)[::3]
    return {
        "labels": lambda: cdm.AutoCDM().fit(frame, y),
        "some labels": lambda: cdm.AutoCDM().fit(FRAME, np.where(Y < 40, Y, -1)),
        "pairs": lambda: cdm.AutoCDM().fit_pairs(frame.iloc[twins], frame.iloc[twins + 1]),
        "verdicts": lambda: cdm.AutoCDM().fit(FRAME, verdicts=[(i, i + 1, 1) for i in TWINS[:50]]),
        "a clean register": lambda: cdm.AutoCDM().fit(people(400, 0, seed=2)[0]),
        "none": lambda: MEASURE,
    }[way]()


@pytest.mark.parametrize(
    "way", ["labels", "some labels", "pairs", "verdicts", "a clean register", "none"]
)
def test_duplicates_are_found(way):
    assert adjusted_rand_score(Y, cdm.Clustering(fitted_by(way)).fit_predict(FRAME)) > 0.97


def test_duplicates_among_strings_are_found():
    texts, y = names(n_people=400, n_copies=100)
    assert adjusted_rand_score(y, groups(texts)) > 0.95


def test_the_share_of_duplicates_is_estimated_and_none_are_invented():
    assert int(MEASURE.summary_.split("About ")[1].split()[0]) == pytest.approx(200, abs=5)
    distinct = people(400, 0)[0]
    assert "About 0 of them" in cdm.AutoCDM().fit(distinct).summary_
    assert groups(distinct).max() == 399


def test_two_rows_and_identical_rows():
    assert groups(FRAME.iloc[[TWINS[0], TWINS[0] + 1]]).tolist() == [0, 0]
    assert groups(FRAME.iloc[[0, -1]]).tolist() == [0, 1]
    assert not groups(FRAME.iloc[[0] * 5]).any()
    assert groups(["Acme Trading Ltd", "Bolt & Co", "ACME Trading Limited"]).tolist() == [0, 1, 0]


def test_the_groups_do_not_depend_on_the_order_of_the_rows():
    frame = FRAME.mask(np.random.default_rng(0).random(FRAME.shape) < 0.4)
    order = np.random.default_rng(1).permutation(len(frame))
    assert adjusted_rand_score(groups(frame)[order], groups(frame.iloc[order])) == 1


def test_notes_and_unique_ids_hide_no_duplicate():
    rng, words = np.random.default_rng(0), FRAME["street"].unique()
    noise = {
        "notes": [" ".join(rng.choice(words, 25)) for _ in Y],
        "url": [f"https://example.org/{md5(bytes(i)).hexdigest()}" for i in range(len(Y))],
        "seen": np.datetime64("2024-01-01") + rng.integers(10**7, size=len(Y)).astype("m8[s]"),
    }
    assert adjusted_rand_score(Y, groups(FRAME.assign(**noise))) > 0.97


def test_one_busy_entity_leaves_the_rest_as_they_were():
    busy = FRAME.iloc[[0] * 80].assign(street=[f"{FRAME['street'][0]} {i % 40}" for i in range(80)])
    found = groups(pd.concat([FRAME, busy]))
    assert adjusted_rand_score(Y, found[:600]) > 0.97
    assert (found[600:] == found[0]).mean() > 0.95


def with_homes(frame, y):
    rng = np.random.default_rng(0)
    first, last = frame["name"].str.split(expand=True).to_numpy().T
    homes = {"last": last, "phone": rng.integers(10**8, 10**9, y.max() + 1)[y]}
    return frame.drop(columns=["name", "height"]).assign(first=first, **homes)


@pytest.mark.parametrize("n_copies", [0, 100])
def test_the_people_of_one_household_stay_apart(n_copies):
    frame, y = people(400, n_copies)
    frame, others = with_homes(frame, y), with_homes(*people(150, 0, seed=1))
    spouses = frame[:150].assign(first=others["first"], born=others["born"])
    found = groups(pd.concat([frame, spouses]))
    assert (found[:150] == found[-150:]).mean() < 0.03
    assert len(set(found[: len(y)])) == pytest.approx(400, abs=5)


def test_a_spouse_is_not_in_a_register_that_had_no_households():
    register = with_homes(*people(400, 0))
    spouses = register[:50].assign(
        first="quentin", born=register["born"][:50] + np.timedelta64(9999, "D")
    )
    measure = cdm.RecordCDM().fit(register)
    assert measure.p_same(spouses, register[:50], prior=measure._fitted_scorer().prior).max() < 0.5


def test_fields_that_depend_on_each_other_count_once():
    """A hundred offices, each with four staff and four columns that all say which office it is."""
    offices = people(100, 0, seed=3)[0].iloc[Y % 100]
    columns = {"site": offices["street"].to_numpy(), "boss": offices["name"].to_numpy()}
    frame = FRAME[["name", "street", "height"]].assign(**columns, desk=7919 * (Y % 100) + 10**6)
    measure = cdm.RecordCDM().fit(frame)
    assert adjusted_rand_score(Y, cdm.Clustering(measure).fit_predict(frame)) > 0.95
    shared = measure.contributions(frame[:1], frame[Y == 100][:1])
    assert sum(own.item() > 1 for name, own in shared.items() if name != "overall") == 1


def test_a_numbered_series_stays_apart():
    texts, y = names(n_people=300, n_copies=60)
    found = groups([*texts, *(f"Harbour Income Trust Series {i}" for i in range(101, 161))])
    assert len(set(found[-60:])) == 60
    assert adjusted_rand_score(y, found[:-60]) > 0.9


def test_rows_with_only_a_town_are_worth_its_rarity():
    towns = pd.DataFrame({"town": ["york", "ely", None]})
    scores, shares = MEASURE.similarity(towns), FRAME["town"].value_counts(normalize=True)
    np.testing.assert_allclose(scores.diagonal()[:2], -np.log(shares[["york", "ely"]]), atol=0.4)
    assert scores[0, 1] < 0
    assert not scores[2].any()
    found = cdm.Clustering(MEASURE).fit_predict(pd.concat([FRAME, *[towns] * 9]))
    assert len(set(found[600:])) == 27


def test_sources_pair_off_their_equal_rows():
    side = pd.concat([people(100, 0)[0], FRAME.iloc[[-1] * 30]])
    both, apart = pd.concat([side, side]), np.arange(260) // 130
    measure = cdm.AutoCDM().fit(both, apart=apart)
    assert (np.bincount(cdm.Clustering(measure).fit_predict(both, apart=apart)) == 2).all()


def test_labels_teach_what_the_rows_cannot_show():
    """Near copies with another badge are other entities."""
    frame, y = pd.concat([FRAME.assign(badge=own) for own in "ab"]), np.r_[Y, Y + 400]
    taught = cdm.RecordCDM().fit(frame[y % 2 == 0], y[y % 2 == 0])
    test, truth = frame[y % 2 == 1], y[y % 2 == 1]
    assert adjusted_rand_score(truth, cdm.Clustering(taught).fit_predict(test)) > 0.95
    assert adjusted_rand_score(truth, groups(test)) < 0.7


def test_the_chosen_measure_fits_to_the_same_by_itself():
    assert isinstance(MEASURE.measure_, cdm.RecordCDM)
    again = clone(MEASURE.measure_).fit(FRAME)
    assert np.array_equal(again.similarity(FRAME[:20]), MEASURE.similarity(FRAME[:20]))
    given = cdm.RecordCDM(again.comparisons_).fit(FRAME)
    assert np.array_equal(given.similarity(FRAME[:20]), MEASURE.similarity(FRAME[:20]))


@pytest.mark.parametrize("way", ["labels", "none"])
def test_contributions_add_up_to_the_similarity(way):
    measure, rows = fitted_by(way), FRAME[:12].assign(street=[None, *FRAME["street"][1:12]])
    for own in (measure, measure.recalibrate(FRAME, Y)):
        terms = own.contributions(rows)
        assert list(terms) == [*FRAME, "overall"]
        assert_precise(sum(terms.values()), own.similarity(rows))
        assert not terms["street"][0].any()
    listed = measure.contributions(FRAME, pairs=np.c_[TWINS, TWINS + 1])
    assert np.abs(listed.pop("overall")).mean() < 0.3 * sum(listed.values()).mean()


def test_a_register_identifies_a_new_record():
    first = np.unique(Y, return_index=True)[1][:300]
    found = cdm.Gallery(MEASURE, FRAME.iloc[first], Y[first]).identify(FRAME, prior_new=0.3)
    assert np.array_equal(found.p_new > 0.5, Y >= 300)
    assert np.array_equal(found.label[Y < 300], Y[Y < 300])


def catalogue(n_products, seed):
    """Two shops' titles. Each word narrows a product down, so relatives share their first ones."""
    rng, titles = np.random.default_rng(seed), []
    for path in rng.integers(4, size=(n_products, 6)):
        words = [md5(path[:depth].tobytes()).hexdigest()[:6] for depth in range(1, 7)]
        titles += [" ".join(np.delete(words, rng.choice(6, 2, replace=False))) for _ in range(2)]
    return np.array(titles, object), np.arange(len(titles)) // 2


def test_a_few_pairs_do_not_make_similar_products_sure_matches():
    measure = cdm.AutoCDM().fit_pairs(*catalogue(50, seed=0)[0].reshape(-1, 2).T)
    titles, y = catalogue(600, seed=1)
    first, second = np.triu_indices(len(y), 1)
    same = y[first] == y[second]
    claims = measure.p_same(titles, prior=same.mean())[first, second]
    assert claims[same].mean() > 100 * claims[~same].mean()
    assert not (claims[~same] > 0.9).any()


@parametrize_with_checks([cdm.RecordCDM()])
def test_scikit_learn(estimator, check):
    check(estimator)
