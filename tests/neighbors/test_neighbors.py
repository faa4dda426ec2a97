"""The classifier and the graph against votes and ranks taken from the full matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.frozen import FrozenEstimator
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm

from cases import every
from reference import neighbours as reference
from support.batches import batches
from support.checks import assert_precise
from support.data import PAPER, classes, draw
from support.machine import machines, seeds
from support.toy_measures import Lopsided

MODEL = np.zeros(3), 4 * np.eye(3), np.eye(3)
KNOWN = FrozenEstimator(cdm.GaussianCDM.from_params(*MODEL))
measures = st.sampled_from([KNOWN, Lopsided()])


@given(seeds, measures, st.integers(1, 7), st.booleans(), machines)
def test_votes_are_those_of_the_most_similar_rows(seed, measure, k, in_batches, machine):
    rng = np.random.default_rng(seed)
    X, y, queries = rng.normal(size=(20, 3)), rng.choice(list("abc"), 20), rng.normal(size=(9, 3))
    batch = rng.integers(4, size=20) if in_batches else None
    asked = rng.choice(batch, 9) if in_batches else None
    with machine.running():
        classifier = cdm.NeighborsClassifier(measure, k).fit(X, y, batch=batch)
        shares = classifier.predict_proba(queries, batch=asked)
        predicted = classifier.predict(queries, batch=asked)
    for i, scores in enumerate(classifier.measure_.similarity(queries, X)):
        allowed = np.flatnonzero(batch == asked[i]) if in_batches else range(20)
        votes = [y[j] for j in reference.ranked(scores, allowed)[:k]]
        assert predicted[i] == reference.vote(votes) == classifier.classes_[shares[i].argmax()]
        assert_precise(shares[i], [votes.count(c) / len(votes) for c in classifier.classes_])


@given(seeds, measures, st.lists(st.integers(1, 20), min_size=2, max_size=4))
def test_auto_is_the_most_neighbours_that_do_about_as_well_as_any(seed, measure, sizes):
    X, y = draw(np.random.default_rng(seed), MODEL, sizes)
    classifier = cdm.NeighborsClassifier(measure).fit(X, y)
    similarity, most = classifier.measure_.similarity(X), min(15, int(np.median(sizes)))
    assert classifier.n_neighbors_ == reference.leave_one_out_choice(similarity, y, most)


def test_one_example_a_class_gives_one_neighbour_also_within_batches():
    X = 10 * np.random.default_rng(0).normal(size=(40, 3))
    assert cdm.NeighborsClassifier(KNOWN).fit(X, np.arange(40)).n_neighbors_ == 1
    y, batch = np.arange(40) % 2, np.arange(40) // 2
    classifier = cdm.NeighborsClassifier(KNOWN).fit(X, y, batch=batch)
    assert classifier.n_neighbors_ == 1
    assert classifier.score(X, y, batch=batch) == 1


@every()
def test_every_measure_classifies_and_gives_a_graph(case):
    measure = FrozenEstimator(case.fitted())
    (X, y) = case.rows(0, 20)
    (queries, _) = case.rows(20, 26)
    exact = measure.similarity(queries, X)
    distance, index = cdm.NeighborsClassifier(measure).fit(X, y).kneighbors(queries, 4)
    assert_precise(np.take_along_axis(exact, index, axis=1), -np.sort(-exact)[:, :4])
    assert (np.diff(distance, prepend=0) >= 0).all()
    graph = cdm.NeighborsTransformer(measure, 3).fit(X).transform(queries)
    assert np.array_equal(graph.indices, index.ravel())
    assert np.array_equal(graph.data, distance.ravel())


@pytest.mark.parametrize("batch", [None, np.arange(30) % 3])
def test_without_queries_each_training_row_skips_itself(batch):
    X, y = classes(6, depth=3)
    classifier = cdm.NeighborsClassifier(Lopsided(), 3).fit(X, y, batch=batch)
    index = classifier.kneighbors(return_distance=False, batch=batch)
    for i, scores in enumerate(classifier.measure_.similarity(X)):
        others = [j for j in range(30) if j != i and (batch is None or batch[j] == batch[i])]
        assert index[i].tolist() == reference.ranked(scores, others)[:3]


def test_batch_reaches_a_measure_that_takes_it_and_no_other():
    (X, y), batch = classes(6), np.arange(30) % 2
    wrapped = cdm.Preprocessed(StandardScaler(), cdm.CohortNormalized(Lopsided(), X))
    for make in (cdm.NeighborsClassifier, cdm.NeighborsTransformer):
        assert make(wrapped).fit(X, y, batch=batch).measure_.measure_.measure_.batch_ is batch
        assert make(cdm.GaussianCDM(**PAPER)).fit(X, y, batch=batch).n_features_in_ == 4


def test_a_fit_is_kept_only_if_frozen():
    X, y = classes(6, depth=3)
    assert cdm.NeighborsClassifier(KNOWN).fit(X, y).measure_ is KNOWN
    with pytest.warns(UserWarning, match="FrozenEstimator") as caught:
        cdm.NeighborsClassifier(KNOWN.estimator).fit(X, y)
    assert caught[0].filename == __file__


def test_a_grid_search_reaches_the_measure_inside_a_pipeline():
    X, y = classes(8, 12)
    pipeline = make_pipeline(StandardScaler(), cdm.NeighborsClassifier(cdm.GaussianCDM(**PAPER)))
    search = GridSearchCV(pipeline, {"neighborsclassifier__measure__rank": [1, 4]}, cv=3).fit(X, y)
    assert search.best_estimator_[-1].measure_.rank == 4


def test_the_graph_stays_ordered_where_distance_rounds_to_one():
    X = np.outer([0, 30, 50, 70], np.ones(3))
    graph = cdm.NeighborsTransformer(KNOWN, 3, prior=0.1).fit(X).transform(X[:1])
    assert (KNOWN.distance(X[:1], X[1:]) == 1).all()
    assert (np.diff(graph.data) > 1).all()
    assert_precise(graph.data[:2], -np.log(KNOWN.p_same(X[:1], X[:2], prior=0.1)))


def test_in_the_training_graph_each_row_comes_first_at_zero():
    X, _ = classes(6)
    transformer = cdm.NeighborsTransformer(Lopsided(), 4)
    graph, distance = transformer.fit_transform(X), transformer.measure_.distance(X)
    assert (distance.argmin(axis=1) != np.arange(30)).any()
    for i, (index, data) in enumerate(
        zip(graph.indices.reshape(30, 5), graph.data.reshape(30, 5), strict=True)
    ):
        assert index.tolist() == [i, *reference.ranked(-distance[i], set(range(30)) - {i})[:4]]
        assert_precise(data, [0, *distance[i, index[1:]]])


def test_the_graph_feeds_dbscan_and_tsne():
    model = np.zeros(3), 400 * np.eye(3), np.eye(3)
    X, y = draw(np.random.default_rng(0), model, [12] * 5)
    graph = cdm.NeighborsTransformer(FrozenEstimator(cdm.GaussianCDM.from_params(*model)), 16)
    found = make_pipeline(graph, DBSCAN(np.log(2), metric="precomputed")).fit_predict(X)
    assert adjusted_rand_score(y, found) == 1
    tsne = TSNE(perplexity=5, metric="precomputed", init="random", max_iter=300, random_state=0)
    points = make_pipeline(graph, tsne).fit_transform(X)
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(60, np.inf))
    assert np.mean(y[gaps.argmin(axis=1)] == y) > 0.9


def test_float32_frames_and_no_queries():
    X, y = classes(6, depth=3)
    frame = pd.DataFrame(X.astype("f4"), columns=list("abc"))
    classifier = cdm.NeighborsClassifier(Lopsided()).fit(frame, y, batch=y % 2)
    assert classifier.feature_names_in_.tolist() == list("abc")
    assert classifier.predict_proba(frame).dtype == np.float32
    for batch in (None, []):
        assert classifier.predict_proba(frame[:0], batch=batch).shape == (0, 6)
        assert classifier.predict(frame[:0], batch=batch).shape == (0,)
    assert cdm.NeighborsTransformer(KNOWN).fit(X).transform(X[:0]).shape == (0, 30)


def test_bad_arguments_are_named_and_change_nothing():
    (X, y), batch = classes(6, depth=3), np.arange(30) // 3
    classifier = cdm.NeighborsClassifier(KNOWN, 2).fit(X, y, batch=batch)
    before = classifier.predict(X, batch=batch)
    for message, call in {
        "batch 10 has no training rows": lambda: classifier.predict(X, batch=batch + 1),
        "batch has 29 labels": lambda: classifier.fit(X, y, batch=batch[1:]),
        "fewer than n_neighbors=4": lambda: classifier.kneighbors(X, 4, batch=batch),
        "the one given to fit": lambda: classifier.kneighbors(batch=batch[::-1]),
        "n_neighbors=30 needs 31": lambda: classifier.kneighbors(n_neighbors=30),
        "continuous": lambda: classifier.fit(X, y + 0.5),
        "X is None": lambda: classifier.predict(None),
        "not given to fit": lambda: cdm.NeighborsClassifier(KNOWN).fit(X, y).predict(X, batch=y),
        "n_neighbors must be": lambda: cdm.NeighborsClassifier(KNOWN, "many").fit(X, y),
        "measure must be a measure": lambda: cdm.NeighborsClassifier("cosine").fit(X, y),
        "takes no prior": lambda: cdm.NeighborsTransformer(Lopsided(), prior=0.1).fit(X),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert np.array_equal(classifier.predict(X, batch=batch), before)


def inapplicable(estimator):
    if isinstance(estimator, cdm.NeighborsClassifier):
        return {}
    reason = "fit_transform puts each row at 0 from itself, which transform cannot know to do"
    return dict.fromkeys(
        ["check_transformer_general", "check_transformer_data_not_an_array"], reason
    )


@parametrize_with_checks(
    [
        cdm.NeighborsClassifier(cdm.GaussianCDM(shrinkage=0.1, calibrate=False, length_norm=False)),
        cdm.NeighborsTransformer(
            cdm.GaussianCDM(shrinkage=0.1, calibrate=False, length_norm=False)
        ),
    ],
    expected_failed_checks=inapplicable,
)
def test_scikit_learn(estimator, check):
    check(estimator)


def test_pairs_learnt_within_batches_classify_within_batches():
    X, y, batch = batches(np.random.default_rng(0), 120, 10)
    known = np.arange(len(y)) % 10 < 7
    measure = cdm.PairCDM(penalty=1.0)
    classifier = cdm.NeighborsClassifier(measure, 1).fit(X[known], y[known], batch=batch[known])
    by_hand = measure.fit(X[known], y[known], batch=batch[known]).similarity(X[~known], X[known])
    by_hand[batch[~known, None] != batch[known]] = -np.inf
    predicted = classifier.predict(X[~known], batch=batch[~known])
    assert np.array_equal(predicted, y[known][by_hand.argmax(axis=1)])
    assert np.mean(predicted == y[~known]) > classifier.score(X[~known], y[~known]) + 0.2


def test_a_loss_with_rewards_gives_negative_distances_and_no_graph():
    (X, y), measure = classes(2), cdm.PosteriorCDM(loss=-np.eye(2))
    classifier = cdm.NeighborsClassifier(measure, 3).fit(X, y)
    assert_precise(classifier.kneighbors(X)[0], np.sort(classifier.measure_.distance(X))[:, :3])
    with pytest.raises(ValueError, match="negative distances"):
        cdm.NeighborsTransformer(measure).fit_transform(X, y)


def test_unlabelled_rows_do_not_vote_and_keep_their_places():
    measure = FrozenEstimator(cdm.GaussianCDM.from_params([0], [[99]], [[1]]))
    fitted = cdm.NeighborsClassifier(measure, 1).fit([[0], [1], [5], [9]], [-1, 2, -1, 3])
    assert fitted.predict([[0], [6]]).tolist() == [2, 3]
    assert fitted.kneighbors([[0], [6]], return_distance=False).tolist() == [[1], [3]]
