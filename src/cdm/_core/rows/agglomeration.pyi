from cdm._util.types import Doubles, Indices

def agglomerate(
    starts: Indices,
    columns: Indices,
    weights: Doubles,
    sizes: Doubles,
    mark_starts: Indices,
    marks: Indices,
) -> tuple[Indices, Doubles]: ...
def row_products(
    starts: Indices, columns: Indices, values: Doubles, left: Indices, right: Indices
) -> Doubles: ...
