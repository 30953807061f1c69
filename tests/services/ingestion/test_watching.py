"""Watched folders: a file is read once it is complete, and once only."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from services.ingestion.watching.watcher import UNFINISHED_WAIT, FolderWatcher
from shared.cases import arrivals, watched_files
from shared.cases.listing import list_cases
from shared.errors import UnavailableError
from shared.intake import files
from shared.phantoms.dental import draw_panoramic
from tests.support.front_doors import FrontDoors
from tests.support.scans import encoded, head
from tests.support.storage_forms import files_of, zipped


def picture(seed=0, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(1, 256, (96, 128), np.uint8)).save(buffer, kind)
    return buffer.getvalue()


class Site:
    """A watched folder with Readroom's own data inside it, on a clock that the test moves."""

    def __init__(self, folder, doors):
        self.folder, self.doors, self.now, self.uploads = folder, doors, 0, []
        self.restart()

    def restart(self):
        doors = self.doors
        folders = [self.folder, self.folder / "ann"]
        self.watcher = FolderWatcher(folders, 1, doors.database, doors.store, [self.folder / "data"], lambda: self.now)

    def write(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)

    def wait(self, seconds=1):
        """Returns the names of the images in each upload that was made meanwhile."""
        self.uploads.clear()
        self.watcher.poll()
        self.now += seconds
        self.watcher.poll()
        return list(self.uploads)


@pytest.fixture
def site(tmp_path, monkeypatch):
    def noted(database, images, damaged):
        site.uploads.append([image.name for image in images])
        return record_upload(database, images, damaged)

    record_upload = arrivals.record_upload
    monkeypatch.setattr(arrivals, "record_upload", noted)
    with FrontDoors(tmp_path / "data") as doors:
        site = Site(tmp_path, doors)
        yield site


def test_a_file_is_taken_once_whatever_happens_to_it_short_of_new_content(site):
    site.write("ann/a.png", picture())
    site.write("ann/a.xml", b"<notes/>")
    assert [site.wait(0.5), site.wait(0.5), site.wait()] == [[], [["ann/a.png"]], []]
    site.restart()
    os.utime(site.folder / "ann/a.png", (1, 1))
    assert site.wait() == []
    shutil.move(site.folder / "ann", site.folder / "archive")
    assert site.wait() == []
    site.write("archive/a.png", picture(1))
    assert site.wait() == [["archive/a.png"]]
    assert [case.name for case in list_cases(site.doors.database)] == ["archive/a.png", "ann/a.png"]
    assert (site.folder / "archive/a.png").read_bytes() == picture(1)


FORMS = {
    **{f"a.{kind.lower()}": lambda kind=kind: picture(kind=kind) for kind in ("PNG", "JPEG", "TIFF")},
    "a.zip": lambda: zipped({"a.png": picture()}),
    "a.dcm": lambda: encoded(head(heights_mm=[0.0])[0]),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_copy_that_stalls_at_any_point_is_waited_for(site, name):
    data = FORMS[name]()

    @settings(max_examples=8, suppress_health_check=list(HealthCheck))
    @given(st.floats(0, 0.99))
    def stall(share):
        site.write(name, b"?")
        site.wait(0)
        site.write(name, data[: int(share * len(data))])
        assert site.wait(UNFINISHED_WAIT - 1) == []

    stall()
    site.write(name, data)
    assert len(site.wait()) == len(list_cases(site.doors.database)) == 1


def test_a_radiograph_whose_size_was_set_before_its_pixels_is_waited_for(site):
    data = encoded(draw_panoramic().dataset())
    site.write("IM1", data[: len(data) // 2].ljust(len(data), b"\0"))
    assert site.wait(5) == []
    site.write("IM1", data)
    assert site.wait() == [["IM1"]]


@pytest.mark.parametrize("name", ["a.png.part", "a.TMP", ".a.png.x7", "~a.png", ".staging/a.png", "#recycle/a.png"])
def test_a_temporary_name_is_left_until_it_is_renamed(site, name):
    site.write(name, picture())
    assert site.wait(1000) == []
    (site.folder / name).rename(site.folder / "a.png")
    assert site.wait() == [["a.png"]]


def test_a_file_that_its_program_still_holds_locked_is_read_once_it_is_let_go(site, monkeypatch):
    def locked(*_):
        raise OSError(16, "Device or resource busy")

    site.write("a.png", picture())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", locked)
        assert site.wait(5) == []
    assert site.wait() == [["a.png"]]


def test_a_backup_in_the_folder_is_not_read(site):
    site.write("monday/database.sqlite", b"")
    site.write("monday/store/images/1/2", picture())
    site.write("store/a.png", picture(1))
    assert site.wait() == [["store/a.png"]]


def test_slices_wait_for_their_folder_and_a_picture_does_not(site):
    (first, second, third) = files_of(head(heights_mm=[0.0, 5.0, 10.0])).items()
    site.write(*first)
    site.write("a.png", picture())
    site.wait(0.5)
    site.write(*second)
    site.write(third[0], third[1][:5000])
    assert [site.wait(0.5), site.wait(5)] == [[["a.png"]], []]
    site.write(*third)
    assert site.wait() == [[first[0], second[0], third[0]]]


def test_a_file_that_stays_unreadable_is_listed_as_not_analysed_and_its_scan_knows(site):
    site.write("cut.png", picture()[:999])
    site.write("old.bmp", picture(kind="BMP"))
    for name, data in {**files_of(head(heights_mm=[0.0, 5.0])), "002.dcm": bytes(200)}.items():
        site.write(f"ct/{name}", data)
    site.wait(UNFINISHED_WAIT)
    cases = {case.selection.name: case for case in site.doors.chosen()}
    assert {name for name, case in cases.items() if case.reason} == {"cut.png", "old.bmp", "ct/002.dcm"}
    assert cases["cut.png"].reason.message == "cut.png: the picture is damaged or cut short"
    [scan] = [case for case in cases.values() if not case.reason]
    assert [entry.files for entry in scan.selection.lost_slices] == [["ct/002.dcm"]]


def test_an_outage_or_a_crash_loses_no_file_and_makes_no_second_case(site, monkeypatch):
    def down(*_):
        raise UnavailableError("down")

    site.write("a.png", picture())
    for target, step in ((site.doors.store, "put"), (watched_files, "note_taken")):
        with monkeypatch.context() as patch:
            patch.setattr(target, step, down)
            with pytest.raises(UnavailableError):
                site.wait()
        site.restart()
    assert [site.wait(), site.wait()] == [[["a.png"]], []]
    assert len(list_cases(site.doors.database)) == 1


def test_a_file_that_changes_while_it_is_read_or_brings_out_a_bug_holds_up_no_other(site, monkeypatch):
    def identify(name, data, real=files.identify):
        if name == "a.png":
            site.write(name, picture(1))
        return 1 / 0 if name == "b.png" else real(name, data)

    for seed, name in enumerate(["a.png", "b.png", "c.png"], 2):
        site.write(name, picture(seed))
    with monkeypatch.context() as patch:
        patch.setattr(files, "identify", identify)
        assert site.wait(UNFINISHED_WAIT) == [["c.png"], ["b.png"]]
    assert site.wait() == [["a.png"]]
