"""A simulated site, whose patients often have a dense nodule beside the falx that Readroom takes for blood."""

import json
import re
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from services.cli.main import app
from shared.errors import InputError
from shared.phantoms.head_ct import Haematoma
from tests.support.readroom import Readroom
from tests.support.scans import another_series, head, save


def nodule(rng):
    return Haematoma((rng.uniform(-4, 4), rng.uniform(-66, -60), 30), tuple(rng.uniform(7, 10, 3)), rng.uniform(74, 82))


def bleed(rng):
    centre = rng.choice((-1, 1)) * rng.uniform(24, 36), rng.uniform(-25, 25), 30
    return Haematoma(centre, tuple(rng.uniform(7, 15, 3)), rng.uniform(56, 68))


class Site:
    def __init__(self, server):
        self.server, self.rng, self.patients = server, np.random.default_rng(0), 0

    def read(self, kind, count):
        paths = []
        for number in range(self.patients, self.patients + count):
            scan = another_series(head(kind(self.rng), [30.0]), PatientID=f"PATIENT{number}")
            paths += save(scan, self.server.folder / str(number))
        self.patients += count
        return self.server.upload(*paths).json()["cases"]

    def mark(self, case, **fields):
        return self.server.http("POST", f"/api/v1/cases/{case['id']}/marks", json={"by": "first reader", **fields})

    def command(self, *arguments):
        (config := self.server.folder / "readroom.toml").write_text('data_dir = "readroom-data"')
        result = CliRunner().invoke(app, [*arguments, "--config", str(config)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout


@pytest.fixture(scope="module")
def site():
    with Readroom("serve") as server:
        yield Site(server.start())


def suspected(cases):
    return sum(case["report"]["outcome"] == "suspected" for case in cases)


def test_a_missed_lesion_is_grown_from_a_point_and_bad_marks_are_explained(site):
    [case] = site.read(lambda _: Haematoma((30, 0, 30), (10, 10, 10)), 1)
    missed = {"action": "missed", "label": "intraparenchymal"}
    mark = site.mark(case, **missed, point={"column": 160, "row": 128}).json()
    assert mark["examples"][0]["descriptors"]["area_mm2"] == pytest.approx(np.pi * 100, rel=0.15)
    assert site.server.http("GET", f"/api/v1/cases/{case['id']}/marks").json() == {"marks": [mark]}
    assert site.server.http("DELETE", f"/api/v1/marks/{mark['id']}").status_code == 204

    for fields, status, complaint in [
        (missed, 400, "label and point"),
        (missed | {"point": {"column": 1, "row": 1}}, 422, "not blood"),
        (missed | {"point": {"column": 1, "row": 999}}, 422, "outside"),
        ({"action": "reject", "finding": 7}, 422, "no finding 7"),
        ({"action": "reject", "finding": 0, "revision": 2}, 422, "revision 1"),
        ({"action": "relabel", "finding": 0, "label": "caries"}, 422, "one of epidural"),
        ({"action": "relabel", "finding": 0, "label": ""}, 422, "one of epidural"),
    ]:
        answer = site.mark(case, **fields)
        assert (answer.status_code, complaint in answer.json()["detail"]) == (status, True), answer.text


def test_marks_remove_a_recurring_false_alarm_and_lose_no_bleed(site):
    alarms, bleeds = site.read(nodule, 24), site.read(bleed, 12)
    assert (suspected(alarms), suspected(bleeds)) == (24, 12)
    for case in bleeds[:5]:
        site.command("mark", "confirm", case["id"], "0", "--by", "first reader")
    with pytest.raises(InputError, match="Too few marks: there are 5"):
        site.command("learn")
    for case in bleeds[5:]:
        assert site.mark(case, action="confirm", finding=0).status_code == 201
    for case in alarms:
        for finding in range(len(case["report"]["findings"])):
            assert site.mark(case, action="reject", finding=finding).status_code == 201

    dissent = site.mark(alarms[0], action="confirm", finding=0, by="second reader").json()["id"]
    shutil.rmtree(site.server.folder / "readroom-data/objects/images")  # the marks outlive the images

    lesson = site.command("learn")
    assert re.search(r"^\+ if .* then not_blood", lesson, re.MULTILINE)
    assert "cannot be promoted" not in lesson, lesson
    assert re.search(f"^Case {alarms[0]['id']}: .* against mark {dissent}", lesson, re.MULTILINE)
    assert f'href="/cases/{alarms[0]["id"]}"' in site.server.http("GET", "/rules").text
    [version] = re.findall(r"promote (\w+)", lesson)
    shipped = alarms[0]["report"]["models"]["head_ct_rules"]
    assert site.read(nodule, 1)[0]["report"]["models"]["head_ct_rules"] == shipped  # until a person promotes it

    site.command("models", "promote", version, "--by", "first reader")
    alarms, bleeds = site.read(nodule, 10), site.read(bleed, 10)
    assert suspected(alarms) <= 2
    assert suspected(bleeds) == 10
    large, behind = Haematoma((0, -50, 30), (22, 22, 22), 78), Haematoma((0, 63, 30), (8, 8, 8), 78)
    assert suspected(site.read(lambda _: large, 1) + site.read(lambda _: behind, 1)) == 2
    assert bleeds[0]["report"]["models"]["head_ct_rules"] == version
    assert [model["state"] for model in json.loads(site.command("models", "list", "--format", "json"))] == ["in use"]

    assert shipped in site.command("models", "rollback", "--by", "first reader")
    assert suspected(site.read(nodule, 1)) == 1


def test_a_model_that_loses_a_bleed_cannot_be_promoted(site):
    for case in site.read(bleed, 30):  # an expert who rejects real bleeds
        site.mark(case, action="reject", finding=0)
    for case in site.read(bleed, 10):
        site.mark(case, action="confirm", finding=0)
    lesson = site.command("learn")
    assert "cannot be promoted" in lesson
    with pytest.raises(InputError, match="misses lesions"):
        site.command("models", "promote", lesson.split()[1].rstrip(","), "--by", "first reader")
