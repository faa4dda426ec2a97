from cdm._util.types import Doubles, Indices

def posteriors(
    starts: Indices, classes: Indices, evidence: Doubles, priors: Doubles, stay: float
) -> Doubles: ...
