from cdm._util.types import Array, Doubles, Floats, Indices

def visits(
    scores: Floats, cuts: Doubles, seen: Array, starts: Indices
) -> tuple[Indices, Indices]: ...
