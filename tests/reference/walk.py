"""Sketches, their estimates, and a query's clues, one number at a time."""

import math

import numpy as np


def turned(point, flips):
    half = len(flips[0])
    values = [*map(float, point), *[0.0] * (2 * half - len(point))]
    for stage in flips:
        pairs = [(values[k] * stage[k], values[half + k] / math.sqrt(2)) for k in range(half)]
        values = [value for a, b in pairs for value in (a + b, a - b)]
    return np.array(values)


def across(point, centre):
    return point - centre * (point @ centre) / (centre @ centre)


def factors(point, centre, signs):
    """A scale and a lean, such that the point is about ``(1 + lean) centre + scale signs``."""
    rest = across(point, centre)
    scale = rest @ rest / (rest @ signs)
    return scale, (point - scale * signs) @ centre / (centre @ centre) - 1


def tabled_product(turned_query, signs):
    """With each four terms rounded to one of 32 levels. Also the gap between two levels."""
    fours = range(0, len(signs), 4)
    sizes = [np.abs(turned_query[k : k + 4]).sum() for k in fours]
    gap = 2 * max(sizes) / 31
    terms = [turned_query[k : k + 4] @ signs[k : k + 4] for k in fours]
    levels = [round((term + size) / gap) for term, size in zip(terms, sizes, strict=True)]
    return gap * sum(levels) - sum(sizes), gap


def clues(scores, lists, promises, n_visited, k, length):
    """After the most promising lists, from every entry's score and list. None if too early."""
    order = sorted(set(lists), key=lambda own: -promises[own])
    met = [j for j, own in enumerate(lists) if own in order[:n_visited]]
    if len(met) < max(k, usual := len(lists) / len(order)):
        return None
    best, before = sorted(met, key=lambda j: -scores[j])[:k], {}
    for rank, own in enumerate(order):
        before[own] = sum(map(lists.count, order[:rank]))
    first = min(promises[own] for own in order if before[own] < usual)
    following = promises[order[min(n_visited, len(order) - 1)]]
    promised = np.mean([min(promises[lists[j]], first) for j in best])
    return [
        1,
        (scores[best[-1]] - following) / length,
        (first - following) / length,
        (np.mean(scores[best]) - promised) / length,
        (first - promised) / length,
        math.log(np.mean([before[lists[j]] + lists.count(lists[j]) / 2 for j in best]) / len(met)),
        math.log(len(met) / len(lists)),
        math.log(1.001 - len(met) / len(lists)),
    ]
