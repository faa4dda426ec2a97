"""A label with several modes, in plain loops."""

import math
from itertools import combinations


def average_linkage(matrix):
    """Clusters, merged best first for as long as the mean between two is not negative."""
    clusters = [[i] for i in range(len(matrix))]

    def mean(pair):
        return sum(matrix[i][j] for i in pair[0] for j in pair[1]) / len(pair[0]) / len(pair[1])

    while len(clusters) > 1 and mean(best := max(combinations(clusters, 2), key=mean)) >= 0:
        clusters = [own for own in clusters if own not in best] + [sorted(best[0] + best[1])]
    return sorted(clusters)


def modes(rows, ratio):
    """Lists of rows. Of exact copies, one counts. ``ratio`` is the log ratio of two sets."""
    distinct = list({tuple(row): row for row in rows}.values())
    matrix = [[ratio([a], [b]) for b in distinct] for a in distinct]
    return [[distinct[i] for i in cluster] for cluster in average_linkage(matrix)]


def log_mean(log_ratios, shares):
    top = max(log_ratios)
    return top + math.log(
        sum(s * math.exp(r - top) for r, s in zip(log_ratios, shares, strict=True))
    )


def score(first, second, ratio):
    """Of two labels' modes: the log of the mean ratio, each mode weighted by its rows."""
    total = sum(map(len, first)) * sum(map(len, second))
    pairs = [(a, b) for a in first for b in second]
    return log_mean([ratio(a, b) for a, b in pairs], [len(a) * len(b) / total for a, b in pairs])
