"""
Verify speakers, and choose a threshold
=======================================

Someone claims to be a known speaker. You have a vector for their voice and one for the enrolled
voice, and must accept or refuse. Letting an impostor in costs more than asking again.

**Data.** 1.6 s pieces of speech from 258 readers of LibriSpeech, by Panayotov et al. (CC BY 4.0).
Each piece is 40 statistics of its cepstrum. :doc:`/data` says how to make them. Embeddings from
any speaker model will do as well. The file holds vectors ``X`` and their speakers ``y``::

    python examples/verify_speakers.py librispeech_mfcc.npz
"""

# sphinx_gallery_thumbnail_path = "results/verify_speakers.png"
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
data = np.load(sys.argv[1])
X, speakers = data["X"].astype("float32"), np.unique(data["y"], return_inverse=True)[1]

# %%
# Fit on some speakers, and test on others
# ----------------------------------------
# Always split by speaker. ``evaluate`` scores all pairs of test rows, and the
# :doc:`glossary </glossary>` explains its figures.

train, test = speakers % 2 == 0, speakers % 2 == 1
measure = cdm.AutoCDM().fit(X[train], speakers[train])
print(cdm.evaluate(measure, X[test], speakers[test]))

# %%
# Choose a threshold from your costs
# ----------------------------------
# A score is the logarithm of an evidence ratio. The best threshold therefore follows from how
# often a claim is true, and from what each mistake costs. It needs no test data. Suppose that half
# of the claims are true, and that accepting an impostor is 20 times as bad as refusing the owner.

pairs = np.column_stack(np.triu_indices(test.sum(), 1))
scores = measure.similarity(X[test], pairs=pairs)
same = speakers[test][pairs[:, 0]] == speakers[test][pairs[:, 1]]


def show(threshold):
    impostors, owners = np.mean(scores[~same] >= threshold), np.mean(scores[same] < threshold)
    print(
        f"At {threshold:.2f}: {impostors:.2%} of impostors accepted, {owners:.1%} of owners refused"
    )


show(cdm.metrics.bayes_threshold(prior=0.5, cost_false_alarm=20))

# %%
# Or choose it from a required rate
# ---------------------------------
# If a rule says "at most one impostor in a thousand", find that threshold on labelled trials.
# Use speakers that the measure was not fitted on, and expect the rate to vary a little on others.

show(cdm.metrics.threshold(same, scores, false_alarm=0.001))

# %%
# Enrol several recordings
# ------------------------
# More recordings of a speaker give more evidence. A ``Gallery`` pools the rows of each label, and
# its scores are log ratios too, so the threshold from your costs still applies.

rows, who = X[test], speakers[test]
enrolled = pd.Series(who).groupby(who).cumcount().to_numpy() < 3
gallery = cdm.Gallery(measure, rows[enrolled], who[enrolled])
is_owner = who[~enrolled, None] == gallery.labels
error = cdm.metrics.eer(is_owner.ravel(), gallery.similarity(rows[~enrolled]).ravel())
print(f"With three pieces enrolled, the equal error rate is {error:.1%}.")

# %%
# Compare with cosine
# -------------------
# Cosine gives every direction the same weight, although some vary mostly within one speaker. In
# this plot of the two error rates, lower and further left is better.

unit = normalize(X[test] - X[train].mean(axis=0))
cosines = (unit @ unit.T)[pairs[:, 0], pairs[:, 1]]

ax = plt.subplots(figsize=(5, 4.6), layout="constrained")[1]
for name, own in {"cdm": scores, "centred cosine": cosines}.items():
    cdm.plot.det(same, own, ax=ax, label=name)
    print(f"{name:<16} equal error rate {cdm.metrics.eer(same, own):.1%}")
plt.savefig("verify_speakers.png", dpi=110)

# %%
# Each reader here has one recording, so these rates are lower than a real system's would be.
#
# When not to use cdm
# -------------------
# - Your embeddings come from a strong speaker model, and you only need to rank. Cosine is then
#   nearly as accurate. You would still gain calibrated scores.
# - Your recordings differ from the training data in microphone or language, and you have no
#   labels from them. The thresholds will not hold; see :ref:`another domain <another-domain>`.
# - You need to detect replayed or synthetic speech. That is a different problem.
