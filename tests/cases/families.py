import zlib
from functools import cache

import numpy as np
from scipy import sparse

import cdm

from cases import Case
from support.families import bits, counts, markov, spreads


class OwnSpherical(cdm.EvidenceMeasure):
    """Unit noise about class means of variance 9."""

    def log_evidence(self, D):
        n, depth = np.shape(D)
        squares = np.square(D).sum() - 9 / (1 + 9 * n) * np.square(np.sum(D, axis=0)).sum()
        return -(squares + depth * (n * np.log(2 * np.pi) + np.log(1 + 9 * n))) / 2


def sparse_counts():
    X, y = counts(alpha=(0.05,) * 200)
    return sparse.csr_array(X), y


def quick_zlib(data):
    return zlib.compress(data, 1)


def two_families():
    return cdm.FamilyCDM([cdm.GaussianCDM(shrinkage=0.1), cdm.NormalGammaCDM()], calibrate=False)


def with_own_family():
    return cdm.FamilyCDM([cdm.NormalGammaCDM(), OwnSpherical()], calibrate=False)


def of_compressors():
    return cdm.FamilyCDM([cdm.CompressionCDM(), cdm.CompressionCDM("bz2")], calibrate=False)


texts = cache(markov)

CASES = [
    Case("multinomial", cdm.MultinomialCDM, counts),
    Case("multinomial-sparse", cdm.MultinomialCDM, sparse_counts, dense=False),
    Case("bernoulli", cdm.BernoulliCDM, bits),
    Case("normal-gamma", cdm.NormalGammaCDM, spreads),
    Case("family", two_families, spreads),
    Case("family-sparse", lambda: cdm.FamilyCDM([cdm.MultinomialCDM()]), sparse_counts, False),
    Case("family-own", with_own_family, spreads, saves=False),
    Case("family-compression", of_compressors, texts, dense=False),
    Case("compression", cdm.CompressionCDM, texts, dense=False),
    Case("compression-own", lambda: cdm.CompressionCDM(quick_zlib), texts, False, saves=False),
]
