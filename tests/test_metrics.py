import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.bayes_error_rate import fast_Bayes_error_rate
from llreval.cllr import cross_entropy as llreval_cross_entropy
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

from cdm import metrics
from cdm._calibration.roc import Costs, ScoreCounts

from reference import metrics as plain

NAMES = ["eer", "cllr", "min_cllr", "dcf", "min_dcf"]
SCORE = st.integers(-3, 3) | st.floats(-30, 30) | st.sampled_from([-math.inf, math.inf, -0.0])
APPLICATIONS = st.fixed_dictionaries(
    {
        "prior": st.sampled_from([0.001, 0.01, 0.3, 0.5, 0.95]),
        "cost_miss": st.sampled_from([1, 10, 0.2]),
        "cost_false_alarm": st.sampled_from([1, 3]),
    }
)


@st.composite
def trials(draw):
    targets, others = (draw(st.lists(SCORE, min_size=1, max_size=15)) for _ in range(2))
    mixed = draw(st.permutations([(True, s) for s in targets] + [(False, s) for s in others]))
    return tuple(zip(*mixed, strict=True))


def gaussian_trials(size=3000):
    rng = np.random.default_rng(0)
    same = rng.random(size) < 0.2
    return same, 3 * rng.normal(size=size) + np.where(same, 4, -3)


@pytest.mark.parametrize("name", ["eer", "cllr", "min_cllr"])
@given(trials())
def test_rates_match_the_reference(name, case):
    assert getattr(metrics, name)(*case) == pytest.approx(getattr(plain, name)(*case), abs=1e-12)


@pytest.mark.parametrize("name", ["dcf", "min_dcf"])
@given(trials(), APPLICATIONS)
def test_costs_match_the_reference(name, case, application):
    expected = getattr(plain, name)(*case, **application)
    assert getattr(metrics, name)(*case, **application) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("prior", [0.01, 0.4, 0.9])
def test_agrees_with_llreval(decimals, prior):
    same, scores = gaussian_trials()
    scores, labels = scores.round(decimals), same.astype(int)
    log_odds, scale = np.array([math.log(prior / (1 - prior))]), min(prior, 1 - prior)
    expected = [
        *scoreslabels_2_eer_cllr_mincllr(scores, labels),
        fast_Bayes_error_rate(scores, labels, log_odds)[0] / scale,
        ROCCH(PAV(scores, labels)).Bayes_error_rate(log_odds)[0] / scale,
    ]
    found = [
        getattr(metrics, name)(same, scores, **({"prior": prior} if "dcf" in name else {}))
        for name in NAMES
    ]
    # llreval finds the equal error rate with a numerical search.
    assert found[0] == pytest.approx(expected[0], abs=1e-7)
    assert found[1:] == pytest.approx(expected[1:], rel=1e-10)


@pytest.mark.parametrize(
    ("same", "scores", "expected"),
    [
        ([1] * 10 + [0] * 10, [0] * 20, [0.5, 1, 1, 1, 1]),
        ([1, 0], [np.inf, -np.inf], [0, 0, 0, 0, 0]),
        ([1, 0], [-np.inf, np.inf], [0.5, np.inf, 1, 100, 1]),
        ([1, 0], [-1e300, 1e300], [0.5, 1e300 / math.log(2), 1, 100, 1]),
    ],
)
def test_ties_and_extremes(same, scores, expected):
    assert [getattr(metrics, name)(same, scores) for name in NAMES] == pytest.approx(expected)


def test_a_score_at_the_threshold_is_accepted():
    threshold = metrics.bayes_threshold(prior=0.2, cost_miss=2, cost_false_alarm=5)
    assert threshold == pytest.approx(math.log(10))
    scores = [threshold, np.nextafter(threshold, 0)]
    assert metrics.dcf([1, 0], scores, prior=0.2, cost_miss=2, cost_false_alarm=5) == 0


def test_a_lopsided_application_gives_no_nan():
    assert metrics.min_dcf([1, 0], [1, 0], prior=1e-300, cost_miss=1e-300) == 0


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, pl.Series, *(lambda a, t=t: a.astype(t) for t in ["f2", "f4", ">f8", "O"])],
)
def test_containers_and_dtypes(convert):
    same, scores = gaussian_trials(200)
    scores = scores.round()
    assert metrics.cllr(convert(same), convert(scores)) == metrics.cllr(same, scores)


def test_a_histogram_with_empty_bins_gives_what_its_trials_do():
    same, scores = gaussian_trials()
    bins = scores.round().astype(int) + 50
    sides = (np.bincount(bins[side], minlength=101) for side in (same, ~same))
    histogram = ScoreCounts(np.r_[-np.inf, -49:50, np.inf], *sides)
    found = [getattr(histogram, name)(*[Costs(0.01)] * ("dcf" in name)) for name in NAMES]
    assert found == pytest.approx([getattr(metrics, name)(same, scores.round()) for name in NAMES])


