"""A cohort: its table, its reruns, and its cases read side by side."""

import csv
import shutil
import threading
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

import readroom
from readroom import analysis, progress
from readroom.batch import map_in_order
from services.cli.main import app
from shared.spreadsheets import kept_as_text, spreadsheet_cell
from tests.support.scans import another_series, head, save


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    """Three pictures that are declined at once, two of them with the same bytes."""
    monkeypatch.chdir(tmp_path)
    Path("cohort").mkdir()
    for name, grey in {"a": 1, "b": 2, "copy": 1}.items():
        Image.new("L", (40, 30), grey).save(f"cohort/{name}.png")


def run(images="cohort", out="out", **options):
    return {result.folder.name: result.is_reused for result in readroom.analyze(images, out=out, **options)}


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_table_has_a_row_per_case_and_is_the_same_after_a_rerun():
    tags = {"PatientID": "00123", "AccessionNumber": "=1+1"}
    save(another_series(head()[15:17], **tags), Path("Zoë, 1"))
    command = ["analyze", "Zoë, 1", "absent.dcm", "--out", "out", "--table", "tables/cases.csv"]
    first = CliRunner().invoke(app, command)
    bleed, absent = rows = rows_of("tables/cases.csv")
    expected = {"input": "Zoë, 1", "output": "out/Zoë_1", "patient_id": "'00123", "accession_number": "'=1+1"}
    expected |= {"outcome": "suspected", "findings": "intraparenchymal", "sides": "left", "caries_score": ""}
    assert {name: bleed[name] for name in expected} == expected
    assert float(bleed["volume_ml"]) > 1 >= float(bleed["score"]) > 0.5
    assert [absent[name] for name in ("outcome", "reason", "score", "volume_ml")] == [
        "not_analysed",
        "unreadable",
        "",
        "",
    ]
    again = CliRunner().invoke(app, command)
    assert (first.exit_code, again.exit_code, rows_of("tables/cases.csv")) == (1, 1, rows)
    assert "2 cases: 1 suspected, 1 not analysed. 1 had been done before." in again.stdout
    assert "Read 2 of 2 cases" in again.stderr
    assert {path.name for path in Path("out").glob("*/")} == {"Zoë_1", "absent"}


def test_a_rerun_reads_only_what_is_new_or_changed_and_replaces_no_result():
    assert run() == {"cohort_a": False, "cohort_b": False, "cohort_copy": False}
    Image.new("L", (40, 30), 3).save("cohort/b.png")
    shutil.copy("cohort/a.png", "cohort/0.png")
    assert run() == {"cohort_0": False, "cohort_a": True, "cohort_b-2": False, "cohort_copy": True}
    shutil.copytree("cohort", "elsewhere/cohort")
    assert run(Path("elsewhere/cohort").resolve()) == dict.fromkeys(run(), True)


def test_other_models_or_settings_are_another_result(monkeypatch):
    run("cohort/a.png")
    Path("site.toml").write_text("http_port = 1\n")
    assert run("cohort/a.png", config="site.toml") == {"a": True}
    Path("site.toml").write_text('series.prefer = ["*5mm*"]\n')
    assert run("cohort/a.png", config="site.toml") == {"a-2": False}
    Path("models").mkdir()
    Path("models/dental_rules.json").write_text("{}")
    monkeypatch.setenv("READROOM_MODEL_DIR", "models")
    assert run("cohort/a.png") == {"a-3": False}


