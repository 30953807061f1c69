from functools import cache

import numpy as np
import pytest

from services.classification.teeth.bone_loss import SEVERE_LOSS, measure_bone_loss, share_of_root
from services.classification.teeth.bone_sites import sites_of, views_of
from services.classification.teeth.shapes import tooth_shapes
from shared.models.folder import Models
from shared.phantoms.dental import CROWN_SHARE, Dentition, draw_panoramic
from shared.records.dental import ARCHES, UNNUMBERED, ToothFinding
from tests.dental import analyse

NUMBERS = sorted(ARCHES)
MODELS = Models(threads=1)


@cache
def drawn(level):
    """A drawn mouth and its teeth's labels, which follow NUMBERS."""
    phantom = draw_panoramic(Dentition(bone_levels=dict.fromkeys(ARCHES, level)), seed=13)
    return phantom.grey, np.searchsorted([0, *NUMBERS], phantom.teeth).astype(np.uint8)


def sites_in(teeth, numbers=NUMBERS, findings=()):
    return sites_of(tooth_shapes(teeth), numbers, findings)


@pytest.mark.parametrize(("crest", "share"), [(0.4, 0), (0.3, 0), (0.6, 1 / 3), (1, 1), (1.05, 1)])
def test_loss_is_the_share_of_the_root_between_junction_and_crest(crest, share):
    assert share_of_root(0.4, crest) == pytest.approx(share)


@pytest.mark.parametrize("level", [0.6, 0.5, 0.3])
def test_drawn_loss_is_measured_through_the_product(tmp_path, level):
    truth = share_of_root(CROWN_SHARE, 1 - level)

    report, _ = analyse(tmp_path, drawn(level)[0])

    shares = np.array([measurement.value for measurement in report.measurements if measurement.name == "bone_loss"])
    assert len(shares) >= 60
    assert np.abs(shares - truth).mean() < 0.06
    assert np.mean((shares > SEVERE_LOSS) == (truth > SEVERE_LOSS)) > 0.9


def test_a_mirrored_mouth_shows_the_network_the_same_views():
    grey, teeth = drawn(0.5)

    views = views_of(sites_in(teeth), grey, teeth)
    mirrored = views_of(sites_in(teeth[:, ::-1]), grey[:, ::-1], teeth[:, ::-1])

    other_side = np.arange(len(views)) ^ 1
    assert np.abs(views - mirrored[other_side]).mean() < 1e-4


def test_a_site_runs_from_the_crown_to_the_apex_and_is_named_for_the_midline():
    grey, teeth = drawn(0.6)
    middle = np.array(grey.shape[::-1]) * (0.5, 0.57)

    for site in sites_in(teeth):
        edge, apex = np.abs(site.points([0, 1]) - middle)
        on_axis, beside = np.abs(site.points(0.3, [0, 0.1]) - middle)
        assert edge[1] < apex[1]
        assert (beside[0] < on_axis[0]) == (site.surface == "mesial")
        assert site.levels(site.points(0.3, 0.2)) == pytest.approx(0.3)


def test_only_whole_erupted_numbered_teeth_have_sites():
    teeth = drawn(0.6)[1].copy()
    incisor = teeth == NUMBERS.index(41) + 1
    teeth[incisor & (np.cumsum(incisor.any(1)) > 50)[:, None]] = 0
    numbers = [UNNUMBERED if number == 11 else number for number in NUMBERS]
    findings = [
        ToothFinding(label=label, tooth=tooth, score=1, side=None, box=(0, 0, 1, 1), explanation="")
        for label, tooth in (("impacted_tooth", 48), ("root_fracture", 15), ("caries", 46))
    ]

    assert set(NUMBERS) - {site.number for site in sites_in(teeth, numbers, findings)} == {11, 15, 41, 48}


def test_no_site_gives_no_loss():
    assert measure_bone_loss([], *drawn(0.6), MODELS) == []
