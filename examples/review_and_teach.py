"""
Review the doubtful pairs, and keep the ids
===========================================

Some tables do not show what you mean by "the same". Are a company's branches one entry or many?
A few dozen answers from a person settle that. This guide asks for them, and then adds the next
day's rows without changing anybody's id.

**Data.** 2,379 applicants for patents, which are 102 companies, from PATSTAT through DataMade's
dedupe-examples (MIT). :doc:`/data` says how to get them. The column ``entity`` holds the right
answers. Here it stands in for the person::

    python examples/review_and_teach.py patstat.csv.gz
"""

# sphinx_gallery_thumbnail_path = "results/review_and_teach.png"
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import pair_confusion_matrix

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
rows = pd.read_csv(sys.argv[1], dtype=str).drop(columns="test", errors="ignore")
rows = rows.sample(frac=1, random_state=0)
truth = rows.pop("entity").to_numpy()
table, tomorrow = rows[:-100], rows[-100:]


def pair_f1(labels):
    (_, wrong), (missed, right) = pair_confusion_matrix(truth[: len(labels)], labels)
    return 2 * right / (2 * right + wrong + missed)


# %%
# Ask
# ---
# ``doubts`` picks the pairs whose answers would teach most. ``to_frame`` puts the two rows of each
# side by side, after an empty column ``same``. Write the sheet to a CSV or an Excel file.

found = cdm.Clustering().fit(table)
found.doubts(5).to_frame(table).to_csv("sheet.csv", index=False)
print(pd.read_csv("sheet.csv").iloc[0].fillna("").to_string())

# %%
# Teach
# -----
# The person writes yes or no under ``same``, or leaves it blank if they cannot tell. Pass the sheet
# to ``fit`` with the same table, in the same order. Every answer holds in the result, and the
# measure learns from them how to judge the other pairs.
#
# Several short rounds teach more than one long one. Each time, pass all the sheets so far.


def answered(sheet):  # stands in for the person
    return sheet.assign(same=np.where(truth[sheet["left"]] == truth[sheet["right"]], "yes", "no"))


sheets, scores = [], [pair_f1(found.labels_)]
for _ in range(10):
    sheets.append(answered(pd.read_csv("sheet.csv")))
    found.fit(table, verdicts=pd.concat(sheets))
    found.doubts(5).to_frame(table).to_csv("sheet.csv", index=False)
    scores.append(pair_f1(found.labels_))
print(f"F1 with no answers {scores[0]:.1%}, and with fifty {scores[-1]:.1%}")

ax = plt.subplots(figsize=(6.4, 3), layout="constrained")[1]
ax.plot(5 * np.arange(len(scores)), scores, "o-")
ax.set(xlabel="answers", ylabel="F1 of the pairs", ylim=(0, 1.02))
plt.savefig("review_and_teach.png", dpi=110)

# %%
# Keep the ids
# ------------
# ``fit`` numbers the groups afresh. Once the ids are in use, add rows with ``partial_fit``, which
# never changes an earlier one. The saved file holds the rows, so protect it as you do the table.

ids = found.labels_
cdm.save(found, "groups.cdm")

found = cdm.load("groups.cdm").partial_fit(tomorrow)
assert np.array_equal(found.labels_[: len(ids)], ids)
new_ids = found.labels_[len(ids) :]
print(f"{np.isin(new_ids, ids).sum()} of {len(tomorrow)} new rows joined an earlier group")
print(f"F1 of all the rows: {pair_f1(found.labels_):.1%}")

# %%
# Good to know
# ------------
# - ``predict(rows)`` looks up ids without adding the rows. It gives -1 for a row that is new.
# - After ``partial_fit``, positions count all the rows so far. So make the next sheet with
#   ``to_frame(pd.concat([table, tomorrow]))``.
# - ``probabilities_`` says how sure each row's group is. Sort by it to check rows one at a time.
# - :doc:`/linking` says how to correct groups whose ids are already in use.