def test_counts_beyond_32_bits():
    counts = ScoreCounts(np.array([-1.0, 1]), np.array([1, 3]) << 40, np.array([3, 1]) << 45)
    assert counts.eer() == 0.25


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("same", "scores", "error", "message"),
    [
        ([1, 0], [0, np.nan], ValueError, r"scores\[1\] is NaN"),
        ([1, 1], [0, 1], ValueError, "no different-class trial"),
        ([0, 0], [0, 1], ValueError, "no same-class trial"),
        ([], [], ValueError, "no same-class trial"),
        ([1, -1], [0, 1], ValueError, r"same\[1\] is -1"),
        ([0.3, 2.5], [0, 1], ValueError, "labels first"),
        ([1, None], [0, 1], ValueError, r"same\[1\] is nan"),
        ([1, pd.NA], [0, 1], TypeError, "none missing"),
        (["target", "nontarget"], [0, 1], TypeError, "same must hold numbers"),
        ([1, 0], [1j, 0], TypeError, "scores must hold numbers"),
        ([1, 0], [0, 1, 2], ValueError, "2 labels but scores has 3"),
        ([1, 0], [[0], [1]], ValueError, "scores must be 1-D"),
        ([1, 0], np.ma.array([0, 1], mask=[0, 1]), ValueError, "masked"),
    ],
)
def test_bad_trials(name, same, scores, error, message):
    with pytest.raises(error, match=message):
        getattr(metrics, name)(same, scores)


@pytest.mark.parametrize("argument", ["prior", "cost_miss", "cost_false_alarm"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "0.5", None])
def test_bad_applications(argument, value):
    error = ValueError if isinstance(value, int | float) else TypeError
    with pytest.raises(error, match=f"{argument} must be"):
        metrics.min_dcf([1, 0], [1, 0], **{argument: value})


def test_a_prior_of_one_is_refused():
    with pytest.raises(ValueError, match="strictly between"):
        metrics.bayes_threshold(prior=1)


@pytest.mark.parametrize("metric", [metrics.cllr, metrics.dcf])
def test_probabilities_given_for_log_ratios_are_warned_of(metric):
    same, probabilities = np.arange(50) > 30, np.linspace(0, 1, 50)
    with pytest.warns(UserWarning, match="not its p_same"):
        metric(same, probabilities)
    assert metric(same, probabilities - 0.5) > 0
    assert metrics.eer(same, probabilities) == 0


@pytest.mark.parametrize("prior", [0.001, 0.5, 0.9])
def test_cross_entropy_agrees_with_llreval(prior):
    same, scores = gaussian_trials()
    bits = llreval_cross_entropy(scores[same], scores[~same], prior)
    of_prior = -prior * math.log2(prior) - (1 - prior) * math.log2(1 - prior)
    assert metrics.cross_entropy(same, scores, prior=prior) == pytest.approx(bits / of_prior)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (4, 0), (0.3, 0), (1, 2), (0, 0)])
def test_elub_follows_its_definition(scale, shift):
    same, scores = gaussian_trials(200)
    scores = scale * scores + shift
    assert metrics.elub(same, scores) == pytest.approx(plain.elub(same, scores), abs=0.004)


@given(trials(), st.sampled_from([0, 0.1, 0.5, 1]))
def test_a_threshold_meets_one_rate_and_spares_the_other(trials, rate):
    same, scores = np.array(trials[0]), np.array(trials[1], "f4").clip(-99, 99)

    def rates(threshold):
        return (scores[same] < threshold).mean(), (scores[~same] >= threshold).mean()

    possible = [rates(threshold) for threshold in [*scores, 100]]
    for kind, name in enumerate(["miss", "false_alarm"]):
        if 0 < rate * (same, ~same)[kind].sum() < 1:
            with pytest.raises(ValueError, match=f"at least {round(1 / rate)} "):
                metrics.threshold(same, scores, **{name: rate})
            continue
        found = rates(metrics.threshold(same, scores, **{name: rate}))
        assert found[kind] <= rate
        assert found[1 - kind] == min(pair[1 - kind] for pair in possible if pair[kind] <= rate)
    gap = abs(np.subtract(*rates(metrics.threshold(same, scores))))
    assert gap == pytest.approx(min(abs(np.subtract(*pair)) for pair in possible))
    with pytest.raises(ValueError, match="not both"):
        metrics.threshold(same, scores, miss=rate, false_alarm=rate)


@pytest.mark.parametrize("name", [*NAMES, "threshold", "elub"])
def test_distances_are_noticed(name):
    same, scores = gaussian_trials()
    with pytest.warns(UserWarning, match="fall with likeness") as caught:
        getattr(metrics, name)(same, -scores)
    assert caught[0].filename == __file__


def test_a_threshold_takes_as_many_trials_as_its_rate_needs():
    same, scores = np.arange(10_100) < 100, -np.arange(10_100.0)
    assert metrics.threshold(same, scores, false_alarm=1e-4) == -100
    with pytest.raises(ValueError, match=r"at least 10,000 different-class trials.* 100\."):
        metrics.threshold(same[:200], scores[:200], false_alarm=1e-4)
