"""The per-feature and the local canonical distance (Minka section 2), one pair at a time."""

import math
import statistics

import numpy as np

N_BINS = 10


def smoothed(labels, prior, strength):
    if not len(labels):
        return prior
    counts = np.array([sum(label == c for label in labels) for c in range(len(prior))])
    return (counts + strength * prior) / (len(labels) + strength)


def groups_of(column, categorical):
    """The rows of each repeated category, or of each bin by its median. None is missing."""
    present = [value for value in column if value is not None]
    if categorical:
        repeated = {value for value in present if present.count(value) > 1}
        return {value: [i for i, x in enumerate(column) if x == value] for value in repeated}
    bins = {}
    for row, value in enumerate(column):
        if value is not None:
            twice_rank = sum(x < value for x in present) + sum(x <= value for x in present)
            many = len(set(present)) > N_BINS
            key = twice_rank * N_BINS // (2 * len(present)) if many else value
            bins.setdefault(key, []).append(row)
    return {statistics.median(column[i] for i in rows): rows for rows in bins.values()}


def feature_posterior(column, y, categorical, strength):
    """A function from a value to p(c | value), or None if the column separates no rows."""
    prior = np.bincount(y) / len(y)
    groups = groups_of(column, categorical)
    missing = [i for i, value in enumerate(column) if value is None]
    if not (groups or missing) or len(y) in map(len, [missing, *groups.values()]):
        return None
    known = {value: smoothed(y[rows], prior, strength) for value, rows in groups.items()}

    def posterior(value):
        if value is None:
            return smoothed(y[missing], prior, strength)
        if categorical:
            return known.get(value, prior)
        below = max((median for median in known if median <= value), default=min(known))
        above = min((median for median in known if median >= value), default=max(known))
        share = (value - below) / (above - below) if above > below else 0
        return (1 - share) * known[below] + share * known[above]

    return posterior


def expected_loss(query, neighbour, loss):
    """Eq. 4."""
    classes = range(len(loss))
    return sum(loss[a][b] * neighbour[a] * query[b] for a in classes for b in classes)


def difference(query, neighbour, loss):
    return sum(abs(np.dot(costs, query) - np.dot(costs, neighbour)) for costs in loss) / 2


def feature_distances(X, y, queries, entries, categorical, form, p, loss, strength):
    between = {"difference": difference, "expected_loss": expected_loss}[form]
    totals = np.zeros((len(queries), len(entries)))
    for j, column in enumerate(zip(*X, strict=True)):
        posterior = feature_posterior(column, y, categorical[j], strength)
        if posterior is not None:
            right = [posterior(entry[j]) for entry in entries]
            for row, query in enumerate(queries):
                left = posterior(query[j])
                totals[row] += [between(left, other, loss) ** p for other in right]
    return totals ** (1 / p)


def local_posterior(X, y, query, n_local, n_classes):
    """A function from a point to p(c | point) by eqs. 7-8, and the neighbourhood's radius."""
    distances = np.linalg.norm(X - query, axis=1)
    near = np.argsort(distances, kind="stable")[:n_local]
    rows, labels, radius = X[near], y[near], distances[near].max() * (1 + 1e-6)
    weights = (1 - (distances[near] / radius) ** 3) ** 3
    weights /= weights.sum()
    priors = {c: weights[labels == c].sum() for c in set(labels)}
    means = {c: np.average(rows[labels == c], 0, weights[labels == c]) for c in priors}
    residuals = rows - [means[c] for c in labels]
    within = residuals.T @ (weights[:, None] * residuals)
    total = weights @ np.square(rows - weights @ rows).sum(axis=1)
    ridge = (np.trace(within) / 2 + 1e-9 * total) / X.shape[1]
    precision = np.linalg.inv(within / 2 + ridge * np.eye(X.shape[1]))

    def posterior(point):
        logs = np.full(n_classes, -np.inf)
        for c, mean in means.items():
            logs[c] = math.log(priors[c]) - (point - mean) @ precision @ (point - mean) / 2
        joint = np.exp(logs - logs.max())
        return joint / joint.sum()

    return posterior, radius


def local_distances(X, y, queries, entries, n_local, loss):
    unit = np.median([r for r in np.linalg.norm(X - np.median(X, axis=0), axis=1) if r > 0])
    out = np.empty((len(queries), len(entries)))
    for i, query in enumerate(queries):
        posterior, radius = local_posterior(X, y, query, n_local, len(loss))
        for j, entry in enumerate(entries):
            gap = math.dist(query, entry)
            if gap <= radius:
                out[i, j] = expected_loss(posterior(query), posterior(entry), loss)
            else:
                out[i, j] = loss.max() + np.ptp(loss) * (gap / unit) ** 2
    return out
