import numpy as np
import pytest
from PIL import Image

from services.classification.teaching import candidates, dental
from services.pipeline.exams import PIPELINES
from services.pipeline.reading import readings_of
from shared.errors import InputError
from shared.models.folder import Models
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.records.marks import Mark, Point, ShippedExamples
from shared.stages import STAGES, CaseRecords


def test_a_point_on_a_finding_gives_that_tooth_in_any_orientation(tmp_path):
    pixels = draw_panoramic(Dentition(caries=[46], impacted=[48], broken=[15])).dataset().pixel_array
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "turned.png")
    [reading] = readings_of([str(tmp_path / "turned.png")])
    records = CaseRecords(reading.case.selection, reading.originals, Models())
    for stage in STAGES[1:-1]:
        records.put(record := PIPELINES["dental_xray"].image_stage(stage).run(records))
    finding = next(finding for finding in record.verdict.findings if finding.descriptors)

    x0, y0, x1, y1 = finding.box
    point = Point(column=(x0 + x1) // 2, row=(y0 + y1) // 2)
    subject, example = PIPELINES["dental_xray"].describe_point(records, point)
    assert (subject.tooth, [example.descriptors]) == (finding.tooth, finding.descriptors)
    point = Point(column=0, row=0)
    with pytest.raises(InputError, match="No tooth"):
        PIPELINES["dental_xray"].describe_point(records, point)


def test_rejections_of_one_appearance_become_a_pattern_that_spares_real_caries():
    models, rng = Models(), np.random.default_rng(0)
    shipped = ShippedExamples.model_validate_json(models.read(dental.EXAMPLES_FILE))
    caries = next(example for example in shipped.learning if example.label == "caries")

    def radiolucent_filling(patient):
        appearance = {"caries_close_look": 5, "caries_whole_mouth": 1, "colour_mean": 20, "local_binary_pattern": 60}
        descriptors = caries.descriptors | {name: value + rng.normal(0, 0.5) for name, value in appearance.items()}
        return caries.replace(patient=str(patient), label=None, descriptors=descriptors)

    about = {"action": "reject", "finding": 0, "by": "reader", "case_id": "", "at": "", "exam": "dental_xray"}
    marks = [Mark(**about, id=str(at), models={}, examples=[radiolucent_filling(at)]) for at in range(30)]
    model, result = candidates.learn(dental, marks, models, models)

    site, _ = result.comparisons
    assert (site.old.false_alarms, site.new.false_alarms) == (site.other_regions, 0)
    assert not result.loses_sensitivity
    assert result.added[0].startswith("caries, false alarm")
    filling = radiolucent_filling("new")
    assert dental.judge(model, [filling]) == [None]
    for unmarked in ({"caries_close_look": 8}, {"molar": float(filling.descriptors["molar"] < 0.5)}):
        assert dental.judge(model, [filling.replace(descriptors=filling.descriptors | unmarked)]) == ["caries"]
