"""Add a family of your own: which machine produced these waiting times?

Each machine has its own rate of each kind of event, and a row holds one wait of each kind. Waits
are exponential, and rates have a Gamma prior. The measure needs only `log_evidence`.
"""

import numpy as np
from scipy.special import gammaln

import cdm


class ExponentialCDM(cdm.EvidenceMeasure):
    def __init__(self, shape=1.0, rate=1.0):
        self.shape = shape
        self.rate = rate

    def log_evidence(self, D):
        """The log density of the rows D if they share their rates, which are integrated out."""
        shape, rate = self.shape + len(D), self.rate + np.sum(D, axis=0)
        of_prior = gammaln(self.shape) - self.shape * np.log(self.rate)
        return np.sum(gammaln(shape) - shape * np.log(rate) - of_prior)


rng = np.random.default_rng(0)
machines = np.repeat(np.arange(20), 6)
waits = rng.exponential(1 / rng.gamma(1.0, size=(20, 16))[machines])

measure = ExponentialCDM()
print(cdm.evaluate(measure, waits, machines))

# Five rows of each machine are enrolled as one set; the sixth is the query.
is_query = np.arange(len(machines)) % 6 == 0
gallery = cdm.Gallery(measure, waits[~is_query], machines[~is_query])
found = gallery.identify(waits[is_query], prior_new=0.1)
accuracy = np.mean(found.nearest == machines[is_query])
print(f"identified {accuracy:.0%} of the queries")

# Both families give densities of the same rows, so the data can choose between them.
either = cdm.FamilyCDM([measure, cdm.NormalGammaCDM()], calibrate=False).fit(waits, machines)
print(f"share of machines that are exponential: {either.weights_[0]:.2f}")
