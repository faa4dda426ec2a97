import subprocess
import sys
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.special import logit, ndtri
from scipy.stats import norm

from cdm import metrics, plot

matplotlib.use("agg")

# Normal, with a variance of twice the mean: these are their own log-likelihood ratios.
# Evenly spaced quantiles have no sampling noise to allow for.
QUANTILES = [norm.ppf((np.arange(n) + 0.5) / n, m, 3) for n, m in [(60_000, 4.5), (140_000, -4.5)]]
ORDER = np.random.default_rng(0).permutation(200_000)
SAME, SCORES = ORDER < 60_000, np.concatenate(QUANTILES)[ORDER]
OF_TRIALS = [plot.det, plot.scores, plot.reliability, plot.tippett, plot.cross_entropy]


@pytest.fixture
def ax():
    return Figure().subplots()


def curves(ax):
    return [line for line in ax.lines if line.get_gid() is None]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_det_of_normal_scores_is_straight(ax):
    curve, dot = curves(plot.det(SAME, SCORES, ax=ax))
    false_alarm, miss = curve.get_xydata().T / 100
    middle = (false_alarm > 0.01) & (miss > 0.01)
    assert ndtri(miss[middle]) + ndtri(false_alarm[middle]) == pytest.approx(-3, abs=0.002)
    assert dot.get_xydata()[0] == pytest.approx(100 * metrics.eer(SAME, SCORES))
    assert len(miss) < 15_000


def test_det_follows_tied_scores_along_the_roc(ax):
    false_alarm, miss = curves(plot.det([0, 1], [1, 1], ax=ax))[0].get_data()
    assert len(miss) > 100
    assert false_alarm + miss == pytest.approx(100)


def test_det_limits_frame_every_curve(ax):
    systems = [SCORES + 11 * SAME, SCORES - 8 * SAME, SCORES]
    for system in systems:
        plot.det(SAME, system, ax=ax)
    low, high = ax.get_xlim()
    assert all(low < 100 * metrics.eer(SAME, system) < high for system in systems)


def test_scores_draws_each_density_despite_outliers(ax):
    lines = curves(plot.scores(SAME, np.r_[1e12, -np.inf, SCORES[2:]], ax=ax))
    for line, mean in zip(lines, [4.5, -4.5], strict=True):
        score, density = line.get_data()
        assert density == pytest.approx(norm.pdf(score, mean, 3), abs=0.001)
        assert np.trapezoid(density, score) == pytest.approx(1, abs=0.003)
    assert legend(ax) == ["Same class", "Different class"]


@pytest.mark.parametrize("prior", [0.01, 0.5])
@pytest.mark.parametrize("scale", [1, 2])
def test_reliability_shows_overconfidence(ax, prior, scale):
    (line,) = curves(plot.reliability(SAME, scale * SCORES, prior=prior, ax=ax))
    claimed, observed = logit(line.get_data()) - logit(prior)
    middle = abs(claimed) < 4
    assert middle.sum() >= 7
    assert observed[middle] == pytest.approx(claimed[middle] / scale, abs=0.03)


def test_spectrum_is_sorted_without_zeros(ax):
    plot.spectrum(SimpleNamespace(psi_=np.array([[1, 4, 0], [3, 2, 1e-17]])), ax=ax)
    assert [line.get_xydata().tolist() for line in curves(ax)] == [
        [[1, 4], [2, 1]],
        [[1, 3], [2, 2]],
    ]
    assert legend(ax) == ["Component 0", "Component 1"]


def test_labelled_spectra_have_a_colour_each(ax):
    plot.spectrum(SimpleNamespace(psi_=[[4, 1], [3, 2]]), ax=ax, label="mixture")
    plot.spectrum(SimpleNamespace(psi_=[5, 1]), ax=ax, label="single")
    first, second, third = (line.get_color() for line in curves(ax))
    assert first == second != third
    assert legend(ax) == ["mixture", "single"]


@pytest.mark.parametrize("draw", OF_TRIALS)
def test_curves_share_an_axes(ax, draw):
    assert draw(SAME[:500], SCORES[:500], ax=ax, label="a") is ax
    draw(SAME[:500], SCORES[:500] / 2, ax=ax, label="b", c="red", ls=":")
    assert {name[0] for name in legend(ax)} == {"a", "b"}
    assert curves(ax)[-1].get_color() == "red"
    assert len(ax.lines) - len(curves(ax)) <= 1
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("draw", OF_TRIALS)
@pytest.mark.parametrize(
    "scores", [[0, 0, 0, 0], [-9, 9, -8, 8], [9, -9, 8, -8], [-np.inf, 1e30, 0, np.inf]]
)
def test_degenerate_scores_render(ax, draw, scores):
    draw([0, 1, 0, 1], scores, ax=ax).figure.draw_without_rendering()
    assert all(np.isfinite(line.get_xydata()).all() for line in ax.lines)


def test_a_figure_is_made_only_for_good_input():
    with pytest.raises(ValueError, match="NaN"):
        plot.det([0, 1], [0, np.nan])
    with pytest.raises(ValueError, match="no finite value"):
        plot.scores([0, 1], [0, np.inf])
    with pytest.raises(ValueError, match="prior"):
        plot.reliability([0, 1], [0, 1], prior=1)
    with pytest.raises(TypeError, match="not fitted"):
        plot.spectrum(object())
    with pytest.raises(ValueError, match="positive value"):
        plot.spectrum(SimpleNamespace(psi_=[0.0]))
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        plot.det([0, 1], [0, 1], ax=Figure())
    assert not pyplot.get_fignums()
    figure = plot.det([0, 1], [0, 1]).figure
    assert pyplot.get_fignums() == [figure.number]
    pyplot.close(figure)


def test_without_matplotlib_the_error_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import cdm.plot as p; p.det([0, 1], [0, 1])"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "canonical-distance[plot]" in result.stderr.splitlines()[-1]


def test_a_spectrum_of_one_direction_has_whole_ticks(ax):
    plot.spectrum(SimpleNamespace(psi_=[4.0]), ax=ax)
    assert not (ax.get_xticks() % 1).any()


def test_tippett_draws_the_shares_at_or_above(ax):
    for line, mean in zip(curves(plot.tippett(SAME, SCORES, ax=ax)), [4.5, -4.5], strict=True):
        powers, shares = line.get_data()
        assert shares == pytest.approx(100 * norm.sf(powers * np.log(10), mean, 3), abs=0.01)
        assert 100 < len(shares) < 1500


def test_cross_entropy_draws_the_metric_and_its_best(ax):
    actual, best = curves(plot.cross_entropy(SAME, 2 * SCORES, ax=ax))
    for line, scores in (actual, 2 * SCORES), (best, SCORES):
        expected = metrics.cross_entropy(SAME, scores, prior=1 / 101)
        assert np.interp(-2, *line.get_data()) == pytest.approx(expected, abs=0.003)


def test_a_long_tail_does_not_hide_the_decisions(ax):
    scores = np.where(SCORES < -3, -3 * np.exp(-(SCORES + 3) / 1.5), SCORES)
    plot.scores(SAME, scores, ax=ax).figure.draw_without_rendering()
    (left, _), (right, _) = ax.transData.transform([[-5, 0], [10, 0]])
    assert ax.get_xlim()[0] < -1000
    assert right - left > 0.15 * ax.bbox.width


def test_reliability_has_points_where_the_matches_crowd(ax):
    (line,) = curves(plot.reliability(SAME, np.tanh(SCORES / 8) * 1.9, ax=ax))
    assert np.count_nonzero(line.get_xdata() > 0.5) >= 5
