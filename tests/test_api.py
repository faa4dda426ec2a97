"""The public surface, and the direction of imports. Run this file to record a larger API."""

import ast
import dataclasses
import inspect
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import cdm

from support.checks import documented_attributes

RECORD = Path(__file__).with_name("api.txt")
# A module may import those of its own layer or a later one. Any other module is in the first.
LAYERS = [
    {"_gallery", "_index"},
    {"_measures"},
    {"_base"},
    {"_heldout"},
    {"_engine"},
    {"_core"},
    {"_util"},
]


def signature(function):
    """Without annotations, which may be refined."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(cls):
    """The public names that the library itself gives a class."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("cdm")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    names |= documented_attributes(cls)
    # scikit-learn adds these to every class.
    return sorted(name for name in names if not name.endswith("_request"))


def surface(module):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from surface(value)
        elif dataclasses.is_dataclass(value):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(value))
        elif inspect.isclass(value):
            yield path + (signature(value) if not inspect.isabstract(value) else "")
            for member in members(value):
                attribute = getattr(value, member, None)
                yield f"{path}.{member}" + (signature(attribute) if callable(attribute) else "")
        else:
            yield path + signature(value)


def test_the_public_signatures_are_those_on_record():
    assert list(surface(cdm)) == RECORD.read_text().splitlines()


def test_nothing_is_public_by_accident():
    for package in (cdm, cdm.kaldi, cdm.distributed):
        visible = {name for name in vars(package) if not name.startswith("_")}
        assert visible == set(package.__all__)
    for module in (cdm.metrics, cdm.plot):
        own = {
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        }
        assert {name for name in own if not name.startswith("_")} == set(module.__all__)


def sources(folder):
    for path in folder.iterdir():
        if path.is_dir():
            yield from sources(path)
        elif path.name.endswith(".py"):
            yield path.read_text(encoding="utf-8")


def layer(name):
    return next((depth for depth, names in enumerate(LAYERS, 1) if name in names), 0)


def test_imports_point_one_way():
    upwards = set()
    for part in files("cdm").iterdir():
        name = part.name.removesuffix(".py")
        if not layer(name):
            continue
        for source in sources(part) if part.is_dir() else [part.read_text(encoding="utf-8")]:
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "cdm":
                    target = [*node.module.split("."), node.names[0].name][1]
                    if layer(target) < layer(name):
                        upwards.add((name, node.module))
    assert not upwards


def test_importing_loads_neither_matplotlib_nor_dask():
    code = "import sys, cdm; print({'matplotlib', 'dask', 'distributed'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in surface(cdm)))
