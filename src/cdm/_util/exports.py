"""Public names that are imported when first used, so that a program pays only for those."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """``__getattr__``, ``__dir__`` and ``__all__`` for the imports in a package's stub file."""
    module = sys.modules[package]
    stub = ast.parse(Path(module.__path__[0], "__init__.pyi").read_bytes())
    imports = (line for line in stub.body if isinstance(line, ast.ImportFrom))
    sources = {alias.name: str(line.module) for line in imports for alias in line.names}

    def find(name: str) -> Any:
        if name not in sources:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if sources[name] == package:
            return import_module(f"{package}.{name}")
        setattr(module, name, value := getattr(import_module(sources[name]), name))
        return value

    public = sorted(name for name in sources if not name.startswith("_"))
    return find, lambda: sorted({*vars(module), *sources}), public
