"""Rows from another scale or extractor get a warning, and ordinary ones never do."""

import numpy as np
import pytest

import cdm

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
