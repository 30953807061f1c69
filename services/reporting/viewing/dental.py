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
    paths = label_paths(np.asarray(Image.open(io.BytesIO(png))))
    view = View(
        columns=columns,
        rows=rows,
        upright=to_upright(radiograph.as_source, rows, columns),
        shows_sides=radiograph.kind == "panoramic",
        frames=[Frame(contours=[Contour(label=str(number), path=path) for number, path in paths.items()])],
    )
    return ViewerImages(view, lambda *_: radiograph.grey)
