"""Linking two tables, learning from a reviewer's answers, and keeping ids from day to day."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import cdm

import made_up
from harness import main, report
from record_tasks import pair_f1, read_tasks

LINKED = {"dblp_acm": 0.99, "abt_buy": 0.94, "amazon_google": 0.55}
AGAINST_DEDUPE = ["fake_1000", "restaurants", "chicago_sites", "dblp_acm", "abt_buy"]
ROUNDS, A_ROUND = 10, 5


def two_tables(folder: Path) -> None:
    tasks, rng = read_tasks(folder / "records"), np.random.default_rng(0)
    for name, target in LINKED.items():
        left, right = (tasks[name].take(tasks[name].sources == side) for side in (0, 1))
        size = tasks[name].entities.max() + 1
        n_true = np.bincount(left.entities, minlength=size) @ np.bincount(
            right.entities, minlength=size
        )
        renamed = right.rows.iloc[:, rng.permutation(right.rows.shape[1])]
        renamed = renamed.set_axis([f"c{i}" for i in range(renamed.shape[1])], axis=1)
        scores = []
        for rows in (right.rows, renamed):
            links = cdm.link(left.rows, rows)
            right_ones = left.entities[links.left] == right.entities[links.right]
            scores.append(2 * right_ones.sum() / (len(links) + n_true))
        report(f"{name}: F1", scores[0], least=target)
        report("  with the columns renamed and shuffled", scores[1], least=scores[0] - 0.01)


def reviewed(rows, entities, n_wrong=0):
    """The labels with no answers, and after ten rounds of five."""
    found, sheets = cdm.Clustering().fit(rows), []
    before, wrong = found.labels_, np.random.default_rng(0).permutation(ROUNDS * A_ROUND) < n_wrong
    for lies in wrong.reshape(ROUNDS, A_ROUND):
        sheet = found.doubts(A_ROUND).to_frame()
        truth = entities[sheet["left"]] == entities[sheet["right"]]
        sheets.append(sheet.assign(same=truth != lies[: len(sheet)]))
        found.fit(rows, verdicts=pd.concat(sheets))
    return before, found.labels_


def answers(folder: Path) -> None:
    scores = {}
    for name, task in read_tasks(folder / "records").items():
        found = [*reviewed(task.rows, task.entities), reviewed(task.rows, task.entities, 5)[1]]
        scores[name] = [pair_f1(task.entities, labels) for labels in found]
        print(f"{name:22} none %.3f  fifty %.3f  five wrong %.3f" % tuple(scores[name]), flush=True)
    none, right, some_wrong = np.array(list(scores.values())).T
    report("mean F1 after fifty answers", right.mean(), least=0.9)
    report("  the least gain", (right - none).min(), least=0)
    report("  with five of them wrong", some_wrong.mean(), least=right.mean() - 0.03)


def answers_on_embeddings(folder: Path) -> None:
    for name in ("lfw_dlib", "hwu64"):
        data = np.load(folder / "unseen" / f"{name}.npz")
        before, after = (
            adjusted_rand_score(data["y"], own)
            for own in reviewed(data["X"].astype("f4"), data["y"])
        )
        report(f"{name}: adjusted Rand after fifty answers", after, least=before)


def by_dedupe(task):
    import dedupe

    texts = task.rows.astype(object).where(task.rows.notna(), None).to_dict("records")
    data = {row: {**own, "row": row} for row, own in enumerate(texts)}
    kinds = [
        dedupe.variables.String(name, has_missing=task.rows[name].isna().any())
        for name in task.rows
    ]
    deduper = dedupe.Dedupe(kinds, num_cores=0)
    deduper.prepare_training(data)
    for _ in range(ROUNDS * A_ROUND):
        a, b = pair = deduper.uncertain_pairs().pop()
        same = bool(task.entities[a["row"]] == task.entities[b["row"]])
        deduper.mark_pairs({"match": [pair] * same, "distinct": [pair] * (not same)})
    deduper.train()
    labels = np.empty(len(data), np.int64)
    for number, (rows, _) in enumerate(deduper.partition(data)):
        labels[list(rows)] = number
    return labels


def against_dedupe(folder: Path) -> None:
    tasks = read_tasks(folder / "records")
    for name in AGAINST_DEDUPE:
        task = tasks[name]
        ours = pair_f1(task.entities, reviewed(task.rows, task.entities)[1])
        report(
            f"{name}: F1 after fifty answers", ours, least=pair_f1(task.entities, by_dedupe(task))
        )


def misplaced(truth, labels):
    """The rows outside their entity's main cluster, or in one that is mainly another's."""
    pairs, places, counts = np.unique(
        np.c_[truth, labels], axis=0, return_inverse=True, return_counts=True
    )
    order, right = np.argsort(-counts, kind="stable"), np.ones(len(pairs), bool)
    for column in pairs[order].T:
        right[np.delete(order, np.unique(column, return_index=True)[1])] = False
    return ~right[places.ravel()]


def every_set(folder: Path):
    yield from (
        (n, own.rows, own.entities, pair_f1) for n, own in read_tasks(folder / "records").items()
    )
    for name in ("librispeech_dvectors", "tweets", "lfw_dlib"):
        data = np.load(folder / "unseen" / f"{name}.npz")
        yield name, pd.DataFrame(data["X"].astype("f4")), data["y"], adjusted_rand_score


def day_by_day(folder: Path) -> None:
    for name, rows, truth, score in every_set(folder):
        order = np.random.default_rng(0).permutation(len(truth))
        rows, truth, first = rows.iloc[order], truth[order], len(truth) * 7 // 10
        at_once, found = cdm.Clustering().fit(rows), cdm.Clustering().fit(rows[:first])
        for batch in np.array_split(np.arange(first, len(truth)), 10):
            before = found.labels_
            assert np.array_equal(
                found.partial_fit(rows.iloc[batch]).labels_[: len(before)], before
            )
        report(
            f"{name}: in ten batches",
            score(truth, found.labels_),
            least=score(truth, at_once.labels_) - 0.02,
        )
        wrong = misplaced(truth, at_once.labels_)
        if 0 < wrong.mean() < 0.1:
            queued = np.argsort(at_once.probabilities_, kind="stable")[: len(truth) // 10]
            report(
                "  of the misplaced rows, in the least sure tenth",
                wrong[queued].sum() / wrong.sum(),
                least=0.5,
            )


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def speed(folder: Path) -> None:
    rows, found = made_up.people(160_000)[0].sample(frac=1, random_state=0), cdm.Clustering()
    whole = timed(lambda: found.fit(rows[:200_000]))
    more = timed(lambda: found.partial_fit(rows[200_000:201_000]))
    report("1,000 rows into 200,000, over the fit", more / whole, most=1 / 20, note=f"{more:.2f} s")
    rows, entities = made_up.people(40_000)
    first = timed(lambda: found.fit(rows))
    sheet = found.doubts(10).to_frame()
    sheet["same"] = entities[sheet["left"]] == entities[sheet["right"]]
    again = timed(lambda: found.fit(rows, verdicts=sheet))
    report(
        "50,000 rows with ten more answers, over the first fit",
        again / first,
        most=1 / 5,
        note=f"{again:.2f} s",
    )


if __name__ == "__main__":
    every = two_tables, answers, answers_on_embeddings, against_dedupe, day_by_day, speed
    main({job.__name__: job for job in every}, __doc__, folder="the data folder")
