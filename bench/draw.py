"""Draw the tables of docs/benchmarks.md, so that each figure is typed in one place only."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"


def table(first_heading: str) -> tuple[list[str], dict[str, list[float]]]:
    """The other headings of the table that starts so, and its rows by name."""
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    lines = page[page.index(f"| {first_heading} |") :].split("\n\n")[0].splitlines()
    headings, _, *rows = (re.findall(r"(?<=\|) *([^|]+?) *(?=\|)", line) for line in lines)
    numbers = {row[0]: [float(cell.strip("x")) for cell in row[1:]] for row in rows}
    return [heading.strip("`") for heading in headings[1:]], numbers


def bars(first_heading: str, unit: str, columns: int, picture: str) -> None:
    names, rows = table(first_heading)
    height = -(-len(rows) // columns)
    size = 9, height * (0.9 + 0.22 * len(names))
    figure, grid = plt.subplots(height, columns, figsize=size, sharey=True, layout="constrained")
    colours = ["C0" if "cdm" in name.lower() else "0.7" for name in names]
    for ax, (title, values) in zip(grid.flat, rows.items(), strict=True):
        ax.bar_label(ax.barh(names, values, color=colours), fmt=" %g", fontsize=8)
        ax.set(xmargin=0.2, xticks=[], ylim=(len(names) - 0.4, -0.6))
        ax.set_title(title, fontsize=10)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(unit, fontsize=10)
    figure.savefig(DOCS / "images" / picture, dpi=110)


if __name__ == "__main__":
    bars("equal error rate, %", "equal error rate in %; lower is better", 3, "accuracy.png")
    bars("seconds for entries x columns", "seconds; lower is better", 2, "exact.png")
