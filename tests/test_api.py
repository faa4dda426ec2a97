"""The public surface, and the direction of imports. Run this file to record today's API."""

import ast
import dataclasses
import inspect
from importlib.resources import files
from pathlib import Path

import cdm

from support.checks import documented_attributes

RECORD = Path(__file__).with_name("api.txt")
# A folder may import those of its own layer and of earlier ones.
LAYERS = [
    {"_util"},
    {"_core"},
    {"_engine"},
    {"_calibration", "_tables"},
    {"_graph", "_heldout"},
    {"_base"},
    {"_measures", "metrics"},
    {"_index"},
    {"_gallery", "_linking"},
    {"_clustering", "_neighbors", "_batches", "_evaluation"},
    {"_reconstruction"},
    {"_storage", "kaldi", "distributed", "plot"},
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


def test_the_public_signatures_are_on_record():
    assert sorted(surface(cdm)) == RECORD.read_text().splitlines()


def test_nothing_is_public_by_accident():
    for package in (cdm, cdm.kaldi, cdm.distributed):
        visible = {name for name in dir(package) if not name.startswith("_")}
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
    depths = [depth for depth, names in enumerate(LAYERS) if name in names]
    assert depths, f"Give {name} its place in LAYERS and in docs/architecture.md."
    return depths[0]


def imported_parts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{prefix}{alias.name}".split(".") for alias in node.names]
            yield from (path[1] for path in paths if path[0] == "cdm" and len(path) > 1)


def test_imports_point_one_way():
    upwards = set()
    for part in files("cdm").iterdir():
        name = part.name.removesuffix(".py")
        if name.startswith("__") or name == "py.typed":
            continue
        own = layer(name)
        for source in sources(part) if part.is_dir() else [part.read_text(encoding="utf-8")]:
            upwards |= {(name, other) for other in imported_parts(source) if layer(other) > own}
    assert not upwards


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(surface(cdm))))
