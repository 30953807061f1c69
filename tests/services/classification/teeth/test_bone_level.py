import numpy as np
import pytest

from services.classification.teeth.bone_level import bone_level
from services.classification.teeth.shapes import tooth_shapes
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.records.dental import ARCHES
from tests.dental import analyse, healthy


@pytest.mark.parametrize("level", [0.3, 0.45, 0.6])
def test_a_drawn_bone_level_is_measured_through_the_product(tmp_path, level):
    phantom = draw_panoramic(Dentition(bone_levels=dict.fromkeys(ARCHES, level)), seed=13)

    report, _ = analyse(tmp_path, phantom.grey)

    errors = [abs(measurement.value - level) for measurement in report.measurements if measurement.name == "bone_level"]
    assert len(errors) >= 24
    assert np.mean(errors) < 0.05


def test_no_level_is_given_where_no_crest_shows():
    tooth = (healthy().teeth == 45).astype(np.uint8)

    assert bone_level(100 + 80 * tooth, tooth, 1, tooth_shapes(tooth)[0], upper=False) is None
