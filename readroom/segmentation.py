"""Labels the pixels of one image, as `readroom segment` does."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from services.toolbox import segmentation
from services.toolbox.arrays import marks_of_array, picture_of_array
from services.toolbox.files import check_png_targets, load, write
from services.toolbox.options import option_text
from shared.errors import naming
from shared.imaging.marks import read_marks
from shared.imaging.pictures import Picture, read_picture

if TYPE_CHECKING:
    from pydicom import Dataset

_MOST_CENTRES_SHOWN = 16


@dataclass(frozen=True, repr=False, eq=False)
class Segmentation:
    """An image's labels, and the figures that describe them. A notebook shows the labels beside the image."""

    _run: segmentation.Segmentation
    _image_name: str

    @property
    def labels(self) -> NDArray[Any]:
        """Returns each pixel's label, as (rows, columns). Labels count from 0, darkest first."""
        return self._run.result.labels

    @property
    def centres(self) -> NDArray[np.float64]:
        """Returns each label's cluster centre, or else its mean grey level, on the scale 0 to 255."""
        return self._run.centres

    @cached_property
    def memberships(self) -> NDArray[np.float32] | None:
        """Returns each pixel's degree in each cluster, as (clusters, rows, columns), or None for a crisp method."""
        partition = self._run.result.partition
        return partition.memberships() if partition else None

    @property
    def iterations(self) -> int:
        """Returns the number of iterations, which is 0 for a method that does not iterate."""
        return self._run.result.iterations

    @property
    def indices(self) -> dict[str, float]:
        """Returns the eight validity indices by name, with NaN for one that is undefined."""
        return self._run.indices

    @property
    def seconds(self) -> float:
        """Returns the time from decoded pixels to labels."""
        return self._run.seconds

    @property
    def warnings(self) -> list[str]:
        """Returns notes such as that a label has no pixels, or that the method ignored an option."""
        return self._run.warnings

    def summary(self) -> dict[str, Any]:
        """Returns what `readroom segment --json` prints."""
        return self._run.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the labels as a PNG."""
        check_png_targets([Path(path)], [])
        write(Path(path), self._run.png())

    def preview_png(self) -> bytes:
        """Returns a PNG of the image beside its labels in colour."""
        from services.toolbox import sheet

        image = sheet.image_panel(self._run.picture, self._image_name)
        return sheet.side_by_side([[image, sheet.labels_panel(self.labels, self._run.request.method)]])

    _repr_png_ = preview_png

    def __reduce__(self) -> tuple[type["Segmentation"], tuple[segmentation.Segmentation, str]]:
        """Works out a fuzzy method's figures for pickling, since the functions that give them on demand are local."""
        run = self._run
        partition = run.result.partition
        if partition:
            partition = replace(
                partition, ifv=partial(float, partition.ifv()), memberships=partial(np.asarray, self.memberships)
            )
            run = replace(run, result=replace(run.result, partition=partition))
        return Segmentation, (run, self._image_name)

    def __repr__(self) -> str:
        return f"<Segmentation: {len(self.centres)} labels by {self._run.request.method}>"

    def __str__(self) -> str:
        summary = self.summary()
        centres = summary.get("centres_hu", summary["centres"])
        unit = " HU" if "centres_hu" in summary else ""
        lines = [f"{len(centres)} labels by {summary['method']} in {self.seconds:.3g} s"]
        if len(centres) <= _MOST_CENTRES_SHOWN:
            lines.append("centres: " + ", ".join(map(_rounded, centres)) + unit)
        indices = summary["indices"]
        if any(value is not None for value in indices.values()):
            lines.append("indices: " + ", ".join(f"{name} {_rounded(value)}" for name, value in indices.items()))
        return "\n".join(lines)


def segment(
    image: "ArrayLike | Dataset | str | os.PathLike[str]",
    method: str = "fcm",
    clusters: int | None = None,
    *,
    m: float | None = None,
    alpha: float | None = None,
    prior: ArrayLike | str | os.PathLike[str] | None = None,
    **options: object,
) -> Segmentation:
    """Returns an image's labels by thresholds, edges, regions, a classifier or fuzzy clustering.

    `image` is a path, a pydicom dataset, a Pillow image, or an array of shape (rows, columns) or, in RGB, (rows,
    columns, 3). Whole numbers from 0 to 65,535 are taken as grey levels; others are stretched from black to white.

    `method`, `clusters` (3), the fuzzifier `m` (2), the prior's strength `alpha` (0.9) and the further `options` are
    those of `readroom segment`. `prior` is a picture of scribbles, or an array with 0 where it is unmarked and a
    positive number for each class. Raises InputError if the image or an option cannot be used.

    >>> result = segment([[10, 12, 200], [11, 198, 202]], "fcm", clusters=2)
    >>> result.labels.tolist(), result.centres.round().tolist()
    ([[0, 0, 1], [0, 1, 1]], [11.0, 200.0])
    """
    given = {"clusters": clusters, "m": m, "alpha": alpha, **options}
    texts = {name: option_text(value) for name, value in given.items() if value is not None}
    request = segmentation.Request.parse(method, texts, has_prior=prior is not None)
    path = Path(image) if isinstance(image, str | os.PathLike) else None
    picture = load(path, read_picture) if path else _picture_in_memory(image)
    if isinstance(prior, str | os.PathLike):
        request = request.with_marks(load(Path(prior), lambda data: read_marks(data, picture.levels.shape)))
    elif prior is not None:
        request = request.with_marks(marks_of_array(prior, picture.levels.shape))
    with naming(path) if path else nullcontext():
        return Segmentation(segmentation.segment(picture, request), path.name if path else "image")


def _picture_in_memory(image: Any) -> Picture:
    if not hasattr(image, "group_dataset"):  # asking pydicom whether it is a Dataset would cost its import
        return picture_of_array(image)

    from readroom.inputs import dicom_bytes

    return read_picture(dicom_bytes(image))


def _rounded(number: float | None) -> str:
    return "-" if number is None else f"{number:.4g}"
