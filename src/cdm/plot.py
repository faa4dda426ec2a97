"""Figures of scores, of a fitted model, and of links. They need the ``plot`` extra.

Each function draws on `ax`, or on a new figure, and returns the Axes. To compare systems, call it
again with that Axes and a `label`. What is drawn does not grow with the number of trials.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr, ndtri

from cdm._base.measure import Measure, scorer_of, unfrozen
from cdm._calibration.roc import ScoreCounts
from cdm._evaluation import curves
from cdm._linking import figures
from cdm._linking.links import Links
from cdm._measures.records.scorer import RecordScorer
from cdm._tables.reading import as_one_row
from cdm._util.types import Doubles, Rows
from cdm._util.validation import log_odds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "cross_entropy",
    "det",
    "evidence",
    "links",
    "reliability",
    "scores",
    "spectrum",
    "tippett",
    "weights",
]

_GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": ":", "zorder": 1.8}
_DET_TICKS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])


def det(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    ax: "Axes | None" = None,
    label: str | None = None,
    **style: Any,
) -> "Axes":
    """Draw the detection error trade-off: misses against false alarms, on normal-deviate axes.

    A dot marks the equal error rate. It lies on the convex hull, so with few trials it can be
    below the curve. A rate of zero is off these axes, so trials with no error draw nothing.

    Parameters
    ----------
    same, scores : array-like of shape (n_trials,)
        As for `cdm.metrics.eer`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. Its data, and so its limits, are in per cent.
    label : str, optional
        The curve's name in the legend.
    **style
        Passed to `Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from cdm import plot
    >>> ax = plot.det([0, 1, 0, 1], [-2, -1, 1, 2], label="PLDA")
    >>> ax = plot.det([0, 1, 0, 1], [0.1, 0.2, 0.9, 0.8], ax=ax, label="cosine")
    """
    counts = ScoreCounts.from_similarities(same, scores)
    false_alarm, miss = curves.det_curve(counts)
    eer = counts.eer()
    # Down to the rates that the trials can resolve, and far enough each way to frame the dot.
    rarest = np.clip(min(1 / counts.different.sum(), eer / 2), 1e-4, 0.01)
    low = 100 * 10 ** np.floor(np.log10(min(rarest, eer / 5) if eer else rarest))
    high: float = 50 if eer < 0.15 else 80 if eer < 0.35 else 95

    ax = _axes(ax, square=True)
    if _add_diagonal(ax, "det", [0, 100]):
        for set_scale in (ax.set_xscale, ax.set_yscale):
            set_scale("function", functions=(_deviate, lambda deviate: 100 * ndtr(deviate)))
    else:
        low, high = min(low, ax.get_xlim()[0]), max(high, ax.get_xlim()[1])
    (line,) = ax.plot(100 * false_alarm, 100 * miss, label=label, **style)
    ax.plot(100 * eer, 100 * eer, "o", color=line.get_color(), markersize=4)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(100 * _DET_TICKS, [f"{100 * tick:g}" for tick in _DET_TICKS])
    ax.set(xlim=(low, high), ylim=(low, high))
    return _finish(ax, "False-alarm rate (%)", "Miss rate (%)", "best")


def scores(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    ax: "Axes | None" = None,
    label: str | None = None,
    **style: Any,
) -> "Axes":
    """Draw the distributions of same-class scores (solid) and different-class scores (dashed).

    Each is a density, so both show however rare one kind is. Infinite scores and the outermost
    0.1% on each side count towards its total but are not drawn. Where one kind has a tail so long
    that it would hide the region of the decisions, the axis is logarithmic away from 0.

    Parameters
    ----------
    same, scores : array-like of shape (n_trials,)
        As for `cdm.metrics.eer`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    label : str, optional
        The system's name in the legend. With it, the two distributions share a colour.
    **style
        Passed to `Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from cdm import plot
    >>> ax = plot.scores([0, 1, 0, 1], [-2, -1, 1, 2])
    """
    counts = ScoreCounts.from_trials(same, scores)
    densities, ax = curves.score_densities(counts), _axes(ax)
    if width := _score_axis(ax, counts, 1.0):
        drawn = replace(counts, scores=np.arcsinh(counts.scores / width))
        densities = [(width * np.sinh(x), y) for x, y in curves.score_densities(drawn)]
    for line in _draw_both_kinds(ax, densities, label, style):
        line.sticky_edges.y.append(0)
        ax.fill_between(*line.get_data(), color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set_ymargin(0.25)  # room for the legend
    return _finish(ax, "Score", "Density", "best")


def reliability(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    prior: float = 0.5,
    ax: "Axes | None" = None,
    label: str | None = None,
    **style: Any,
) -> "Axes":
    """Draw how often trials are same-class against the probability that their scores claim.

    Calibrated scores follow the diagonal; overconfident ones give a flatter curve. The axes are
    in log odds, where the confident claims can be seen. A point pools neighbouring scores, with at
    least five trials of each kind where there are that many.

    Parameters
    ----------
    same, scores : array-like of shape (n_trials,)
        As for `cdm.metrics.cllr`: the scores are natural-log likelihood ratios.
    prior : float, default=0.5
        Turns scores into probabilities. The trials are weighted to have this share of same-class
        ones, whatever their share in the list.
    ax : matplotlib.axes.Axes, optional
        Where to draw. Its data are probabilities; claims beyond 1e-6 of certainty are drawn there.
    label : str, optional
        The curve's name in the legend.
    **style
        Passed to `Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from cdm import plot
    >>> ax = plot.reliability([0, 1, 0, 1], [-2, -1, 1, 2], prior=0.1)
    """
    prior_log_odds = log_odds(prior)
    counts = ScoreCounts.from_log_ratios(same, scores)
    claimed, observed = curves.reliability_curve(counts, prior_log_odds)
    decades = int(np.clip(np.ceil(np.abs([claimed, observed]).max() / np.log(10)), 2, 6))

    ax = _axes(ax, square=True)
    if _add_diagonal(ax, "reliability", expit(np.array([-20, 20]))):
        ax.set(xscale="logit", yscale="logit")
    else:
        decades = max(decades, int(np.clip(logit(ax.get_xlim()[1]) / np.log(10), 2, 6)))
    (line,) = ax.plot(expit(claimed), expit(observed), label=label, marker="o", markersize=3.5)
    line.set(**style)
    places = {2: [1, 2], 3: [1, 3], 4: [2, 4], 5: [2, 5], 6: [3, 6]}[decades]
    ticks = {0.5: "0.5"}
    for place in places:
        tail, power = 10.0**-place, f"10^{{-{place}}}"
        ticks[tail] = f"{tail:g}" if place <= 3 else f"${power}$"
        ticks[1 - tail] = f"{1 - tail:g}" if place <= 3 else f"$1{{-}}{power}$"
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(sorted(ticks), [ticks[tick] for tick in sorted(ticks)])
        axis.set_ticks([], minor=True)
    limits = expit(np.array([-1, 1]) * (decades + 0.3) * np.log(10))
    ax.set(xlim=limits, ylim=limits)
    return _finish(ax, "Claimed probability of same class", "Observed frequency", "upper left")


def tippett(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    ax: "Axes | None" = None,
    label: str | None = None,
    **style: Any,
) -> "Axes":
    """Draw, for each kind of trial, the share whose likelihood ratio is at least a given one.

    This is the Tippett plot of forensic reports. Evidence misleads where the solid curve of the
    matches falls before 0, and where the dashed one of the other trials has not yet fallen at 0.
    The axis is in powers of ten, as such reports have it.

    Parameters
    ----------
    same, scores : array-like of shape (n_trials,)
        As for `cdm.metrics.cllr`: the scores are natural-log likelihood ratios.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    label : str, optional
        The system's name in the legend.
    **style
        Passed to `Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from cdm import plot
    >>> ax = plot.tippett([0, 1, 0, 1], [-2, -1, 1, 2])
    """
    counts, ax = ScoreCounts.from_log_ratios(same, scores), _axes(ax)
    _score_axis(ax, counts, np.log(10))
    if not any(line.get_gid() == "tippett" for line in ax.lines):
        ax.axvline(0, gid="tippett", **_GUIDE)
    outlines = [(x / np.log(10), 100 * y) for x, y in curves.shares_above(counts)]
    _draw_both_kinds(ax, outlines, label, style, drawstyle="steps-pre")
    ax.set_ylim(-2, 102)
    return _finish(ax, "log$_{10}$ likelihood ratio", "Trials at or above (%)", "best")


def cross_entropy(
    same: ArrayLike,
    scores: ArrayLike,
    *,
    ax: "Axes | None" = None,
    label: str | None = None,
    **style: Any,
) -> "Axes":
    """Draw the cross-entropy at each prior: as the scores are (solid), and at best (dashed).

    It is normalised as by `cdm.metrics.cross_entropy`, so the dotted line at 1 is the cost of
    ignoring the scores. The gap between the two curves is what poor calibration costs.

    Parameters
    ----------
    same, scores : array-like of shape (n_trials,)
        As for `cdm.metrics.cllr`: the scores are natural-log likelihood ratios.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    label : str, optional
        The system's name in the legend.
    **style
        Passed to `Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from cdm import plot
    >>> ax = plot.cross_entropy([0, 1, 0, 1], [-2, -1, 1, 2])
    """
    counts, ax = ScoreCounts.from_log_ratios(same, scores), _axes(ax)
    powers = np.linspace(-4, 4, 81)
    outlines = [
        (powers, np.array([min(own.cross_entropy(p), 1e6) for p in expit(powers * np.log(10))]))
        for own in (curves.coarsened(counts), counts.hull)
    ]
    if not any(line.get_gid() == "cross-entropy" for line in ax.lines):
        ax.axhline(1, gid="cross-entropy", **_GUIDE)
    _draw_both_kinds(ax, outlines, label or "Scores", style, ("as they are", "at best"))
    ax.set(xlim=(-4, 4), ylim=(0, 1.3))
    return _finish(ax, "log$_{10}$ prior odds", "Normalised cross-entropy", "upper center")


def spectrum(
    measure: Measure, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
) -> "Axes":
    """Draw a model's ratio of between-class to within-class variance in each direction.

    Directions above the dotted line at 1 vary more between classes than within them. The scale is
    logarithmic, so those with no between-class variance are left out.

    Parameters
    ----------
    measure : fitted measure
        Its `psi_` has shape (n_directions,), or (n_components, n_directions) for a mixture, which
        gets a curve for each component.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    label : str, optional
        The model's name in the legend. With it, a mixture's curves share a colour.
    **style
        Passed to `Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> from cdm import plot
    >>> ax = plot.spectrum(SimpleNamespace(psi_=[9.0, 2.0, 0.5]))
    """
    if not hasattr(measure, "psi_"):
        raise TypeError(
            f"measure has no psi_: this {type(measure).__name__} is not fitted, or has no "
            "spectrum. Pass a fitted GaussianCDM or MixtureCDM."
        )
    psi = np.atleast_2d(np.asarray(measure.psi_, np.float64))
    if psi.ndim != 2 or not np.isfinite(psi).all() or not (psi > 0).any():
        raise ValueError(
            "measure.psi_ must be 1-D or 2-D and finite, with a positive value. "
            "Fit the measure on classes that differ."
        )
    ax = _axes(ax)
    from matplotlib.ticker import LogLocator, MaxNLocator

    if not any(line.get_gid() == "spectrum" for line in ax.lines):
        ax.axhline(1, gid="spectrum", **_GUIDE)
    for component, row in enumerate(psi):
        # Smaller values are rounding, and would stretch the axis over many empty decades.
        ratios = np.sort(row[row > 1e-10 * psi.max()])[::-1]
        (line,) = ax.plot(np.arange(len(ratios)) + 1, ratios, marker="o", markersize=3.5)
        line.set(marker="o" if len(ratios) <= 40 else "")
        if label is None and 1 < len(psi) <= 10:
            line.set(label=f"Component {component}")
        elif label is not None and component == 0:
            line.set(label=label)
            first = line
        elif label is not None:
            line.set(color=first.get_color())
        line.set(**style)
    ax.set_yscale("log")
    bottom, top = ax.get_ylim()
    ax.yaxis.set_major_locator(LogLocator(subs=[1, 2, 5] if top < 300 * bottom else [1]))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    return _finish(ax, "Direction", "Between-class / within-class variance", "upper right")


def evidence(measure: Measure, a: Rows, b: Rows, *, ax: "Axes | None" = None) -> "Axes":
    """Draw why two rows match, or do not: the log odds, as each field adds its evidence.

    Parameters
    ----------
    measure : a fitted measure with ``contributions``, such as `cdm.AutoCDM`
    a, b : one row each
        A dict, a string, a row of a frame, or a table of one row.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Examples
    --------
    >>> people = [{"name": "Ada King", "town": "London"}, {"name": "Ada Kign", "town": "London"}]
    >>> ax = cdm.plot.evidence(cdm.RecordCDM().fit(people), *people)
    """
    scorer, rows = scorer_of(measure), (as_one_row(a, "a"), as_one_row(b, "b"))
    if not hasattr(explaining := unfrozen(measure), "contributions"):
        raise TypeError(
            f"A {type(explaining).__name__} has no contributions to draw. Use AutoCDM, RecordCDM "
            "or FusedCDM."
        )
    terms = {name: own.item() for name, own in explaining.contributions(*rows).items()}
    cells = figures.cells_by_field(scorer, *rows) if isinstance(scorer, RecordScorer) else {}
    ax = _axes(ax, rows=min(len(terms), figures.MOST_ROWS) + 2)
    figures.waterfall(ax, terms, cells, scorer.prior_log_odds(None))
    return _finish(ax, "Log odds of a match", "", "best")


def weights(measure: Measure, *, ax: "Axes | None" = None) -> "Axes":
    """Draw what each field of a table is worth, by how well its two cells agree.

    These are for a typical value and a field by itself. A rare value counts for more, and one that
    follows from another field for less.

    Parameters
    ----------
    measure : a fitted `cdm.RecordCDM`, or a `cdm.AutoCDM` that chose one
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Examples
    --------
    >>> people = {"name": ["Ada King", "Ada Kign"], "town": ["London", "Leeds"]}
    >>> ax = cdm.plot.weights(cdm.RecordCDM().fit(people))
    """
    if not isinstance(scorer := scorer_of(measure), RecordScorer):
        raise TypeError("weights draws the fields of a table. Pass a measure fitted on records.")
    ax = _axes(ax, rows=min(len(scorer.fields), figures.MOST_ROWS) + 1)
    figures.field_weights(ax, scorer)
    _finish(ax, "Evidence for a match (nats)", "", "best")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, handletextpad=0)
    return ax


def links(links: Links, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the probabilities of all the pairs that were weighed, and where the cut lies.

    Few pairs near the cut mean that the result is clear. Many mean that answers would help.

    Parameters
    ----------
    links : Links
        From `cdm.link`, or the ``links_`` of a `cdm.Clustering`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Examples
    --------
    >>> ax = cdm.plot.links(cdm.link(["Acme Trading", "Bolt & Co"], ["ACME Trading Ltd"]))
    """
    if not isinstance(links, Links):
        raise TypeError(
            f"links must be the result of cdm.link or a Clustering's links_, not {links!r:.60}."
        )
    figures.probabilities(ax := _axes(ax), links._review(None) if links._review else links)
    return _finish(ax, "Probability of a match (%)", "Pairs", "upper center")


