"""Finds the teeth, brings them to a standard size, and scores each for its number and its conditions."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import expand_labels

from services.segmentation.mounted_teeth import as_one_mouth
from services.segmentation.tooth_instances import separate_teeth, with_overlooked
from services.segmentation.tooth_maps import Planes, ToothMaps, lesion_logits, resized, tooth_maps, view_of
from services.segmentation.work_signs import pontics_in, without_pontics, work_signs
from shared.imaging.contrast import stretched
from shared.imaging.polygons import outline_of
from shared.models.folder import Models
from shared.records.dental import CONDITIONS, Box, Mouth, Radiograph

# Lengths in pixels at the tooth network's scale.
SURVEY_AREA_PX = 690 * 345  # of the first pass, which finds the mouth
SMALL_MOUTH_HALF_PX = (272, 112)  # across, down
STANDARD_TOOTH_AREA_PX = 1300
MOUTH_MARGIN_PX = (40, 24)  # across, down
MAX_VIEW_AREA_PX = 800 * 416
INTRAORAL_SIDE_PX = 160  # the geometric mean of the sides

OUTLINING_ZOOM = 1.13  # slightly larger teeth than it trained on get better outlines and numbers
LESION_NETWORK_ZOOM = 1.5  # the lesion network's scale, and a panoramic's grid, against the tooth network's
INTRAORAL_LESION_SIDE_PX = 192
INTRAORAL_GRID_ZOOM = 3
TERRITORY_MARGIN_PX = 4  # on the grid
PEAK_CELLS = 6  # caries is scored by this many of a tooth's most suspicious cells
CONDITION_QUANTILE = 0.7  # the other conditions by this quantile of its cells
SECOND_PASS_FROM_ZOOM = 1.35
PRIOR_TEETH = 4
FAINT_TOOTH = 0.03  # probability


def run(radiograph: Radiograph, models: Models) -> Mouth:
    """Returns the teeth of a panoramic, an intraoral image or a mount, with the networks' scores for each."""
    if radiograph.mounted:
        images = {number: image.standard for number, image in enumerate(radiograph.mounted, 1)}
        mouths = {number: _read_intraoral(image, models) for number, image in images.items() if image is not None}
        return as_one_mouth(radiograph, mouths)
    image = radiograph.grey if radiograph.standard is None else radiograph.standard
    if radiograph.kind == "intraoral":
        return _read_intraoral(image, models)
    box, grey, maps, teeth = find_teeth(image, models)
    lesions, work = lesion_logits(models, grey, turns=1)
    # Root remnants and buried teeth are rare among the outlined teeth, and the lesion network knows them better.
    suspicious = (resized(lesions[1:].max(0), grey.shape) > 0) & (resized(maps.tooth, grey.shape) > FAINT_TOOTH)
    pontics = pontics_in(work, grey.shape)
    teeth = without_pontics(with_overlooked(teeth, suspicious, 1 / LESION_NETWORK_ZOOM), pontics)
    mouth = _mouth(box, grey, maps, teeth, lesions, nearest_tooth_owns_all=False)
    return mouth.replace(work_signs=work_signs(work, teeth), pontics=[outline_of(pontic) for pontic in pontics])


def warm_up(models: Models) -> None:
    """Opens both networks and runs each once."""
    blank = np.zeros((32, 32), np.uint8)
    tooth_maps(models, blank, with_mirror=False)
    lesion_logits(models, blank, turns=1)


def find_teeth(
    panoramic: NDArray[np.uint8], models: Models
) -> tuple[Box, NDArray[np.uint8], ToothMaps, NDArray[np.uint8]]:
    """Returns the mouth's box, its picture on the grid, the tooth network's maps, and the labelled teeth."""
    box: Box = (0, 0, panoramic.shape[1], panoramic.shape[0])
    zoom = (SURVEY_AREA_PX / panoramic.size) ** 0.5
    for _ in range(2):
        last_zoom = zoom
        box, zoom = _narrow_to_teeth(panoramic, box, zoom, models)
        if (
            zoom < SECOND_PASS_FROM_ZOOM * last_zoom
        ):  # else the film is small in its photograph, and the first pass missed teeth
            break
    maps = tooth_maps(models, view_of(panoramic, box, OUTLINING_ZOOM * zoom), with_mirror=True)
    grey = stretched(view_of(panoramic, box, zoom, LESION_NETWORK_ZOOM))
    return box, grey, maps, _teeth_on(grey.shape, maps)


