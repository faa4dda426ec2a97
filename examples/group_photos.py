"""
Group a photo library by face
=============================

A face network has turned each face in your photos into a row of numbers. You want an album for
each person. You have no names, you do not know how many people there are, and most of them are
passers-by who occur once. Voices and sentences are grouped in the same way.

**Data.** 5,600 faces of 2,639 people from Labeled Faces in the Wild (Huang et al. 2007), embedded
by dlib. :doc:`/data` says how to get them. The array ``y`` holds the right answers, and is used
only to check the result and to stand in for the owner of the photos::

    python examples/group_photos.py lfw_dlib.npz
"""

# sphinx_gallery_thumbnail_path = "results/group_photos.png"
import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import adjusted_rand_score

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
data = np.load(sys.argv[1])
order = np.random.default_rng(0).permutation(len(data["y"]))
X, people = data["X"][order].astype("float32"), data["y"][order]
faces, new_faces = X[:-100], X[-100:]

# %%
# Make the albums
# ---------------
# Pass the rows as the network gave them. Each gets the number of its album, and a face that matches
# no other has an album to itself.

albums = cdm.Clustering().fit(faces)
sizes = np.bincount(albums.labels_)
print(f"{np.sum(sizes > 1):,} albums of up to {sizes.max()} faces; {np.sum(sizes == 1):,} alone")

# %%
# Show the sure faces first
# -------------------------
# ``probabilities_`` says how sure each face's album is. The picture sorts the faces that are in an
# album by it. A face counts as right if it shows the person whom most of its album shows.

shown = np.flatnonzero(sizes[albums.labels_] > 1)
shown = shown[np.argsort(albums.probabilities_[shown])]
owners = np.array(
    [np.bincount(people[:-100][albums.labels_ == own]).argmax() for own in range(len(sizes))]
)
right = people[shown] == owners[albums.labels_[shown]]

ax = plt.subplots(figsize=(6.4, 3), layout="constrained")[1]
ax.bar(np.arange(1, 11), [tenth.mean() for tenth in np.array_split(right, 10)])
ax.set(xlabel="tenths of the faces, the least sure first", ylabel="share in the right album")
plt.savefig("group_photos.png", dpi=110)

# %%
# Use what the owner knows
# ------------------------
# When the owner names some faces, pass the names as ``known``, with ``None`` for the others. The
# named faces teach the measure, and ``known_labels_`` gives the name of each album. Here the owner
# names three faces each of the twenty people who occur most.


def agreement(found):  # 100% is perfect, and 0% is chance
    return adjusted_rand_score(people[: len(found.labels_)], found.labels_)


names = np.full(len(faces), None)
for person in np.argsort(-np.bincount(people))[:20]:
    names[np.flatnonzero(people[:-100] == person)[:3]] = f"person {person}"

named = cdm.Clustering().fit(faces, known=names)
largest = np.bincount(named.labels_).argmax()
print(f"The largest album is of {named.known_labels_[largest]}.")
print(
    f"Adjusted Rand index with no names {agreement(albums):.1%}, with some {agreement(named):.1%}"
)

# %%
# Add tomorrow's photos
# ---------------------
# ``partial_fit`` puts new faces into the albums, or opens new ones. No earlier face moves.

named.partial_fit(new_faces)
print(f"With {len(new_faces)} more faces: {agreement(named):.1%}")

# %%
# Good to know
# ------------
# - Two faces in one photo are two people. Say so with ``fit(faces, apart=photo)``, where ``photo``
#   names the photo of each face.
# - To ask "is this the same person?", see :doc:`review_and_teach`.
# - If you have named faces of other people from the same network, learn from them first:
#   ``cdm.Clustering(cdm.AutoCDM().fit(other_faces, their_names))``. That is the most accurate way.
# - :doc:`/clustering` says how the albums are chosen, and where that fails.
