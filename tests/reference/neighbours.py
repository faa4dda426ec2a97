"""Voting, cohort normalisation and agglomeration, from a matrix of similarities."""

import math
import statistics
from itertools import combinations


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


def without_stragglers(similarity, clusters):
    while True:
        typical = statistics.median(len(cluster) for cluster in clusters for _ in cluster)
        full = [cluster for cluster in clusters if len(cluster) >= typical / 3]
        grown = {cluster: cluster for cluster in clusters}
        for small in clusters - set(full):
            home = max(full, key=lambda cluster: mean_between(similarity, small, cluster))
            apart = sum(len(cluster) for cluster in clusters if len(cluster) <= len(small))
            if mean_between(similarity, small, home) > math.log(apart / len(home)):
                grown[home] |= grown.pop(small)
        if len(grown) == len(clusters):
            return clusters
        clusters = set(grown.values())
