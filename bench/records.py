"""Duplicates in tables: with labels, a few pairs or none; a million rows; sparse search."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

import cdm

from harness import THREADS, agree, extra_memory, main, race, report, report_speedup, settled_memory

# Pair F1 with labels, with 50 matching pairs, and with none.
TARGETS = {
    "chicago_sites": (0.95, 0.94, 0.93),
    "febrl2": (0.995, 0.99, 0.99),
    "abt_buy": (0.93, 0.9, 0.88),
}
N_ROWS = int(os.environ.get("CDM_BENCH_ROWS", "1000000"))


def pair_f1(truth, labels) -> float:
    def pairs(*keys) -> int:
        sizes = pd.DataFrame(dict(enumerate(keys))).value_counts().to_numpy()
        return (sizes * (sizes - 1)).sum()

    return 2 * pairs(truth, labels) / (pairs(truth) + pairs(labels))


def overclaim(measure, frame, y) -> tuple[float, int]:
    upper = np.triu_indices(len(y), 1)
    same = (y[:, None] == y)[upper]
    claims = expit(measure.similarity(frame)[upper] + logit(same.mean()))
    sure = claims > 0.9
    return abs(np.sum(claims[sure] - same[sure])) / max(sure.sum(), 1), sure.sum()


def accuracy(folder: Path) -> None:
    for name, targets in TARGETS.items():
        table = pd.read_csv(folder / f"{name}.csv")
        y, test = table.pop("entity").to_numpy(), table.pop("test").to_numpy() == 1
        apart = table.pop("shop")[test] if "shop" in table else None
        train = np.random.default_rng(0).permutation(np.flatnonzero(~test))
        two = pd.Series(train).groupby(y[train], sort=False).head(2)
        by_entity = [rows for _, rows in two.groupby(y[two], sort=False) if len(rows) == 2]
        pairs = np.array(by_entity[:50])
        measures = {
            "with labels": cdm.AutoCDM().fit(table[~test], y[~test]),
            "with 50 pairs": cdm.AutoCDM().fit_pairs(*(table.iloc[rows] for rows in pairs.T)),
            "with none": cdm.AutoCDM().fit(table[test]),
        }
        for (job, measure), least, most in zip(
            measures.items(), targets, (0.05, 0.1, 0.1), strict=True
        ):
            labels = cdm.Clustering(measure).fit_predict(table[test], apart=apart)
            report(f"{name}, {job}: pair F1", pair_f1(y[test], labels), least=least)
            gap, count = overclaim(measure, table[test], y[test])
            report(
                "  the claim's distance from the truth, over 0.9",
                gap,
                most=most if count >= 50 else None,
                note=f"{count} pairs",
            )
        alone = table[test].iloc[np.unique(y[test], return_index=True)[1]]
        labels = cdm.Clustering(cdm.AutoCDM().fit(alone)).fit_predict(alone)
        report(
            "  one row of each, no labels: stay alone",
            np.mean(np.bincount(labels)[labels] == 1),
            least=0.95,
        )


def people(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A tenth of the rows are copies of others, with two fields mistyped or missing."""
    rng, n_people = np.random.default_rng(0), n_rows * 9 // 10
    syllables = np.array(
        [c + v + e for c in "bdfghjklmnprstvwz" for v in "aeiou" for e in ["", *"nrls"]]
    )

    def names(count: int, length: int) -> np.ndarray:
        words = np.array(
            ["".join(parts) for parts in rng.choice(syllables, (count, length))], object
        )
        shares = 1 / (np.arange(count) + 10)
        return rng.choice(words, n_people, p=shares / shares.sum())

    def digits(low: int, high: int) -> np.ndarray:
        return rng.integers(low, high, n_people).astype(str).astype(object)

    born = np.datetime64("1935-01-01") + rng.integers(25_000, size=n_people)
    columns = {
        "first": names(3000, 2),
        "last": names(40_000, 3),
        "born": born.astype(str).astype(object),
    }
    columns |= {
        "street": digits(1, 200) + " " + names(20_000, 3),
        "city": names(2000, 3),
        "phone": digits(10**7, 10**8),
    }
    y = np.r_[np.arange(n_people), rng.integers(n_people, size=n_rows - n_people)]
    cells = np.column_stack(list(columns.values()))[y]
    for row in range(n_people, n_rows):
        for column in rng.choice(len(columns), 2, replace=False):
            text = cells[row, column]
            place = rng.integers(len(text))
            typed = rng.choice(list("012" if text[-1].isdigit() else "aeinrst"))
            cells[row, column] = (
                None if rng.random() < 0.3 else text[:place] + typed + text[place + 1 :]
            )
    order = rng.permutation(n_rows)
    return pd.DataFrame(cells[order], columns=list(columns)), y[order]


def with_splink(frame: pd.DataFrame) -> np.ndarray:
    import splink
    import splink.comparison_library as compare

    keys = [
        ("phone",),
        ("first", "last"),
        ("last", "born"),
        ("street", "city"),
        ("first", "born"),
        ("last", "street"),
        ("born", "city"),
    ]
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        probability_two_random_records_match=0.2 / len(frame),
        blocking_rules_to_generate_predictions=[splink.block_on(*key) for key in keys],
        comparisons=[compare.LevenshteinAtThresholds(name, [1, 2]) for name in frame.columns],
    )
    backend = splink.DuckDBAPI()
    backend._con.execute(f"SET threads = {THREADS}")
    table = backend.register(frame.astype(object).assign(unique_id=np.arange(len(frame))))
    linker = splink.Linker(table, settings, log_level=None)
    linker.training.estimate_u_using_random_sampling(max_pairs=2e6)
    for key in keys[:1] + keys[2:3]:
        linker.training.estimate_parameters_using_expectation_maximisation(splink.block_on(*key))
    found = linker.clustering.cluster_pairwise_predictions_at_threshold(
        linker.inference.predict(0.5), 0.5
    )
    return found.as_pandas_dataframe().sort_values("unique_id")["cluster_id"].to_numpy()


def scale(folder: Path) -> None:
    seconds = {}
    for n_rows in (N_ROWS // 10, N_ROWS):
        frame, y = people(n_rows)
        before, start = settled_memory(), time.perf_counter()
        extra, labels = extra_memory(
            lambda own=frame: cdm.Clustering(cdm.AutoCDM().fit(own)).fit_predict(own)
        )
        seconds[n_rows], ours = time.perf_counter() - start, pair_f1(y, labels)
        report(
            f"{n_rows:,} people: whole process",
            before + extra,
            " MB",
            most=4000,
            note=f"{seconds[n_rows]:.0f} s",
        )
    report("time for ten times the rows", seconds[N_ROWS] / seconds[N_ROWS // 10], "x", most=15)
    with warnings.catch_warnings(action="ignore"):
        start, theirs = time.perf_counter(), with_splink(frame)
    report_speedup(
        "against Splink",
        {"cdm": seconds[N_ROWS], "Splink": time.perf_counter() - start},
        "Splink",
        least=1,
    )
    report("pair F1", ours, least=pair_f1(y, theirs))


def sparse_search(folder: Path) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sparse_dot_topn import sp_matmul_topn

    texts = people(100_000)[0].fillna("").agg(" ".join, axis=1)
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
    jobs = {job.__name__: job for job in (accuracy, scale, sparse_search)}
    main(jobs, __doc__, folder="the folder of the tables of records")
