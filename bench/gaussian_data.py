"""Rows drawn from a Gaussian model, and faiss indexes that give the same scores."""

import importlib
import os

import numpy as np
from threadpoolctl import threadpool_info

import cdm

from harness import THREADS, agree

# faiss ships an old OpenBLAS that takes a new processor for a Pentium, and is then three times
# slower. Tell it what NumPy's has found.
for library in threadpool_info():
    if library["internal_api"] == "openblas":
        os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])
faiss = importlib.import_module("faiss")
faiss.omp_set_num_threads(THREADS)
# faiss takes a much slower path for small batches by default.
faiss.cvar.distance_compute_blas_threshold = 20


class World:
    """Correlated noise, and a spectrum that falls from 10 to 0.3."""

    def __init__(self, depth: int, seed: int = 0) -> None:
        self.rng, self.depth = np.random.default_rng(seed), depth
        self.psi = np.geomspace(10, 0.3, depth)
        rotation = np.linalg.qr(self.rng.normal(size=(depth, depth)))[0]
        self.mixing = rotation * self.rng.uniform(0.5, 2, depth)
        self.mean = self.rng.normal(size=depth)
        self.measure = cdm.GaussianCDM.from_params(
            self.mean, self.mixing.T * self.psi @ self.mixing, self.mixing.T @ self.mixing
        )

    def classes(self, count: int) -> np.ndarray:
        centres = self.rng.standard_normal((count, self.depth), np.float32)
        return centres * np.sqrt(self.psi).astype(np.float32)

    def rows(self, centres: np.ndarray) -> np.ndarray:
        """One float32 row of each class."""
        rows = centres + self.rng.standard_normal(centres.shape, np.float32)
        return rows @ self.mixing.astype(np.float32) + self.mean.astype(np.float32)

    def strangers(self, count: int) -> np.ndarray:
        return self.rows(self.classes(count))


class FlatIndexes:
    """A Gaussian similarity is an inner product in one more dimension, and a distance in as many.

    The query's own term changes no ranking and is left out. Queries reach faiss ready-made, so
    it is not charged for validating or projecting them.
    """

    def __init__(self, gallery: cdm.Gallery) -> None:
        self.gallery = gallery
        vectors = np.delete(gallery.vectors(), -2, axis=1)
        self.inner = faiss.IndexFlatIP(vectors.shape[1])
        self.inner.add(vectors)
        # An entry's bias is a constant minus half its squared length under these weights.
        psi = gallery.measure.psi_[: vectors.shape[1] - 1]
        self.weights = np.sqrt(psi / (1 + psi)).astype(np.float32)
        self.entries = vectors[:, :-1] * self.weights
        self.euclidean = faiss.IndexFlatL2(len(psi))
        self.euclidean.add(self.entries)

    def queries(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the inner-product index, and for the Euclidean one."""
        inner = np.delete(self.gallery.query_vectors(X), -2, axis=1)
        return inner, inner[:, :-1] / self.weights

    def contenders(self, X: np.ndarray, k: int) -> dict:
        inner, euclidean = self.queries(X)
        return {
            "IndexFlatIP": lambda: self.inner.search(inner, k)[1],
            "IndexFlatL2": lambda: self.euclidean.search(euclidean, k)[1],
        }


def check_neighbours(gallery: cdm.Gallery, X: np.ndarray, found: dict[str, np.ndarray]) -> None:
    """Every contender's neighbours score as cdm's do, rank by rank, to float32 precision."""
    scores = {}
    for name, index in found.items():
        pairs = np.column_stack([np.arange(len(X)).repeat(index.shape[1]), index.ravel()])
        scores[name] = gallery.similarity(X, pairs=pairs)
    for name, values in scores.items():
        agree(np.allclose(values, scores["cdm"], rtol=2e-5, atol=2e-3), f"neighbours of {name}")
