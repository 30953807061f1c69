from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import InputError
from shared.imaging.histogram import binned, level_counts, threshold_labels
from shared.imaging.otsu import otsu_thresholds
from shared.imaging.peaks import histogram_peaks, valley_thresholds
from shared.imaging.pictures import Picture


def between_classes(counts, thresholds):
    values = np.repeat(np.arange(len(counts)), counts)
    classes = np.searchsorted(thresholds, values)
    return sum((classes == c).mean() * (values[classes == c].mean() - values.mean()) ** 2 for c in set(classes))


@pytest.mark.parametrize(("thresholds", "score"), [([2], 2.628715), ([1, 3], 2.897305)])
def test_otsu_on_a_worked_example(thresholds, score):
    counts = np.array([8, 7, 2, 6, 9, 4])
    assert otsu_thresholds(counts, len(thresholds) + 1) == thresholds
    assert between_classes(counts, thresholds) == pytest.approx(score)


@given(
    st.lists(st.integers(0, 30), min_size=4, max_size=13).filter(lambda c: np.count_nonzero(c) > 3), st.integers(2, 4)
)
def test_otsu_is_the_best_of_all_thresholds(counts, classes):
    best = max(between_classes(counts, tried) for tried in combinations(range(len(counts)), classes - 1))
    assert between_classes(counts, otsu_thresholds(np.array(counts), classes)) == pytest.approx(best)


def test_peaks_and_valleys():
    counts = np.zeros(256, int)
    counts[[0, 100, 160, 220]] = 200, 1000, 20, 600
    assert histogram_peaks(counts) == [100, 220, 0]
    assert histogram_peaks(counts, 2) == [100, 220]
    assert valley_thresholds(counts, 4) == [50, 130, 190]
    with pytest.raises(InputError, match="too few peaks"):
        histogram_peaks(counts, 5)


@pytest.mark.parametrize(("dtype", "shape"), [(np.uint8, (3, 5)), (np.uint8, (401, 403)), (np.uint16, (401, 403))])
@pytest.mark.parametrize("thresholds", [[], [3, 200], list(range(10, 250, 10))])
def test_counting_and_labelling(dtype, shape, thresholds):
    levels = np.random.default_rng(0).integers(0, 256, shape, dtype).T
    assert np.array_equal(level_counts(levels), np.bincount(levels.ravel(), minlength=256))
    assert np.array_equal(threshold_labels(levels, thresholds), np.searchsorted(thresholds, levels))


def test_deep_pictures_get_enough_bins():
    grey = np.arange(50, 200, dtype=np.uint16)[None]
    assert np.array_equal(binned(Picture(grey * 257, 65535)), grey)
    assert len(np.unique(binned(Picture(grey + 30000, 65535)))) == 65
    assert binned(Picture(grey * 300, 59700, is_ct=True)).max() < 4096
