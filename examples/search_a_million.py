"""
Search a million vectors
========================

You have a million embeddings, and want the ten most similar for each query. You may accept missing
a few of them in return for speed, but you do not want to tune an index.

**Data.** A million word vectors of 300 columns, from the large English, German and Russian models
of Explosion's `spaCy <https://spacy.io/models>`_. :doc:`/data` says how to get them. Any ``.npy``
files of one width will do::

    python examples/search_a_million.py en.npy de.npy ru.npy
"""

# sphinx_gallery_thumbnail_path = "results/search_a_million.png"
import sys
import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import normalize

import cdm

if len(sys.argv) < 2:
    sys.exit(__doc__)
rows = np.vstack([np.load(path, mmap_mode="r") for path in sys.argv[1:]], dtype="float32")
rows = rows[np.random.default_rng(0).permutation(np.flatnonzero(rows.any(axis=1)))[:1_000_500]]
rows = normalize(rows, copy=False)
queries, entries = rows[:500], rows[500:]

# %%
# Search exactly
# --------------
# These vectors have no labels, so we use plain cosine. With a measure from ``AutoCDM`` the calls
# are the same. The simple alternative is a matrix product in NumPy, and the answers agree.

gallery = cdm.Gallery(cdm.CosineCDM(centre=False, calibrate=False).fit(entries[:5000]), entries)


def timed(search, **options):
    start = time.perf_counter()
    found = search(queries, **options)
    return found, 1000 * (time.perf_counter() - start) / len(queries)


def with_numpy(queries):
    blocks = np.array_split(queries, 5)
    return np.vstack([np.argpartition(own @ entries.T, -10)[:, -10:].copy() for own in blocks])


def share_found(index):
    return (exact.index[:, :, None] == index[:, None]).any(axis=2).mean()


exact, exact_time = timed(gallery.search, k=10)
simple, simple_time = timed(with_numpy)
print(f"{len(gallery):,} entries")
print(f"NumPy  {simple_time:5.2f} ms a query")
print(f"cdm    {exact_time:5.2f} ms a query, with {share_found(simple):.1%} of the same answers")

# %%
# Ask for a recall
# ----------------
# ``partition`` groups similar entries, once. A search with ``recall=0.95`` then visits only enough
# groups to find at least 95% of the exact answer, on average. Each query works out when to stop.

gallery.partition()
gallery.search(queries[:1], recall=0.9)  # The first such search counts each group's entries.

times = {"NumPy": simple_time, "cdm, exact": exact_time}
for recall in (0.99, 0.95, 0.9):
    found, each = timed(gallery.search, k=10, recall=recall)
    times[f"cdm, recall={recall}"] = each
    print(f"asked for {recall}, found {share_found(found.index):.1%}, at {each:.2f} ms a query")

ax = plt.subplots(figsize=(6.4, 2.6), layout="constrained")[1]
ax.bar_label(ax.barh(list(times), list(times.values())), fmt=" %.2f")
ax.set(xlabel="milliseconds a query", xmargin=0.1)
ax.invert_yaxis()
plt.savefig("search_a_million.png", dpi=110)

# %%
# Save it, and search it from disk
# --------------------------------
# The file keeps the groups. With ``mmap=True`` it stays on disk, and may be larger than memory.

cdm.save(gallery, "vectors.cdm")
mapped = cdm.load("vectors.cdm", mmap=True)
print(np.array_equal(mapped.search(queries, k=10, recall=0.9).index, found.index))

# %%
# When not to use cdm
# -------------------
# - The entries lie in tight clusters and never change, and every microsecond counts. A graph index
#   is then quicker.
# - The vectors must be compressed to fit. We keep every vector whole, so that scores are exact.
# - You have a GPU. ``gallery.vectors()`` exports the entries for faiss or any other such index.
#
# The :doc:`benchmarks </benchmarks>` compare with faiss, ScaNN, SymphonyQG and others.
