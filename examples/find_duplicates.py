"""
Find the duplicates in a table
==============================

You have merged several lists, and the same people, shops or products appear more than once under
different spellings. You have no labels. This guide groups the rows, and shows why two matched.

**Data.** 3,337 early-childhood sites in Chicago, merged from ten lists, from DataMade's
`dedupe-examples <https://github.com/dedupeio/dedupe-examples>`_ (MIT). :doc:`/data` says how to
get them. Any CSV file will do. Its column ``entity`` holds the right answers, and is used only to
check the result::

    python examples/find_duplicates.py chicago_sites.csv
"""

# sphinx_gallery_thumbnail_path = "results/find_duplicates.png"
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pair_confusion_matrix

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
table = pd.read_csv(sys.argv[1], dtype=str).drop(columns="test", errors="ignore")
truth = table.pop("entity") if "entity" in table else None

# %%
# Group the rows
# --------------
# Pass the frame as it is. ``Clustering`` fits a *measure*, which decides how to compare each column
# and learns what each is worth. It then gives each row a group number.

found = cdm.Clustering().fit(table)
groups, measure = found.labels_, found.measure_

print(measure.summary_)
print(f"\n{len(table):,} rows make {groups.max() + 1:,} groups. One of them:")
members = np.flatnonzero(groups == np.argmax(np.bincount(groups) >= 3))
print(table.iloc[members[:4]].to_string(max_colwidth=32))

# %%
# See why two rows match
# ----------------------
# The score of a pair is a sum with one term for each column, and one for the two records as wholes.
# A positive term speaks for a match, and a missing value gives 0. :doc:`/records` explains them,
# and ``cdm.plot.evidence(measure, *pair)`` draws them.

pair = table.iloc[members[:1]], table.iloc[members[-1:]]
for column, evidence in measure.contributions(*pair).items():
    print(f"{column:<14}{evidence.item():6.1f}")

# %%
# Check a new record
# ------------------
# Enrol the table in a ``Gallery`` to ask whether a new record is already in it. ``prior_new`` is
# the share of incoming records that you expect to be new.

register = cdm.Gallery(measure, table.drop(index=members[0]), np.delete(groups, members[0]))
answer = register.identify(pair[0], prior_new=0.5)
print(f"The likeliest group is {answer.nearest[0]}; the row came from group {groups[members[0]]}.")
print(f"The chance that it is new is {answer.p_new[0]:.1%}.")

# %%
# Compare with TF-IDF and a threshold
# -----------------------------------
# The usual alternative links rows whose TF-IDF cosine is above a threshold. It does well
# only near the right threshold, and you need labels to find that. F1 below is the harmonic
# mean of the precision and the recall of the pairs that are grouped together.


def pair_f1(labels):
    (_, wrong), (missed, right) = pair_confusion_matrix(truth, labels)
    return 2 * right / (2 * right + wrong + missed)


if truth is not None:
    texts = table.fillna("").agg(" ".join, axis=1)
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit_transform(texts)
    cosines, thresholds = tfidf @ tfidf.T, np.arange(0.4, 0.96, 0.025)
    simple = [pair_f1(connected_components(cosines > own)[1]) for own in thresholds]
    print(f"cdm, with no labels:           F1 {pair_f1(groups):.1%}")
    print(f"TF-IDF at its best threshold:  F1 {max(simple):.1%}")

    ax = plt.subplots(figsize=(6.4, 3.4), layout="constrained")[1]
    ax.axhline(pair_f1(groups), label="cdm, no threshold to choose")
    ax.plot(thresholds, simple, "o-", color="C1", ms=4, label="TF-IDF")
    ax.set(xlabel="threshold on the cosine", ylabel="F1 of the pairs", ylim=(0, 1))
    ax.legend(loc="lower center")
    plt.savefig("find_duplicates.png", dpi=110)

# %%
# If you know more
# ----------------
# - If you can answer a few dozen questions, :doc:`review the doubtful pairs <review_and_teach>`.
# - With labels for some rows, call ``fit(table, known=labels)``, and give ``None`` for the others.
# - If a column is read wrongly, or must agree, say so:
#   ``cdm.Clustering(cdm.RecordCDM({"ssn": "key"}))``.
# - If the rows come from lists that each have no duplicates, pass ``fit(table, apart=source)``,
#   where ``source`` says which list each row came from.
# - To match one table against another, :doc:`link them <link_two_tables>`.
#
# When not to use cdm
# -------------------
# - An exact key, such as an e-mail address, already settles the question. Use ``groupby``.
# - You have millions of records, and have tuned Splink's rules for them. It is then faster.
# - Different entities differ in one word, as editions of a product do, and you have no labels.
# - Matches share no spelling, as with translations. Add a column of sentence embeddings first.
