"""Readroom from Python: read head CTs and dental X-rays, segment pictures, and train classifiers.

>>> import readroom
>>> [result] = readroom.analyze(readroom.phantoms.head_ct()[20])
>>> result.report.outcome
'suspected'

For research and evaluation only. Not a certified medical device.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Importing `shared` also turns ONNX Runtime's telemetry off, before anything can import that.
from shared.errors import InputError

if TYPE_CHECKING:
    from readroom import phantoms
    from readroom.analysis import analyze, analyze_each
    from readroom.progress import Progress
    from readroom.regions import describe_regions
    from readroom.result import Result
    from readroom.segmentation import Segmentation, segment
    from services.classification.learners.estimators import ID3, KDTree
    from shared.records.dental import ToothFinding
    from shared.records.head_ct import Bleed
    from shared.records.report import Finding, Report

    __version__: str

__all__ = [
    "ID3",
    "Bleed",
    "Finding",
    "InputError",
    "KDTree",
    "Progress",
    "Report",
    "Result",
    "Segmentation",
    "ToothFinding",
    "__version__",
    "analyze",
    "analyze_each",
    "describe_regions",
    "phantoms",
    "segment",
]

_DEFINED_IN = {
    "ID3": "services.classification.learners.estimators",
    "Bleed": "shared.records.head_ct",
    "Finding": "shared.records.report",
    "KDTree": "services.classification.learners.estimators",
    "Progress": "readroom.progress",
    "Report": "shared.records.report",
    "Result": "readroom.result",
    "Segmentation": "readroom.segmentation",
    "ToothFinding": "shared.records.dental",
    "analyze": "readroom.analysis",
    "analyze_each": "readroom.analysis",
    "describe_regions": "readroom.regions",
    "segment": "readroom.segmentation",
}

if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> Any:
        """Imports each public name when it is first used, so that `import readroom` is instant."""
        if name == "__version__":
            return import_module("importlib.metadata").version("readroom")
        if name == "phantoms":
            return import_module("readroom.phantoms")
        if name in _DEFINED_IN:
            return getattr(import_module(_DEFINED_IN[name]), name)
        raise AttributeError(f"module 'readroom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
