"""The approximate indexes that search at a recall is measured against, each at many settings.

Building them takes minutes, so each is kept in a folder, with the processor time that it took.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import lorann
import numpy as np
import rabitqlib
import scann

from harness import THREADS

K = 10
SYMPHONY = "SymphonyQG"
# Each is about 1.5 times the last.
_STEPS = (2, 3, 4, 6, 8, 12, 16, 24, 36, 54, 80, 120, 180, 270, 400, 600, 900, 1400, 2048)

Search = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Peer:
    name: str
    build: Callable[[np.ndarray], Any]
    save: Callable[[Any, str], None]
    load: Callable[[str], Any]
    ladders: Callable[[Any], list[Iterator[Search]]]
    """For each choice of its other settings, its searches by rising effort."""

    def index(self, Y: np.ndarray, folder: Path) -> tuple[Any, float]:
        """The index of these rows, and the processor seconds in which it was built."""
        path = folder / f"{self.name} {len(Y)}x{Y.shape[1]}.index"
        if not (seconds := path.with_suffix(".seconds")).exists():
            folder.mkdir(exist_ok=True)
            start = time.process_time()
            index = self.build(Y)
            taken = time.process_time() - start
            self.save(index, str(path))
            seconds.write_text(str(taken))
        return self.load(str(path)), float(seconds.read_text())


def _lists(Y: np.ndarray, a_root: float) -> int:
    return 64 * round(a_root * len(Y) ** 0.5 / 64)


def _threads(X: np.ndarray) -> int:
    return min(len(X), THREADS)


def _filled(index: Any, Y: np.ndarray) -> Any:
    index.train(Y)
    index.add(Y)
    return index


def _rabitq_ladders(index: Any) -> list[Iterator[Search]]:
    def search(effort: int, X: np.ndarray) -> np.ndarray:
        return index.search(X, K, effort, num_threads=_threads(X))[0]

    least = K if isinstance(index, rabitqlib.SymqgIndex) else 0
    return [(partial(search, effort) for effort in _STEPS if effort >= least)]


def _fast_scan(Y: np.ndarray) -> Any:
    description = f"IVF{_lists(Y, 1.75)},PQ{Y.shape[1] // 2}x4fs,RFlat"
    return _filled(faiss.index_factory(Y.shape[1], description, faiss.METRIC_INNER_PRODUCT), Y)


def _fast_scan_ladders(index: Any) -> list[Iterator[Search]]:
    def search(probes: int, factor: int) -> Search:
        lists = faiss.SearchParametersIVF(nprobe=probes)
        options = faiss.IndexRefineSearchParameters(k_factor=factor, base_index_params=lists)
        return lambda X, keep=lists: index.search(X, K, params=options)[1]

    return [map(partial(search, factor=factor), _STEPS) for factor in (10, 20)]


def _lorann(Y: np.ndarray) -> Any:
    index = lorann.LorannIndex(Y, _lists(Y, 1.75), None, rank=64)
    index.build(n_threads=THREADS)
    return index


def _lorann_ladders(index: Any) -> list[Iterator[Search]]:
    def search(lists: int, rescored: int) -> Search:
        lists = min(lists, index.n_clusters)
        return lambda X: index.search(X, K, lists, rescored, n_threads=_threads(X)).reshape(-1, K)

    return [map(partial(search, rescored=rescored), _STEPS) for rescored in (300, 1500)]


def _scann(Y: np.ndarray) -> Any:
    builder = scann.scann_ops_pybind.builder(Y, K, "dot_product").tree(_lists(Y, 1.75), 64, 100_000)
    return builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(100).build()


def _save_scann(index: Any, path: str) -> None:
    Path(path).mkdir(exist_ok=True)
    index.serialize(path)


def _scann_ladders(index: Any) -> list[Iterator[Search]]:
    index.set_num_threads(THREADS)

    def search(leaves: int, X: np.ndarray) -> np.ndarray:
        if len(X) == 1:
            return index.search(X[0], leaves_to_search=leaves)[0][None]
        return index.search_batched_parallel(X, leaves_to_search=leaves)[0]

    return [(partial(search, leaves) for leaves in _STEPS)]


def _saved_by_itself(index: Any, path: str) -> None:
    index.save(path)


PEERS = [
    Peer(
        SYMPHONY,
        lambda Y: _filled(rabitqlib.SymqgIndex(Y.shape[1], seed=0), Y),
        _saved_by_itself,
        rabitqlib.SymqgIndex.load,
        _rabitq_ladders,
    ),
    Peer(
        "RaBitQ IVF",
        lambda Y: _filled(rabitqlib.IvfIndex(Y.shape[1], _lists(Y, 2.6), nbits=32, seed=0), Y),
        _saved_by_itself,
        rabitqlib.IvfIndex.load,
        _rabitq_ladders,
    ),
    Peer(
        "faiss IVF fast scan", _fast_scan, faiss.write_index, faiss.read_index, _fast_scan_ladders
    ),
    Peer("ScaNN", _scann, _save_scann, scann.scann_ops_pybind.load_searcher, _scann_ladders),
    Peer("LoRANN", _lorann, _saved_by_itself, lorann.LorannIndex.load, _lorann_ladders),
]
