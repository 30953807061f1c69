"""A drawn panoramic radiograph whose teeth and conditions are known. It shows nobody."""

import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from scipy import ndimage
from scipy.special import expit

from shared.records.dental import ARCHES

ROWS, COLUMNS = 700, 1400
MIDLINE_COLUMN, BITE_ROW = 700, 420
# Width and length in pixels, and number of roots, from the midline outward.
UPPER_TEETH = (
    (46, 172, 1),
    (38, 160, 1),
    (44, 184, 1),
    (44, 160, 1),
    (44, 156, 1),
    (74, 146, 2),
    (70, 140, 2),
    (62, 124, 2),
)
LOWER_TEETH = (
    (29, 136, 1),
    (32, 144, 1),
    (42, 170, 1),
    (47, 160, 1),
    (50, 160, 1),
    (84, 156, 2),
    (80, 146, 2),
    (74, 130, 2),
)
CROWN_SHARE = 0.35  # where the crown ends, as a share of the tooth's length
HEALTHY_BONE_LEVEL = 0.6

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class Dentition:
    """The conditions to draw. Teeth are named by their FDI numbers."""

    missing: Collection[int] = ()
    caries: Collection[int] = ()
    impacted: Collection[int] = ()  # wisdom teeth, lying on their side
    broken: Collection[int] = ()
    bone_levels: Mapping[int, float] = field(default_factory=dict)  # share of the tooth's length that bone holds


@dataclass(frozen=True)
class Panoramic:
    """A drawn radiograph with the true mask of its teeth, both (row, column)."""

    grey: NDArray[np.uint8]
    teeth: NDArray[np.uint8]  # FDI numbers

    def png(self) -> bytes:
        """Returns the radiograph as a PNG file."""
        buffer = io.BytesIO()
        Image.fromarray(self.grey).save(buffer, "PNG")
        return buffer.getvalue()

    def dataset(self) -> Dataset:
        """Returns the radiograph as a 12-bit panoramic DICOM image with new UIDs."""
        dataset = Dataset()
        dataset.SOPClassUID, dataset.Modality = uid.DigitalXRayImageStorageForPresentation, "PX"
        dataset.PatientName, dataset.PatientID = "Phantom^Dental", "PHANTOM-DENTAL"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        dataset.SeriesDescription, dataset.BodyPartExamined = "Drawn panoramic", "JAW"
        dataset.ImageType, dataset.PatientOrientation = ["ORIGINAL", "PRIMARY"], ["L", "F"]
        dataset.set_pixel_data(self.grey.astype(np.uint16) * 16, "MONOCHROME2", 12)
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.preamble = bytes(128)
        return dataset


def draw_panoramic(dentition: Dentition | None = None, seed: int = 0) -> Panoramic:
    """Returns a panoramic radiograph of this dentition, healthy by default. `seed` varies the lean and the grain."""
    dentition = dentition or Dentition()
    rng = np.random.default_rng(seed)
    y, x = np.indices((ROWS, COLUMNS), np.float32)
    below_bite = y - _bite(x)
    crests: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    density, teeth = np.zeros((ROWS, COLUMNS), np.float32), np.zeros((ROWS, COLUMNS), np.uint8)
    for number in ARCHES:
        quadrant, place = divmod(number, 10)
        upper = quadrant in (1, 2)
        side = 1 if quadrant in (2, 3) else -1  # the patient's left is on the picture's right
        sizes = UPPER_TEETH if upper else LOWER_TEETH
        width, length, roots = sizes[place - 1]
        lateral = sum(size[0] for size in sizes[:place]) - width / 2
        tip = np.array([MIDLINE_COLUMN + side * lateral, _bite(MIDLINE_COLUMN + lateral) + (-9 if upper else 9)])
        lean = (0.16 if upper else 0.42) * (lateral / 420) ** 1.3 + rng.normal(0, 0.015)
        depth = 9 + length * np.cos(lean) * (1 - dentition.bone_levels.get(number, HEALTHY_BONE_LEVEL))
        crest_x = tip[0] + side * depth * np.tan(lean)
        crest_y = tip[1] + (depth - 9) * (-1 if upper else 1)
        crests[upper] += [(crest_x + shift * width, abs(crest_y - _bite(crest_x))) for shift in (-0.4, 0.4)]
        if number in dentition.missing:
            continue
        if number in dentition.impacted:
            tip = tip + np.array([-side * 6, -66 if upper else 84])
            lean = 1.15
        axis = np.array([side * np.sin(lean), np.cos(lean) * (-1 if upper else 1)], np.float32)
        window = np.s_[max(0, int(tip[1]) - 200) : int(tip[1]) + 200, int(tip[0]) - 170 : int(tip[0]) + 170]
        right, down = x[window] - tip[0], y[window] - tip[1]
        along = (right * axis[0] + down * axis[1]) / length
        across = 2 * (right * axis[1] - down * axis[0]) / width
        tooth = _tooth(along, across, roots, number in dentition.caries, number in dentition.broken)
        ligament = ndimage.maximum_filter(tooth > 0, 5) & (along > CROWN_SHARE) & (teeth[window] == 0)
        density[window][ligament] = -0.05
        density[window] = np.where(tooth > 0, tooth, density[window])
        teeth[window][tooth > 0] = number
    upper_crest, lower_crest = (np.interp(x[0], *np.array(sorted(crests[jaw])).T) for jaw in (True, False))
    bone = _jaws(np.abs(x - MIDLINE_COLUMN), y, below_bite, upper_crest, lower_crest)
    trabeculae = 0.09 * _noise(rng, 1.6) + 0.06 * _noise(rng, 9)
    behind = 0.14 + bone * (1 + trabeculae) + 0.06 * np.exp(-(((x - MIDLINE_COLUMN) / 110) ** 2))
    picture = ndimage.gaussian_filter(np.where(teeth > 0, 0.1 + 0.1 * behind + density, behind + density), 1.4)
    picture += 0.008 * _noise(rng, 0.7)
    return Panoramic(np.rint(255 * picture.clip(0, 1)).astype(np.uint8), teeth)


