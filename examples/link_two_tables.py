"""
Link two tables
===============

Two shops sell many of the same products, and each describes them in its own words. You want to know
which row of one is which row of the other. You have no labels, and the columns have other names.

**Data.** 2,173 products of the shops Abt and Buy, collected by Köpcke, Thor and Rahm.
:doc:`/data` says how to get them. The column ``entity`` holds the right answers, and is used only
to check the result::

    python examples/link_two_tables.py abt_buy.csv
"""

# sphinx_gallery_thumbnail_path = "results/link_two_tables.png"
import sys

import matplotlib.pyplot as plt
import pandas as pd

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
both = pd.read_csv(sys.argv[1], dtype=str).drop(columns="test", errors="ignore")
left, right = (rows.drop(columns="shop") for _, rows in both.groupby("shop"))
left_truth, right_truth = left.pop("entity").to_numpy(), right.pop("entity").to_numpy()
right = right.rename(columns={"title": "product", "price": "cost"})

# %%
# Link them
# ---------
# With your own data, start here: ``left`` and ``right`` are any two frames. ``link`` pairs their
# columns by name, and then by what they hold. In the result, ``left`` and ``right`` are positions
# from 0, as ``iloc`` takes them, and not values of a frame's index.

links = cdm.link(left, right)
print(f"{len(links):,} links between {len(left):,} and {len(right):,} rows")
print(links.to_frame().head(3).round(3).to_string(index=False))

# %%
# Read the pairs
# --------------
# Given the two tables, ``to_frame`` shows the rows side by side. Here are the least sure links.

pairs = links.to_frame(left, right).nsmallest(3, "probability")
for _, pair in pairs.iterrows():
    print(pair.drop(["left", "right", "similarity", "same"]).dropna().to_string(), end="\n\n")

# %%
# Check how the columns were paired
# ---------------------------------
# The summary ends with the pairs of columns. If a pairing is wrong or missing,
# give it yourself, as in ``columns={"product": "title"}``, from the right name to the left one.

print(links.measure.summary_)

# %%
# Say how many partners a row may have
# ------------------------------------
# By default a row gets several partners where the evidence shows them, so a customer keeps all of
# their orders. If neither table has duplicates, say ``relation="1:1"``. If each right row belongs
# to at most one left row, say ``"1:m"``. F1 is the harmonic mean of the precision and the recall.


def f1(found):
    n_right = (left_truth[found.left] == right_truth[found.right]).sum()
    return 2 * n_right / (len(found) + (left_truth[:, None] == right_truth).sum())


print(f"by default:  F1 {f1(links):.1%}")
print(f"one to one:  F1 {f1(cdm.link(left, right, relation='1:1')):.1%}")

# %%
# See how clear the result is
# ---------------------------
# Many pairs near the cut mean that answers would help. ``links.doubts(10)`` picks the pairs to ask
# about, and ``cdm.link(left, right, verdicts=sheet)`` takes the answers, as in the
# :doc:`next guide <review_and_teach>`.

cdm.plot.links(links)
plt.savefig("link_two_tables.png", dpi=110)

# %%
# Join the tables
# ---------------
# The positions bring together whatever you need of both sides.

joined = pd.concat(
    [rows.iloc[own].reset_index() for rows, own in [(left, links.left), (right, links.right)]],
    axis=1,
    keys=["left", "right"],
)
unmatched = right.reset_index().drop(index=links.right)
print(f"{len(joined):,} joined rows; {len(unmatched)} right rows have no partner")

# %%
# When not to use cdm
# -------------------
# - Both tables have the same exact key. Use ``merge``.
# - The two sides share no spelling, as with translations. Link their sentence embeddings instead.
# - You also want the duplicates within each table. Stack the tables, and use ``Clustering``.
