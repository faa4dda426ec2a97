"""Sparse inner products, the network and smoothing, one number at a time."""

import math


def sparse_product(first, second):
    """Each row is a dictionary from column to value."""
    return math.fsum(value * second[column] for column, value in first.items() if column in second)


def dot(first, second):
    return math.fsum(float(a) * float(b) for a, b in zip(first, second, strict=True))


def cosine(first, second):
    lengths = math.sqrt(dot(first, first) * dot(second, second))
    return dot(first, second) / lengths if lengths else 0.0


def network(row, hidden, bias, output):
    units = [max(dot(row, weights) + own, 0) for weights, own in zip(hidden, bias, strict=True)]
    features = [dot(units, weights) for weights in output]
    length = math.sqrt(dot(features, features))
    return [value / length if length else 0.0 for value in features]


def contrastive_loss(features, labels, temperature):
    """Khosla et al. (2020), eq. 2, as a mean over the rows that have a classmate."""
    losses = []
    for i, own in enumerate(features):
        logits = {j: dot(own, other) / temperature for j, other in enumerate(features) if j != i}
        total = math.log(math.fsum(map(math.exp, logits.values())))
        if mates := [j for j in logits if labels[j] == labels[i]]:
            losses.append(math.fsum(total - logits[j] for j in mates) / len(mates))
    return math.fsum(losses) / len(losses)


def smoothed(rows, scores, neighbours, pull, rounds=20):
    count = len(rows)
    links = [[0.0] * count for _ in rows]
    for i in range(count):
        others = sorted(set(range(count)) - {i}, key=lambda j: -scores[i][j])
        for rank, j in enumerate(others[:neighbours], 1):
            links[i][j] += 1 / rank
            links[j][i] += 1 / rank
    values = rows
    for _ in range(rounds):
        columns = list(zip(*values, strict=True))
        values = [
            [
                (1 - pull) * x + pull * dot(own, c) / sum(own)
                for x, c in zip(row, columns, strict=True)
            ]
            for row, own in zip(rows, links, strict=True)
        ]
    return values