def _bite(x: Any) -> Any:
    """Returns the row of the occlusal curve at column `x`."""
    return BITE_ROW - ((x - MIDLINE_COLUMN) / 54) ** 2


def _noise(rng: np.random.Generator, blur: float) -> Plane:
    grain = ndimage.gaussian_filter(rng.standard_normal((ROWS, COLUMNS), np.float32), blur)
    return np.asarray(grain / grain.std())


def _tooth(along: Plane, across: Plane, roots: int, caries: bool, broken: bool) -> Plane:
    """Returns a tooth's density, 0 outside.

    `along` runs from 0 at the biting edge to 1 at the apex, `across` from -1 to 1.
    """
    lateral = np.abs(across)
    steps = (0, 0.04, 0.14, 0.24, CROWN_SHARE, 0.6, 0.85, 0.96, 1)
    widths = (
        (0.55, 0.85, 1, 0.95, 0.74, 0.6, 0.4, 0.24, 0.08)
        if roots == 1
        else (0.7, 0.9, 1, 0.96, 0.8, 0.76, 0.66, 0.54, 0.4)
    )
    half_width = np.interp(along, steps, widths, left=-1, right=-1)
    fork = np.interp(along, (0.52, 0.6, 1), (0, 0.14, 0.34)) * (roots - 1)
    cusps = 0.02 * (1 + np.cos(across * np.pi * roots))
    inside = (lateral < half_width) & (lateral >= fork) & (along > cusps * (roots - 0.7))
    enamel = (along < CROWN_SHARE - 0.03) * expit(
        12 * np.maximum(lateral - half_width + 0.3 - 0.6 * along, 5 * (0.11 - along))
    )
    canal = np.abs(lateral - (roots - 1) * np.interp(along, (0.35, 0.6, 1), (0.25, 0.44, 0.38)))
    pulp = (canal < np.interp(along, (0.22, 0.32, 0.95), (-0.01, 0.16 / roots, 0.03))) | (
        (roots > 1) & (np.hypot(across / 0.36, (along - 0.34) / 0.06) < 1)
    )
    density = np.interp(along, (0.15, CROWN_SHARE, 1), (0.38, 0.28, 0.12)) + 0.1 * enamel - 0.11 * pulp
    if caries:
        density -= 0.52 * expit(6 * (1 - np.hypot((across - 0.75) / 0.65, (along - 0.18) / 0.12)))
    if broken:
        inside &= along > 0.38 + 0.03 * np.sin(7 * across) - 0.05 * lateral
    return np.asarray(inside * np.maximum(density + 0.3, 0.01), np.float32)


def _jaws(lateral: Plane, y: Plane, below_bite: Plane, upper_crest: Plane, lower_crest: Plane) -> Plane:
    """Returns the density of bone: mandible with its rami, maxilla with its sinuses, palate and nose."""

    def oval(centre_out: float, centre_y: float, width: float, height: float) -> Plane:
        return np.asarray(np.hypot((lateral - centre_out) / width, (y - centre_y) / height))

    border = 655 - 150 * (lateral / 600) ** 2.6 - y
    body = expit((below_bite - lower_crest) / 1.5)
    ramus = expit((lateral - 475 - 0.1 * np.abs(y - 330)) / 8) * expit(
        (y - 90 - 50 * np.cos((lateral - 570) / 16).clip(0)) / 6
    )
    mandible = np.maximum(body, ramus) * expit(border / 2) * expit((650 - 0.09 * y - lateral) / 4)
    cortex = 0.14 * np.exp(-(((border - 12) / 10) ** 2)) * mandible
    maxilla = expit((-below_bite - upper_crest) / 1.5) * expit((470 - lateral) / 10)
    sinus, nose = oval(265, 140, 135, 85), oval(48, 110, 42, 85)
    hollows = np.maximum(expit(14 * (1 - sinus)), expit(10 * (1 - nose)))
    walls = 0.1 * np.exp(-(((sinus - 1.03) / 0.04) ** 2)) + 0.16 * np.exp(
        -(((y - 196 + (lateral / 110) ** 2) / 7) ** 2)
    )
    return np.asarray(0.28 * mandible + cortex + maxilla * (0.27 - 0.2 * hollows + walls))