def _narrow_to_teeth(panoramic: NDArray[np.uint8], box: Box, zoom: float, models: Models) -> tuple[Box, float]:
    """Returns a box round the teeth that show in `box`, and the zoom that gives them the standard size."""
    maps = tooth_maps(models, view_of(panoramic, box, zoom), with_mirror=False)
    teeth = _teeth_on(maps.tooth.shape, maps)
    areas = np.bincount(teeth.ravel())[1:]
    if not len(areas):
        return box, zoom
    step = np.subtract(box[2:], box[:2]) / teeth.shape[::-1]
    # A few teeth say little about the scale, so the present zoom counts as PRIOR_TEETH more.
    measured = (STANDARD_TOOTH_AREA_PX / (areas.mean() * step.prod())) ** 0.5
    zoom *= (measured / zoom) ** (len(areas) / (len(areas) + PRIOR_TEETH))
    points = np.argwhere(teeth)[:, ::-1] * step + box[:2]
    margin = np.array(MOUTH_MARGIN_PX) / zoom
    # Numbers are counted from the midline and gaps need a place, so the box is never less than a small mouth.
    half = np.maximum(np.ptp(points, axis=0) / 2 + margin, np.array(SMALL_MOUTH_HALF_PX) / zoom)
    middle = (points.min(0) + points.max(0)) / 2
    x0, y0, x1, y1 = np.clip([middle - half, middle + half], 0, panoramic.shape[::-1]).ravel().tolist()
    return (x0, y0, x1, y1), min(zoom, (MAX_VIEW_AREA_PX / ((x1 - x0) * (y1 - y0))) ** 0.5)


def _read_intraoral(image: NDArray[np.uint8], models: Models) -> Mouth:
    box: Box = (0, 0, image.shape[1], image.shape[0])
    zoom = INTRAORAL_SIDE_PX / image.size**0.5
    view, grey = view_of(image, box, zoom), view_of(image, box, zoom, INTRAORAL_GRID_ZOOM)
    # The network knows teeth that point up or down; these may lie on their sides.
    upright, sideways = (tooth_maps(models, picture, with_mirror=True) for picture in (view, view.T))
    if np.square(sideways.tooth).sum() > np.square(upright.tooth).sum():
        maps = sideways.transposed()
        teeth = _teeth_on(grey.shape[::-1], sideways).T
    else:
        maps = upright
        teeth = _teeth_on(grey.shape, upright)
    lesions, work = lesion_logits(models, view_of(image, box, INTRAORAL_LESION_SIDE_PX / image.size**0.5), turns=4)
    mouth = _mouth(box, grey, maps, teeth, lesions, nearest_tooth_owns_all=True)
    return mouth.replace(work_signs=work_signs(work, teeth))


def _teeth_on(shape: tuple[int, ...], maps: ToothMaps) -> NDArray[np.uint8]:
    offsets = np.stack([resized(plane, shape) for plane in maps.offsets])
    pixel = 2 * maps.tooth.shape[0] / shape[0]
    return separate_teeth(resized(maps.tooth, shape), resized(maps.border, shape), offsets, pixel)


def per_tooth(planes: Planes, teeth: NDArray[np.uint8]) -> list[Planes]:
    """Returns for each label from 1 the (planes, cells) that it covers. The planes are coarser than the labels."""
    samples = []
    for label, window in enumerate(ndimage.find_objects(teeth), 1):
        pixels = np.argwhere(teeth[window] == label) + [part.start for part in window]
        rows, columns = (pixels * planes.shape[1:] // teeth.shape).T
        covered = np.zeros(planes.shape[1:], bool)
        covered[rows, columns] = True
        samples.append(planes[:, covered])
    return samples


def _mouth(
    box: Box,
    grey: NDArray[np.uint8],
    maps: ToothMaps,
    teeth: NDArray[np.uint8],
    lesions: Planes,
    nearest_tooth_owns_all: bool,
) -> Mouth:
    """Returns the mouth, with each tooth's scores.

    With `nearest_tooth_owns_all`, a lesion anywhere counts for the nearest tooth, whose outline may have left a cavity
    out.
    """
    territories = expand_labels(teeth, TERRITORY_MARGIN_PX)
    reach = expand_labels(teeth, sum(teeth.shape)) if nearest_tooth_owns_all else territories
    cell = np.divide(grey.shape, lesions.shape[1:])
    places = (np.indices(lesions.shape[1:]) + 0.5) * cell[:, None, None]
    caries = per_tooth(np.concatenate([lesions[:1], places[::-1]], dtype=np.float32), reach)
    logits = np.zeros((len(caries), len(CONDITIONS), 2))
    for network, planes in enumerate((maps.conditions, lesions)):
        for tooth, cells in enumerate(per_tooth(planes, teeth)):
            logits[tooth, :, network] = np.quantile(cells, CONDITION_QUANTILE, axis=1)
    logits[:, 0, 1] = [np.sort(cells[0])[-PEAK_CELLS:].mean() for cells in caries]  # a spot, unlike the others
    probability = np.rint(255 * resized(maps.tooth, grey.shape)).astype(np.uint8)
    probability[(teeth > 0) & (probability < 128)] = 255
    return Mouth(
        box=box,
        grey=grey,
        tooth_probability=probability,
        territories=territories,
        number_probabilities=np.reshape([cells.mean(1) for cells in per_tooth(maps.numbers, teeth)], (-1, 32)),
        condition_logits=logits,
        caries_spots=np.reshape([cells[-2:, cells[0].argmax()] for cells in caries], (-1, 2)),
        caries_logits=lesions[0],
        mixed_dentition=float(
            (maps.child * resized(maps.tooth, maps.child.shape)).sum() / max(maps.tooth.sum() / 4, 1)
        ),
    )
