"""The forms and sinks of the core, one score at a time."""

import math
from decimal import Decimal, localcontext


def bilinear(queries, entries, row_bias, column_bias, weights, groups):
    def score(i, j):
        g = groups[j]
        products = zip(queries[i], weights[g], entries[j], strict=True)
        inner = math.fsum(float(u) * float(w) * float(v) for u, w, v in products)
        return inner + row_bias[i][g] + column_bias[j]

    return [[score(i, j) for j in range(len(entries))] for i in range(len(queries))]


def projected(row, mean, directions, precision):
    z = [float(value) - centre for value, centre in zip(row, mean, strict=True)]
    if directions is not None:
        z = [math.fsum(a * b for a, b in zip(z, axis, strict=True)) for axis in directions]
    if precision is not None and any(z):
        squared = math.fsum(p * value**2 for p, value in zip(precision, z, strict=True))
        z = [value * math.sqrt(len(z) / squared) for value in z]
    return z


def logsumexp(values):
    best = max(values)
    if best == -math.inf:
        return best
    return best + math.log(math.fsum(math.exp(value - best) for value in values))


def sigmoid(x):
    return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))


def top_k(row, k, skip=None):
    columns = [j for j in range(len(row)) if j != skip]
    return sorted(columns, key=lambda j: (-row[j], j))[:k]


def above(matrix, threshold, seen=lambda i, j: True):
    return [
        (i, j)
        for i, row in enumerate(matrix)
        for j, score in enumerate(row)
        if score >= threshold and seen(i, j)
    ]


def best_of_sets(matrix, row_sets, column_sets):
    return [
        [max(matrix[i][j] for i in rows for j in columns) for columns in column_sets]
        for rows in row_sets
    ]


def posterior(ratios, prior_new, class_prior):
    """Over the enrolled classes and, last, a new one, whose evidence ratio is 1."""
    weights = [(1 - prior_new) * share for share in class_prior] + [prior_new]
    logs = [
        math.log(weight) + ratio if weight else -math.inf
        for weight, ratio in zip(weights, [*ratios, 0.0], strict=True)
    ]
    total = logsumexp(logs)
    return [math.exp(value - total) for value in logs]


def curved(score, knots, first_value, slopes):
    """Walk from the first knot to the score, at each segment's slope."""
    if score < knots[0]:
        return first_value + slopes[0] * (score - knots[0])
    ends = [*knots[1:], math.inf]
    walked = zip(slopes[1:], knots, ends, strict=True)
    return first_value + sum(slope * (min(score, b) - a) for slope, a, b in walked if score > a)


def discounted(score):
    """The lower root of ``x * (x - score) = 0.05**2``."""
    with localcontext(prec=60):
        exact = Decimal(float(score))
        return float((exact - (exact**2 + Decimal("0.01")).sqrt()) / 2)


def factorised(keys):
    distinct = list(dict.fromkeys(keys))
    return [distinct.index(key) for key in keys], [keys.index(key) for key in distinct]


def places_in(listed, wanted):
    return [listed.index(key) if key in listed else len(listed) for key in wanted]


def components(count, links):
    firsts = list(range(count))
    for a, b in links:
        low, high = sorted([firsts[a], firsts[b]])
        firsts = [low if own == high else own for own in firsts]
    return factorised(firsts)[0]
