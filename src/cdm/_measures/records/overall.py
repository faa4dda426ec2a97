"""How the fields' evidence and the likeness of the whole records make one score."""

from dataclasses import dataclass

import numpy as np

from cdm._core.forms.levels import Weighing
from cdm._engine.threads import threads_for
from cdm._measures.records.agreement import Compared
from cdm._measures.records.households import Households
from cdm._measures.records.levels import N_LEVELS
from cdm._util.types import Doubles, Floats, Mask


@dataclass(frozen=True)
class Overall:
    """The log odds of a pair in the training table are ``gain * guess + what answers added``.

    The guess is ``weights @ traits + offset``, which flattens above zero to ``knee * log(1 + guess
    / knee)``. Answers add ``lift + corrections @ traits`` and the fields' `terms`. The score is
    that less the ``prior_log_odds``.
    """

    unit: float
    """The nats of a rare word."""
    shift: float
    """The nats of the fields at which their trait is zero."""
    shares: Doubles
    """Of each field in the likeness."""
    keys: Mask
    households: Households
    weights: Doubles
    offset: float
    knee: float
    corrections: Doubles
    terms: Doubles
    """For each field: one for each level, then factors on its nats and on its likeness."""
    gain: float = 1.0
    lift: float = 0.0
    prior_log_odds: float = 0.0

    def of(self, compared: Compared, nats: Floats) -> tuple[Doubles, Floats]:
        """The log odds and the traits of pairs."""
        threads = threads_for(50 * nats.size + 500 * len(nats))
        scores, traits = Weighing(self).of(
            compared.levels, compared.likeness, compared.sums, nats, threads
        )
        return scores + self.prior_log_odds, traits

    def learnt_terms(self, compared: Compared, nats: Floats) -> Doubles:
        """``(pairs, fields)``: what answers added to each field."""
        by_level = self.terms[np.arange(len(self.terms)), compared.levels]
        of_nats, of_likeness = self.terms[:, N_LEVELS:].T
        return np.asarray(by_level + of_nats * nats + of_likeness * compared.likeness)
