import os
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the `training` extra")

import torch

from services.classification.teeth.bone_loss import measure_bone_loss
from services.classification.teeth.bone_sites import VIEW_LEVELS
from shared.models.folder import Models
from shared.phantoms.dental import CROWN_SHARE, Dentition, draw_panoramic
from shared.records.dental import ARCHES
from training.dental.bone_check import compared
from training.dental.bone_labels import TEST_SAMPLES, Label, labels_of, read_panoramic
from training.dental.bone_training import WIDE_LEVELS, WIDE_OFFSETS, examples_of, train, warped
from training.dental.collection import HELD_OUT, pictures_of

DATA = os.environ.get("READROOM_TEST_DATA")


def test_a_site_that_was_not_measured_agrees_with_nothing():
    labelled = [0.1, 0.1, 0.1, 0.5, 0.5, 0.5, np.nan]
    measured = [0.2, 0.4, np.nan, 0.6, 0.2, np.nan, 0.9]

    assert compared(labelled, measured) == {
        "sites": 6,
        "measured": 4,
        "agree": 2,
        "severe": 3,
        "severe_found": 1,
        "falsely_severe": 1,
        "mean_difference": 0.2,
    }


def test_a_warp_moves_the_crest_with_its_label():
    torch.manual_seed(0)
    bone = torch.tensor(WIDE_LEVELS > 0.5).float()[:, None].expand(20, 3, -1, len(WIDE_OFFSETS))

    views, levels = warped(bone, torch.tensor([[0.33, 0.5]] * 20))

    crests = VIEW_LEVELS[(views[:, 0].mean(2) < 0.5).sum(1)]
    assert np.ptp(crests) > 0.1
    assert crests == pytest.approx(levels[:, 1, 0].numpy(), abs=0.025)


def test_labels_in_a_picture_teach_a_network_that_the_product_can_use(tmp_path):
    (tmp_path / "drawn.png").write_bytes(draw_panoramic(Dentition(bone_levels=dict.fromkeys(ARCHES, 0.35))).png())
    read = read_panoramic(tmp_path / "drawn.png", Models(threads=1))
    points = (read.mouth.radiograph_points(site.points([CROWN_SHARE, 0.65, 1])) for site in read.sites)
    labels = [Label("drawn", site.rightwards, at) for site, at in zip(read.sites, points, strict=True)]

    views, levels = examples_of([(read, labels)])
    train(views, levels, tmp_path, steps=80)
    losses = measure_bone_loss(read.sites, read.mouth.grey, read.outlines.teeth, Models(tmp_path, threads=1))

    assert levels.numpy() == pytest.approx(np.tile([CROWN_SHARE, 0.65], (len(labels), 1)), abs=1e-3)
    assert np.median([loss.share_of_root for loss in losses]) == pytest.approx(labels[0].share_of_root, abs=0.08)


@pytest.mark.skipif(not DATA, reason="READROOM_TEST_DATA is not set")
def test_the_150_checked_sites_are_of_test_patients_and_no_development_site_is():
    tested = [picture for source in HELD_OUT for picture in pictures_of(Path(DATA) / "dental", source, "test")]
    names = {f"{picture.source}/{picture.name}" for picture in tested}
    checked = labels_of(TEST_SAMPLES)

    assert sum(map(len, checked.values())) == 150
    assert set(checked) <= names
    assert not set(labels_of(["development"])) & names
