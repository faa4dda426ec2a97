"""The drawing behind `plot.evidence`, `plot.weights` and `plot.links`."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from anyascii import anyascii
from scipy.special import expit, logit

from cdm._linking.links import Links, cells_of
from cdm._measures.records.levels import EQUAL, MISSING, SLIP, UNLIKE
from cdm._measures.records.scorer import RecordScorer
from cdm._util.types import Doubles, Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOR, _AGAINST, _NEUTRAL = "#1b7f5c", "#c2452d", "0.4"
# More rows, or longer labels, could not be read.
MOST_ROWS, _LONGEST = 16, 34
_BANDS = {
    "equal": ([EQUAL], "o"),
    "a slip": ([SLIP], "s"),
    "partly alike": (range(SLIP + 1, UNLIKE), "^"),
    "unlike": ([UNLIKE], "X"),
}
_ODDS_SHOWN = 7.0


def cells_by_field(scorer: RecordScorer, a: Rows, b: Rows) -> dict[str, tuple[str, str]]:
    """As the user wrote them."""
    sides = [cells_of(own, np.zeros(1, np.int64), "a") for own in (a, b)]

    def spelt(side: dict[str, Any], sources: tuple[str, ...]) -> str:
        cells = (
            [*side.values()] if len(side) == 1 == scorer.columns.count else map(side.get, sources)
        )
        given = [own[0] for own in cells if own is not None and own[0] is not None]
        text = ", ".join(
            str(np.round(own, 2) if isinstance(own, np.ndarray) and own.dtype.kind == "f" else own)
            for own in given
        )
        return re.sub(r"[T ]00:00:00(\.0+)?$", "", text) or "(missing)"

    return {
        own.name: (spelt(sides[0], own.sources), spelt(sides[1], own.sources))
        for own in scorer.fields
    }


def waterfall(
    ax: "Axes", terms: dict[str, float], cells: dict[str, tuple[str, str]], prior: float
) -> None:
    """``prior`` is in log odds."""
    if len(terms) > MOST_ROWS:
        largest = set(sorted(terms, key=lambda name: -abs(terms[name]))[: MOST_ROWS - 1])
        rest = sum(own for name, own in terms.items() if name not in largest)
        others = f"{len(terms) - len(largest)} others"
        terms = {name: own for name, own in terms.items() if name in largest} | {others: rest}
    steps = np.array([prior, *terms.values()])
    ends, labels = steps.cumsum(), ["before looking"]
    for name in terms:
        shown = [_short(own) for own in cells.get(name, ())]
        labels.append(
            "\n".join([f"{_short(name)}:  {shown[0]}", shown[1]]) if shown else _short(name)
        )
    colours = [_NEUTRAL, *np.where(steps[1:] >= 0, _FOR, _AGAINST), _NEUTRAL]
    rows, widths = np.arange(len(steps) + 1), np.r_[steps, ends[-1]]
    bars = ax.barh(rows, widths, 0.6, np.r_[ends - steps, 0], color=colours)
    for bar in bars:
        bar.sticky_edges.x.clear()
    ax.bar_label(bars, [_signed(own) for own in widths], padding=3, fontsize="small")
    ax.vlines(ends, rows[:-1], rows[1:], color="0.6", linewidth=0.7, zorder=0.9)
    ax.axvline(0, color="0.2", linewidth=0.8)
    _label_rows(ax, [*labels, f"a match: {_per_cent(expit(ends[-1]))}"])
    ax.margins(x=0.15)


def field_weights(ax: "Axes", scorer: RecordScorer) -> None:
    same, different = (
        own[:, :MISSING] for own in (scorer.agreement.same, scorer.agreement.different)
    )
    terms = scorer.overall.terms[:, :MISSING]

    def nats(levels: Any) -> Doubles:
        rate = same[:, levels].sum(axis=1)
        learnt = (same * terms)[:, levels].sum(axis=1) / rate
        plain = np.log(rate / different[:, levels].sum(axis=1))
        # A level that a kind of field does not have.
        return np.where(rate > 1e-3, scorer.trust * plain + learnt, np.nan)

    order = np.argsort(-(same * np.log(same / different)).sum(axis=1), kind="stable")[:MOST_ROWS]
    for colour, (name, (levels, marker)) in zip(
        [_FOR, "#4a9fc7", "#d9a022", _AGAINST], _BANDS.items(), strict=True
    ):
        values = nats(list(levels))[order]
        ax.plot(values, np.arange(len(order)), marker, color=colour, label=name, alpha=0.85)
    ax.axvline(0, color="0.2", linewidth=0.8)
    _label_rows(ax, [_short(scorer.fields[place].name) for place in order])


def probabilities(ax: "Axes", links: Links) -> None:
    """On a scale of log odds, whose two end bars take all that lies beyond."""
    cut = float(logit(links._cut))
    log_odds = logit(links.probability.astype(np.float64)).clip(-_ODDS_SHOWN, _ODDS_SHOWN)
    edges = cut + 0.5 * np.arange(-40, 41)
    counts = np.histogram(log_odds, edges)[0]
    for side, colour, name in [(False, _NEUTRAL, "below the cut"), (True, _FOR, "above the cut")]:
        own = ((edges[:-1] >= cut) == side) & (counts > 0)
        label = f"{counts[own].sum():,} distinct pairs {name}"
        ax.bar(
            edges[:-1][own],
            counts[own],
            0.5,
            align="edge",
            color=colour,
            edgecolor="white",
            label=label,
        )
    ax.axvline(cut, color=_AGAINST, label=f"the cut, at {links._cut:.0%}")
    ticks = np.array([0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999])
    ax.set_xticks(logit(ticks), ["≤0.1", "1", "10", "50", "90", "99", "≥99.9"])
    ax.set(xlim=(-_ODDS_SHOWN - 0.6, _ODDS_SHOWN + 0.6), ylim=(0.7, 2 * max(counts.max(), 1)))
    ax.set_yscale("log")


def _signed(nats: float) -> str:
    return f"{nats:+.1f}".replace("-", "\N{MINUS SIGN}") if round(nats, 1) else "0"


def _per_cent(chance: float) -> str:
    return "over 99.9%" if chance > 0.999 else "under 0.1%" if chance < 0.001 else f"{chance:.1%}"


def _short(text: str) -> str:
    """Without its middle, since long names often differ only at the end."""
    text = text if len(text) <= 800 else text[:400] + text[-400:]
    line, half = (
        " ".join("".join(own if own.isprintable() else " " for own in text).split()),
        _LONGEST // 2,
    )
    return line if len(line) <= _LONGEST else f"{line[:half]}…{line[1 - half :]}"


def _label_rows(ax: "Axes", labels: list[str]) -> None:
    """As plain text, in whichever installed fonts have the characters; or else in Latin letters."""
    from matplotlib import rcParams

    families = list(rcParams["font.family"])
    fonts = {own: _font_for(own, tuple(families)) for own in set("".join(labels)) - {"\n"}}
    families += sorted({own for own in fonts.values() if own} - set(families))
    spelt = [
        "".join(c if fonts.get(c, True) else anyascii(c) or "?" for c in own) for own in labels
    ]
    ax.set_yticks(
        np.arange(len(labels)),
        spelt,
        parse_math=False,
        usetex=False,
        fontfamily=families,
        fontsize="small",
    )
    ax.set_ylim(len(labels) - 0.4, -0.6)


@cache
def _font_for(character: str, preferred: tuple[str, ...]) -> str | None:
    from matplotlib import font_manager

    plain = (
        own
        for own in font_manager.fontManager.ttflist
        if (own.style, own.weight) == ("normal", 400)
    )
    # Matplotlib's own last resort draws a box for every character, and its TeX fonts other glyphs.
    names = sorted(
        {own.name for own in plain if not own.name.startswith(("Last Resort", "cm", "STIX"))}
    )
    for family in (*preferred, *names):
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if font_manager.get_font(path).get_char_index(ord(character)):
            return family
    return None
