"""Tables with known duplicates, and the many tasks that can be cut from each."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import cdm

import made_up

_MOST_ROWS = 6000


@dataclass(frozen=True)
class Task:
    rows: pd.DataFrame
    entities: np.ndarray
    sources: np.ndarray | None = None
    test: np.ndarray | None = None

    def take(self, which):
        sources, test = (None if own is None else own[which] for own in (self.sources, self.test))
        return Task(self.rows.iloc[which], self.entities[which], sources, test)

    def of_entities(self, rng, n_rows):
        """About so many rows, of whole entities."""
        places = rng.permutation(self.entities.max() + 1)[self.entities]
        return self.take(np.argsort(places, kind="stable")[:n_rows])

    def with_duplicates(self, rng, share):
        """Each entity's rows after one are kept with this chance."""
        order = rng.permutation(len(self.entities))
        kept = rng.random(len(order)) < share
        kept[order[np.unique(self.entities[order], return_index=True)[1]]] = True
        return self.take(np.flatnonzero(kept))


def read_tasks(folder):
    """Every CSV file there. `entity` is the truth, and `source` or `shop` a duplicate-free list."""
    tasks = {}
    for path in sorted(folder.glob("*.csv*")):
        rows = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
        rows = rows.rename(columns={"shop": "source"})
        entities, test = pd.factorize(rows.pop("entity"))[0], rows.pop("test").to_numpy(int) == 1
        sources = pd.factorize(rows.pop("source"))[0] if "source" in rows else None
        tasks[path.name.split(".")[0]] = Task(rows, entities, sources, test)
    return tasks


def generated_tasks():
    return {
        "generated people": Task(*made_up.people(4000, noise=0.2)),
        "generated firms": Task(*made_up.firms(1500)),
        "generated editions": Task(*made_up.editions(1500)),
        "generated embeddings": Task(*made_up.embeddings(1000)),
        "generated products": Task(*made_up.products(2000)),
    }


def variants(whole, seed=0):
    """Larger and smaller, with fewer duplicates or none, with gaps or notes, and as plain text."""
    rng = np.random.default_rng(seed)
    task = whole.of_entities(rng, _MOST_ROWS)
    n_rows = len(task.entities)
    yield "whole", whole.of_entities(rng, 4 * _MOST_ROWS)
    yield "half", task.take(rng.permutation(n_rows)[: n_rows // 2])
    yield "few duplicates", task.with_duplicates(rng, 0.1)
    yield "none", whole.with_duplicates(rng, 0).of_entities(rng, _MOST_ROWS)
    thinned = task.with_duplicates(rng, 0.3)
    for size in (6, 20, 60, 200, 600):
        yield f"{size} rows", (thinned if size in (6, 60) else task).of_entities(rng, size)
    yield "small, none", task.with_duplicates(rng, 0).of_entities(rng, 100)
    small = task.of_entities(rng, 2500)
    shape = small.rows.shape
    gaps = rng.random(shape) < np.where(rng.random((shape[0], 1)) < 0.25, 0.7, 0.05)
    yield "gaps", replace(small, rows=small.rows.mask(gaps))
    words = made_up.vocabulary(rng, 1000)
    notes = [" ".join(made_up.skewed(rng, words, rng.integers(30))) for _ in range(shape[0])]
    yield "notes", replace(small, rows=small.rows.assign(notes=notes))
    if shape[1] == 1 or "vector" in small.rows:
        return
    text = small.rows.fillna("").astype(str).agg(" ".join, axis=1).to_frame("text")
    yield "one text", replace(small, rows=text)
    yield "one text, few", replace(small, rows=text).with_duplicates(rng, 0.15)
    for _ in range(2):
        columns = small.rows.columns[rng.permutation(shape[1])[: max(round(0.6 * shape[1]), 1)]]
        yield "some columns", replace(small, rows=small.rows[columns])


def pair_f1(truth, labels):
    def pairs(keys):
        sizes = np.unique_counts(keys).counts
        return float(sizes @ (sizes - 1.0))

    both = pairs(truth.astype(np.int64) * (labels.max() + 1) + labels)
    return 2 * both / max(pairs(truth) + pairs(labels), 1)


def groups(rows, y=None):
    return cdm.Clustering(cdm.AutoCDM().fit(rows, y)).fit_predict(rows)


def overclaim(measure, task):
    """The mean claim less the share that is right, among the pairs over 0.9 at the true prior."""
    sizes, n_rows = np.bincount(task.entities), len(task.entities)
    prior = logit(sizes @ (sizes - 1) / (n_rows * (n_rows - 1)))
    queries = np.random.default_rng(0).permutation(n_rows)[: 5 * 10**6 // n_rows]
    found = cdm.Gallery(measure, task.rows).above(
        task.rows.iloc[queries], threshold=logit(0.9) - prior
    )
    left, right = queries[found.query], found.index
    errors = expit(found.similarity + prior) - (task.entities[left] == task.entities[right])
    return errors[left != right].sum() / max((left != right).sum(), 1)


def scores_without_labels(task, claims=True):
    measure = cdm.AutoCDM().fit(task.rows)
    scores = {"none": pair_f1(task.entities, cdm.Clustering(measure).fit_predict(task.rows))}
    if task.sources is not None:
        labels = cdm.Clustering(measure).fit_predict(task.rows, apart=task.sources)
        scores["apart"] = pair_f1(task.entities, labels)
    single = task.rows.iloc[np.unique(task.entities, return_index=True)[1]]
    scores["alone"] = (np.bincount(groups(single)) == 1).sum() / len(single)
    return scores | ({"overclaim": overclaim(measure, task)} if claims else {})
