"""The few looks behind the public API that tests need."""

from cdm._base.measure import scorer_of


def index_of(gallery):
    return gallery._shared.read().index


def lazy_scores(gallery, X):
    index = index_of(gallery)
    return index.scores(index.queries(X).take(slice(None)))


def works_in_float64(measure, X):
    return scorer_of(measure).all_pairs(X)[0].form.wide
