"""A drawn head, with or without a haematoma, scanned at any positions and tilt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

Point = tuple[float, float, float]  # mm toward the patient's left, back and head
FIELD_MM = 240.0
CAVITY_MM = (68.0, 84.0, 70.0)
SLICE_HEIGHTS_MM = tuple(np.arange(36) * 5.0 - 92.5)


@dataclass(frozen=True)
class Haematoma:
    """An ellipsoid of blood inside the brain, with a rim of oedema."""

    centre_mm: Point = (30.0, -6.0, 8.0)
    radii_mm: Point = (13.0, 19.0, 14.0)
    hu: float = 64.0

    @property
    def volume_ml(self) -> float:
        """Returns the ellipsoid's true volume."""
        return float(4 / 3 * np.pi * np.prod(self.radii_mm) / 1000)


@dataclass(frozen=True)
class Collection:
    """Blood that lines the skull, thickest in one direction from the head's centre and tapering away from it."""

    thickness_mm: float = 10.0
    toward: Point = (1.0, 0.0, 0.0)
    reach_degrees: float = 50.0
    hu: float = 68.0


@dataclass(frozen=True)
class Head:
    """How the head lies in the scanner, and what it holds besides a haematoma."""

    shift_mm: float = 0.0  # of the septum, toward the patient's left; the ends of the falx stay in place
    turn_degrees: float = 0.0  # about the scanner's axis
    roll_degrees: float = 0.0  # an ear toward a shoulder
    noise_hu: float = 3.0
    has_ventricles: bool = True
    collection: Collection | None = None


USUAL_HEAD = Head()


def _depth_mm(points: Sequence[NDArray[Any]], centre: Point, radii: Point) -> NDArray[np.float32]:
    """Returns roughly the distance inside an ellipsoid's surface; negative outside."""
    scaled = sum(((axis - middle) / radius) ** 2 for axis, middle, radius in zip(points, centre, radii, strict=True))
    return np.asarray((1 - np.sqrt(scaled)) * min(radii), np.float32)


def _rotated(first: NDArray[Any], second: NDArray[Any], degrees: float) -> tuple[NDArray[Any], NDArray[Any]]:
    if not degrees:  # the axes then stay one-dimensional, which is far quicker to draw
        return first, second
    angle = np.float32(np.radians(degrees))
    cos, sin = np.cos(angle), np.sin(angle)
    return cos * first + sin * second, cos * second - sin * first


def inside_collection_mm(points: Sequence[NDArray[Any]], collection: Collection) -> NDArray[np.float32]:
    """Returns roughly the distance of the points (x, y, z) inside the collection; negative outside."""
    scaled = np.array(np.broadcast_arrays(*points)).T / CAVITY_MM
    length = np.linalg.norm(scaled, axis=-1) + 1e-6
    below_skull = (1 - length) * length / (np.linalg.norm(scaled / CAVITY_MM, axis=-1) + 1e-6)
    away = np.arccos(np.clip(scaled @ collection.toward / length / np.linalg.norm(collection.toward), -1, 1))
    layer = collection.thickness_mm * (1 - (np.degrees(away) / collection.reach_degrees) ** 2)
    return np.asarray(np.minimum(below_skull, layer - below_skull).T, np.float32)


