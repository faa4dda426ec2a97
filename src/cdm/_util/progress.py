"""Progress bars for ``verbose=True``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Advance: TypeAlias = Callable[[int], object]


def silent(steps: int) -> None:
    """Stand in for a bar that nobody asked for."""


def stage(advance: Advance, name: str, total: int | None = None, unit: str = "row") -> None:
    """Start its bar anew, if it has one, under the name of the next stage."""
    bar: Any = getattr(advance, "__self__", None)
    if hasattr(bar, "set_postfix_str"):
        bar.unit, bar.total = unit, total
        bar.set_postfix_str(name, refresh=False)
        bar.reset()


@contextmanager
def progress(verbose: bool, description: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield a function that advances a bar on standard error by a number of steps."""
    if not verbose:
        # Even a disabled bar costs more than scoring one pair.
        yield silent
        return
    from tqdm import tqdm  # slow to import

    large = total is not None and total >= 10_000
    with tqdm(desc=description, total=total, unit=unit, unit_scale=large) as bar:
        yield bar.update
