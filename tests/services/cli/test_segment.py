import csv
import io
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from services.cli.main import app
from services.cli.segment import METHOD_HELP
from services.toolbox import segmentation
from services.toolbox.comparison import best_dice
from services.toolbox.methods import METHODS
from services.toolbox.segmentation import Request, segment
from shared.errors import InputError
from shared.imaging import growing
from shared.imaging.pictures import Picture
from tests.three_levels import GREYS, as_dicom, encoded, three_levels

WITHOUT_CLUSTERS = ["sobel", "laplace", "local", "dynamic", "grow", "merge"]
WITH_CLUSTERS = [name for name in METHODS if name not in WITHOUT_CLUSTERS]
GREY, TRUTH = three_levels(8)


@pytest.fixture
def readroom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            app(list(arguments))
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def segmented(readroom, tmp_path):
    def run(image, method, *options, prior=None, status=0):
        (tmp_path / "image").write_bytes(image if isinstance(image, bytes) else encoded(image))
        if prior is not None:
            (tmp_path / "prior.png").write_bytes(prior if isinstance(prior, bytes) else encoded(prior))
            options += ("--prior", "prior.png")
        printed = readroom(
            "segment", "image", "--method", method, "--out", "out.png", "--json", *options, status=status
        )
        if status:
            return printed.err
        return np.asarray(Image.open(tmp_path / "out.png")), json.loads(printed.out, parse_constant=pytest.fail)

    return run


def scribbles(numbers=(1, 2, 3)):
    marks = np.zeros_like(TRUTH)
    marks[63:65] = np.array(numbers)[TRUTH[63:65]]
    return marks


def test_the_help_names_every_method():
    assert METHOD_HELP.rstrip(".").replace(" or", ",").split(", ") == list(METHODS)


