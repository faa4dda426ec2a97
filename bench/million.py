"""A million records: against Splink, in awkward shapes, in two tables, and on Dask."""

import os
import signal
import tempfile
import threading
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import cdm

import made_up
from harness import extra_memory, main, race, report, report_speedup
from record_peers import (
    BLOCKS,
    DEMO_BLOCKS,
    DEMO_OPTIONS,
    GENERATED_BLOCKS,
    as_in_its_demo,
    by_edits,
    for_households,
    splink_groups,
)
from record_tasks import pair_f1, read_tasks

# Set CDM_BENCH_ROWS to try the jobs on fewer rows.
N_ROWS = int(os.environ.get("CDM_BENCH_ROWS", "1000000"))


@cache
def people(n_rows):
    """Shuffled. A tenth of the rows are copies, and a fifth of those are careless."""
    frame, entities = made_up.people(round(n_rows / 1.107), share=0.08, careless=0.2)
    order = np.random.default_rng(0).permutation(len(frame))
    return frame.iloc[order].reset_index(drop=True), entities[order]


def groups(frame):
    return cdm.Clustering().fit_predict(frame)


def timed(call):
    seconds, outputs = race({"cdm": call}, rounds=1)
    return seconds["cdm"], outputs["cdm"]


def beside_splink(name, frame, entities, blocks, comparisons, slack, **options):
    contenders = {
        "cdm": partial(groups, frame),
        "Splink": lambda: splink_groups(frame, entities, blocks, comparisons(), **options),
    }
    seconds, found = race(contenders, rounds=2)
    report_speedup(f"{name}, against Splink", seconds, "Splink", least=1)
    ours, theirs = (pair_f1(entities, found[own]) for own in contenders)
    report("  pair F1", ours, least=theirs - slack, note=f"Splink {theirs:.4f}")


def generated(folder: Path) -> None:
    frame, entities = people(N_ROWS)
    report("memory beyond the frame", extra_memory(partial(groups, frame))[0], " MB", most=1500)
    beside_splink(f"{N_ROWS:,} people", frame, entities, GENERATED_BLOCKS, for_households, 0.001)


def real(folder: Path) -> None:
    tasks = read_tasks(folder)
    task = tasks[name := "historical_50k"]
    beside_splink(name, task.rows, task.entities, DEMO_BLOCKS, as_in_its_demo, 0, **DEMO_OPTIONS)
    task = tasks[name := "pseudopeople_census"]
    beside_splink(name, task.rows, task.entities, BLOCKS[name], partial(by_edits, task.rows), 0)


def growth(folder: Path) -> None:
    small, large = people(N_ROWS // 2), people(5 * N_ROWS)
    (before, _), (after, labels) = (timed(partial(groups, own[0])) for own in (small, large))
    note = f"{after:.0f} s, F1 {pair_f1(large[1], labels):.4f}"
    report("ten times the rows", after / before, "x", most=12, note=note)


def shapes(folder: Path) -> None:
    (frame, entities), rng, half = people(N_ROWS), np.random.default_rng(0), N_ROWS // 2
    plain = timed(partial(groups, frame))[0]
    seconds, links = timed(partial(cdm.link, frame[:half], frame[half:]))
    left, right, count = entities[:half], entities[half:], entities.max() + 1
    n_true = np.bincount(left, minlength=count) @ np.bincount(right, minlength=count)
    f1 = 2 * np.sum(left[links.left] == right[links.right]) / (len(links) + n_true)
    report("two tables, over one of both", seconds / plain, "x", most=1.5, note=f"F1 {f1:.4f}")

    one = frame.dropna().iloc[0]
    variants = [
        {
            name: made_up.mistyped(rng, own) if rng.random() < 0.15 else own
            for name, own in one.items()
        }
        for _ in range(N_ROWS // 10)
    ]
    giant = pd.concat([frame[len(variants) :], pd.DataFrame(variants)])
    tables = {
        "identical rows": (frame.iloc[0 * entities], 0 * entities),
        "one entity with a tenth of the rows": (
            giant,
            np.r_[entities[len(variants) :], np.full(len(variants), entities[one.name])],
        ),
        "one value in half of the rows": (
            frame.assign(last=frame["last"].where(entities % 2 > 0, "smith")),
            entities,
        ),
    }
    for name, (rows, truth) in tables.items():
        seconds, labels = timed(partial(groups, rows))
        most, note = 1.5 if name == "identical rows" else None, f"F1 {pair_f1(truth, labels):.4f}"
        report(f"{name}, over ordinary ones", seconds / plain, "x", most=most, note=note)


def columns(folder: Path) -> None:
    rng, entities, words = (
        np.random.default_rng(0),
        np.arange(1000) % 900,
        np.array([*"abcdefghij"]),
    )
    cells = rng.integers(10, size=(900, 2000))[entities]
    cells = np.where(rng.random(cells.shape) < 0.1, rng.integers(10, size=cells.shape), cells)
    tables = (pd.DataFrame(words[cells[:, :width]]).add_prefix("c") for width in (200, 2000))
    (narrow, _), (wide, labels) = (timed(partial(groups, own)) for own in tables)
    note = f"{wide:.0f} s for 1,000 rows, F1 {pair_f1(entities, labels):.4f}"
    report("2,000 columns, over 200", wide / narrow, "x", note=note)


def interrupted(folder: Path) -> None:
    """A signal comes twenty times a second, and the longest wait for its handler counts."""
    frame, half, answered, done = people(N_ROWS)[0], N_ROWS // 2, [], threading.Event()

    def ring():
        while not done.wait(0.05):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, lambda *_: answered.append(time.perf_counter()))
    (ringer := threading.Thread(target=ring)).start()
    groups(frame)
    cdm.link(frame[:half], frame[half:])
    done.set()
    ringer.join()
    signal.signal(signal.SIGINT, usual)
    report("the longest wait for Ctrl-C", np.diff(answered).max(), " s", most=1)


def on_dask(folder: Path) -> None:
    import dask.dataframe as dd
    from dask.distributed import Client, LocalCluster

    frame, entities = people(2 * N_ROWS)
    extra, expected = extra_memory(partial(groups, frame))
    needed = extra + frame.memory_usage(deep=True).sum() / 1e6
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as files,
        LocalCluster(host="127.0.0.1", memory_limit=f"{needed / 2:.0f}MB", **options) as local,
        Client(local),
    ):
        dd.from_pandas(frame, npartitions=20).to_parquet(
            files, compute_kwargs={"scheduler": "sync"}
        )
        rows = dd.read_parquet(files)
        seconds, labels = timed(lambda: cdm.distributed.cluster(rows).compute())
    note = f"{seconds:.0f} s, {needed / 2:,.0f} MB a worker, F1 {pair_f1(entities, labels):.4f}"
    report("pair F1 against one process", pair_f1(expected, labels), least=0.995, note=note)


if __name__ == "__main__":
    jobs = generated, real, growth, shapes, columns, interrupted, on_dask
    main({job.__name__: job for job in jobs}, __doc__, folder="the folder of the tables of records")
