"""
Route intents, and reject the rest
==================================

An assistant must send each sentence to the right team, and say "I can't help with that" when none
fits. Routes come and go, so you want to add one from a few examples, without training again.

**Data.** CLINC150, by Larson et al. (CC BY 3.0): sentences of 150 intents, and sentences of none,
written by crowd workers. :doc:`/data` says how to get and embed them. The file holds embeddings
``X``, their intents ``y``, and ``X_out_of_scope``::

    python examples/route_intents.py clinc150.npz
"""

# sphinx_gallery_thumbnail_path = "results/route_intents.png"
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

import cdm

if len(sys.argv) != 2:
    sys.exit(__doc__)
data = np.load(sys.argv[1])
X, strangers = data["X"].astype("float32"), data["X_out_of_scope"].astype("float32")
intents = np.unique(data["y"], return_inverse=True)[1]

# %%
# Learn what "the same intent" means
# ----------------------------------
# Fit once, on any intents that you have labels for. They need not be the ones that you will
# route. Here we fit on half of the intents, and route the other half.

train = intents % 2 == 0
measure = cdm.AutoCDM().fit(X[train], intents[train])
print(measure.summary_)

# %%
# Enrol the routes
# ----------------
# A real route is broad: "billing" covers refunds, invoices and failed payments. So each route here
# covers five intents, with five examples of each. The gallery finds those intents within the
# route. It also counts an example only once if you paste it twice.

routes = intents // 10
is_example = pd.Series(intents).groupby(intents).cumcount().to_numpy() < 5
examples, queries = ~train & is_example, ~train & ~is_example
gallery = cdm.Gallery(measure, X[examples], routes[examples])

# %%
# Route, or reject
# ----------------
# ``identify`` gives the likeliest route, or None if it is likelier that no route fits. Tell it what
# share of your traffic you expect to be out of scope.

known = gallery.identify(X[queries], prior_new=0.2)
unknown = gallery.identify(strangers, prior_new=0.2)
routed, turned_away = known.index >= 0, unknown.index < 0
right = known.nearest == routes[queries]

print(f"in scope, routed rightly  {np.mean(right & routed):6.1%}")
print(f"in scope, routed wrongly  {np.mean(~right & routed):6.1%}")
print(f"out of scope, rejected    {np.mean(turned_away):6.1%}")

# %%
# Compare with the nearest example
# --------------------------------
# The usual alternative takes the example with the highest cosine, and rejects below a threshold.
# Each curve shows every possible threshold. The dot is the decision above, which needed none.

cosines = normalize(X[queries]) @ normalize(X[examples]).T
of_strangers = (normalize(strangers) @ normalize(X[examples]).T).max(axis=1)
nearest_is_right = routes[examples][cosines.argmax(axis=1)] == routes[queries]


def routed_rightly(is_right, confidence, of_strangers, rejected):
    return [np.mean(is_right & (confidence > cut)) for cut in np.quantile(of_strangers, rejected)]


systems = {
    "cdm": (right, -known.p_new, -unknown.p_new),
    "nearest example": (nearest_is_right, cosines.max(axis=1), of_strangers),
}
ax, rejected = plt.subplots(figsize=(6.4, 3.6), layout="constrained")[1], np.linspace(0.5, 0.995)
for name, system in systems.items():
    ax.plot(rejected, routed_rightly(*system, rejected), label=name)
    print(f"{name:<16} routes {routed_rightly(*system, [0.9])[0]:.1%} when it rejects 9 in 10")
ax.plot(np.mean(turned_away), np.mean(right & routed), "o", color="C0")
ax.set(xlabel="out of scope and rejected", ylabel="in scope and routed rightly")
ax.legend()
plt.savefig("route_intents.png", dpi=110)

# %%
# When not to use cdm
# -------------------
# - Your routes never change and you have hundreds of examples of each. Train a classifier.
# - You cannot embed the sentences. Raw strings are compared by spelling, which routes tolerably
#   but rejects almost nothing.
# - You have labels for only two or three intents. ``AutoCDM`` then uses plain cosine, so you gain
#   a probability and no accuracy.
