"""Voting, cohort normalisation and agglomeration, from a matrix of similarities."""

import math
import statistics
from itertools import combinations, product


def ranked(scores, candidates):
    return sorted(candidates, key=lambda j: (-scores[j], j))


def vote(labels):
    """The commonest label; of several, the first."""
    return max(labels, key=labels.count)


def leave_one_out_choice(similarity, y, most):
    rows = range(len(y))
    votes = [[y[j] for j in ranked(similarity[i], set(rows) - {i})] for i in rows]
    wrong = {k: {i for i in rows if vote(votes[i][:k]) != y[i]} for k in range(1, most + 1)}
    best = min(wrong.values(), key=len)
    return max(k for k in wrong if len(wrong[k]) - len(best) <= math.sqrt(len(wrong[k] ^ best)))


def normalised(similarity, queries_to_cohort, cohort_to_entries, top):
    def standardised(score, against_cohort):
        best = sorted(map(float, against_cohort))[-top:]
        return (score - statistics.fmean(best)) / (statistics.pstdev(best) or 1)

    return [
        [
            (standardised(s, queries_to_cohort[i]) + standardised(s, cohort_to_entries[:, j])) / 2
            for j, s in enumerate(row)
        ]
        for i, row in enumerate(similarity)
    ]


def mean_between(similarity, first, second):
    return statistics.fmean(similarity[i, j] + similarity[j, i] for i in first for j in second) / 2


def average_linkage(similarity, threshold, fewest=1):
    clusters = [frozenset([i]) for i in range(len(similarity))]
    while len(clusters) > fewest:
        pair = max(combinations(clusters, 2), key=lambda pair: mean_between(similarity, *pair))
        if mean_between(similarity, *pair) <= threshold(len(clusters)):
            break
        clusters = [cluster for cluster in clusters if cluster not in pair] + [pair[0] | pair[1]]
    return set(clusters)


def chain_posteriors(options, priors, stay):
    """By summing over every path. ``options[i]`` maps row i's classes to their log evidence."""
    totals = [dict.fromkeys(row, 0.0) for row in options]
    for path in product(*options):
        weight = math.prod(math.exp(row[own]) for row, own in zip(options, path, strict=True))
        for last, own in zip([None, *path], path, strict=False):
            weight *= stay * (own == last) + (1 - stay) * priors[own]
        for total, own in zip(totals, path, strict=True):
            total[own] += weight
    return [weight / sum(total.values()) for total in totals for weight in total.values()]
