from typer.testing import CliRunner

from services.cli.main import app
from services.reporting.on_demand import WRITERS
from tests.support.results import bleed
from tests.support.scans import save

ALWAYS = {"report.json", "overview.png", "overview.dcm", "mask.nii.gz"}


def test_the_other_formats_come_on_request_and_one_that_fails_costs_no_other(tmp_path, monkeypatch):
    [path] = save(bleed()[1:2], tmp_path)

    def written(name, *options):
        result = CliRunner().invoke(app, ["analyze", str(path), "--out", str(tmp_path / name), *options])
        return result.exit_code, {file.name for file in (tmp_path / name).glob("*/*")}

    assert written("plain") == (0, ALWAYS)
    monkeypatch.setitem(WRITERS, "pdf.dcm", lambda _: 1 / 0)
    assert written("all", "--all-formats") == (1, ALWAYS | set(WRITERS) - {"pdf.dcm"})
