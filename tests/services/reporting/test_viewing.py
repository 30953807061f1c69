import io
import re

import numpy as np
import pytest
from PIL import Image

from services.reporting.viewing.dental import open_view
from shared.records.dental import MountedImage, Radiograph


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_an_outline_lies_on_its_tooth_however_the_radiograph_was_stored(quarter_turns, mirrored):
    upright = np.zeros((40, 60), np.uint8)
    upright[5:15, 30:50] = 21
    shape = upright.shape[::-1] if quarter_turns % 2 else upright.shape
    radiograph = Radiograph(
        grey=upright, kind="panoramic", source_shape=shape, quarter_turns=quarter_turns, mirrored=mirrored
    )
    Image.fromarray(radiograph.as_source(upright)).save(mask := io.BytesIO(), "PNG")
    view = open_view(radiograph, mask.getvalue()).view
    [contour] = view.frames[0].contours
    points = np.array(re.findall(r"([\d.]+),([\d.]+)", contour.path), float)
    shown = np.column_stack([points, np.ones(len(points))]) @ np.reshape(view.upright, (3, 2))
    assert (contour.label, view.columns, view.rows) == ("21", 60, 40)
    assert [*shown.min(0), *shown.max(0)] == [30, 5, 50, 15]


def test_a_tooth_in_two_images_of_a_mount_has_a_contour_in_each():
    teeth = np.zeros((40, 90), np.uint8)
    teeth[10:20, 5:15] = teeth[20:30, 60:70] = 46
    images = [MountedImage(box=(0, 0, 40, 40)), MountedImage(box=(50, 5, 90, 40))]
    mount = Radiograph(grey=teeth, kind="intraoral", source_shape=teeth.shape, mounted=images)
    Image.fromarray(teeth).save(mask := io.BytesIO(), "PNG")
    contours = open_view(mount, mask.getvalue()).view.frames[0].contours
    corners = [np.array(re.findall(r"([\d.]+),([\d.]+)", one.path), float).min(0).tolist() for one in contours]
    assert corners == [[5, 10], [60, 20]]