def head_hu(points: Sequence[NDArray[np.float32]], bleed: Haematoma | None, head: Head) -> NDArray[np.float32]:
    """Returns the HU without noise at the points (x, y, z), which are in mm and broadcast against each other."""
    x, y = _rotated(points[0], points[1], head.turn_degrees)
    x, z = _rotated(x, points[2], head.roll_degrees)
    points = x, y, z
    hu = np.full(np.broadcast(x, y, z).shape, -1000, np.float32)

    def paint(inside_mm: NDArray[np.float32], value: float, edge_mm: float = 1.0) -> None:
        hu[...] += np.clip(inside_mm / edge_mm + 0.5, 0, 1) * (value - hu)

    depth = _depth_mm(points, (0, 0, 0), CAVITY_MM)
    paint(_depth_mm((x, y, np.maximum(z + 55, 0)), (0, 8, 0), (52, 62, 52)), 45)  # neck
    paint(depth + 11, 40)  # skin
    paint(depth + 9, -60)  # fat
    paint(depth + 6, 1100)  # skull
    paint(depth, 14)  # cerebrospinal fluid
    paint(depth - 1.5, 35)  # grey matter
    if head.shift_mm:
        x = x - head.shift_mm * np.clip(depth / 35, 0, 1) ** 2
    folds = np.sin(26 * np.arctan2(y, np.abs(x)) + z / 9 + 0.8 * np.sin(depth / 4))
    paint(depth - 13 - 6 * folds, 27, edge_mm=5)  # white matter
    paint(np.minimum(folds - 0.93, np.minimum(depth, 11 - depth) / 20), 18, edge_mm=0.15)  # sulci
    paint(np.minimum(0.8 - np.abs(x), depth), 18)  # interhemispheric fissure
    if head.has_ventricles:
        for side in (-1, 1):
            paint(_depth_mm((x - side * y**2 / 130, y, z), (side * 7, 0, 14), (5, 36, 15)), 7, edge_mm=1.5)
    if head.collection:
        paint(inside_collection_mm(points, head.collection), head.collection.hu)
    if bleed:
        inside = _depth_mm(points, bleed.centre_mm, bleed.radii_mm)
        paint(np.minimum(inside + 4, depth - 2), 20, edge_mm=4)  # oedema
        paint(np.minimum(inside, depth), bleed.hu, edge_mm=1.5)
    return hu


def head_series(
    bleed: Haematoma | None,
    heights_mm: Sequence[float] = SLICE_HEIGHTS_MM,
    *,
    thickness_mm: float = 5.0,
    tilt_degrees: float = 0.0,
    size_px: int = 512,
    head: Head = USUAL_HEAD,
) -> list[Dataset]:
    """Returns the DICOM images of a new study of one series, with a slice at each table position."""
    rng = np.random.default_rng(0)
    pixel_mm = FIELD_MM / size_px
    tilt = np.radians(tilt_degrees)
    steps = (np.arange(size_px, dtype=np.float32) - (size_px - 1) / 2) * pixel_mm
    down = np.array([0, np.cos(tilt), -np.sin(tilt)], np.float32)
    study, series, frame_of_reference = generate_uid(), generate_uid(), generate_uid()
    datasets = []
    for number, height in enumerate(heights_mm, 1):
        points = steps[None], steps[:, None] * down[1], steps[:, None] * down[2] + np.float32(height)
        hu = head_hu(points, bleed, head)
        hu += head.noise_hu * rng.standard_normal(hu.shape, np.float32)
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        tags: dict[str, Any] = {
            "SOPClassUID": CTImageStorage,
            "PatientName": "Phantom^Head",
            "PatientID": "PHANTOM",
            "PatientAge": "060Y",
            "AccessionNumber": "DEMO",
            "StudyInstanceUID": study,
            "SeriesInstanceUID": series,
            "FrameOfReferenceUID": frame_of_reference,
            "Modality": "CT",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "SeriesDescription": "Head plain",
            "ConvolutionKernel": "SOFT",
            "SeriesNumber": 1,
            "InstanceNumber": number,
            "ImageOrientationPatient": [1, 0, 0, *down.astype(float).round(6)],
            "ImagePositionPatient": list((steps[0] * down.astype(float) + (steps[0], 0, height)).round(3)),
            "PixelSpacing": [round(pixel_mm, 6)] * 2,
            "SliceThickness": thickness_mm,
            "RescaleIntercept": -1024,
            "RescaleSlope": 1,
        }
        for keyword, value in tags.items():
            setattr(dataset, keyword, value)
        dataset.set_pixel_data(np.rint(hu + 1024).clip(0).astype(np.uint16), "MONOCHROME2", 12)
        datasets.append(dataset)
    return datasets
