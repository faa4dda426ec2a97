"""Partitions of format 2 had no sketches. A gallery makes new ones when a search needs them."""

from typing import Any


def dropped(**fields: Any) -> None:
    """Stand in for any of their records."""
