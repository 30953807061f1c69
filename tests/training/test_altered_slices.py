import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("cv2", reason="needs the `training` extra")

from shared.phantoms.head_ct import Collection, Head, inside_collection_mm
from tests.support.scans import head, volume_of
from training.head_ct.drawn_bleeds import draw_bleed, find_head
from training.head_ct.mimics import draw_mimics
from training.head_ct.pasted_bleeds import paste_bleed
from training.head_ct.slices import Slice, centre_of, view_of

SUBDURAL = 2
COLLECTION = Collection(10, reach_degrees=35)


def slice_at(height_mm, collection=None):
    volume = volume_of(head(None, (height_mm,), head=Head(collection=collection)))
    hu, mask, labels = volume.hu[0].clip(-20, 100).astype(np.int8), None, np.zeros(6, np.float32)
    if collection:
        steps = (np.arange(256) - 127.5) * volume.spacing_mm[0]
        inside = inside_collection_mm((steps[None], steps[:, None], np.array(height_mm)), collection) > 0
        mask, labels[[0, SUBDURAL]] = (SUBDURAL * inside).astype(np.uint8), 1
    return Slice("patient", "site", hu, volume.spacing_mm, centre_of(hu), labels, mask)


NORMAL, DONOR = slice_at(25.0), slice_at(0.0, COLLECTION)
seeds = given(st.integers(0, 2**32))


@seeds
@settings(max_examples=20)
def test_a_pasted_subdural_still_lines_the_skull_and_is_dense(seed):
    view = view_of(NORMAL)
    paste_bleed(view, view_of(DONOR), np.random.default_rng(seed))
    blood, skull = view.mask == SUBDURAL, find_head(view_of(NORMAL).hu)
    assert view.labels.tolist() == DONOR.labels.tolist()
    assert blood.sum() == pytest.approx((view_of(DONOR).mask > 0).sum(), rel=0.5)
    assert skull.depth_mm[blood].min() < 2 < skull.depth_mm[blood].max() < 14
    assert np.median(view.hu[blood]) > skull.brain_hu + 20


@seeds
@settings(max_examples=40)
def test_a_drawn_bleed_is_inside_the_skull_and_agrees_with_its_labels(seed):
    view = view_of(NORMAL)
    cavity = find_head(view.hu).cavity
    draw_bleed(view, np.random.default_rng(seed))
    assert not view.mask[~cavity].any()
    assert set(np.unique(view.mask)) - {0} == set(np.flatnonzero(view.labels)) - {0}
    assert view.labels[0] == view.mask.any()


@seeds
@settings(max_examples=40)
def test_mimics_are_never_labelled_as_blood(seed):
    view = view_of(NORMAL, rng := np.random.default_rng(seed))
    draw_mimics(view, rng)
    assert np.isfinite(view.hu).all()
    assert not view.mask.any()
    assert not view.labels.any()
