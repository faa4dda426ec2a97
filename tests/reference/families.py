"""The evidence of a set under each family, as a chain of predictions or straight from its prior.

No difference of large log-gammas is formed in floating point, so these stay exact where a careless
formula would not.
"""

import math
from decimal import Decimal


def log_ratio(log_evidence, A, B):
    """Minka's eq. 13, inverted, for two sets of rows."""
    return float(log_evidence([*A, *B]) - log_evidence(list(A)) - log_evidence(list(B)))


def log_gamma(x):
    """To some 20 digits after the point: Stirling's series, once x has been raised past 100."""
    product = Decimal(1)
    while x < 100:
        product, x = product * x, x + 1
    series = 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5) - 1 / (1680 * x**7)
    half_log_two_pi = Decimal("0.9189385332046727417803297364")
    return (x - Decimal("0.5")) * x.ln() - x + half_log_two_pi + series - product.ln()


def multinomial(D, alpha):
    """lB(alpha + counts) - lB(alpha), in decimal arithmetic."""
    prior = [Decimal(float(value)) for value in alpha]
    counts = [sum(Decimal(float(row[j])) for row in D) for j in range(len(prior))]
    of_words = sum(log_gamma(a + n) - log_gamma(a) for a, n in zip(prior, counts, strict=True) if n)
    return of_words - log_gamma(sum(prior) + sum(counts)) + log_gamma(sum(prior))


def bernoulli(D, alpha, beta):
    """Each bit by Laplace's rule of succession."""
    terms = []
    for j, imagined in enumerate(zip(beta, alpha, strict=True)):
        seen = [float(value) for value in imagined]
        for row in D:
            terms.append(math.log(seen[int(row[j])] / sum(seen)))
            seen[int(row[j])] += 1
    return math.fsum(terms)


def normal_gamma(D, means, kappas, shapes, rates):
    """Each value by the Student's t that those before it predict."""
    terms = []
    for j, (mean, kappa, shape, rate) in enumerate(zip(means, kappas, shapes, rates, strict=True)):
        for row in D:
            gap, width = float(row[j]) - mean, 2 * rate * (kappa + 1) / kappa
            terms += [
                math.lgamma(shape + 0.5) - math.lgamma(shape) - math.log(math.pi * width) / 2,
                -(shape + 0.5) * math.log1p(gap**2 / width),
            ]
            rate += kappa * gap**2 / (2 * (kappa + 1))
            mean, kappa, shape = mean + gap / (kappa + 1), kappa + 1, shape + 0.5
    return math.fsum(terms)


def family(D, weights, log_evidences):
    terms = [math.log(w) + float(own(D)) for w, own in zip(weights, log_evidences, strict=True)]
    return max(terms) + math.log(sum(math.exp(term - max(terms)) for term in terms))


def compression(D, compress):
    """Minus the mean code length, in nats, of the strings in ascending and descending order."""
    texts = sorted(text.encode() if isinstance(text, str) else text for text in D)
    lengths = [len(compress(b"".join(order))) for order in (texts, texts[::-1])]
    return -8 * math.log(2) * (sum(lengths) / 2 - len(compress(b"")))
