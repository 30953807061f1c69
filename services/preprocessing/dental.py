"""Decodes a radiograph or a mount, makes sure that it is dental, and stands it upright in standard tones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset

from services.preprocessing.calibration import calibrated_spacing_mm
from services.preprocessing.dental_gate import Recognition, recognise
from services.preprocessing.dental_mounts import (
    FILM_ASPECT,
    area,
    aspect,
    crop,
    find_images,
    shorter_side,
    straight_edge_share,
)
from services.preprocessing.intraoral_tags import intraoral_tags
from services.preprocessing.study_mount import Film, study_mount
from shared.errors import DeclinedError, InputError, OtherExamError, TooLargeError
from shared.imaging.contrast import standardised, stretched
from shared.imaging.dicom import read_dataset
from shared.imaging.pictures import Picture, dicom_picture, read_picture
from shared.models.folder import Models
from shared.records.dental import DENTAL_MODALITIES, IntraoralTags, Kind, MountedImage, PixelBox, Radiograph
from shared.records.images import ImageHeader, Originals, Selection

LONGEST_SIDE_PX = 2400  # a larger image is reduced by a whole factor
SHORTEST_SIDE_PX = 64
MAX_ASPECT = 5
SMALLEST_READABLE_PX: dict[Kind, int] = {"panoramic": 400, "intraoral": 128}  # the longer side
MIN_DENTAL_PROBABILITY_IF_TAGGED = 0.1
MIN_DENTAL_PROBABILITY_IF_MOUNTED = 0.3
MAX_PARTS = 40  # a full-mouth series has up to 22 images
FILLING_SHARE = 0.6  # a film that covers this much of a picture is the picture
MOUNT_EDGE_SHARE = 0.64  # implants one above the other reach 0.62
NOT_SPLIT = "This looks like a mount of several radiographs, which could not be parted. Send each on its own."
FLESH_REDNESS = 50  # red minus green: lips and gums have more, a film under a warm lamp has less
HUE_SPREAD = 6  # in levels of 255: above what compression and uneven lighting leave on a film
OPPOSITE = {"L": "R", "R": "L"}


@dataclass(frozen=True)
class _Part:
    """A picture, or one of the parts that it falls into."""

    box: PixelBox
    recognition: Recognition | None  # None if it was refused before the gate
    objection: str  # why it is no dental radiograph; empty if it is one


def run(selection: Selection, originals: Originals, models: Models) -> Radiograph:
    """Returns the radiograph or mount, upright. Raises DeclinedError if it is not dental or cannot be read."""
    if len(selection.images) == 1:
        return _read_file(selection.images[0], originals, models)
    films = [film for header in selection.images for film in _films_in(header, originals, models)]
    if all(film.image.standard is None for film in films):
        raise DeclinedError("unreadable", f"No image of this study can be read. The first: {films[0].image.not_read}.")
    return study_mount(films, selection.images[0].age_years)


def _films_in(header: ImageHeader, originals: Originals, models: Models) -> list[Film]:
    """Returns the intraoral images in one file of a study. One that cannot be read keeps a place, with the reason."""
    unread = MountedImage(box=(0, 0, 0, 0), instance_uid=header.instance_key)
    try:
        radiograph = _read_file(header, originals, models)
    except DeclinedError as error:
        why = str(error).removeprefix(f"{header.name}: ").rstrip(".")  # a file's name may hold patient data
        return [Film(unread.replace(not_read=why))]
    if radiograph.kind == "panoramic":
        return [Film(unread.replace(not_read="it is a panoramic; send it with the modality PX"))]
    rows, columns = radiograph.source_shape
    whole = MountedImage(box=(0, 0, columns, rows), standard=radiograph.standard, tags=radiograph.tags)
    films = []
    for image in radiograph.mounted or [whole]:
        x0, y0, x1, y1 = np.rint(radiograph.upright_points(np.reshape(image.box, (2, 2)))).astype(int).ravel().tolist()
        films.append(Film(image.replace(instance_uid=header.instance_key), radiograph.grey[y0:y1, x0:x1]))
    return films


def _read_file(header: ImageHeader, originals: Originals, models: Models) -> Radiograph:
    picture, tags = _decode(header, originals.read(header))
    tagged = header.modality in DENTAL_MODALITIES
    rows, columns = picture.levels.shape
    whole = (0, 0, columns, rows)
    boxes = find_images(picture.unwindowed) if min(rows, columns) >= SHORTEST_SIDE_PX else []
    if len(boxes) > MAX_PARTS or (len(boxes) == 1 and area(boxes[0]) > FILLING_SHARE * area(whole)):
        boxes = []
    parts = [_examine(picture, box, tagged, models) for box in boxes]
    dental = [part for part in parts if not part.objection]
    if len(dental) == 1 and area(dental[0].box) > FILLING_SHARE * area(whole):
        dental = []  # the rest is a border or a caption
    kinds = [part.recognition.kind for part in dental if part.recognition]
    if "intraoral" in kinds:
        return _mount(picture, parts, header)
    if len(dental) > 1:
        raise DeclinedError("mount_not_split", NOT_SPLIT)
    part = dental[0] if dental else _examine(picture, whole, tagged, models)
    if part.objection or part.recognition is None:
        raise _not_dental(tagged, part.objection)
    return _single(picture, part.box, part.recognition, tags).replace(age_years=header.age_years)


def _examine(picture: Picture, box: PixelBox, tagged: bool, models: Models) -> _Part:
    levels = crop(picture.unwindowed, box)
    if min(levels.shape) < SHORTEST_SIDE_PX or aspect(box) > MAX_ASPECT:
        return _Part(box, None, f"it measures {levels.shape[1]} x {levels.shape[0]} pixels")
    colour = None if picture.colour is None else crop(picture.colour, box)
    if colour is not None and (_shows_flesh(colour) or _has_many_hues(colour)):
        return _Part(box, None, "it is a colour photograph")
    if not stretched(levels[::2, ::2]).any():
        return _Part(box, None, "it is blank")
    recognition = recognise(levels, models)
    if recognition.convincing or (tagged and recognition.dental >= MIN_DENTAL_PROBABILITY_IF_TAGGED):
        return _Part(box, recognition, "")
    return _Part(box, recognition, "it looks like neither a panoramic nor an intraoral radiograph")


def _single(picture: Picture, film: PixelBox, recognition: Recognition, tags: Dataset) -> Radiograph:
    """Returns one radiograph, upright. `film` is the part of the picture that is not surround."""
    shape = picture.levels.shape
    least = SMALLEST_READABLE_PX[recognition.kind]
    if max(shape) < least:
        raise DeclinedError(
            "too_small", f"This {recognition.kind} image is {max(shape)} pixels long; a read needs {least}."
        )
    levels = _positive(picture.unwindowed, recognition.negative)
    standard = standardised(levels, recognition.kind, like=crop(levels, film))
    upright_film = np.rot90(crop(standard, film), recognition.quarter_turns)
    if recognition.kind == "panoramic" and straight_edge_share(upright_film) > MOUNT_EDGE_SHARE:
        raise DeclinedError("mount_not_split", NOT_SPLIT)
    rightwards = _rightwards(tags, recognition.quarter_turns) if recognition.kind == "panoramic" else None

    def upright(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
        turned = np.rot90(_reduced(grey), recognition.quarter_turns)
        return np.ascontiguousarray(turned[:, ::-1] if rightwards == "R" else turned)

    intraoral = intraoral_tags(tags) if recognition.kind == "intraoral" else IntraoralTags()
    return Radiograph(
        grey=upright(stretched(_positive(picture.levels, recognition.negative))),
        standard=upright(standard),
        kind=recognition.kind,
        source_shape=shape,
        quarter_turns=recognition.quarter_turns,
        mirrored=rightwards == "R",
        inverted=recognition.negative,
        sides_tagged=rightwards is not None,
        side=intraoral.side,
        tags=intraoral,
        calibrated_spacing_mm=calibrated_spacing_mm(tags) if recognition.kind == "panoramic" else None,
    )


def _mount(picture: Picture, parts: list[_Part], header: ImageHeader) -> Radiograph:
    """Returns a mount with its images. It has no side, since one laterality cannot be trusted for several images."""
    films = [part for part in parts if not part.objection]
    smallest_film = min(area(part.box) for part in films)
    # A title or a logo is no image. A part that may be one is kept, so that the report can say that it was not read.
    kept = [
        part
        for part in parts
        if not part.objection or (area(part.box) > smallest_film / 3 and not _is_caption(part.box, films))
    ]
    images = [_mounted_image(picture, part) for part in kept]
    if all(image.standard is None for image in images):
        raise DeclinedError("too_small", f"No image of this mount can be read: {images[0].not_read}.")
    inverted = 2 * sum(part.recognition.negative for part in films if part.recognition) > len(films)
    return Radiograph(
        grey=_reduced(stretched(_positive(picture.levels, inverted))),
        mounted=images,
        kind="intraoral",
        source_shape=picture.levels.shape,
        inverted=inverted,
        age_years=header.age_years,
    )


def _is_caption(box: PixelBox, films: list[_Part]) -> bool:
    narrowest_film = min(shorter_side(film.box) for film in films)
    return shorter_side(box) < narrowest_film / 2


def _mounted_image(picture: Picture, part: _Part) -> MountedImage:
    """Returns one image of a mount. Among images that are surely dental, a doubtful one is read too."""
    levels = crop(picture.unwindowed, part.box)
    least = SMALLEST_READABLE_PX["intraoral"]
    if part.recognition is None or part.recognition.dental < MIN_DENTAL_PROBABILITY_IF_MOUNTED:
        return MountedImage(box=part.box, not_read=part.objection or "it does not look like an intraoral radiograph")
    if part.recognition.kind == "panoramic" or aspect(part.box) > FILM_ASPECT:
        return MountedImage(box=part.box, not_read="it is not a single intraoral image; send it on its own")
    if max(levels.shape) < least:
        return MountedImage(box=part.box, not_read=f"it is {max(levels.shape)} pixels long, and a read needs {least}")
    standard = standardised(_positive(levels, part.recognition.negative), "intraoral")
    return MountedImage(box=part.box, standard=_reduced(standard))


def warm_up(models: Models) -> None:
    """Opens the networks, so that the first radiograph does not wait for them."""
    recognise(np.zeros((SHORTEST_SIDE_PX, SHORTEST_SIDE_PX), np.uint8), models)


def _decode(header: ImageHeader, data: bytes) -> tuple[Picture, Dataset]:
    try:
        if header.format != "dicom":
            return read_picture(data), Dataset()
        dataset = read_dataset(data)
        return dicom_picture(dataset), dataset
    except TooLargeError as error:
        raise DeclinedError("too_large", f"{header.name}: {error}") from error
    except InputError as error:
        raise DeclinedError("unreadable", f"{header.name}: {error}") from error


def _not_dental(tagged: bool, why: str) -> DeclinedError:
    """Returns the refusal. The sender of an image tagged as dental expects a read, and is told that there is none."""
    if tagged:
        return DeclinedError("not_recognised", f"The image is tagged as a dental radiograph, but {why}.")
    return OtherExamError("not_dental", f"The image is not a dental radiograph: {why}.")


def _shows_flesh(colour: NDArray[np.uint8]) -> bool:
    rows, columns = colour.shape[:2]
    middle = colour[rows // 4 : -rows // 4 : 4, columns // 4 : -columns // 4 : 4].astype(np.int16)
    return bool(np.percentile(middle[..., 0] - middle[..., 1], 70) > FLESH_REDNESS)


def _has_many_hues(colour: NDArray[np.uint8]) -> bool:
    """Returns whether the colours vary apart from the brightness. A film has one tint, so its colours do not."""
    rows, columns = colour.shape[:2]
    middle = colour[rows // 4 : -rows // 4 : 1 + rows // 100, columns // 4 : -columns // 4 : 1 + columns // 100]
    pixels = middle[..., :3].reshape(-1, 3).astype(np.float64)
    brightness = np.vander(pixels.mean(1) / 255, 5)
    unexplained = pixels - brightness @ np.linalg.lstsq(brightness, pixels)[0]
    return bool(np.median(np.linalg.norm(unexplained, axis=1)) > HUE_SPREAD)


def _positive(levels: NDArray[Any], is_negative: bool) -> NDArray[Any]:
    return np.asarray(levels.max() - levels) if is_negative else levels


def _reduced(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    factor = math.ceil(max(grey.shape) / LONGEST_SIDE_PX)
    return np.asarray(Image.fromarray(grey).reduce(factor))


def _rightwards(tags: Dataset, quarter_turns: int) -> str | None:
    """Returns the patient's side, L or R, towards which the upright image's rows run; None if the tags do not say."""
    directions = list(tags.get("PatientOrientation") or [])
    if len(directions) != 2:
        return None
    # One anticlockwise turn makes the columns' direction the rows'; two reverse it.
    side = next((letter for letter in directions[quarter_turns % 2] if letter in OPPOSITE), None)
    return OPPOSITE[side] if side and quarter_turns >= 2 else side
