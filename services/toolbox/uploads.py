"""What the HTTP API calls. A request gets tighter limits than the command, since it shares a server."""

from collections.abc import Mapping
from typing import Any

from services.toolbox.methods import METHODS
from services.toolbox.options import OPTIONS
from services.toolbox.segmentation import Request, segment
from shared.errors import InputError
from shared.imaging.marks import read_marks
from shared.imaging.pictures import read_picture

MAX_UPLOAD_PIXELS = 16_000_000
MAX_UPLOAD_CLUSTERS = 16
MAX_WEIGHTS = 9
MAX_WORK = 2e10  # pixels x clusters x passes: up to about half a minute of one core
MAX_UPLOAD_MEMBERSHIPS = 64_000_000  # pixels x clusters, which sets the memory
MAX_SQUARES = {"tile": 20_000, "block": 1_000_000}
POWER_COST = 40  # how much slower a pass is when m is not 2


def describe_methods() -> list[dict[str, Any]]:
    """Returns each method's name, summary and options, ready for JSON."""
    described = {name: {"help": option.help, "expects": option.expects} for name, option in OPTIONS.items()}
    described["prior"] = {"help": "Scribbles, one colour per class.", "expects": "a PNG file of the image's size"}
    return [
        {"name": name, "summary": method.summary, "options": {option: described[option] for option in method.options}}
        for name, method in METHODS.items()
    ]


def segment_upload(
    image: bytes, prior: bytes | None, method: str, given: Mapping[str, str]
) -> tuple[dict[str, Any], bytes]:
    """Segments an uploaded image, and returns the summary and the labels as a PNG."""
    request = Request.parse(method, given, has_prior=prior is not None)
    picture = read_picture(image, MAX_UPLOAD_PIXELS)
    if prior is not None:
        request = request.with_marks(read_marks(prior, picture.levels.shape, MAX_UPLOAD_PIXELS))
    _check_cost(request, picture.levels.size)
    segmentation = segment(picture, request)
    return segmentation.summary(), segmentation.png()


def _check_cost(request: Request, pixels: int) -> None:
    """Raises InputError if the request would take too much time or memory on an image of this many pixels."""
    options = request.options
    passes = METHODS[request.method].passes
    clusters = options.get("clusters", 3)
    if clusters > MAX_UPLOAD_CLUSTERS or len(options.get("weights", ())) > MAX_WEIGHTS:
        raise InputError(
            f"a request may ask for at most {MAX_UPLOAD_CLUSTERS} clusters and {MAX_WEIGHTS} triples of weights"
        )
    limits = [MAX_UPLOAD_PIXELS]
    limits += [count * options[name] ** 2 for name, count in MAX_SQUARES.items() if name in options]
    if passes:
        work = passes * (1 if options.get("m", 2) == 2 else POWER_COST)
        limits.append(int(min(MAX_WORK / work, MAX_UPLOAD_MEMBERSHIPS) / clusters))
    if "marks" in options:  # eSFCM iterates over pairs of level and mark, which may be as many as the pixels
        limits.append(MAX_UPLOAD_MEMBERSHIPS // clusters)
    if pixels > min(limits):
        raise InputError(
            f"with these options {request.method} takes at most {min(limits):,} pixels over HTTP, and this image has "
            f"{pixels:,}; reduce it, or use `readroom segment`"
        )
