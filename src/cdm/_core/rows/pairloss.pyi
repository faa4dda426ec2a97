from cdm._util.types import Doubles, Floats, Indices

def to_slopes(
    products: Floats, biases: Floats, class_ends: Indices, same_weight: float
) -> tuple[float, Doubles]: ...
