"""ID3 trees, KD-Tree forests and pattern matching, on plain arrays. They know no exam."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Returns the estimators `ID3` and `KDTree` on demand, since reading a scan must not import scikit-learn."""
    if name not in ("ID3", "KDTree"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from services.classification.learners import estimators

    return getattr(estimators, name)
