"""Decode a radiograph, make sure that it is dental, and stand it upright with dense matter bright."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset

from services.preprocessing.dental_gate import recognise
from shared.errors import DeclinedError, InputError, OtherExamError
from shared.imaging.contrast import stretched
from shared.imaging.dicom import read_dataset
from shared.imaging.pictures import Picture, dicom_picture, read_picture
from shared.models.folder import Models
from shared.records.dental import DENTAL_MODALITIES, Kind, Radiograph
from shared.records.images import ImageHeader, Originals, Selection
from shared.records.report import Side

LONGEST_SIDE_PX = 2400  # a larger image is reduced by a whole factor
SHORTEST_SIDE_PX = 64
MAX_ASPECT = 5
SMALLEST_READABLE_PX: dict[Kind, int] = {"panoramic": 400, "intraoral": 128}  # the longer side
MIN_DENTAL_PROBABILITY = 0.85
MIN_DENTAL_PROBABILITY_IF_TAGGED = 0.1
FLESH_REDNESS = 50  # red minus green: lips and gums have more, a film under a warm lamp has less
HUE_SPREAD = 6  # in levels of 255: above what compression and uneven lighting leave on a film
OPPOSITE = {"L": "R", "R": "L"}
SIDES: dict[str, Side] = {"L": "left", "R": "right"}


def run(selection: Selection, originals: Originals, models: Models) -> Radiograph:
    header = selection.images[0]
    picture, tags = _decode(header, originals.read(header))
    tagged = header.modality in DENTAL_MODALITIES
    shape = picture.levels.shape
    if min(shape) < SHORTEST_SIDE_PX or max(shape) > MAX_ASPECT * min(shape):
        raise _not_dental(tagged, f"it measures {shape[1]} x {shape[0]} pixels")
    if picture.colour is not None and (_shows_flesh(picture.colour) or _has_many_hues(picture.colour)):
        raise _not_dental(tagged, "it is a colour photograph")
    grey = stretched(_reduced(picture))
    if not grey.any():
        raise _not_dental(tagged, "it is blank")
    seen = recognise(grey, models)
    if seen.dental < (MIN_DENTAL_PROBABILITY_IF_TAGGED if tagged else MIN_DENTAL_PROBABILITY):
        raise _not_dental(tagged, "it looks like neither a panoramic nor an intraoral radiograph")
    if max(shape) < (least := SMALLEST_READABLE_PX[seen.kind]):
        raise DeclinedError("too_small", f"This {seen.kind} image is {max(shape)} pixels long; a read needs {least}.")

    rightwards = _rightwards(tags, seen.quarter_turns) if seen.kind == "panoramic" else None
    grey = np.rot90(255 - grey if seen.negative else grey, seen.quarter_turns)
    return Radiograph(
        grey=np.ascontiguousarray(grey[:, ::-1] if rightwards == "R" else grey),
        kind=seen.kind,
        source_shape=shape,
        quarter_turns=seen.quarter_turns,
        mirrored=rightwards == "R",
        inverted=seen.negative,
        sides_tagged=rightwards is not None,
        side=SIDES.get(str(tags.get("ImageLaterality") or tags.get("Laterality")))
        if seen.kind == "intraoral"
        else None,
        age_years=header.age_years,
    )


def warm_up(models: Models) -> None:
    recognise(np.zeros((SHORTEST_SIDE_PX, SHORTEST_SIDE_PX), np.uint8), models)


def _decode(header: ImageHeader, data: bytes) -> tuple[Picture, Dataset]:
    try:
        if header.format != "dicom":
            return read_picture(data), Dataset()
        dataset = read_dataset(data)
        return dicom_picture(dataset), dataset
    except InputError as error:
        raise DeclinedError("unreadable", f"{header.name}: {error}") from error


def _not_dental(tagged: bool, why: str) -> DeclinedError:
    """The sender of an image tagged as dental expects a read, and must be told that there is none."""
    if tagged:
        return DeclinedError("not_recognised", f"The image is tagged as a dental radiograph, but {why}.")
    return OtherExamError("not_dental", f"The image is not a dental radiograph: {why}.")


def _shows_flesh(colour: NDArray[np.uint8]) -> bool:
    rows, columns = colour.shape[:2]
    middle = colour[rows // 4 : -rows // 4 : 4, columns // 4 : -columns // 4 : 4].astype(np.int16)
    return bool(np.percentile(middle[..., 0] - middle[..., 1], 70) > FLESH_REDNESS)


def _has_many_hues(colour: NDArray[np.uint8]) -> bool:
    """A film has one tint, so its colour follows from its brightness."""
    rows, columns = colour.shape[:2]
    middle = colour[rows // 4 : -rows // 4 : 1 + rows // 100, columns // 4 : -columns // 4 : 1 + columns // 100]
    pixels = middle[..., :3].reshape(-1, 3).astype(np.float64)
    brightness = np.vander(pixels.mean(1) / 255, 5)
    unexplained = pixels - brightness @ np.linalg.lstsq(brightness, pixels)[0]
    return bool(np.median(np.linalg.norm(unexplained, axis=1)) > HUE_SPREAD)


def _reduced(picture: Picture) -> NDArray[np.generic]:
    factor = -(-max(picture.levels.shape) // LONGEST_SIDE_PX)
    return np.asarray(Image.fromarray(picture.grey).reduce(factor)) if factor > 1 else picture.levels


def _rightwards(tags: Dataset, quarter_turns: int) -> str | None:
    """The patient's side, L or R, towards which the upright image's rows run; None if the tags do not say."""
    directions = list(tags.get("PatientOrientation") or [])
    if len(directions) != 2:
        return None
    # One anticlockwise turn makes the columns' direction the rows'; two reverse it.
    side = next((letter for letter in directions[quarter_turns % 2] if letter in OPPOSITE), None)
    return OPPOSITE[side] if side and quarter_turns >= 2 else side
