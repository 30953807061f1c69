import json

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from services.cli.evaluation.statistics import auc, share
from services.cli.main import app
from shared.errors import InputError
from tests.support.scans import head, save


def evaluate(folder):
    result = CliRunner().invoke(app, ["evaluate", str(folder), "--json"], catch_exceptions=False)
    return {figure["name"]: figure for figure in json.loads(result.stdout)}


def test_figures_of_a_folder_with_a_hit_a_normal_and_an_unreadable_bleed(tmp_path):
    scan = head()[13:20]
    save(scan, tmp_path / "bleed")
    save(head(None)[13:16], tmp_path / "normal")
    (tmp_path / "broken.dcm").write_text("?")
    hu = np.array([image.pixel_array for image in scan]).T.astype(int) - 1024
    truth = np.zeros(hu.shape, np.uint8)
    truth[135:185, 95:150] = hu[135:185, 95:150] > 46
    mask = nibabel.Nifti1Image(truth, np.diag([-0.9375, -0.9375, 5, 1]))
    nibabel.save(nibabel.as_closest_canonical(mask), tmp_path / "truth.nii.gz")  # flipped, as editors save it
    (tmp_path / "labels.csv").write_text(
        "\ufeffFile;Any;Mask\r\nbleed;1;truth.nii.gz\r\nnormal;no;\r\nbroken.dcm;1;\r\n"
    )

    figures = evaluate(tmp_path)
    assert figures["Sensitivity (suspected)"]["value"] == 0.5
    assert figures["Specificity (not suspected)"]["value"] == 1
    assert figures["Normal scans with nothing_detected"]["value"] == 0  # it is partial
    assert figures["Dice per bleeding scan"]["value"] > 0.85


@pytest.mark.parametrize(("row", "complaint"), [("labels.csv,maybe", "line 2.*maybe"), ("absent,1", "absent does not")])
def test_a_bad_label_is_named(tmp_path, row, complaint):
    (tmp_path / "labels.csv").write_text(f"file,any\n{row}\n")
    with pytest.raises(InputError, match=complaint):
        evaluate(tmp_path)


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=8)] * 2)
def test_auc_is_the_share_of_pairs_in_order(positives, negatives):
    pairs = [(one > other) + (one == other) / 2 for one in positives for other in negatives]
    assert auc([1] * len(positives) + [0] * len(negatives), positives + negatives) == pytest.approx(np.mean(pairs))


def test_wilson_interval():
    [figure] = share("", [True] * 8 + [False] * 2)
    assert (figure.low, figure.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
