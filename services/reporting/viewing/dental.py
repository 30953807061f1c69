"""A radiograph in the viewer, with its teeth's outlines and numbers."""

import io

import numpy as np
from PIL import Image

from services.reporting.viewing.frames import ViewerImages, label_paths, to_upright
from shared.records.dental import Radiograph
from shared.records.viewing import Contour, Frame, View


def open_view(radiograph: Radiograph, png: bytes) -> ViewerImages:
    """Returns the radiograph for the viewer, with the outlines in its mask's PNG file."""
    rows, columns = radiograph.upright_shape
    teeth = np.asarray(Image.open(io.BytesIO(png)))
    # Two images of a mount may show the same tooth, so each has its own contours.
    boxes = [image.box for image in radiograph.mounted] or [(0, 0, teeth.shape[1], teeth.shape[0])]
    contours = [
        Contour(label=str(number), path=path)
        for x0, y0, x1, y1 in boxes
        for number, path in label_paths(teeth[y0:y1, x0:x1], (y0, x0)).items()
    ]
    view = View(
        columns=columns,
        rows=rows,
        upright=to_upright(radiograph.as_source, rows, columns),
        shows_sides=radiograph.kind == "panoramic",
        frames=[Frame(contours=contours)],
    )
    return ViewerImages(view, lambda *_: radiograph.grey)
