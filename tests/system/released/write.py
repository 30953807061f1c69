"""Writes the data folder that test_upgrade.py opens. It must run on the released code, whose tests' helpers it uses:

    cd RELEASED_CHECKOUT && PYTHONPATH=. python PATH/TO/write.py ARCHIVE.tar.xz

Every image is drawn. The overviews' pixels are blanked afterwards, or they would be most of the archive.
"""

import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pydicom
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from shared.accounts import tokens, users
from shared.cases import learnt_models
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.phantoms.head_ct import Haematoma, head_series
from shared.records.marks import Lesson
from shared.stages import STAGES
from tests.support.front_doors import FrontDoors
from tests.support.scans import encoded

PASSWORD = "a long enough password"


def upload_scan(doors, accession_number):
    scan = head_series(Haematoma(), (2.5, 7.5, 12.5), size_px=128)
    for image in scan:
        image.AccessionNumber = accession_number
    doors.upload({f"{at}.dcm": encoded(image) for at, image in enumerate(scan)})


def upload_panoramic(doors):
    grey = Image.fromarray(draw_panoramic(Dentition(missing=[36], caries=[46])).grey).reduce(2)
    grey.point(lambda level: level & 0xF0).save(png := io.BytesIO(), "PNG", optimize=True)
    doors.upload({"panoramic.png": png.getvalue()})


def promote_a_model(doors):
    models, file = doors.settings.models, "dental_rules.json"
    lesson = Lesson(marks=12, replaces=models.version_of(file), removed=[], added=[], comparisons=[])
    version = learnt_models.add_candidate(doors.database, file, models, models.read(file) + b"\n", lesson)
    learnt_models.promote(doors.database, models, version, "Dr Example")
    return version


def blank_overviews(folder):
    for path in folder.rglob("overview.png"):
        picture, notes = Image.open(path), PngInfo()
        for name, text in picture.text.items():
            notes.add_text(name, text)
        Image.new("RGB", picture.size).save(path, pnginfo=notes)
    for path in folder.rglob("overview.dcm"):
        image = pydicom.dcmread(path)
        image.PixelData = bytes(len(image.PixelData))
        image.save_as(path)


def write(folder):
    with FrontDoors(folder / "readroom-data", destinations=[{"name": "pacs", "address": "PACS@127.0.0.1:1"}]) as doors:
        upload_scan(doors, "done")
        upload_panoramic(doors)
        doors.work()
        done = doors.http.get("/api/v1/cases").json["cases"]
        marks = [
            doors.http.post(
                f"/api/v1/cases/{case['id']}/marks", json={"action": "confirm", "finding": 0, "by": "Dr Example"}
            ).json
            for case in done
        ]
        for stage in STAGES[:0:-1]:  # a case that waits for each stage
            upload_scan(doors, stage)
            doors.work(STAGES[: STAGES.index(stage)])
        users.add_user(doors.database, "Dr Example", "admin", PASSWORD)
        token = tokens.add_token(doors.database, "ris", "operator")
        known = {"done": done, "marks": marks, "password": PASSWORD, "token": token, "model": promote_a_model(doors)}
    (folder / "known.json").write_text(json.dumps(known))
    blank_overviews(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".tar.xz"), "xztar", scratch)
