import json

import pytest
from typer.testing import CliRunner

from services.cli.main import app
from services.runtime.doctor import checks
from shared.models.folder import SHIPPED
from tests.support.receivers import hl7_receiver, http_receiver, mutual_tls, scripted_pacs
from tests.support.results import Site, bleed
from tests.support.waiting import free_port


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    def run(*destinations, exams=(), **settings):
        monkeypatch.setattr(checks, "EXAMS", exams)  # their trial runs are slow
        settings = {"data_dir": tmp_path / "data", "destinations": json.dumps(destinations, default=str), **settings}
        environment = {f"READROOM_{name.upper()}": str(value) for name, value in settings.items()}
        result = CliRunner().invoke(app, ["doctor"], env=environment, catch_exceptions=False)
        return result.exit_code, " ".join(result.stdout.split())

    return run


def test_a_sound_installation_passes_and_nothing_is_sent_or_made(doctor, tmp_path):
    with scripted_pacs() as pacs, hl7_receiver() as ris, http_receiver((400, b"")) as web:
        archive = {"name": "web", "kind": "dicomweb", "url": web.url}
        hook = {"name": "hook", "kind": "webhook", "url": web.url, "secret": "s" * 16}
        code, told = doctor(
            pacs.settings, ris.settings, archive, hook, exams=["head_ct"], fetch_from=pacs.settings["address"]
        )
    assert (code, told.count("ok Destination"), told.count("ok Fetching"), told.count("ok Models")) == (0, 4, 1, 1), (
        told
    )
    assert (pacs.stored, ris.received, len(web.received), list(tmp_path.iterdir())) == ([], [], 1, [])


def test_each_fault_of_a_destination_comes_with_its_remedy(doctor, tmp_path):
    context, _ = mutual_tls(tmp_path)
    with (
        scripted_pacs(callers=["OTHER"]) as strict,
        scripted_pacs(accepts=["overview"]) as old,
        http_receiver((401, b"")) as locked,
        http_receiver(tls=context) as untrusted,
    ):
        code, told = doctor(
            strict.settings,
            old.settings | {"name": "old"},
            {"name": "dead", "kind": "hl7", "host": "127.0.0.1", "port": free_port()},
            {"name": "locked", "kind": "dicomweb", "url": locked.url, "token": "hush"},
            {"name": "untrusted", "kind": "dicomweb", "url": untrusted.url},
        )
    expected = [
        "FAULT Destination pacs: the association was rejected Check that its AE title is PACS, and have READROOM",
        "note Destination old: it does not accept segmentation (Segmentation Storage), measurements",
        "FAULT Destination dead: nothing listens on that port Check the port",
        "FAULT Destination locked: the credentials were refused (HTTP 401) Check `token`",
        "FAULT Destination untrusted: its TLS certificate is not trusted",
        "4 faults to mend.",
    ]
    assert (code, [text for text in expected if text not in told], "hush" in told) == (1, [], False), told


def test_absent_servers_and_a_damaged_model_are_all_named_without_their_passwords(doctor, tmp_path):
    (tmp_path / "head_ct_blood.onnx").write_bytes(b"half a file")
    (tmp_path / "head_ct_blod.onnx").touch()
    closed = f"user:hush@127.0.0.1:{free_port()}"
    urls = {
        "broker_url": f"redis://{closed}/0",
        "database_url": f"postgresql://{closed}/db",
        "store_url": f"http://{closed}/bucket",
    }
    code, told = doctor(model_dir=tmp_path, **urls)
    expected = ["FAULT Database", "FAULT Store", "FAULT Broker", "head_ct_blood.onnx is damaged", "head_ct_blod.onnx"]
    expected.append("no head_ct_second_look.onnx")
    assert (code, [text for text in expected if text not in told], "hush" in told) == (1, [], False), told


def test_every_kind_of_model_file_may_be_replaced_and_is_checked(doctor, tmp_path):
    (models := tmp_path / "models").mkdir()
    names = {path.name for path in SHIPPED.iterdir() if path.is_file() and path.suffix not in ("", ".py")}
    for name in names:
        (models / name).write_bytes(b"half a file")
    code, told = doctor(model_dir=models)
    assert (code, {name for name in names if f"{name} is damaged" in told}, "not used" in told) == (1, names, False)


def test_a_data_folder_that_cannot_be_used(doctor, tmp_path):
    (tmp_path / "data").touch()
    code, told = doctor()
    assert (code, told.count("is not a folder that can be written to")) == (1, 2)


def test_results_that_wait_for_a_forgotten_destination_are_pointed_out(doctor, tmp_path):
    Site(tmp_path, send_to=[f"OLD@127.0.0.1:{free_port()}"]).read(bleed()[:1])
    assert "4 waiting, but these settings have no such destination" in doctor(data_dir=tmp_path)[1]


@pytest.mark.parametrize(
    ("destination", "complaint"),
    [
        ({"kind": "pacs", "address": "A@127.0.0.1:1"}, '`kind` must be "dicom"'),
        ({"address": "127.0.0.1"}, "AE_TITLE@HOST:PORT"),
        ({"kind": "dicom", "address": "A@127.0.0.1:1", "send": ["seg"]}, "'segmentation'"),
        ({"kind": "dicom", "address": "A@127.0.0.1:1", "ca_file": __file__}, "need `tls = true`"),
        ({"kind": "dicom", "address": "A@127.0.0.1:1", "ca_file": __file__, "tls": True}, "readable PEM"),
        ({"kind": "dicom", "address": "A@127.0.0.1:1", "name": "B@127.0.0.1:1"}, "the same name"),
        ({"kind": "webhook", "url": "http://127.0.0.1:1", "secret": "hush"}, "at least 16 characters"),
        ({"kind": "dicomweb", "url": "http://a:hush@127.0.0.1:1"}, "must not hold a user name"),
    ],
)
def test_a_wrong_setting_is_named(doctor, destination, complaint):
    code, told = doctor({"name": "x"} | destination, send_to="B@127.0.0.1:1")
    assert (code, complaint in told, "hush" in told) == (1, True, False), told
