"""A head CT in the viewer: a frame per slab, in three windows."""

import gzip

import nibabel
import numpy as np

from services.reporting.drawing import windowed
from services.reporting.head_ct_picture import WINDOWS_HU
from services.reporting.viewing.frames import ViewerImages, label_paths, to_upright
from shared.bleed_wording import slab_name
from shared.errors import InputError
from shared.imaging.geometry import SAME_POSITION_MM
from shared.records.head_ct import SUBTYPES, Volume
from shared.records.viewing import Contour, Frame, View


def open_view(volume: Volume, nifti: bytes) -> ViewerImages:
    """Returns the view. Raises InputError if an earlier version, which made the mask, ordered the slices otherwise."""
    stored = nibabel.Nifti1Image.from_bytes(gzip.decompress(nifti))
    if not np.allclose(stored.affine, volume.geometry.nifti_affine(volume.thickness_mm[0]), atol=SAME_POSITION_MM):
        raise InputError("The head does not lie as this result assumed. Read the case again.")
    mask = np.asarray(stored.dataobj).T
    frames = []
    for slab in range(len(volume.hu)):
        first, count = volume.slab_of_slice.index(slab), volume.slab_of_slice.count(slab)
        contours = [Contour(label=SUBTYPES[label - 1], path=path) for label, path in label_paths(mask[first]).items()]
        name = slab_name(first, count, volume.image_numbers).capitalize()
        frames.append(Frame(name=name, first_slice=first, slices=count, contours=contours))

    rows, columns = volume.hu.shape[1:]
    view = View(
        columns=columns,
        rows=rows,
        pixel_aspect=volume.spacing_mm[0] / volume.spacing_mm[1],
        upright=to_upright(volume.geometry.as_stored, rows, columns),
        shows_sides=volume.sides_known,
        frames=frames,
    )
    return ViewerImages(view, lambda slab, window: windowed(volume.hu[slab], WINDOWS_HU[window]))