def _axes(ax: "Axes | None", *, square: bool = False, rows: int = 0) -> "Axes":
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError(
            "cdm.plot needs matplotlib. Install the plot extra: "
            "pip install 'canonical-distance[plot]'"
        ) from error
    if ax is None:
        from matplotlib import pyplot

        size = (7.2, 0.9 + 0.42 * rows) if rows else (4.6, 4.4) if square else (5.6, 3.8)
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    if square:
        ax.set_box_aspect(1)
    return ax


def _score_axis(ax: "Axes", counts: ScoreCounts, unit: float) -> float | None:
    """The linear width of the axis, if it is not linear throughout. The first system decides."""
    if not ax.lines and (width := curves.linear_width(counts)):
        ax.set_xscale("asinh", linear_width=width / unit, subs=())
        powers = 10.0 ** (np.ceil(np.log10(0.7 * width / unit)) + np.arange(12))
        from matplotlib.ticker import FixedLocator

        ax.xaxis.set_major_locator(FixedLocator([*-powers[::-1], 0, *powers]))
        ax.xaxis.set_major_formatter(lambda x, _: f"{x:g}".replace("-", "\N{MINUS SIGN}"))
    return getattr(ax.xaxis.get_transform(), "linear_width", None)


def _draw_both_kinds(
    ax: "Axes",
    outlines: list[tuple[Doubles, Doubles]],
    label: str | None,
    style: dict[str, Any],
    kinds: tuple[str, str] = ("same", "different"),
    **defaults: Any,
) -> list[Any]:
    """A solid and a dashed line, which share a colour if they share a label."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    style, lines = defaults | normalize_kwargs(style, Line2D), []
    for kind, dashes, outline in zip(kinds, ("solid", "dashed"), outlines, strict=True):
        name = f"{kind.capitalize()} class" if label is None else f"{label}, {kind}"
        lines += ax.plot(*outline, label=name, **{"linestyle": dashes, **style})
        if label is not None:
            style["color"] = lines[-1].get_color()
    return lines


def _add_diagonal(ax: "Axes", figure: str, points: ArrayLike) -> bool:
    """Draw the diagonal unless an earlier curve brought it; return whether this is the first."""
    if any(line.get_gid() == figure for line in ax.lines):
        return False
    ax.plot(points, points, gid=figure, **_GUIDE)
    return True


def _deviate(percent: ArrayLike) -> Any:
    # Rates of 0 and 1 go far outside the frame rather than to infinity, so lines run off its edge.
    return ndtri(np.clip(np.divide(percent, 100), 1e-15, 1 - 1e-15))


def _finish(ax: "Axes", xlabel: str, ylabel: str, legend_place: Any) -> "Axes":
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.grid(color="0.9", linewidth=0.6)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend_place, framealpha=0.9, edgecolor="none")
    return ax
