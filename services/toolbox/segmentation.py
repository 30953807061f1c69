"""Checking a request, running and timing its method, and describing the result."""

import io
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from services.clustering.fuzzy.alternation import MAX_ITERATIONS
from services.clustering.fuzzy.indices import HIGHER_IS_BETTER, MAX_CLUSTERS, validity_indices
from services.toolbox.adapters import Labelling, label_means
from services.toolbox.methods import METHODS, find_method
from services.toolbox.options import parse_options
from shared.errors import InputError
from shared.imaging.histogram import level_counts
from shared.imaging.marks import Marks
from shared.imaging.pictures import LOWEST_HU, Picture

_ACCEPTED_BY_ALL = ("m", "alpha")  # a script may pass these to every method
_WARM_UP_LEVELS = np.repeat(np.array([[40, 42, 120, 123, 200, 204]], np.uint8), 4, axis=0)
# The options that lead to other compiled code, each with a value that fits _WARM_UP_LEVELS.
_WARM_UP_OPTIONS = {
    "m": 3.0,
    "marks": Marks(_WARM_UP_LEVELS // 80 + 1, (1, 2, 3)),
    "start": [(0, 0)],
    "features": True,
    "against": True,
    "connectivity": True,
}


@dataclass(frozen=True)
class Request:
    """A method with its checked options."""

    method: str
    options: dict[str, Any]
    warnings: list[str]

    @classmethod
    def parse(cls, method: str, given: Mapping[str, str], has_prior: bool = False) -> "Request":
        """Returns the request for a method and its options as text. Raises InputError if they do not fit."""
        accepted = find_method(method).options
        options = parse_options(given)
        names = [*options, "prior"] if has_prior else list(options)
        for name in names:
            if name not in accepted and name not in _ACCEPTED_BY_ALL:
                raise InputError(f"{method} takes no --{name}; its options are --{', --'.join(accepted)}")
        warnings = [f"{method} does not use {name}" for name in options if name not in accepted]
        return cls(method, {name: value for name, value in options.items() if name in accepted}, warnings)

    def with_marks(self, marks: Marks) -> "Request":
        """Returns the request with a prior, whose number of colours is then the default number of clusters."""
        implied = {"clusters": marks.count} if marks.count > 1 and "clusters" in METHODS[self.method].options else {}
        return replace(self, options={**implied, **self.options, "marks": marks})


@dataclass(frozen=True)
class Segmentation:
    """A picture's labels, and the figures that describe them."""

    request: Request
    picture: Picture
    result: Labelling
    seconds: float  # from decoded pixels to labels

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        """Returns each label's cluster centre, or else its mean grey level, on the scale 0 to 255."""
        if self.result.partition:
            return self.result.partition.centres
        return label_means(self.picture, self.result.labels, self.result.classes)

    @cached_property
    def indices(self) -> dict[str, float]:
        """Returns the eight validity indices by name, with NaN for one that is undefined."""
        if self.result.classes > MAX_CLUSTERS:
            return dict.fromkeys(HIGHER_IS_BETTER, math.nan)
        labels, levels, counts = self._histogram
        fuzzy_index = self.result.partition.ifv() if self.result.partition else math.nan
        return validity_indices(levels / (self.picture.white / 255), counts, labels, self.centres, fuzzy_index)

    @property
    def warnings(self) -> list[str]:
        """Returns what the user should know about the options and the labels."""
        warnings = self.request.warnings + self.result.warnings
        if self.result.partition and self.result.iterations == MAX_ITERATIONS:
            warnings.append(f"it stopped at the limit of {MAX_ITERATIONS} iterations")
        if self.result.classes <= MAX_CLUSTERS:
            used = len(set(self._histogram[0].tolist()))
            if used < self.result.classes:
                warnings.append(f"only {used} of the {self.result.classes} labels have pixels")
        return warnings

    @cached_property
    def _histogram(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[Any]]:
        """Returns each pair of label and grey level that occurs, and its number of pixels."""
        size = self.picture.white + 1
        keys = self.result.labels.astype(np.min_scalar_type(self.result.classes * size)) * size + self.picture.levels
        counts = level_counts(keys)
        occupied = np.flatnonzero(counts)
        return occupied // size, occupied % size, counts[occupied]

    def summary(self) -> dict[str, Any]:
        """Returns the figures ready for JSON, with None for whatever is undefined."""
        summary: dict[str, Any] = {"method": self.request.method, "centres": _json_numbers(self.centres)}
        if self.picture.is_ct:
            summary["centres_hu"] = _json_numbers(self.centres * self.picture.white / 255 + LOWEST_HU)
        return summary | {
            "iterations": self.result.iterations,
            "indices": dict(zip(self.indices, _json_numbers(list(self.indices.values())), strict=True)),
            "seconds": self.seconds,
            "details": self.result.details,
            "warnings": self.warnings,
        }

    def png(self) -> bytes:
        """Returns the labels as a PNG of 8 bits, or of 16 for more than 256 labels."""
        buffer = io.BytesIO()
        Image.fromarray(self.result.labels).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()


def segment(picture: Picture, request: Request) -> Segmentation:
    """Runs the request's method on the picture, and returns its labels and the seconds that it took."""
    options = request.options
    option_names = tuple(name for name in _WARM_UP_OPTIONS if options.get(name) and (name, options[name]) != ("m", 2))
    _warm_up(request.method, option_names, picture.levels.dtype == np.uint16)
    started = time.perf_counter()
    result = METHODS[request.method].run(picture, **options)
    return Segmentation(request, picture, result, time.perf_counter() - started)


@cache
def _warm_up(method: str, option_names: tuple[str, ...], is_16_bit: bool) -> None:
    """Loads the modules and compiled code that these options lead to, so that their loading is not timed."""
    picture = Picture(_WARM_UP_LEVELS * np.uint16(257), 65535) if is_16_bit else Picture(_WARM_UP_LEVELS.copy())
    METHODS[method].run(picture, **{name: _WARM_UP_OPTIONS[name] for name in option_names})


def _json_numbers(numbers: Any) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in np.asarray(numbers).tolist()]
