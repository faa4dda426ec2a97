"""Rows from another scale or extractor match nothing and get a warning; ordinary ones never do."""

import numpy as np
import pytest

import cdm
from cdm._core.forms.form import Dense
from cdm._engine import sinks
from cdm._engine.discount import Discount
from cdm._engine.scores import Compiled
from cdm._util.progress import silent

from reference import core as reference
from support.checks import assert_above, assert_top_k

RNG = np.random.default_rng(0)
y = np.arange(200).repeat(5)
LATENT = 2 * RNG.normal(size=(200, 80))[y] + RNG.normal(size=(1000, 80))
X = (LATENT * np.geomspace(1, 0.05, 80)) @ np.linalg.qr(RNG.normal(size=(80, 80)))[0]
TRAIN, TEST = X[:600], X[600:]
FIXED = {"shrinkage": 0.5, "length_norm": True, "calibrate": False}
MEASURES = {
    "gaussian": cdm.GaussianCDM(**FIXED).fit(TRAIN, y[:600]),
    "chunks": cdm.GaussianCDM(shrinkage=0.5).partial_fit(TRAIN, y[:600]),
    "normal-gamma": cdm.NormalGammaCDM(calibrate=False).fit(TRAIN, y[:600]),
    "preprocessed": cdm.Preprocessed(cdm.kaldi.VectorTransformer(), cdm.GaussianCDM(**FIXED)).fit(
        TRAIN, y[:600]
    ),
}
WRONG = {
    "length of a typical row is 1,": TEST / np.linalg.norm(TEST, axis=1, keepdims=True),
    "length of a typical row": 30 * TEST[:1],
    "do not vary in the directions": TEST[:, RNG.permutation(80)],
    "zeros, as row 0": np.vstack([0 * TEST[:1], TEST]),
}


@pytest.mark.parametrize("name", MEASURES)
def test_ordinary_rows_pass_alone_by_class_and_together(name):
    for rows in [*TEST[:100, None], *np.split(TEST, 80), *np.split(TEST, 20), TEST]:
        assert np.isfinite(MEASURES[name].similarity(rows[:1], rows)).all()


@pytest.mark.parametrize("cause", WRONG)
@pytest.mark.parametrize("name", MEASURES)
def test_every_way_in_warns(name, cause):
    measure, rows = MEASURES[name], WRONG[cause]
    gallery = cdm.Gallery(measure, TEST)
    for use in (measure.similarity, gallery.search, gallery.add, lambda Y: cdm.Gallery(measure, Y)):
        with pytest.warns(UserWarning, match=cause) as caught:
            use(rows)
        assert caught[0].filename == __file__


def test_the_record_is_saved_and_follows_a_new_domain(tmp_path):
    cdm.save(MEASURES["gaussian"], tmp_path / "measure")
    measure = cdm.load(tmp_path / "measure")
    with pytest.warns(UserWarning, match="unlike"):
        measure.similarity(30 * TEST)
    for moved in (measure.adapt(30 * TRAIN), measure.recalibrate(30 * TRAIN, y[:600])):
        moved.similarity(30 * TEST)


FAILED = {
    "zeros": 0 * TEST[:2],
    "sentinel": np.full((2, 80), -99.0),
    "unit length": TEST[:2] / np.linalg.norm(TEST[:2], axis=1, keepdims=True),
    "another unit": 30 * TEST[:2],
}


@pytest.mark.parametrize("fault", FAILED)
@pytest.mark.parametrize("name", MEASURES)
def test_an_unusual_row_gives_no_evidence_for_a_match_and_harms_no_other(name, fault):
    measure, rows = MEASURES[name], np.vstack([TEST[:30], FAILED[fault]])
    with pytest.warns(UserWarning, match="row 30.*no evidence for a match"):
        scores = measure.similarity(rows)
    assert (scores[30:] < 0).all()
    assert (scores[:, 30:] < 0).all()
    assert np.array_equal(scores[:30, :30], measure.similarity(TEST[:30]))


@pytest.mark.filterwarnings("ignore:.* of zeros")
@pytest.mark.parametrize("pool", ["set", "modes"])
def test_a_failed_row_does_not_spoil_its_label_and_a_failed_label_matches_nothing(pool):
    rows = np.vstack([TEST[:4], FAILED["zeros"], FAILED["zeros"][:1]])
    gallery = cdm.Gallery(MEASURES["gaussian"], rows, [*"aaaaabb"], pool=pool)
    assert (gallery.similarity(TEST[4:5]) > 0).tolist() == [[True, False]]
    assert (gallery.similarity(FAILED["zeros"]) < 0).all()
    gallery.discard(TEST[:4], "a")
    assert (gallery.similarity(TEST[:50]) < 0).all()


@pytest.mark.filterwarnings("ignore:.* is unlike the rows")
@pytest.mark.parametrize("n_failed", [3, 100])
def test_searches_discount_as_the_matrix_does(n_failed):
    rng = np.random.default_rng(0)
    rows = (TEST[rng.integers(400, size=6000)] + 0.2 * rng.normal(size=(6000, 80))).astype("f4")
    # Length normalisation would make these the best matches of the first query.
    rows[-n_failed:] = 30 * (TEST[0] + 0.01 * rng.normal(size=(n_failed, 80)))
    measure, queries = MEASURES["gaussian"], np.vstack([TEST[:8], 30 * TEST[:1]])
    gallery, exact = cdm.Gallery(measure, rows), measure.similarity(queries, rows)
    assert (exact[:, -n_failed:] < 0).all()
    found, listed = gallery.search(queries), gallery.above(queries, threshold=1)
    assert_top_k(found.similarity, found.index, exact)
    assert_above(listed.query, listed.index, listed.similarity, exact, 1)
    gallery.partition()
    gallery.remove(0)
    assert (gallery.search(queries[:8], recall=0.9).label < 6000 - n_failed).all()
    assert (gallery.above(queries[:8], threshold=1, recall=0.9).label < 6000 - n_failed).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_discount_is_that_of_its_twin(dtype):
    rng = np.random.default_rng(0)
    scores = (rng.normal(size=(13, 131)) * 10.0 ** rng.integers(-2, 9, 131)).astype(dtype)
    rows, columns = rng.random(13) < 0.3, rng.random(131) < 0.3
    lazy = Discount(Compiled(Dense(scores), np.dtype(dtype)), rows, columns)
    exact = np.where(rows[:, None] | columns, np.vectorize(reference.discounted)(scores), scores)
    np.testing.assert_allclose(sinks.matrix(lazy), exact, rtol=1e-6)
    pairs = rng.integers(scores.shape, size=(50, 2))
    np.testing.assert_allclose(lazy.at(pairs, silent), exact[tuple(pairs.T)], rtol=1e-6)
    assert_top_k(*sinks.top_k(lazy, 5), exact)