@pytest.mark.parametrize("method", WITH_CLUSTERS)
def test_light_noise(segmented, method):
    labels, summary = segmented(GREY, method, "--clusters", "3")
    assert (labels == TRUTH).mean() >= 0.99
    assert summary["centres"] == pytest.approx(GREYS, abs=25 if method == "ssfcm" else 4)
    assert summary["indices"]["SSWC"] > 0.6
    assert (summary["indices"]["IFV"] is None) == ("m" not in METHODS[method].options)
    assert summary["seconds"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_heavy_noise_needs_the_neighbourhood(segmented, seed):
    grey, truth = three_levels(28, seed=seed, areas=(3 / 8, 1 / 8))
    assert 0.83 < (segmented(grey, "fcm")[0] == truth).mean() < 0.86
    for method in ("ssfc-sc", "ssfc-fs", "ssfc-fsai"):
        assert (segmented(grey, method)[0] == truth).mean() >= 0.88


@pytest.mark.parametrize("method", METHODS)
def test_sixteen_bits_and_dicom_give_the_same_labels(segmented, method):
    grey, _ = three_levels(8, 48)
    labels, summary = segmented(grey, method)
    for data in (encoded(grey.astype(np.uint16) * 257), as_dicom(255 - grey, "MONOCHROME1")):
        again, described = segmented(data, method)
        assert np.array_equal(again, labels)
        assert described["centres"] == pytest.approx(summary["centres"], abs=1e-3)


@pytest.mark.parametrize("method", WITH_CLUSTERS)
def test_ct_is_segmented_in_hounsfield_units(segmented, method):
    """All three tissues lie above the window, within a few grey levels of a scale that spans air to metal."""
    tags = {"Modality": "CT", "RescaleIntercept": 100, "RescaleSlope": 1, "WindowCenter": 40, "WindowWidth": 80}
    labels, summary = segmented(as_dicom(GREY.astype(np.int16), **tags), method)
    assert (labels == TRUTH).mean() >= 0.99
    assert summary["centres_hu"] == pytest.approx(GREYS + 100, abs=25 if method == "ssfcm" else 4)


@pytest.mark.parametrize("method", [name for name in WITH_CLUSTERS if "prior" in METHODS[name].options])
def test_scribbles_in_any_order_give_labels_darkest_first(segmented, method):
    assert (segmented(GREY, method, prior=scribbles((90, 255, 30)))[0] == TRUTH).mean() >= 0.99


@pytest.mark.parametrize("method", ["ssfcm", "esfcm", "esfcm-otsu", "ssfc-fs", "ssfc-fsai"])
def test_a_scribble_overrules_the_grey_level(segmented, method):
    grey, marks = GREY.copy(), np.zeros_like(GREY)
    grey[60:66, 60:66], marks[60:66, 60:66] = 158, 3
    assert (segmented(grey, method)[0][61:65, 61:65] == 1).all()
    weights = ("--weights", "0.1,0,0.9") if method.startswith("ssfc-fs") else ()
    assert (segmented(grey, method, *weights, prior=marks)[0][60:66, 60:66] == 2).all()


@pytest.mark.parametrize("method", ["bayes", "neural"])
def test_classifiers_learn_classes_that_no_threshold_gives(segmented, method):
    labels, _ = segmented(GREY, method, prior=scribbles((1, 2, 1)))
    assert (labels[TRUTH == 1] != labels[0, 0]).mean() > (0.98 if method == "neural" else 0.7)
    assert (labels[TRUTH == 2] == labels[0, 0]).mean() > 0.98
    assert (segmented(GREY, method, "--features", "five", prior=scribbles())[0] == TRUTH).mean() > 0.95


def test_growing_from_points_and_from_scribbles(segmented):
    grey, _ = three_levels(1)
    labels, _ = segmented(grey, "grow", "--start", "64,64;0,0", "--tolerance", "9")
    assert np.array_equal(labels, np.array([1, 0, 2])[TRUTH])
    assert np.array_equal(segmented(grey, "grow", "--tolerance", "9", prior=scribbles())[0], TRUTH + 1)
    assert np.array_equal(segmented(grey, "grow", "--tolerance", "9", "--against", "start")[0], TRUTH)


def test_regions_always_fit_the_png(segmented):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    labels, summary = segmented(noise, "grow")
    assert labels.max() + 1 == len(summary["centres"]) > 256
    assert summary["centres"] == sorted(summary["centres"])
    assert "tolerance was raised" in summary["warnings"][0]
    assert "raise tolerance" in segmented(noise, "grow", "--tolerance", "3", status=2)


@pytest.mark.parametrize("method", WITHOUT_CLUSTERS)
def test_methods_without_clusters(segmented, method):
    assert "takes no --clusters" in segmented(GREY, method, "--clusters", "3", status=2)
    assert not segmented(np.full((9, 9), 70, np.uint8), method)[0].any()


@pytest.mark.parametrize(
    ("method", "options", "prior", "cause"),
    [
        ("kmeans", (), None, "choose one of"),
        ("fcm", ("--m", "1"), None, "above 1"),
        ("fcm", ("--m", "nan"), None, "above 1"),
        ("fcm", ("--clusters", "1"), None, "from 2 to 255"),
        ("fcm", ("--clusters", "250"), None, "too few for 250"),
        ("fcm", (), scribbles(), "takes no --prior"),
        ("fcm", ("--out", "labels.jpg"), None, "must end in .png"),
        ("ssfcm", ("--out", "prior.png"), scribbles(), "overwrite"),
        ("ssfcm", ("--alpha", "1.1"), None, "from 0 to 1"),
        ("ssfcm", (), scribbles()[:70], "128 x 70"),
        ("ssfcm", (), 0 * GREY, "marks no pixel"),
        ("ssfcm", (), encoded(scribbles(), "JPEG"), "must be a PNG"),
        ("ssfcm", ("--clusters", "2"), scribbles(), "3 colours"),
        ("bayes", (), scribbles((1, 1, 1)), "each of the 3 classes"),
        ("ssfc-fs", ("--weights", "0,1,0"), None, "undefined"),
        ("local", ("--window", "4"), None, "odd"),
        ("grow", ("--start", "500,2"), None, "outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(segmented, tmp_path, method, options, prior, cause):
    assert cause in segmented(GREY, method, *options, prior=prior, status=2)
    assert not (tmp_path / "out.png").exists()


def test_unmet_limits_are_flagged(segmented):
    _, summary = segmented(
        GREY, "ssfc-fs", "--weights", "0.3,0.5,0.2;0.4,0.6,0", "--limits", "1,inf,inf", "--choose", "ifv"
    )
    assert len(summary["details"]["tried"]) == 2
    assert "no weights met" in summary["warnings"][0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
@given(
    arrays(np.uint8, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.sampled_from([0, 1, 2, 90, 255])),
    st.fixed_dictionaries(
        {
            "clusters": st.sampled_from(["2", "3"]),
            "m": st.sampled_from(["2", "2", "1.001", "4", "100"]),
            "alpha": st.sampled_from(["0", "0.9", "1"]),
        }
    ),
)
def test_any_tiny_image_gets_labels_or_a_reason(method, levels, given):
    request = Request.parse(method, {name: given[name] for name in given if name in METHODS[method].options})
    if "clusters" in request.options and len(np.unique(levels)) < request.options["clusters"]:
        with pytest.raises(InputError, match="too few"):
            segment(Picture(levels), request)
    elif method != "valley":
        done = segment(Picture(levels), request)
        assert done.result.labels.shape == levels.shape
        assert done.result.labels.max() < len(done.summary()["centres"])
        assert not done.result.partition or np.isfinite(done.result.partition.centres).all()
        json.dumps(done.summary(), allow_nan=False)


def test_fcm_starts_without_the_heavy_libraries(tmp_path):
    (tmp_path / "in.png").write_bytes(encoded(GREY))
    command = [sys.executable, "-X", "importtime", "-c", "from services.cli.main import app; app()", "segment"]
    command += [
        tmp_path / "in.png",
        "--method",
        "fcm",
        "--out",
        tmp_path / "out.png",
        "--preview",
        tmp_path / "see.png",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "3 labels by fcm" in done.stdout
    assert not {"numba", "scipy", "pydicom"} & set(done.stderr.split())


def test_compare(readroom, tmp_path):
    for seed in range(3):
        grey, truth = three_levels(8, 64, seed)
        (tmp_path / f"{seed}.png").write_bytes(encoded(grey))
        (tmp_path / f"{seed}.mask.png").write_bytes(encoded(truth == 1))
    options = "compare", ".", "--methods", "otsu,ssfc-sc,sobel", "--clusters", "2,3", "--alpha", "0.5,0.9"
    summaries = list(csv.DictReader(io.StringIO(readroom(*options, "--format", "csv").out)))
    each = json.loads(readroom(*options, "--per-image", "--format", "json").out)
    assert [row["method"] for row in summaries] == ["otsu"] * 2 + ["ssfc-sc"] * 4 + ["sobel"]
    assert {row["images"] for row in summaries} == {"3"}
    assert float(summaries[1]["dice_mean"]) == 1
    assert float(summaries[1]["BH_variance"]) == pytest.approx(
        np.var([row["BH"] for row in each[3:6]], ddof=1), abs=1e-6
    )
    assert Image.open(tmp_path / "comparison.png").width > 5 * 480

    (tmp_path / "broken.png").write_bytes(b"no picture")
    printed = readroom("compare", ".", "--methods", "fcm", "--max-side", "32", status=1)
    assert "broken.png" in printed.err
    assert "Variances" in printed.out


@given(arrays(np.uint8, 20, elements=st.integers(0, 5)), arrays(bool, 20).filter(np.any))
def test_dice_is_that_of_the_best_run_of_labels(labels, mask):
    runs = [(labels >= low) & (labels <= high) for low in range(6) for high in range(low, 6)]
    assert best_dice(labels, mask) == pytest.approx(
        max(2 * (run & mask).sum() / (run.sum() + mask.sum()) for run in runs)
    )


@pytest.mark.parametrize("given", [{}, {"start": "1,1"}, {"start": "1,1", "connectivity": "8"}])
@pytest.mark.parametrize("picture", [Picture(GREY), Picture(GREY * np.uint16(16), 4095)], ids=["8 bits", "12 bits"])
def test_no_kernel_is_loaded_while_growing_is_timed(monkeypatch, picture, given):
    def count_kernels():
        return len(growing._flood.signatures)

    monkeypatch.setattr(segmentation, "time", SimpleNamespace(perf_counter=count_kernels))
    assert segment(picture, Request.parse("grow", given)).seconds == 0
