from typing import final

from typing_extensions import disjoint_base

from cdm._core.forms.form import Holder
from cdm._util.types import Doubles, Floats, Indices

@disjoint_base
class Step(Holder):
    @property
    def depth(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def cost(self) -> float: ...
    def fill(self, rows: Floats, out: Doubles, threads: int) -> None: ...

@disjoint_base
class Several(Step): ...

@final
class Chain(Several):
    def __init__(self, *steps: Step) -> None: ...

@final
class Joined(Several):
    def __init__(self, *steps: Step) -> None: ...

@final
class Taken(Step):
    def __init__(self, columns: Indices) -> None: ...

@final
class Scaled(Step):
    def __init__(self, mean: Doubles, factors: Doubles, least: float, most: float) -> None: ...

@final
class Squares(Step):
    def __init__(self, weights: Doubles, constants: Doubles) -> None: ...

@final
class UnitLength(Step):
    def __init__(self, depth: int, least: float) -> None: ...

@final
class Radial(Step):
    def __init__(self, squares: Doubles, sharpness: float) -> None: ...

@final
class Interpolated(Step):
    def __init__(
        self, knots: Doubles, values: Doubles, slopes: Doubles, tails: Doubles
    ) -> None: ...
