"""
Who spoke when
==============

You have the recording of a meeting, cut into short overlapping windows with one x-vector each. You
want the number of speakers and their turns, as an RTTM file.

**Data.** The meeting ES2005a of the AMI corpus, with the x-vectors and the PLDA model of
`VBx <https://github.com/BUTSpeechFIT/VBx>`_ (Apache-2.0), by Landini et al. :doc:`/data` says
which files to take. One folder holds ``plda`` and ``transform.npz``. The other holds
``xvectors.ark``, ``segments`` and, if you have it, ``reference.rttm``::

    python examples/who_spoke_when.py resnet101 ES2005a
"""

# sphinx_gallery_thumbnail_path = "results/who_spoke_when.png"
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm import kaldi

if len(sys.argv) != 3:
    sys.exit(__doc__)
model, meeting = map(Path, sys.argv[1:])

# %%
# Load the model and the meeting
# ------------------------------
# The model was trained elsewhere, so there is nothing to fit. ``Preprocessed`` joins its two
# steps into one measure that takes raw x-vectors. For pyannote's files, use
# ``convention="pyannote"`` and ``kaldi.read_pyannote``.

transform = kaldi.read_xvec_transform(model / "transform.npz", convention="vbx")
measure = cdm.Preprocessed(transform, kaldi.read_plda(model / "plda"))
keys, X = kaldi.read_vectors(meeting / "xvectors.ark")
segments = kaldi.read_segments(meeting / "segments", keys)

# %%
# Find the speakers
# -----------------
# ``ordered=True`` says that the rows are in time order, so that neighbours tend to share a
# speaker. If you know how many spoke, pass ``n_clusters`` too.
#
# A model from another tool has no calibration, and ``Clustering`` warns that the count may then be
# wrong. ``measure.recalibrate`` on labelled speakers of your own would cure that. We have none.

warnings.filterwarnings("ignore", ".*not calibrated")
found = cdm.Clustering(measure, ordered=True).fit(X)
kaldi.write_rttm("found.rttm", segments, found.labels_)

print(f"{found.n_clusters_} speakers. The file begins:")
print(*Path("found.rttm").read_text().splitlines()[:3], sep="\n")

# %%
# Compare with cosine clustering
# ------------------------------
# The usual alternative is average linkage on the cosine. We even tell it the true number of
# speakers. The adjusted Rand index is 1 for a perfect grouping and 0 for a random one; it is taken
# here over the windows in whose middle exactly one person speaks.

if (meeting / "reference.rttm").exists():
    turns = pd.read_csv(meeting / "reference.rttm", sep=r"\s+", header=None)
    starts, lengths, speakers = turns[3].to_numpy(), turns[4].to_numpy(), turns[7].factorize()[0]
    middles = (segments.starts + segments.ends) / 2
    speaking = (starts <= middles[:, None]) & (middles[:, None] < starts + lengths)
    alone = speaking.sum(axis=1) == 1
    truth = speakers[speaking.argmax(axis=1)][alone]

    linkage = AgglomerativeClustering(speakers.max() + 1, metric="cosine", linkage="average")
    answers = {"cdm": found.labels_, "cosine": linkage.fit_predict(transform.transform(X))}
    axes = plt.subplots(3, figsize=(8, 4), sharex=True, layout="constrained")[1]
    axes[0].scatter(middles[alone], truth, c=truth, marker="|", cmap="tab10", vmax=10)
    axes[0].set(ylabel="reference", yticks=[], ymargin=0.2)
    for ax, (name, labels) in zip(axes[1:], answers.items(), strict=True):
        print(f"{name:<8} adjusted Rand index {adjusted_rand_score(truth, labels[alone]):.1%}")
        ax.scatter(middles[alone], labels[alone], c=truth, marker="|", cmap="tab10", vmax=10)
        ax.set(ylabel=name, yticks=[], ymargin=0.2)
    axes[0].set_title("One line for each speaker found; the colour is the true speaker")
    axes[2].set_xlabel("seconds")
    plt.savefig("who_spoke_when.png", dpi=110)

# %%
# Here cosine does nearly as well, but only because it was given the count. The
# :doc:`benchmarks </benchmarks>` give the diarisation error rate, from pyannote.metrics.
#
# When not to use cdm
# -------------------
# - You start from audio. cdm neither finds speech nor extracts x-vectors; pyannote does both.
# - Overlapping speech matters to you. Each window gets one speaker.
