import os
import re
from pathlib import Path

import pytest

from shared.errors import InputError
from shared.settings import Caller, DicomAddress, SeriesRules, Settings, load_settings

TEXT = """# Röntgen
ae_title = "AI"
data_dir = "data"
allowed_callers = ["CT 1@10.1.0.0/16", "*@pacs.example"]
fetch_from = "PACS@pacs.example:104"

[series]
plain = ["Schädel*"]
"""


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("READROOM_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "readroom.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(config=tmp_path / "readroom.toml", **options)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \t\n\n"])
def test_the_file_is_read_as_editors_save_it(load, tmp_path, encoding, line_end):
    settings = load(TEXT.strip().replace("\n", line_end).encode(encoding))
    assert (settings.ae_title, settings.data_dir, settings.series.plain) == ("AI", tmp_path / "data", ["Schädel*"])
    assert settings.allowed_callers == [Caller("CT 1", "10.1.0.0/16"), Caller("*", "pacs.example")]
    assert settings.fetch_from == DicomAddress("PACS", "pacs.example", 104)


def test_the_command_line_beats_the_environment_which_beats_the_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("READROOM_AE_TITLE", "ENVIRONMENT")
    monkeypatch.setenv("READROOM_ALLOWED_CALLERS", "A@*, B@::1")
    monkeypatch.setenv("READROOM_FETCH_FROM", "OTHER@host:1")
    monkeypatch.setenv("READROOM_SERIES__NEVER_READ", "*sinus*,*orbit*")
    assert load(TEXT, ae_title="COMMAND").ae_title == "COMMAND"
    monkeypatch.setenv("READROOM_CONFIG", str(tmp_path / "readroom.toml"))
    settings = load_settings()
    assert (settings.ae_title, settings.fetch_from.ae_title) == ("ENVIRONMENT", "OTHER")
    assert settings.allowed_callers == [Caller("A", "*"), Caller("B", "::1")]
    assert settings.series == SeriesRules(plain=["Schädel*"], never_read=["*sinus*", "*orbit*"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (TEXT.encode("cp1252"), "Save it as UTF-8"),
        ("\nae_title = \u201cAI\u201d", "line 2.*straight quotes"),
        ('data_dir = "C:\\Users"', "backslash"),
        ("dicom_prot = 104", "dicom_prot: there is no such setting .is `dicom_port` meant"),
        ("READROOM_HOST = 'a'", "is `host` meant"),
        ("[series]\nplane = []", "series.plane: there is no such setting .is `plain` meant"),
        ("[series]\nhttp_port = 1", "move `http_port` above"),
        ("dicom_port = 70000", "dicom_port .READROOM_DICOM_PORT.: "),
        ("send_to = 5", "send_to"),
        ("allowed_callers = ['PACS']", "AE_TITLE@HOST"),
        ("allowed_callers = ['PACS@10.0.0.1:104']", r"allowed_callers\[1\]"),
        ("allowed_callers = ['PACS@10.0.0.300']", r"allowed_callers\[1\]"),
        ("dicom_tls_cert_file = 'absent.pem'", "dicom_tls_cert_file"),
        ("dicom_tls_ca_file = 'readroom.toml'", "needs dicom_tls_cert_file"),
        ("character_sets = {CT = 'russian'}", "not an encoding"),
    ],
)
def test_a_fault_is_named(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


def test_an_absent_file_is_no_silent_default(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml cannot be read"):
        load_settings(config=tmp_path / "absent.toml")


def test_a_secret_is_not_quoted(load):
    with pytest.raises(InputError) as caught:
        load("database_url = 'mysql://user:hunter2@host/name'\napi_tokn = 'hunter2'")
    assert "hunter2" not in str(caught.value)


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    names = {*Settings.model_fields, *(f"series.{name}" for name in SeriesRules.model_fields)} - {"series"}
    first_cells = " ".join(re.findall(r"^\| ([^|]+)", manual, re.MULTILINE))
    assert names <= set(re.findall(r"`([\w.]+)`", first_cells))
