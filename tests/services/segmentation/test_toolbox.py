import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.optimize import approx_fprime
from scipy.special import softmax

from services.segmentation.toolbox import edges, information, thresholds
from services.segmentation.toolbox.merging import merge_regions
from services.segmentation.toolbox.pixel_classifiers import Bayes, Examples, Network, loss
from services.segmentation.toolbox.seeds import peak_pixels
from tests.three_levels import three_levels

seeds = st.integers(0, 999)
STEP = np.array([[10, 10, 10, 90, 90, 90]] * 4, np.uint8)


def test_laplacian_on_a_worked_example():
    assert edges.laplacian(np.array([[1, 2, 3], [4, 9, 6], [7, 8, 20]]))[1, 1] == -16


def test_edges_lie_on_a_step():
    assert edges.sobel_edges(STEP)[0].tolist() == [0, 0, 1, 1, 0, 0]
    assert not edges.sobel_edges(STEP, 320).any()
    assert edges.laplace_edges(STEP.T)[:, 0].tolist() == [0, 0, 1, 0, 0, 0]
    assert not edges.laplace_edges(STEP, 160).any()
    assert edges.laplace_edges(np.array([[0, 0, 5, 10, 10]])).tolist() == [[0, 0, 1, 0, 0]]


@given(seeds, st.sampled_from([3, 7, 15]), st.sampled_from([0, 0.37, -0.21]), st.sampled_from([0, 2.501]))
def test_local_threshold_agrees_with_its_definition(seed, window, k, offset):
    levels = np.random.default_rng(seed).integers(0, 256, (140, 5), np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(levels, window // 2, "edge"), (window, window))
    expected = levels > windows.mean(axis=(2, 3)) + k * windows.std(axis=(2, 3)) + offset
    assert np.array_equal(thresholds.local(levels, window, k, offset), expected)


def test_a_dynamic_threshold_follows_uneven_light():
    rows, columns = np.mgrid[:96, :128]
    spots = (rows // 4 + columns // 4) % 2
    levels = (20 + columns + 70 * spots).astype(np.uint8)
    assert (thresholds.otsu(levels, 2) == spots).mean() < 0.9
    assert np.array_equal(thresholds.dynamic(levels, 16), spots)


def test_start_pixels_come_by_falling_peak():
    assert peak_pixels(np.array([[50, 200, 200, 51, 50, 200, 200, 49, 200, 200]], np.uint8)).tolist() == [
        1,
        2,
        5,
        6,
        8,
        9,
        0,
        4,
    ]


@pytest.mark.parametrize(("other", "regions"), [([[13, 14], [15, 16]], 1), ([[15, 16], [17, 18]], 2)])
def test_merging_on_a_worked_example(other, regions):
    assert merge_regions(np.hstack([[[10, 12], [14, 16]], other]), 2).max() + 1 == regions


def passing_pairs(image, regions):
    pairs = np.vstack(
        [np.c_[regions[:-1].ravel(), regions[1:].ravel()], np.c_[regions[:, :-1].ravel(), regions[:, 1:].ravel()]]
    )
    values = {region: image[regions == region] for region in np.unique(regions)}
    ranges = {region: np.quantile(found, [0.1, 0.9], method="inverted_cdf") for region, found in values.items()}
    return [
        (abs(values[a].mean() - values[b].mean()), a, b)
        for a, b in np.unique(pairs, axis=0)
        if a != b and all(ranges[one][0] <= values[two].mean() <= ranges[one][1] for one, two in ((a, b), (b, a)))
    ]


@pytest.mark.parametrize("seed", range(8))
def test_merging_takes_the_closest_pair_first(seed):
    random = np.random.default_rng(seed)
    image = random.integers(0, 9000, (18, 23)) + np.arange(23) * 900
    expected = np.arange(18)[:, None] // 4 * 6 + np.arange(23) // 4
    while passing := passing_pairs(image, expected):
        _, kept, gone = min(passing)
        expected[expected == gone] = kept
    found = merge_regions(image)
    assert len(set(zip(found.flat, expected.flat, strict=True))) == found.max() + 1 == len(np.unique(expected))


def test_large_regions_are_connected_and_no_pair_is_left_to_merge():
    image, truth = three_levels(8, 256)
    regions = merge_regions(image)
    assert not passing_pairs(image, regions)
    assert all(ndimage.label(regions == region)[1] == 1 for region in range(regions.max() + 1))
    assert np.bincount(regions[truth == 0]).max() > 0.8 * (truth == 0).sum()


def test_mutual_information_on_a_worked_example():
    image = np.array([[0, 0, 2, 2], [0, 0, 2, 2], [0, 1, 3, 3], [1, 1, 3, 3]])
    split = information.split(image, share=1, max_regions=4)
    assert split.boxes == [(0, 2, 0, 2), (0, 2, 2, 4), (2, 4, 0, 2), (2, 4, 2, 4)]
    assert split.gains == pytest.approx([1, 0.5, 0.274397], abs=1e-6)
    assert sum(information.split(image, share=1).gains) == pytest.approx(1.977217)
    assert information.split(image).gains == [1]
    counts = np.array([np.bincount(image[a:b, c:d].ravel(), minlength=4) for a, b, c, d in split.boxes])
    losses = information.information_loss(counts.T[:-1], counts.T[1:]) / 16
    assert losses == pytest.approx([0.274397, 0.431037, 0.5], abs=1e-6)
    assert information.join_bins(counts.T, 3) == [1, 2]
    assert information.merge(split.boxes, counts, 2).tolist() == [[5, 3, 0, 0], [0, 0, 4, 4]]


def test_bayes_on_a_worked_example():
    marked = np.array([[9.0, 0], [9, 0], [0, 1], [0, 1]])
    classifier = Bayes.fit(Examples(np.array([[30.0], [40], [55], [75]]), marked, marked.sum(axis=1)))
    assert softmax(classifier.scores(np.array([[50]]))[0])[1] == pytest.approx(0.618840, abs=1e-6)


@given(seeds, st.sampled_from([0, 0.1]))
def test_the_networks_gradient_is_its_losss(seed, fuzziness):
    random = np.random.default_rng(seed)
    examples = Examples(random.normal(size=(9, 2)), random.random((9, 3)), random.random(9))
    weights = random.normal(0, 0.3, 3 * 16 + 17 * 3)
    expected = approx_fprime(weights, lambda tried: loss(tried, examples, fuzziness)[0])
    assert loss(weights, examples, fuzziness)[1] == pytest.approx(expected, abs=1e-5)


def test_the_fuzzy_variant_is_less_fuzzy():
    x = np.linspace(-2, 2, 41)[:, None]
    examples = Examples(x, softmax(np.hstack([-x, x]), axis=1), np.ones(41))
    plain, fuzzy = ((softmax(Network.fit(examples, weight).scores(x), axis=1) ** 2).sum() for weight in (0, 0.1))
    assert fuzzy > plain + 0.1
