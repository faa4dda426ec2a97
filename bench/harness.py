"""What the benchmarks share: fair timing, memory measurement, and one way to print a result."""

import argparse
import ctypes
import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import cdm
from cdm._engine.bilinear import BilinearScores

THREADS = 2
# OpenBLAS threads spin for about 90 ms after a product, against whoever runs next.
_PAUSE = 0.15


def main(jobs: Mapping[str, Callable[..., None]], description: str, folder: str = "") -> None:
    """Run the jobs named on the command line, or all. ``folder`` describes a data argument."""
    parser = argparse.ArgumentParser(description=description)
    if folder:
        parser.add_argument("folder", type=Path, help=folder)
    parser.add_argument("--only", nargs="+", choices=list(jobs), default=list(jobs))
    arguments = parser.parse_args()
    with threadpool_limits(THREADS):
        cdm.show_config()
        for name in arguments.only:
            print(f"\n{name}")
            jobs[name](*([arguments.folder] if folder else []))


def race(
    contenders: Mapping[str, Callable[[], Any]], rounds: int = 5
) -> tuple[dict[str, float], dict[str, Any]]:
    """The best seconds and the output of each."""
    seconds, outputs = laps(contenders, rounds)
    return {name: min(times) for name, times in seconds.items()}, outputs


def laps(
    contenders: Mapping[str, Callable[[], Any]], rounds: int
) -> tuple[dict[str, list[float]], dict[str, Any]]:
    """Every time and the output of each. They take turns, so that drift hits all alike."""
    seconds, outputs = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, run in contenders.items():
            outputs.pop(name, None)
            time.sleep(_PAUSE)
            start = time.perf_counter()
            outputs[name] = run()
            seconds[name].append(time.perf_counter() - start)
    return seconds, outputs


def process(folder: Path, *command: str | Path) -> Callable[[], Any]:
    """A contender that is a whole process."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(THREADS))
    options = {"cwd": folder, "env": os.environ | threads, "capture_output": True, "check": True}
    return lambda: subprocess.run(command, **options)


def unscreened(run: Callable[[], Any]) -> Callable[[], Any]:
    """The same call without the 8-bit screen."""
    return mock.patch.object(BilinearScores, "_plan", mock.Mock(return_value=None))(run)


def extra_memory(run: Callable[[], Any]) -> tuple[float, Any]:
    """The most anonymous memory that a call adds, in MB, and its output. Linux only."""
    before = peak = settled_memory()
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, _anonymous_memory())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        output = run()
    finally:
        done.set()
        watcher.join()
    return max(peak, _anonymous_memory()) - before, output


def settled_memory() -> float:
    """Anonymous memory in MB, once freed pages are back with the system and cannot hide reuse."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _anonymous_memory()


def _anonymous_memory() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1000


def report(
    job: str,
    value: float,
    unit: str = "",
    *,
    least: float | None = None,
    most: float | None = None,
    note: str = "",
) -> None:
    """Print a figure, and whether it meets its target if it has one."""
    target = ""
    if least is not None:
        target = f"target >= {least:.4g}{unit}: {'met' if value >= least else 'MISSED'}"
    if most is not None:
        target = f"target <= {most:.4g}{unit}: {'met' if value <= most else 'MISSED'}"
    print(f"  {job:<56}{value:>9.4g}{unit:<4}{target:<28}{note}".rstrip(), flush=True)


def report_speedup(
    job: str, seconds: Mapping[str, float], *peers: str, least: float | None = None
) -> None:
    """How many times faster ``seconds["cdm"]`` is than the fastest of the peers."""
    peer = min(peers, key=seconds.__getitem__)
    note = f"cdm {seconds['cdm'] * 1e3:.4g} ms, {peer} {seconds[peer] * 1e3:.4g} ms"
    report(job, seconds[peer] / seconds["cdm"], "x", least=least, note=note)


def agree(condition: Any, what: str) -> None:
    """A time means nothing if the answers differ."""
    if not condition:
        sys.exit(f"The outputs disagree: {what}")


def unseen_sets(folder: Path) -> Iterator[tuple[str, Any]]:
    """Each ``.npz`` in a folder, with ``X``, ``y`` and the row masks ``train`` and ``test``."""
    paths = sorted(folder.glob("*.npz"))
    if not paths:
        sys.exit(f"{folder} holds no .npz file.")
    for path in paths:
        yield path.stem, dict(np.load(path))
