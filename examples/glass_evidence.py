"""
A likelihood ratio for glass evidence
=====================================

A fragment of glass is found on a suspect's coat. Did it come from the broken window? A court needs
the likelihood ratio: how much more probable the measurements are if it did than if it did not.

**Data.** The concentrations of ten elements in float glass, measured several times for each
source, from the `Netherlands Forensic Institute
<https://github.com/NetherlandsForensicInstitute/elemental_composition_glass>`_ (Apache-2.0).
:doc:`/data` says how to get them. The file holds measurements ``X``, their sources ``y``, and
the row masks ``train`` and ``test``::

    python examples/glass_evidence.py glass.npz
"""

# sphinx_gallery_thumbnail_path = "results/glass_evidence.png"
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
data = np.load(sys.argv[1])
X, y, train, test = data["X"], data["y"], data["train"], data["test"]

# %%
# Learn from the reference collection
# -----------------------------------
# The fit learns how much one source varies, and how common each composition is. A match on a
# rare composition will count for more.

measure = cdm.AutoCDM().fit(X[train], y[train])
print(measure.summary_)

# %%
# Compare sets of measurements
# ----------------------------
# For each test source, two measurements stand for the fragment and the others for the window. With
# ``pool="set"`` a gallery takes the rows of one label as replicates. Two galleries can be scored
# against each other, and the scores are natural logarithms of the likelihood ratio.

first_two = pd.Series(y).groupby(y).cumcount().to_numpy() < 2
fragments = cdm.Gallery(measure, X[test & first_two], y[test & first_two], pool="set")
windows = cdm.Gallery(measure, X[test & ~first_two], y[test & ~first_two], pool="set")

scores = windows.similarity(fragments).ravel()
same = (fragments.labels[:, None] == windows.labels).ravel()
print(f"A typical true match has a likelihood ratio of {np.exp(np.median(scores[same])):,.0f}.")

# %%
# Validate, and bound what you report
# -----------------------------------
# Cllr measures the ratios as probabilities: 0 is perfect, and 1 is no better than saying nothing.
# A validation set of this size cannot support a ratio of a million. ``elub`` gives the lowest and
# the highest ratio that it does support, so clip a case's ratio to those.

lowest, highest = cdm.metrics.elub(same, scores)
print(
    f"Cllr {cdm.metrics.cllr(same, scores):.3f}, at best {cdm.metrics.min_cllr(same, scores):.3f}"
)
print(f"Report ratios from 1/{np.exp(-lowest):,.0f} to {np.exp(highest):,.0f}.")

axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")[1]
cdm.plot.tippett(same, scores.clip(lowest, highest), ax=axes[0])
cdm.plot.cross_entropy(same, scores.clip(lowest, highest), ax=axes[1])
plt.savefig("glass_evidence.png", dpi=110)

# %%
# The left plot shows how many comparisons of each kind reach each ratio. The right one shows that
# the ratios are more useful than no evidence, whatever the court believed beforehand.
#
# Compare with a match criterion
# ------------------------------
# The traditional method declares a match if every element agrees within four standard deviations.
# It gives a yes or a no, and cannot say how much a match is worth.

rows = pd.DataFrame(X)
spread = np.sqrt(rows[train].groupby(y[train]).var().mean()).to_numpy()
found, known = (
    rows[test & part].groupby(y[test & part]).mean() for part in (first_two, ~first_two)
)
gaps = found.loc[fragments.labels].to_numpy()[:, None] - known.loc[windows.labels].to_numpy()
within_four = (np.abs(gaps) < 4 * spread).all(axis=2).ravel()

for name, matched in {"cdm, ratio over 1": scores > 0, "four deviations": within_four}.items():
    missed, false = np.mean(~matched[same]), np.mean(matched[~same])
    print(f"{name:<18} misses {missed:.2%} of true pairs, and matches {false:.2%} of the others")

# %%
# When not to use cdm
# -------------------
# - Your reference collection is not from the population that matters to the case, or was measured
#   on another instrument. The ratios then answer a different question.
# - You have under about twenty sources. They support only weak ratios.
# - You already have a validated scoring system. Keep it, and use ``cdm.Calibrator`` on its scores.
