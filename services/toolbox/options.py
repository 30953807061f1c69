"""The methods' options, read from text in the same way for the command line, HTTP and Python."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from shared.errors import InputError

Triple = tuple[float, float, float]
_SUM_TOLERANCE = 0.011  # lets 0.33,0.33,0.33 pass as weights


@dataclass(frozen=True)
class Option:
    """An option's help, the values that it expects in words, and its parser."""

    help: str
    expects: str
    parse: Callable[[str], Any]  # raises ValueError or KeyError


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], Any]:
    def parse(text: str) -> float:
        value = kind(text)
        if not low <= value <= high:
            raise ValueError(text)
        return value

    return parse


def _whole(help: str, low: int, high: int) -> Option:
    return Option(help, f"a whole number from {low} to {high}", _within(int, low, high))


def _number(help: str, low: float, high: float) -> Option:
    return Option(help, f"a number from {low:g} to {high:g}", _within(float, low, high))


def _choice(help: str, meanings: dict[str, Any]) -> Option:
    return Option(help, " or ".join(meanings), meanings.__getitem__)


def _odd(text: str) -> int:
    side = int(text)
    if side % 2 == 0:
        raise ValueError(text)
    return side


def _triple(text: str) -> Triple:
    first, second, third = map(_within(float, 0, math.inf), text.split(","))
    return first, second, third


def _importances(text: str) -> list[Triple]:
    triples = [_triple(part) for part in text.split(";")]
    if any(abs(sum(triple) - 1) > _SUM_TOLERANCE or not (triple[0] or triple[2]) for triple in triples):
        raise ValueError(text)
    return triples


def _points(text: str) -> list[tuple[int, int]]:
    return [(int(row), int(column)) for row, column in (part.split(",") for part in text.split(";"))]


_YES_OR_NO = {"yes": True, "no": False}

OPTIONS = {
    "clusters": _whole("How many labels. Default: 3, or as many as the prior has colours.", 2, 255),
    "m": Option(
        "The fuzzifier. Default: 2.", "a number above 1, at most 100", _within(float, math.nextafter(1, 2), 100)
    ),
    "alpha": _number("How far the prior is trusted. Default: 0.9.", 0, 1),
    "weights": Option(
        "Weights of fit, smoothness and prior to try, as 0.3,0.5,0.2;0.4,0.6,0. Default: nine triples.",
        "triples such as 0.3,0.5,0.2 that sum to 1, joined by ';' (0,1,0 leaves the centres undefined)",
        _importances,
    ),
    "limits": Option("The most that each of those goals may be.", "three numbers such as 2e8,inf,inf", _triple),
    "theta": _number("The largest acceptable shortfall of a goal. Default: 0.5.", 0, 1),
    "choose": _choice("Which acceptable solution to keep. Default: shortfall.", {"shortfall": False, "ifv": True}),
    "background": _choice("Whether there is a dark background. Default: as the histogram shows.", _YES_OR_NO),
    "threshold": _number("The weakest edge. Default: Otsu's for sobel, 0 for laplace.", 0, 1e6),
    "window": Option("The window's side. Default: 15.", "an odd number from 3 to 1001", _within(_odd, 3, 1001)),
    "k": _number("Standard deviations added to the window's mean. Default: 0.", -100, 100),
    "offset": _number("Grey levels or HU added to the window's mean. Default: 0.", -65535, 65535),
    "tile": _whole("A tile's side. Default: a quarter of the shorter side.", 8, 100_000),
    "start": Option("Start pixels, as ROW,COLUMN;ROW,COLUMN. Default: automatic.", "ROW,COLUMN joined by ';'", _points),
    "tolerance": _number("The largest step within a region, in grey levels or HU. Default: 3.", 0, 65535),
    "against": _choice("What a pixel is compared with. Default: neighbour.", {"neighbour": False, "start": True}),
    "connectivity": _choice("A pixel's neighbours. Default: 4.", {"4": False, "8": True}),
    "block": _whole("The side of the first regions. Default: 4.", 2, 1000),
    "regions": _whole("Merge down to this many regions first. Default: no merging.", 2, 1024),
    "features": _choice("What a pixel is classified by. Default: grey.", {"grey": False, "five": True}),
    "variant": _choice("Whether training also lowers fuzziness. Default: plain.", {"plain": False, "fuzzy": True}),
}


def option_text(value: object) -> str:
    """Returns a Python value as the command line takes it: True as `yes`, and [(1, 2), (3, 4)] as `1,2;3,4`."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    parts = [option_text(part) for part in value]
    separator = ";" if any("," in part for part in parts) else ","
    return separator.join(parts)


def parse_options(given: Mapping[str, str]) -> dict[str, Any]:
    """Returns the options' values. Raises InputError for an unknown option or an unfit value."""
    parsed = {}
    for name, text in given.items():
        if name not in OPTIONS:
            raise InputError(f"there is no option {name!r}")
        try:
            parsed[name] = OPTIONS[name].parse(text.strip())
        except (ValueError, KeyError):
            raise InputError(f"{name} must be {OPTIONS[name].expects}, not {text[:60]!r}") from None
    return parsed
