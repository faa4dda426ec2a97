"""Duplicates in tables, beside Splink and TF-IDF; a million rows; sparse search."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

import cdm

import made_up
from harness import THREADS, agree, extra_memory, main, race, report, report_speedup, settled_memory
from record_tasks import groups, pair_f1, read_tasks, scores_without_labels

N_ROWS = int(os.environ.get("CDM_BENCH_ROWS", "1000000"))
# The tables of people, each with the columns on which Splink blocks. It trains on the first two.
BLOCKS = {
    "fake_1000": [("first_name", "surname"), ("dob",), ("first_name",), ("surname",), ("email",)],
    "febrl2": [("soc_sec_id",), ("given_name", "surname"), ("date_of_birth",), ("postcode",)],
    "historical_50k": [
        ("first_name", "surname"),
        ("dob", "birth_place"),
        ("postcode_fake",),
        ("surname", "dob"),
        ("first_name", "dob"),
        ("surname", "birth_place"),
        ("surname", "occupation"),
    ],
    "pseudopeople_census": [
        ("first_name", "last_name"),
        ("date_of_birth",),
        ("street_number", "street_name", "first_name"),
    ],
    "rldata10000": [
        ("fname_c1", "lname_c1"),
        ("by", "bm", "bd"),
        ("lname_c1", "by"),
        ("fname_c1", "bm", "bd"),
    ],
    "generated": [
        ("first", "born"),
        ("phone",),
        ("first", "last"),
        ("last", "born"),
        ("street", "town"),
        ("born", "town"),
    ],
}


def splink_linker(frame, blocks, matches_a_row):
    import splink
    import splink.comparison_library as compare

    # Splink's own demo leaves out the columns that repeat others.
    frame = frame.drop(columns=["full_name", "first_and_surname"], errors="ignore")
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        probability_two_random_records_match=2 * matches_a_row / len(frame),
        blocking_rules_to_generate_predictions=[splink.block_on(*key) for key in blocks],
        comparisons=[
            compare.DamerauLevenshteinAtThresholds(name, [1, 2]).configure(
                term_frequency_adjustments=True
            )
            for name in frame.columns
        ],
    )
    backend = splink.DuckDBAPI()
    backend._con.execute(f"SET threads = {THREADS}")
    cells = frame.astype(object).where(frame.notna(), None)
    linker = splink.Linker(
        backend.register(cells.assign(unique_id=np.arange(len(frame)))), settings, log_level=None
    )
    with warnings.catch_warnings(action="ignore"):
        linker.training.estimate_u_using_random_sampling(max_pairs=2e6)
        for key in blocks[:2]:
            rule = splink.block_on(*key)
            linker.training.estimate_parameters_using_expectation_maximisation(rule)
    return linker


def components(n_rows, left, right):
    links = sparse.coo_array((np.ones(len(left)), (left, right)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1]


def at_the_best_threshold(task, left, right, scores, thresholds):
    """The peers are given the threshold that the truth shows to be best."""
    n_rows = len(task.entities)
    found = (components(n_rows, left[scores > own], right[scores > own]) for own in thresholds)
    return max(pair_f1(task.entities, labels) for labels in found)


def by_splink(task, blocks):
    sizes = np.bincount(task.entities)
    linker = splink_linker(task.rows, blocks, sizes @ (sizes - 1) / 2 / sizes.sum())
    pairs = linker.inference.predict(0.01).as_pandas_dataframe()
    columns = (pairs[own].to_numpy() for own in ("unique_id_l", "unique_id_r", "match_weight"))
    return at_the_best_threshold(task, *columns, range(-6, 25))


def by_tfidf(task):
    texts = task.rows.fillna("").agg(" ".join, axis=1)
    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32).fit_transform(
        texts
    )
    close = sp_matmul_topn(rows, rows.T.tocsr(), 20, threshold=0.3, n_threads=THREADS).tocoo()
    return at_the_best_threshold(task, close.row, close.col, close.data, np.arange(0.3, 1, 0.025))


def board(folder: Path, scores_of) -> pd.DataFrame:
    rows = {}
    for name, task in read_tasks(folder).items():
        rows[name] = scores_of(name, task)
        print(f"{name:22}", *(f"{key} {own:.3f} " for key, own in rows[name].items()), flush=True)
    return pd.DataFrame(rows).T


def scoreboard(folder: Path) -> None:
    def scores_of(name, task):
        train, test = task.take(~task.test), task.take(task.test)
        labels = cdm.Clustering(cdm.AutoCDM().fit(train.rows, train.entities)).fit_predict(
            test.rows
        )
        return scores_without_labels(task) | {"labels": pair_f1(test.entities, labels)}

    found = board(folder, scores_of)
    report("pair F1 with no labels: mean", found["none"].mean(), least=0.85)
    report("  the worst table", found["none"].min(), least=0.35)
    report("  the worst table of people", found["none"].filter(BLOCKS).min(), least=0.96)
    report("with apart: mean", found["apart"].mean(), least=0.9)
    report("with labels: mean", found["labels"].mean(), least=0.9)
    report("one row an entity: the least share left alone", found["alone"].min(), least=0.9)
    report("claimed minus right over 0.9: the most", found["overclaim"].max(), most=0.15)


def peers(folder: Path) -> None:
    def scores_of(name, task):
        splink = {"Splink": by_splink(task, BLOCKS[name])} if name in BLOCKS else {}
        return {"TF-IDF": by_tfidf(task)} | splink

    print(board(folder, scores_of).mean().round(3).to_string())


def samples(folder: Path) -> None:
    def scores_of(name, task):
        rng = np.random.default_rng(0)
        drawn = (task.take(rng.random(len(task.entities)) < 0.8) for _ in range(8))
        few = task.with_duplicates(rng, 0.1)
        return {
            "spread": np.ptp([pair_f1(own.entities, groups(own.rows)) for own in drawn]),
            "a tenth of the duplicates": pair_f1(few.entities, groups(few.rows)),
        }

    report(
        "spread over eight 80% samples: the most",
        board(folder, scores_of)["spread"].max(),
        most=0.1,
    )


def scale(folder: Path) -> None:
    seconds = {}
    for n_rows in (N_ROWS // 10, N_ROWS):
        frame, y = made_up.people(round(n_rows / 1.11), share=0.08)
        before, start = settled_memory(), time.perf_counter()
        extra, labels = extra_memory(lambda own=frame: groups(own))
        seconds[n_rows], ours = time.perf_counter() - start, pair_f1(y, labels)
        note = f"{seconds[n_rows]:.0f} s, beyond {before:,.0f} MB"
        report(f"{len(y):,} people: memory", extra, " MB", most=1500, note=note)
    report("time for ten times the rows", seconds[N_ROWS] / seconds[N_ROWS // 10], "x", most=12)
    start, linker = time.perf_counter(), splink_linker(frame, BLOCKS["generated"], 0.12)
    found = linker.clustering.cluster_pairwise_predictions_at_threshold(
        linker.inference.predict(0.5), 0.5
    )
    theirs = found.as_pandas_dataframe().sort_values("unique_id")["cluster_id"].to_numpy()
    both = {"cdm": seconds[N_ROWS], "Splink": time.perf_counter() - start}
    report_speedup("against Splink", both, "Splink", least=1)
    report("pair F1", ours, least=pair_f1(y, theirs) - 0.001)


def sparse_search(folder: Path) -> None:
    texts = made_up.people(100_000, share=0)[0].fillna("").agg(" ".join, axis=1)
    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32).fit_transform(
        texts
    )
    gallery, queries = cdm.Gallery(cdm.CosineCDM(calibrate=False).fit(rows), rows), rows[:3000]
    lists = sparse.csr_matrix(rows.T)
    contenders = {
        "cdm": lambda: gallery.search(queries, k=10).similarity,
        "sparse_dot_topn": lambda: (
            sp_matmul_topn(queries, lists, 10, sort=True, n_threads=THREADS).data
        ),
    }
    seconds, found = race(contenders, rounds=3)
    agree(np.allclose(found["cdm"].ravel(), found["sparse_dot_topn"], atol=1e-5), "the best scores")
    report_speedup("the best 10 of 100,000 for 3,000 queries", seconds, "sparse_dot_topn", least=1)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (scoreboard, peers, samples, scale, sparse_search)}
    main(jobs, __doc__, folder="the folder of the tables of records")
