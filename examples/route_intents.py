"""Route sentences to intents from five examples each, and reject those that fit none.

Usage: python route_intents.py [FILE]

FILE is an .npz of sentence embeddings: ``X``, ``y``, the row masks ``train`` and ``test``, which
share no intent, and ``X_out_of_scope``. Without one, the embeddings are simulated.
"""

import sys

import numpy as np

import cdm

EXAMPLES = 5


def simulated() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    spread = np.geomspace(2.5, 0.3, 48)
    y = np.arange(120).repeat(30)
    X = (spread * rng.normal(size=(120, 48)))[y] + rng.normal(size=(len(y), 48))
    strangers = spread * rng.normal(size=(500, 48)) + rng.normal(size=(500, 48))
    return {"X": X, "y": y, "train": y < 80, "test": y >= 80, "X_out_of_scope": strangers}


def main(path: str | None = None) -> None:
    data = np.load(path) if path else simulated()
    X, y, test, strangers = data["X"], data["y"], data["test"], data["X_out_of_scope"]
    measure = cdm.GaussianCDM().fit(X[data["train"]], y[data["train"]])

    # New intents are enrolled, not trained on.
    rng, enrolled = np.random.default_rng(0), np.zeros(len(y), bool)
    for intent in np.unique(y[test]):
        enrolled[rng.choice(np.flatnonzero(test & (y == intent)), EXAMPLES, replace=False)] = True
    gallery = cdm.Gallery(measure, X[enrolled], y[enrolled])

    queries, intents = X[test & ~enrolled], y[test & ~enrolled]
    share = len(strangers) / (len(strangers) + len(queries))  # what you expect of your traffic
    known = gallery.identify(queries, prior_new=share)
    unknown = gallery.identify(strangers, prior_new=share)

    # Reject whenever "none of these" is likelier than the best intent: no threshold to tune.
    rejected = known.p_new > known.probability
    print(f"{len(gallery)} intents, {EXAMPLES} examples each; {share:.0%} of queries fit none")
    print(f"  in scope, routed correctly  {np.mean((known.label == intents) & ~rejected):6.1%}")
    print(f"  in scope, routed wrongly    {np.mean((known.label != intents) & ~rejected):6.1%}")
    print(f"  in scope, rejected          {np.mean(rejected):6.1%}")
    print(f"  out of scope, rejected      {np.mean(unknown.p_new > unknown.probability):6.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
