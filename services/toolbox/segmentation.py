"""Checking a request, running and timing its method, and describing the result."""

import io
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from services.clustering.fuzzy.alternation import MAX_ITERATIONS
from services.clustering.fuzzy.indices import HIGHER_IS_BETTER, MAX_CLUSTERS, validity_indices
from services.toolbox.adapters import Labelled, label_means
from services.toolbox.methods import METHODS, find_method
from services.toolbox.options import parse_options
from shared.errors import InputError
from shared.imaging.histogram import level_counts
from shared.imaging.marks import Marks
from shared.imaging.pictures import LOWEST_HU, Picture

_HARMLESS = ("m", "alpha")  # a script may pass these to every method
_STEPS = np.repeat(np.array([[40, 42, 120, 123, 200, 204]], np.uint8), 4, axis=0)
# The options that lead to other compiled code, each with a value that fits _STEPS.
_PATHS = {
    "m": 3.0,
    "marks": Marks(_STEPS // 80 + 1, (1, 2, 3)),
    "start": [(0, 0)],
    "features": True,
    "against": True,
    "connectivity": True,
}


@dataclass(frozen=True)
class Request:
    method: str
    options: dict[str, Any]
    warnings: list[str]

    @classmethod
    def parse(cls, method: str, given: Mapping[str, str], has_prior: bool = False) -> "Request":
        takes, options = find_method(method).options, parse_options(given)
        for name in [*options, *["prior"] * has_prior]:
            if name not in takes and name not in _HARMLESS:
                raise InputError(f"{method} takes no --{name}; its options are --{', --'.join(takes)}")
        warnings = [f"{method} does not use {name}" for name in options if name not in takes]
        return cls(method, {name: value for name, value in options.items() if name in takes}, warnings)

    def with_marks(self, marks: Marks) -> "Request":
        implied = {"clusters": marks.count} if marks.count > 1 and "clusters" in METHODS[self.method].options else {}
        return replace(self, options={**implied, **self.options, "marks": marks})


@dataclass(frozen=True)
class Segmentation:
    request: Request
    picture: Picture
    result: Labelled
    seconds: float  # from decoded pixels to labels

    def summary(self) -> dict[str, Any]:
        """Ready for JSON: whatever is undefined is None."""
        result, partition, warnings = self.result, self.result.partition, self.request.warnings + self.result.warnings
        centres = partition.centres if partition else label_means(self.picture, result.labels, result.classes)
        if partition and result.iterations == MAX_ITERATIONS:
            warnings.append(f"it stopped at the limit of {MAX_ITERATIONS} iterations")
        indices = dict.fromkeys(HIGHER_IS_BETTER, math.nan)
        if result.classes <= MAX_CLUSTERS:
            size, scale = self.picture.white + 1, self.picture.white / 255
            keys = result.labels.astype(np.min_scalar_type(result.classes * size)) * size + self.picture.levels
            counts = level_counts(keys)
            labels, levels = np.divmod(occupied := np.flatnonzero(counts), size)
            fuzzy_index = partition.ifv() if partition else math.nan
            indices = validity_indices(levels / scale, counts[occupied], labels, centres, fuzzy_index)
            if (used := len(set(labels.tolist()))) < result.classes:
                warnings.append(f"only {used} of the {result.classes} labels have pixels")
        in_hu = {"centres_hu": _listed(centres * self.picture.white / 255 + LOWEST_HU)} if self.picture.is_ct else {}
        return {
            "method": self.request.method,
            "centres": _listed(centres),
            **in_hu,
            "iterations": result.iterations,
            "indices": dict(zip(indices, _listed(list(indices.values())), strict=True)),
            "seconds": self.seconds,
            "details": result.details,
            "warnings": warnings,
        }

    def png(self) -> bytes:
        """8 bits, or 16 for more than 256 labels."""
        buffer = io.BytesIO()
        Image.fromarray(self.result.labels).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()


def segment(picture: Picture, request: Request) -> Segmentation:
    options = request.options
    paths = tuple(name for name in _PATHS if options.get(name) and (name, options[name]) != ("m", 2))
    _warm_up(request.method, paths, picture.levels.dtype == np.uint16)
    started = time.perf_counter()
    result = METHODS[request.method].run(picture, **options)
    return Segmentation(request, picture, result, time.perf_counter() - started)


@cache
def _warm_up(method: str, paths: tuple[str, ...], is_deep: bool) -> None:
    """Load the modules and compiled code that these options lead to, on a tiny picture, so that it is not timed."""
    picture = Picture(_STEPS * np.uint16(257), 65535) if is_deep else Picture(_STEPS.copy())
    METHODS[method].run(picture, **{name: _PATHS[name] for name in paths})


def _listed(numbers: Any) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in np.asarray(numbers).tolist()]
