"""Average linkage on weights, by the definition."""

from itertools import combinations


def merges(weights, sizes, marks):
    """Each cluster that is ever made, as a set of rows, with its mean weight."""
    clusters, made = [frozenset([row]) for row in range(len(sizes))], {}

    def mean(pair):
        first, second = pair
        if any(marks[i] & marks[j] for i in first for j in second):
            return 0
        total = sum(weights[i][j] for i in first for j in second)
        return total / sum(sizes[i] for i in first) / sum(sizes[j] for j in second)

    while len(clusters) > 1 and mean(best := max(combinations(clusters, 2), key=mean)) > 0:
        made[best[0] | best[1]] = mean(best)
        clusters = [own for own in clusters if own not in best] + [best[0] | best[1]]
    return made


def row_products(matrix, pairs):
    return [sum(a * b for a, b in zip(matrix[i], matrix[j], strict=True)) for i, j in pairs]
