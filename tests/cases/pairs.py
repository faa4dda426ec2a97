from sklearn.linear_model import LogisticRegression

import cdm

from cases import Case

CASES = [
    Case("pair", cdm.PairCDM),
    Case("pair-trained", lambda: cdm.PairCDM(penalty=0.1)),
    Case(
        "pair-classifier",
        lambda: cdm.PairCDM(LogisticRegression(solver="newton-cholesky")),
        saves=False,
    ),
]
