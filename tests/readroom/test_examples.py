"""The examples in the docstrings and in the manual run as they are written."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

MODULES = ["readroom", *(f"readroom.{name}" for name in ("analysis", "result", "segmentation", "regions"))]


@pytest.mark.parametrize("module", [*MODULES, "services.classification.learners.estimators"])
def test_docstrings(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted > failed == 0


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(Path(__file__).parents[2] / "docs/python.md"), module_relative=False)
    assert attempted > failed == 0
