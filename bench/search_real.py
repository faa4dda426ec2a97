"""Every row against all the others, under the default model, against faiss on the same vectors."""

from pathlib import Path

import cdm

from gaussian_data import FlatIndexes, check_neighbours
from harness import main, race, report_speedup, unseen_sets

# Fewer rows take milliseconds, and measure only the cost of a call.
LEAST_ROWS = 10_000


def neighbours_of(name: str, data: dict) -> None:
    X = data["X"].astype("float32")
    gallery = cdm.Gallery(cdm.GaussianCDM().fit(X[data["train"]], data["y"][data["train"]]), X)
    # faiss cannot skip a row's own match, so it is asked for one more.
    peers = FlatIndexes(gallery).contenders(X, 11)
    seconds, found = race({"cdm": lambda: gallery.search(k=10).index, **peers}, rounds=2)
    for peer in peers:
        rows = enumerate(found[peer].tolist())
        found[peer] = found["cdm"].copy()
        found[peer][:] = [[j for j in row if j != i][:10] for i, row in rows]
    check_neighbours(gallery, X, found)
    report_speedup(f"{name}, {len(X):,} x {X.shape[1]}", seconds, *peers, least=1.8)


def all_rows(folder: Path) -> None:
    for name, data in unseen_sets(folder):
        if len(data["X"]) >= LEAST_ROWS:
            neighbours_of(name, data)


if __name__ == "__main__":
    main({"all_rows": all_rows}, __doc__, folder="a folder of .npz files: X, y, train, test")
