"""Wrong labels and wild cells are found, reported and left out, by every ratio measure."""

import dask.array as da
import numpy as np
import pytest

import cdm
from cdm._base.suspects import find_suspects

from support import families
from support.data import draw, random_model

RNG = np.random.default_rng(0)
X, y = draw(RNG, random_model(RNG, 10, strength=30), np.full(240, 4))
DATA = {
    "gaussian": (cdm.GaussianCDM, (X, y)),
    "mixture": (lambda: cdm.MixtureCDM(1), (X, y)),
    "pair": (lambda: cdm.PairCDM(penalty=np.inf), (X, y)),
    "normal-gamma": (cdm.NormalGammaCDM, (X, y)),
    "family": (lambda: cdm.FamilyCDM([cdm.GaussianCDM(shrinkage=0), cdm.NormalGammaCDM()]), (X, y)),
    "bernoulli": (cdm.BernoulliCDM, families.bits(240, 4, alpha=(0.1,) * 60, beta=0.1)),
    "multinomial": (cdm.MultinomialCDM, (families.bits(240, 4, (0.1,) * 90, 0.4)[0], y)),
}
TRAIN, TEST = slice(600), slice(600, None)
WRONG = np.arange(3, 600, 20)
suspect = "Some of the .* rows are suspect"


def relabelled(labels):
    labels = labels[TRAIN].copy()
    labels[WRONG] = (labels[WRONG] + 77) % 150
    return labels


def with_sentinel(rows, cells=(17,), value=-9999):
    rows = rows[TRAIN].copy()
    rows[list(cells), 2] = value
    return rows


def cost(measure, rows=X):
    return cdm.evaluate(measure, rows[TEST], y[TEST]).cllr


@pytest.mark.parametrize("name", DATA)
def test_wrong_labels_are_left_out(name):
    make, (rows, labels) = DATA[name]
    clean = make().fit(rows[TRAIN], labels[TRAIN])
    assert not len(clean.suspects_)
    with pytest.warns(UserWarning, match=f"{suspect}.*unlike the rest of their class") as caught:
        measure = make().fit(rows[TRAIN], relabelled(labels))
    assert [warning.filename for warning in caught] == [__file__]
    assert len(np.setxor1d(measure.suspects_, WRONG)) <= 3
    # A wrong row that happens to suit its class stays, and costs a few thousandths of a bit.
    assert cost(measure, rows) < 1.25 * cost(clean, rows) + 0.01


@pytest.mark.parametrize("cells", [[17], range(5, 600, 9)], ids=["one", "many"])
@pytest.mark.parametrize("name", list(DATA)[:5])
def test_wild_cells_are_left_out(name, cells):
    make = DATA[name][0]
    with pytest.warns(UserWarning, match=f"{suspect}.*far beyond.*column 2"):
        measure = make().fit(with_sentinel(X, cells), y[TRAIN])
    assert sorted(measure.suspects_) == list(cells)
    assert cost(measure) < 1.25 * cost(make().fit(X[TRAIN], y[TRAIN])) + 0.002


def test_the_wildest_row_comes_first_whatever_the_order():
    rows, order = with_sentinel(X, [17, 40], [-999, 1e30]), RNG.permutation(600)
    with pytest.warns(UserWarning, match=suspect):
        first, second = (
            cdm.GaussianCDM().fit(rows[own], relabelled(y)[own]) for own in (np.arange(600), order)
        )
    assert first.suspects_[:2].tolist() == [40, 17]
    assert first.suspects_.tolist() == order[second.suspects_].tolist()


def test_classes_that_lie_far_out_or_have_several_modes_are_not_suspect():
    far = X[TRAIN].copy()
    far[y[TRAIN] < 10, 2] += 1e4
    assert not len(cdm.GaussianCDM().fit(far, y[TRAIN]).suspects_)
    assert not len(cdm.GaussianCDM().fit(X, y // 5).suspects_)


def test_fixed_settings_fit_the_rows_as_they_are():
    measure = cdm.GaussianCDM(shrinkage=0, length_norm=False, calibrate=False)
    assert measure.fit(with_sentinel(X), y[TRAIN]).within_[2, 2] > 1e4


def test_rows_beyond_the_sample_are_judged_too(monkeypatch):
    monkeypatch.setattr("cdm._heldout.wrong_labels._ROWS_AT_ONCE", 300)
    with pytest.warns(UserWarning, match=suspect):
        found = cdm.GaussianCDM().fit(X[TRAIN], relabelled(y)).suspects_
    assert len(np.setxor1d(found, WRONG)) <= 3


@pytest.mark.parametrize("method", ["affine", "curve"])
def test_recalibration_resists_both(method):
    measure = cdm.GaussianCDM(calibrate=False).fit(X[TRAIN], y[TRAIN])
    clean = measure.recalibrate(X[TRAIN], y[TRAIN], method=method)
    with pytest.warns(UserWarning, match=suspect):
        dirty = measure.recalibrate(with_sentinel(X), relabelled(y), method=method)
    assert dirty.suspects_[0] == 17
    assert not len(measure.suspects_)
    assert cost(dirty) < 1.25 * cost(clean) + 0.002


@pytest.mark.parametrize("most_rows", [30_000, 400])
def test_chunks_are_cleaned_by_their_sample(most_rows, monkeypatch):
    monkeypatch.setattr("cdm._measures.gaussian.summary._MOST_ROWS", most_rows)
    clean = cost(cdm.GaussianCDM(calibrate="curve").fit(X[TRAIN], y[TRAIN]))
    for cell in range(0, 16, 4):  # In the sample and out of it.
        rows = da.from_array(with_sentinel(X, [cell]), (200, -1))
        with pytest.warns(UserWarning, match="olumn 2.*sample"):
            measure = cdm.distributed.fit(cdm.GaussianCDM(calibrate="curve"), rows, y[TRAIN])
        assert cost(measure) < 1.5 * clean + 0.002


def test_pairs_with_a_wild_cell_are_left_out():
    first, same = with_sentinel(X, [16])[::2], np.arange(300) % 2 == 0
    second = np.where(same[:, None], X[1:600:2], X[301:900:2])
    with pytest.warns(UserWarning, match=suspect):
        measure = cdm.PairCDM(penalty=np.inf).fit_pairs(first, second, same)
    assert measure.suspects_.tolist() == [8]
    assert cost(measure) < 0.05


@pytest.mark.parametrize("seed", range(12))
def test_the_heavy_tails_of_a_few_clean_classes_are_no_wrong_labels(seed):
    rng, labels = np.random.default_rng(seed), np.arange(8).repeat(25)
    noise = rng.normal(size=(200, 4)) / np.sqrt(rng.chisquare(2, (200, 1)) / 2)
    rows = 6 * rng.normal(size=(8, 4))[labels] + noise
    assert not len(find_suspects(rows, labels).mislabelled)


def test_suspects_are_counted_among_all_rows_when_some_have_no_label():
    rows, labels = np.vstack([X[-9:], with_sentinel(X)]), np.r_[[-1] * 9, y[TRAIN]]
    with pytest.warns(UserWarning, match=suspect):
        assert cdm.GaussianCDM().fit(rows, labels).suspects_.tolist() == [9 + 17]