@pytest.mark.parametrize("writes", range(4))
def test_a_run_that_is_cut_short_at_any_write_is_completed_in_the_same_folders(monkeypatch, writes):
    write_bytes, left = Path.write_bytes, iter(range(writes))

    def interrupted(path, data):
        if next(left, None) is not None:
            return write_bytes(path, data)
        if data:
            write_bytes(path, data[: len(data) // 2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run()
    assert run() == {"cohort_a": writes >= 2, "cohort_b": False, "cohort_copy": False}
    assert len(list(Path("out").glob("*/"))) == 3


def test_a_failure_or_a_lost_file_is_read_again_in_place(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("services.pipeline.reading.advance", lambda *_: 1 / 0)
        [failed] = readroom.analyze("cohort/a.png", out="out")
    assert (failed.report.reason.code, run("cohort/a.png")) == ("failed", {"a": False})
    Path("out/a/overview.png").unlink()
    assert [run("cohort/a.png"), run("cohort/a.png")] == [{"a": False}, {"a": True}]


def test_a_result_is_reused_only_with_the_same_prior_and_a_refused_comparison_is_a_fault():
    save(another_series(head()[15:16], PatientID="ann"), Path("now"))
    save(another_series(head(None, [0.0]), PatientID="bob", StudyInstanceUID="1.2.3"), Path("then"))
    assert run("now") == {"now_000": False}
    compared = CliRunner().invoke(app, ["analyze", "now", "--prior", "then", "--out", "out", "--table", "cases.csv"])
    [row] = rows_of("cases.csv")
    assert (row["output"], row["outcome"], row["change"]) == ("out/now_000-2", "suspected", "not_compared")
    assert (compared.exit_code, "another patient's" in compared.stderr) == (1, True)
    assert run("now") == {"now_000": True}


def test_a_result_that_was_edited_is_left_alone():
    run("cohort/a.png")
    Path("out/a/report.json").write_text("my notes")
    with Path("out/.readroom-journal").open("a") as journal:
        journal.write('\n{"folder": "cut sh')
    assert [run("cohort/a.png"), run("cohort/a.png")] == [{"a-2": False}, {"a-2": True}]
    assert Path("out/a/report.json").read_text() == "my notes"


def test_results_inside_the_cohort_are_not_taken_for_cases():
    first = run(out="cohort/results", table="cohort/cases.csv")
    assert run(out="cohort/results", table="cohort/cases.csv") == dict.fromkeys(first, True)


@pytest.mark.parametrize("edit", [lambda text: text.replace("models", "models,verdict", 1), lambda text: "my notes"])
def test_a_table_with_verdicts_is_never_overwritten(edit):
    run(table="cases.csv")
    Path("cases.csv").write_text(edited := edit(Path("cases.csv").read_text()))
    with pytest.raises(readroom.InputError, match="another name"):
        run(out="never", table="cases.csv")
    assert (Path("cases.csv").read_text(), Path("never").exists()) == (edited, False)


def test_cases_are_read_side_by_side_and_leave_the_callers_warnings_alone(monkeypatch):
    monkeypatch.setenv("READROOM_THREADS", "1")
    alone = [result.report.replace(timings={}) for result in readroom.analyze("cohort")]
    monkeypatch.setenv("READROOM_THREADS", "3")
    together, read, filters = threading.Barrier(3, timeout=60), analysis.read, list(warnings.filters)
    monkeypatch.setattr(analysis, "read", lambda *given, **options: (together.wait(), read(*given, **options))[1])
    assert [result.report.replace(timings={}) for result in readroom.analyze("cohort")] == alone
    assert warnings.filters == filters


def test_a_case_that_fails_among_others_is_read_again_alone():
    def work(number):
        return number if number % 2 or threading.current_thread() is threading.main_thread() else None

    assert list(map_in_order(work, range(20), 4, lambda output: output is None)) == [(at, at) for at in range(20)]


def test_the_time_left_goes_by_the_cases_that_were_really_read(monkeypatch):
    clock = [0]
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    state = readroom.Progress(inputs=200)
    state.add_found(10, searched_inputs=5)
    for clock[0], is_reused in [(50, True), (52, False), (54, False)]:
        state.add_done(is_reused)
    assert str(state) == "3 of about 400 cases, 13 min left"


@pytest.mark.parametrize("text", ["007", "1234567890123456", "12E3", "1.10", "3-4", "1/2/24", "MAR1", "1:30", "TRUE"])
def test_an_identifier_that_a_spreadsheet_would_change_is_marked_as_text(text):
    assert kept_as_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["12345", "A007", "1.2.840.10008.1", "MARTIN1", "scan 2"])
def test_other_identifiers_are_left_alone(text):
    assert spreadsheet_cell(kept_as_text(text)) == text


@given(st.text("=+-@;\t\n a'\""))
def test_no_part_of_a_cell_starts_a_formula_under_any_delimiter(text):
    parts = spreadsheet_cell(text).replace("\t", ";").replace("\n", ";").split(";")
    assert not any(part.lstrip(' "').startswith(("=", "+", "-", "@")) for part in parts)
