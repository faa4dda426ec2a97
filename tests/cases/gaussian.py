import numpy as np

import cdm

from cases import Case
from reference import gaussian as reference
from support.data import PAPER


class OwnFamily(cdm.EvidenceMeasure):
    def log_evidence(self, D):
        eye = np.eye(len(D[0]))
        return reference.log_evidence(D, 0, 30 * eye, eye)


CASES = [
    Case("gaussian", cdm.GaussianCDM),
    Case("gaussian-affine", lambda: cdm.GaussianCDM(calibrate="affine")),
    Case("gaussian-paper", lambda: cdm.GaussianCDM(**PAPER)),
    Case("gaussian-kaldi", lambda: cdm.GaussianCDM(shrinkage=0.2, length_norm="kaldi")),
    Case("gaussian-yianilos", lambda: cdm.GaussianCDM(marginal=False, rank=2)),
    Case("own-family", OwnFamily, saves=False),
]
