import numpy as np
from sklearn.preprocessing import StandardScaler

import cdm

from cases import Case
from support.data import PAPER, classes
from support.toy_measures import Lopsided

COHORT = classes(seed=0, n_classes=40)[0][-50:]
MATRIX = np.random.default_rng(0).normal(size=(3, 5))


def paper():
    return cdm.GaussianCDM(**PAPER)


def kaldi_recipe():
    transformer = cdm.kaldi.VectorTransformer(np.ones(4), MATRIX, length_norm=True)
    return cdm.Preprocessed(transformer, paper())


CASES = [
    Case("preprocessed-kaldi", kaldi_recipe),
    Case(
        "preprocessed-nested",
        lambda: cdm.Preprocessed(paper(), cdm.Preprocessed(cdm.kaldi.VectorTransformer(), paper())),
    ),
    Case("preprocessed-loss", lambda: cdm.Preprocessed(StandardScaler(), Lopsided()), saves=False),
    Case("cohort", lambda: cdm.CohortNormalized(paper(), COHORT, top=10)),
    Case("cohort-preprocessed", lambda: cdm.CohortNormalized(kaldi_recipe(), COHORT)),
    Case("cohort-loss", lambda: cdm.CohortNormalized(Lopsided(), COHORT, top=10), saves=False),
]
