"""
Recognise characters from one example
=====================================

You are shown one drawing of each of twenty characters that you have never seen. Which of them is
a new drawing? There is too little to train a classifier on. But you can learn from *other*
alphabets how drawings of one character vary.

**Data.** Omniglot, by Lake, Salakhutdinov and Tenenbaum (MIT): 1,623 characters, each drawn by 20
people, at 28 x 28 pixels. :doc:`/data` says how to get them. The file holds pixels ``X``,
characters ``y``, and the row masks ``train`` and ``test``, which share no alphabet::

    python examples/one_shot_characters.py omniglot.npz
"""

# sphinx_gallery_thumbnail_path = "results/one_shot_characters.png"
import math
import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import normalize

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
data = np.load(sys.argv[1])
X, y, train, test = data["X"].astype("float32"), data["y"], data["train"], data["test"]

# %%
# Learn from other alphabets
# --------------------------
# Pixels are poor features, so ``AutoCDM`` finds that a small network of its own does better than
# a linear model. This fit takes about a minute on two cores; ``verbose=True`` shows its progress.

measure = cdm.AutoCDM().fit(X[train], y[train])
print(measure.summary_)

# %%
# Enrol one drawing of each new character
# ---------------------------------------
# The other drawings are the queries. ``among`` limits a search to some labels. We use it to make
# puzzles of twenty characters each, mostly from one alphabet.

characters, first = np.unique(y[test], return_index=True)
examples, queries, truth = X[test][first], np.delete(X[test], first, 0), np.delete(y[test], first)
gallery = cdm.Gallery(measure, examples, characters)

centre = X[train].mean(axis=0)
cosines = normalize(queries - centre) @ normalize(examples - centre).T
answers = {"cdm": np.zeros(len(truth), int), "centred cosine": np.zeros(len(truth), int)}
for start in range(0, len(characters), 20):
    puzzle = characters[start : start + 20]
    asked = np.isin(truth, puzzle)
    answers["cdm"][asked] = gallery.search(queries[asked], k=1, among=puzzle).index[:, 0]
    answers["centred cosine"][asked] = start + cosines[asked, start : start + 20].argmax(axis=1)

# %%
# Compare with the cosine of the pixels
# -------------------------------------
# Guessing would be wrong 95% of the time. The picture shows some queries, and under each the
# example that was chosen for it. Wrong choices are red.

shown, side = np.random.default_rng(0).choice(len(truth), 12), math.isqrt(X.shape[1])
grid = plt.subplots(3, len(shown), figsize=(9, 2.3), layout="constrained")[1]
for ax, row in zip(grid[0], shown, strict=True):
    ax.imshow(queries[row].reshape(side, side), cmap="Greys")
for axes, (name, chosen) in zip(grid[1:], answers.items(), strict=True):
    wrong = characters[chosen] != truth
    print(f"{name:<16} is wrong on {wrong.mean():.1%}")
    for ax, row in zip(axes, shown, strict=True):
        ax.imshow(examples[chosen[row]].reshape(side, side), cmap="Reds" if wrong[row] else "Greys")
for axes, name in zip(grid, ["query", *answers], strict=True):
    axes[0].set_ylabel(name, rotation=0, ha="right", va="center")
plt.setp(grid, xticks=[], yticks=[], frame_on=False)
plt.savefig("one_shot_characters.png", dpi=110)

# %%
# When not to use cdm
# -------------------
# For the best accuracy on images, do not give it pixels. Its network knows nothing of shifts or
# strokes, and a convolutional network makes far fewer errors. Take embeddings from such a
# network, and fit on those.
