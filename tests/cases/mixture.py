import cdm

from cases import Case
from support.data import PAPER

CASES = [
    Case("mixture-auto", cdm.MixtureCDM),
    Case("mixture-two", lambda: cdm.MixtureCDM(2, shrinkage=0.1, length_norm=True)),
    Case(
        "mixture-yianilos",
        lambda: cdm.MixtureCDM(3, within="shared", method="plug-in", marginal=False, **PAPER),
    ),
]
