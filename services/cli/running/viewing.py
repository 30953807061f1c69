"""A case's images for the dashboard. No picture of them is stored, so they are preprocessed again."""

import gzip
import io
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.measure import approximate_polygon, find_contours

from services.cli.exams import stage_module
from shared.cases import revisions
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.errors import DeclinedError, InputError
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.dental import Radiograph
from shared.records.head_ct import SUBTYPES, Volume
from shared.records.viewing import Contour, Frame, View, Window
from shared.stages import Shelf

WINDOWS_HU: dict[Window, tuple[int, int]] = {"brain": (0, 80), "subdural": (-25, 175), "bone": (-700, 1900)}
CASES_KEPT = 4
Pixels = NDArray[Any]


@dataclass(frozen=True)
class Opened:
    view: View
    grey: Callable[[int, Window], Pixels]


class Viewer:
    def __init__(self, database: Database, store: ObjectStore, models: Models) -> None:
        self._database, self._store, self._models = database, store, models
        self._kept, self._lock = lru_cache(CASES_KEPT)(self._open), threading.Lock()

    def view(self, revision_id: str) -> View:
        return self._opened(revision_id).view

    def picture(self, revision_id: str, frame: int, window: Window) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(self._opened(revision_id).grey(frame, window)).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def _opened(self, revision_id: str) -> Opened:
        with self._lock:  # a browser asks for several slices at once, and the scan should be decoded once
            return self._kept(revision_id)

    def _open(self, revision_id: str) -> Opened:
        selection = revisions.load(self._database, revision_id)[0].selection
        shelf = Shelf(selection, originals_in(self._store), self._models)
        try:
            images = shelf.call(stage_module("preprocessing", str(selection.exam)).run)
            if isinstance(images, Volume):
                return _scan(images, self._store.get(revisions.result_key(revision_id, "mask.nii.gz")))
            return _radiograph(images, self._store.get(revisions.result_key(revision_id, "teeth.png")))
        except KeyError:
            raise InputError("The case's images have been deleted.") from None
        except DeclinedError as error:
            raise InputError(str(error)) from None


def _scan(volume: Volume, nifti: bytes) -> Opened:
    mask = np.asarray(nibabel.Nifti1Image.from_bytes(gzip.decompress(nifti)).dataobj).T
    frames = []
    for slab in range(len(volume.hu)):
        first, count = volume.slab_of_slice.index(slab), volume.slab_of_slice.count(slab)
        contours = [Contour(label=SUBTYPES[label - 1], path=path) for label, path in _paths(mask[first]).items()]
        frames.append(Frame(first_slice=first, slices=count, contours=contours))

    def grey(slab: int, window: Window) -> Pixels:
        low, high = WINDOWS_HU[window]
        return np.asarray((np.clip(volume.hu[slab], low, high) - low) * (255 / (high - low)), np.uint8)

    rows, columns = volume.hu.shape[1:]
    view = View(
        columns=columns,
        rows=rows,
        pixel_aspect=volume.spacing_mm[0] / volume.spacing_mm[1],
        upright=_to_upright(volume.geometry.as_stored, rows, columns),
        shows_sides=True,
        frames=frames,
    )
    return Opened(view, grey)


def _radiograph(radiograph: Radiograph, png: bytes) -> Opened:
    rows, columns = radiograph.upright_shape
    paths = _paths(np.asarray(Image.open(io.BytesIO(png))))
    view = View(
        columns=columns,
        rows=rows,
        upright=_to_upright(radiograph.as_source, rows, columns),
        shows_sides=radiograph.kind == "panoramic",
        frames=[Frame(contours=[Contour(label=str(number), path=path) for number, path in paths.items()])],
    )
    return Opened(view, lambda *_: radiograph.grey)


def _to_upright(as_source: Callable[[Pixels], Pixels], rows: int, columns: int) -> list[float]:
    """Read off from where the upright image's own coordinates land on the source's grid."""
    grids = np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5, copy=False)
    corner = np.stack([as_source(grid)[:2, :2] for grid in grids], -1)
    across, down = corner[0, 1] - corner[0, 0], corner[1, 0] - corner[0, 0]
    return [*across.tolist(), *down.tolist(), *(corner[0, 0] - (across + down) / 2).tolist()]


def _paths(labels: Pixels) -> dict[int, str]:
    paths = {}
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            corner = np.array([box[0].start, box[1].start]) - 0.5  # less the padding, and to the pixels' centres
            rings = [approximate_polygon(ring, 0.4) for ring in find_contours(np.pad(labels[box] == label, 1), 0.5)]
            paths[label] = "".join("M" + " ".join(f"{x:g},{y:g}" for y, x in ring + corner) + "Z" for ring in rings)
    return paths
