"""Duplicates in tables, beside Splink and TF-IDF; sparse search."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

import cdm

import made_up
from harness import THREADS, agree, main, race, report, report_speedup
from record_peers import BLOCKS, by_splink, by_tfidf
from record_tasks import groups, pair_f1, read_tasks, scores_without_labels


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
    jobs = {job.__name__: job for job in (scoreboard, peers, samples, sparse_search)}
    main(jobs, __doc__, folder="the folder of the tables of records")
