"""The examples in docstrings, run from the installed package."""

import doctest
import importlib
import inspect
from importlib.resources import files

import numpy as np
import pytest

import cdm


def modules(folder, package):
    for path in folder.iterdir():
        if path.is_dir():
            yield from modules(path, f"{package}.{path.name}")
        elif path.name.endswith(".py") and ">>>" in path.read_text(encoding="utf-8"):
            yield f"{package}.{path.name[:-3]}".removesuffix(".__init__")


@pytest.mark.parametrize("name", sorted(modules(files("cdm"), "cdm")))
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    results = doctest.testmod(importlib.import_module(name), extraglobs={"cdm": cdm, "np": np})
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("module", [cdm, cdm.metrics, cdm.plot, cdm.kaldi, cdm.distributed])
def test_every_public_class_and_function_has_an_example(module):
    public = [own for name in module.__all__ if callable(own := getattr(module, name))]
    assert [own.__name__ for own in public if ">>>" not in inspect.getdoc(own)] == []
