"""Learn a distance on Latin letters and digits, then recognise Greek and Cyrillic from one example.

The glyphs are drawn with the fonts that matplotlib ships, so nothing is downloaded.
Usage: python quickstart.py [PICTURE]
"""

import string
import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont  # matplotlib depends on Pillow

import cdm

SIDE = 16
LATIN = string.ascii_letters + string.digits
# Letters that look like no Latin one, nor like each other.
UNSEEN = "ΓΔΘΛΞΠΣΦΨΩαβγδεζηθλμξπστφψωБДЖЗИЦЧШЪЫЭЮЯ"


def render(character: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    """The glyph, centred and scaled to fill a small square, as a row of pixels."""
    left, top, right, bottom = font.getbbox(character)
    page = Image.new("L", (right - left + 20, bottom - top + 20))
    ImageDraw.Draw(page).text((10 - left, 10 - top), character, 255, font)
    ink = page.crop(page.getbbox())
    square = Image.new("L", (max(ink.size) + 8,) * 2)
    square.paste(ink, ((square.width - ink.width) // 2, (square.height - ink.height) // 2))
    return np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32).ravel()


def glyphs(characters: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels, character and font of each glyph that a text font has."""
    folder = Path(mpl.get_data_path(), "fonts", "ttf")
    found = []
    for path in sorted([*folder.glob("DejaVu*.ttf"), *folder.glob("STIXGeneral*.ttf")]):
        font, present = ImageFont.truetype(path, 48), FT2Font(str(path)).get_charmap()
        found += [(render(c, font), c, path.stem) for c in characters if ord(c) in present]
    pixels, labels, fonts = map(np.array, zip(*found, strict=True))
    return pixels, labels, fonts


def cosine_matches(queries: np.ndarray, examples: np.ndarray, centre: np.ndarray) -> np.ndarray:
    examples = examples - centre
    return np.argmax((queries - centre) @ examples.T / np.linalg.norm(examples, axis=1), axis=1)


def draw(rows: dict[str, np.ndarray], wrong: dict[str, np.ndarray], path: str) -> None:
    figure = Figure(figsize=(9, 2.2), layout="constrained")
    grid = figure.subplots(len(rows), len(rows["query"]))
    for axes, (name, pictures) in zip(grid, rows.items(), strict=True):
        axes[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for column, (ax, pixels) in enumerate(zip(axes, pictures, strict=True)):
            colours = "Reds" if name in wrong and wrong[name][column] else "Greys"
            ax.imshow(pixels.reshape(SIDE, SIDE), cmap=colours, interpolation="bilinear")
            ax.set(xticks=[], yticks=[], frame_on=False)
    figure.suptitle("Letters never seen in training, matched to one example each (errors in red)")
    figure.savefig(path, dpi=110)


def main(picture: str = "quickstart.png") -> None:
    X, y, _ = glyphs(LATIN)
    measure = cdm.GaussianCDM().fit(X, y)
    print(f"Learnt from {len(X)} glyphs of {len(set(y))} Latin letters and digits.")

    rows, letters, fonts = glyphs(UNSEEN)
    errors: dict[str, list[float]] = {"cdm": [], "centred cosine": []}
    # Each font that has every letter takes a turn as the examples; the others are the queries.
    for font in [name for name in np.unique(fonts) if np.sum(fonts == name) == len(UNSEEN)]:
        enrolled = fonts == font
        gallery = cdm.Gallery(measure, rows[enrolled], letters[enrolled])
        matches = {
            "cdm": gallery.search(rows[~enrolled], k=1).index[:, 0],
            "centred cosine": cosine_matches(rows[~enrolled], rows[enrolled], X.mean(axis=0)),
        }
        wrong = {name: gallery.labels[m] != letters[~enrolled] for name, m in matches.items()}
        for name in errors:
            errors[name].append(wrong[name].mean())
        if font == "DejaVuSans":
            shown = np.random.default_rng(0).choice(np.sum(~enrolled), 14, replace=False)
            found = {name: rows[enrolled][m[shown]] for name, m in matches.items()}
            mistakes = {name: flags[shown] for name, flags in wrong.items()}
            draw({"query": rows[~enrolled][shown], **found}, mistakes, picture)

    print(f"Error on {len(UNSEEN)} Greek and Cyrillic letters, from one example in another font:")
    for name, rates in errors.items():
        print(f"  {name:<16}{np.mean(rates):6.1%}")
    print(f"Saved {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
