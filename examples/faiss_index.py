"""Put a learnt distance into faiss, for an approximate index or a GPU.

With one set of rows an entry, a gallery ranks by inner products, so any index of inner products
can hold it.
"""

import faiss
import numpy as np

import cdm


def main() -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(4000, size=12_000)
    X = (1.5 * rng.normal(size=(4000, 24))[y] + rng.normal(size=(len(y), 24))).astype(np.float32)
    measure = cdm.GaussianCDM().fit(X[y < 1000], y[y < 1000])
    rows, labels = X[y >= 1000], y[y >= 1000]
    gallery, queries = cdm.Gallery(measure, rows[200:], labels[200:], pool="set"), rows[:200]
    exact = gallery.search(queries, k=5)

    vectors = gallery.vectors()
    indexes = {
        "flat": faiss.IndexFlatIP(vectors.shape[1]),
        "HNSW": faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT),
    }
    indexes["HNSW"].hnsw.efSearch = 128
    for name, index in indexes.items():
        index.add(vectors)
        _, found = index.search(gallery.query_vectors(queries), 5)
        print(f"{name}: {np.mean(gallery.labels[found] == exact.label):.1%} of the same neighbours")


if __name__ == "__main__":
    main()
