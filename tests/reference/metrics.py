"""Detection metrics from their definitions, one threshold and one trial at a time."""

import math
from fractions import Fraction


def split(same, scores):
    trials = list(zip(same, scores, strict=True))
    return [s for label, s in trials if label], [s for label, s in trials if not label]


def error_rates(same, scores, threshold):
    targets, others = split(same, scores)
    miss = Fraction(sum(score < threshold for score in targets), len(targets))
    false_alarm = Fraction(sum(score >= threshold for score in others), len(others))
    return miss, false_alarm


def roc(same, scores):
    """Every operating point, the last of which rejects all trials."""
    return [error_rates(same, scores, threshold) for threshold in set(scores)] + [(1, 0)]


def eer(same, scores):
    """The lowest equal error rate of a random choice between two thresholds."""
    points = roc(same, scores)
    rates = [miss for miss, false_alarm in points if miss == false_alarm]
    for miss_a, false_alarm_a in points:
        for miss_b, false_alarm_b in points:
            below, above = false_alarm_a - miss_a, miss_b - false_alarm_b
            if below > 0 and above > 0:
                rates.append((above * miss_a + below * miss_b) / (above + below))
    return float(min(rates))


def cllr(same, scores):
    targets, others = split(same, scores)
    of_targets = sum(math.log2(1 + math.exp(-score)) for score in targets) / len(targets)
    of_others = sum(math.log2(1 + math.exp(score)) for score in others) / len(others)
    return (of_targets + of_others) / 2


def min_cllr(same, scores):
    """Pool adjacent violators, then give each pool its own likelihood ratio."""
    targets, others = split(same, scores)
    pools = []
    for value in sorted(set(scores)):
        pool = (targets.count(value), others.count(value))
        while pools and Fraction(pools[-1][0], sum(pools[-1])) >= Fraction(pool[0], sum(pool)):
            last = pools.pop()
            pool = (pool[0] + last[0], pool[1] + last[1])
        pools.append(pool)
    bits = 0
    for n_targets, n_others in pools:
        shares = n_targets / len(targets), n_others / len(others)
        bits += sum(share * math.log2(sum(shares) / share) for share in shares if share)
    return bits / 2


def normalised_cost(miss, false_alarm, prior, cost_miss, cost_false_alarm):
    reject_all, accept_all = prior * cost_miss, (1 - prior) * cost_false_alarm
    return (reject_all * miss + accept_all * false_alarm) / min(reject_all, accept_all)


def dcf(same, scores, prior, cost_miss, cost_false_alarm):
    threshold = math.log((1 - prior) * cost_false_alarm / (prior * cost_miss))
    rates = error_rates(same, scores, threshold)
    return normalised_cost(*rates, prior, cost_miss, cost_false_alarm)


def min_dcf(same, scores, prior, cost_miss, cost_false_alarm):
    costs = prior, cost_miss, cost_false_alarm
    return min(normalised_cost(*rates, *costs) for rates in roc(same, scores))


def elub(same, scores, step=0.002):
    """Vergeer et al. 2016: walk out from 0 while a threshold costs less than no scores would."""
    matches = [s for label, s in zip(same, scores, strict=True) if label] + [-math.inf]
    others = [s for label, s in zip(same, scores, strict=True) if not label] + [math.inf]

    def useful(threshold):
        miss = sum(s <= threshold for s in matches) / len(matches)
        false_alarm = sum(s > threshold for s in others) / len(others)
        return miss + math.exp(threshold) * false_alarm <= min(math.exp(threshold), 1)

    bounds = []
    for move in (-step, step):
        threshold = 0.0
        while useful(0) and useful(threshold + move):
            threshold += move
        bounds.append(threshold)
    return bounds


def average_precision(scores, relevant):
    """Of one query. A stranger wins a tie."""
    ranked = sorted(zip(scores, relevant, strict=True), key=lambda pair: (-pair[0], pair[1]))
    ranks = [rank for rank, (_, hit) in enumerate(ranked, 1) if hit]
    return sum(found / rank for found, rank in enumerate(ranks, 1)) / len(ranks), ranks[0]
