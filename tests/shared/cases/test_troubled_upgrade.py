"""Cases that version 0.1.0 left waiting, quarantined or half delivered go on after an upgrade, on either database."""

import json
import tarfile
from pathlib import Path

import pydicom
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, text

from services.ingestion.undated_cases import fill_in_details
from shared.cases import actions, deletion
from shared.cases.database import MIGRATIONS, Database
from shared.cases.deletion_plan import OfCase
from shared.cases.listing import list_cases
from shared.cases.worklist import worklist
from shared.records.identity import Identity
from shared.stages import STAGES
from tests.support.receivers import http_receiver, scripted_pacs
from tests.support.results import Site
from tests.support.tiny import EVENT

ARCHIVE = Path(__file__).parents[2] / "system/released/troubled/0.1.0.tar.xz"


def copy_released_database(folder, url):
    source, target = Database(f"sqlite:///{folder}/readroom.db"), Database(url)
    with source.reading() as old, target.writing() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0005")
        (schema := MetaData()).reflect(old)
        for table in schema.sorted_tables:
            rows = [dict(row) for row in old.execute(table.select()).mappings()]
            if table.name not in ("alembic_version", "stages"):
                for row in rows:
                    new.execute(table.insert(), {name: value for name, value in row.items() if value is not None})
        if new.dialect.name == "postgresql":
            new.execute(text("SELECT setval('images_id_seq', 1000), setval('audit_id_seq', 1000)"))
        new.execute(text("UPDATE jobs SET due_at = 1"))  # whatever the clock said when the folder was written
        new.execute(text("UPDATE studies SET last_image_at = 1"))
    source.close()
    target.close()


def test_every_case_goes_on_and_each_hidden_bleed_is_back(tmp_path, new_database):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    copy_released_database(tmp_path, url := new_database())
    with scripted_pacs() as pacs, http_receiver() as web:
        hook = {"name": "hook", "kind": "webhook", "url": web.url, "secret": "s" * 16}
        site = Site(tmp_path, pacs.settings | {"send": ["overview", "measurements"]}, hook, database_url=url, hold_s=0)

        def cases():
            return {case.accession_number: case for case in list_cases(site.database)}

        def outcomes():
            return {name: (case.state, case.report and case.report["outcome"]) for name, case in cases().items()}

        assert outcomes() == {
            "half-delivered": ("done", "suspected"),
            "corrected": ("done", "suspected"),
            "quarantined": ("done", "not_analysed"),
            "cancelled again": ("cancelled", "suspected"),
            "read again": ("segmentation", "suspected"),
            "cancelled unsorted": ("reporting", None),
            "receiving": ("receiving", None),
        }
        before = cases()
        actions.force(site.database, before["corrected"].id)
        deletion.delete(site.database, site.store, Identity(patient_id="STRAY"), EVENT)
        site.work(STAGES)
        site.send()

        assert outcomes() == dict.fromkeys(before, ("done", "suspected")) | {
            "cancelled again": ("cancelled", "suspected"),
            "cancelled unsorted": ("cancelled", "not_analysed"),
        }
        assert {name: case.id for name, case in cases().items()} == {name: case.id for name, case in before.items()}
        unsent = [(name, entry) for name, case in cases().items() for entry in case.deliveries if entry.state != "sent"]
        assert unsent == []
        pictures = {(each.AccessionNumber, each.PatientID) for each in pacs.stored if each.Modality == "OT"}
        assert {name for name, _ in pictures} == before.keys() - {"half-delivered"}
        assert pictures & {("corrected", "4711"), ("corrected", "PHANTOM")} == {("corrected", "4711")}
        alerted = sorted(json.loads(request.body)["case"] for request in web.received)
        unalerted = ("half-delivered", "cancelled unsorted")
        assert alerted == sorted(case.id for name, case in before.items() if name not in unalerted)
        site.database.close()


def test_a_case_gets_the_date_and_the_patients_details_that_its_images_state(tmp_path, new_database):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    copy_released_database(tmp_path, url := new_database())
    details = {"StudyDate": "20190304", "PatientBirthDate": "19600102", "PatientSex": "F", "IssuerOfPatientID": "NORTH"}
    for path in tmp_path.glob("objects/images/*/*"):  # the stored phantoms state none
        (image := pydicom.dcmread(path)).update(details)
        image.save_as(path)
    site = Site(tmp_path, database_url=url)
    before = [case.report for case in list_cases(site.database)]
    for _ in range(2):
        fill_in_details(site.database, site.store)

    [row], _ = worklist(site.database, text="half-delivered")
    assert (row.studied_at, row.birth_date, row.sex, row.issuer) == ("2019-03-04", "1960-01-02", "F", "NORTH")
    [study] = deletion.preview(site.database, OfCase(row.case.id)).studies
    assert (study.studied_at, study.patient.issuer, study.images) == ("2019-03-04", "NORTH", 3)
    assert [case.report for case in list_cases(site.database)] == before
    site.database.close()
