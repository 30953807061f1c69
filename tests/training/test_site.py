import nibabel
import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the `training` extra")

from services.classification.teeth.conditions import RULES_FILE, load_rules
from services.evaluation.head_ct import try_scan
from services.evaluation.head_ct_labels import read_labels
from shared.errors import InputError
from shared.models.folder import Models
from shared.phantoms.head_ct import Haematoma
from shared.records.dental import LESION_NETWORK
from tests.support.scans import another_series, head, save
from tests.training.generated import dental_set
from training.command_line import Run
from training.dental import site as dental_site
from training.head_ct import site
from training.head_ct.labelled_scans import slices_of

INTRAPARENCHYMAL = 4
BRIEFLY = {"steps": 2, "batch": 2}


def labelled_folder(folder, patients, scans_each=1):
    rows = ["file,any,intraparenchymal"]
    for number in range(patients):
        bleeds = number % 2
        for again in range(scans_each):
            scan = head(Haematoma((30.0, number - 10.0, 8.0)) if bleeds else None, (5 + number / 10,))
            save(another_series(scan, PatientID=f"P{number}"), folder / f"{number}-{again}")
            rows.append(f"{number}-{again},{bleeds},{bleeds}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def test_a_patients_scans_are_all_in_one_split(tmp_path):
    splits = site.split_patients(labelled_folder(tmp_path, 20, scans_each=2))
    patients = [{scan.path.name.split("-")[0] for scan in scans} for scans in splits.values()]
    assert sorted(map(len, patients)) == [4, 4, 12]
    assert len(set.union(*patients)) == 20


def test_one_command_gives_head_ct_models_that_the_product_uses(tmp_path):
    labelled = labelled_folder(tmp_path / "labelled", 20)
    site.adapt(labelled, Run(tmp_path / "out", BRIEFLY))
    assert "| Scan AUC | 1.000" in (tmp_path / "out/comparison.md").read_text()
    scan = next(scan for scan in site.split_patients(labelled)["test"] if scan.bleeds)
    shipped, adapted = (try_scan(scan, models).report for models in (Models(), Models(tmp_path / "out/models")))
    assert [finding.label for finding in adapted.findings] == ["intraparenchymal"]
    assert list(dict(shipped.models.items() & adapted.models.items())) == ["head_ct_pose"]  # it needs no adapting

    with pytest.raises(InputError, match="holds a run on other data"):
        site.train_networks({"train": read_labels(labelled)[:1], "tune": []}, Run(tmp_path / "out", BRIEFLY))


def test_one_command_gives_dental_models_that_the_product_uses(tmp_path, monkeypatch):
    monkeypatch.setattr(dental_site, "FEWEST_PATIENTS", 3)
    monkeypatch.setattr(dental_site, "FEWEST_TO_REFIT", 1)
    dental_site.adapt(dental_set(tmp_path / "labelled", 3), Run(tmp_path / "out", BRIEFLY))
    assert "| Recall, caries | 1.000 | 1.000 |" in (tmp_path / "out/comparison.md").read_text()
    shipped, adapted = Models(), Models(tmp_path / "out/models")
    assert adapted.version_of(LESION_NETWORK) != shipped.version_of(LESION_NETWORK)
    before, after = (load_rules(models.read(RULES_FILE)).weighings["panoramic"] for models in (shipped, adapted))
    assert [condition for condition in before if before[condition] != after[condition]] == ["caries"]


def test_too_few_patients_are_refused(tmp_path):
    with pytest.raises(InputError, match="has 2 and 2"):
        site.adapt(labelled_folder(tmp_path / "head", 4), Run(tmp_path / "out"))
    with pytest.raises(InputError, match=r"needs 10 patients .* has 9"):
        dental_site.adapt(dental_set(tmp_path / "dental", 9), Run(tmp_path / "out"))


@pytest.mark.parametrize("outlined", [True, False])
def test_a_scans_blood_is_placed_on_its_own_slices(tmp_path, outlined):
    scan = head(heights_mm=(-20.0, -15.0, 5.0, 10.0))
    save(scan, tmp_path / "scan")
    truth = np.zeros((256, 256, 4), np.uint8)
    truth[150:170, 110:130, 2:] = 1  # as editors save it: 1 for any blood
    nibabel.save(nibabel.Nifti1Image(truth, np.diag([-0.9375, -0.9375, 5, 1])), tmp_path / "truth.nii")
    (tmp_path / "labels.csv").write_text(f"file,any,intraparenchymal,mask\nscan,1,1,{'truth.nii' * outlined}\n")

    slices = slices_of(read_labels(tmp_path)[0], Models())
    assert [item.bleeds for item in slices] == [False, False, True, True]
    assert slices[2].mask[120, 160] == (INTRAPARENCHYMAL if outlined else 255)
    assert slices[2].mask[120, 100] == 0
