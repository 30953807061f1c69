"""A silent trial: its table is exported, given the readers' verdicts, and scored."""

import csv
import io
import json

import pytest
from typer.testing import CliRunner

from services.cli.main import app
from services.evaluation.verdicts import evaluate_table
from shared.cases import export
from shared.errors import InputError
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, head
from tests.support.storage_forms import files_of

TRIAL = """name,exam,outcome,score,verdict
hit é,head_ct,suspected,0.9,1
miss,head_ct,nothing_detected,0.2,1
unread bleed,,not_analysed,,1
alarm,head_ct,suspected,0.7,0
clear,head_ct,nothing_detected,0.1,0
unsure,head_ct,inconclusive,0.15,0
waiting,,,,0
unrated,head_ct,suspected,0.8,
"""


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.setattr("services.evaluation.statistics.RESAMPLES", 20)  # these tests read no interval

    def figures(text, encoding="utf-8", **options):
        (tmp_path / "trial.csv").write_bytes(text.encode(encoding))
        return {figure.name: figure for figure in evaluate_table(tmp_path / "trial.csv", **options)}

    return figures


def values(figures):
    return {name: (figure.value, figure.count) for name, figure in figures.items()}


def test_only_nothing_detected_counts_as_a_negative(score):
    figures = score(TRIAL)
    assert values(figures) == {
        "Sensitivity (suspected)": (1 / 3, 3),
        "Specificity (nothing_detected)": (1 / 4, 4),
        "False alarms per 100 negative cases": (25, 4),
        "Positive predictive value": (1 / 2, 2),
        "Negative predictive value": (1 / 2, 2),
        "AUC, of cases with a score": (5 / 6, 5),
        "Inconclusive": (1 / 7, 7),
        "Not analysed": (2 / 7, 7),
        "Rows without a verdict, left out": (1 / 8, 8),
        "Disagreements": (3 / 7, 7),
        "Negative cases left undecided": (2 / 4, 4),
    }
    listed = [(case["line"], case["name"]) for case in figures["Disagreements"].worst]
    assert listed == [(3, "miss"), (4, "unread bleed"), (5, "alarm")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TRIAL.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "cp1252"),
        (TRIAL.replace(",", "\t").replace("verdict", "Radiologist "), "utf-8-sig"),
        ("Trial,,,,\n" + TRIAL.replace(",1\n", ",TRUE\n").replace(",0\n", ", No bleed\n") + ",,,,\n", "utf-8"),
        (TRIAL.replace(",1\n", ",1.0\n").replace("0.8,", "0.8"), "utf-8"),
    ],
)
def test_the_ways_that_spreadsheets_save_it_score_alike(score, text, encoding):
    assert values(score(text, encoding)) == values(score(TRIAL))


def test_exams_are_scored_apart(score):
    figures = values(score(TRIAL + "tooth,dental_xray,suspected,0.6,caries\n"))
    sensitivities = [
        figures[f"{exam}: Sensitivity (suspected)"] for exam in ("Head CT", "Dental X-ray", "Unknown exam")
    ]
    assert sensitivities == [(0.5, 2), (1, 1), (0, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRIAL.replace("0.9,1", "0.9,maybe"), "line 2: 'maybe' in the column 'verdict'"),
        (TRIAL.replace("0.9,", "934,"), "line 2: the score '934'"),
        (TRIAL.replace("inconclusive", "normal"), "line 7: 'normal' is not one of"),
        ("outcome,score\nsuspected,1\n", "no column named 'verdict'; add it"),
        ("outcome,first,second\nsuspected,1,0\n", "--column"),
        ("outcome,reviewed\nsuspected,yes\n", "--column"),
        ("outcome,verdict\nsuspected,\n", "holds no verdict"),
        ("id,outcome,verdict\na,suspected,1\na,suspected,1\n", "count twice"),
        ("\0".join(TRIAL), "save it as CSV UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(score, text, message):
    with pytest.raises(InputError, match=message):
        score(text)


def test_a_running_systems_table_is_whole_and_can_be_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("shared.cases.listing.SORTING_WAIT_S", 0)
    monkeypatch.setattr("services.web.cases_api.LARGEST_PAGE", 1)
    monkeypatch.setattr(export, "CASES_PER_QUERY", 1)
    with FrontDoors(tmp_path) as doors:
        doors.upload(files_of(another_series(head()[15:16], StudyInstanceUID="1.2.3.1", PatientID="007")))
        doors.work()
        doors.upload(files_of(another_series(head()[15:16], StudyInstanceUID="1.2.3.2", AccessionNumber="@cmd")))
        answer = doors.http.get("/api/v1/cases?format=csv")
        header, *rows = csv.reader(io.StringIO(answer.data.decode("utf-8-sig")))
        for query in ("outcome=suspected", "limit=1", "offset=1"):
            assert len(doors.http.get(f"/api/v1/cases?format=csv&{query}").data.splitlines()) == 2
    waiting, bleed = (dict(zip(header, row, strict=True)) for row in rows)
    assert answer.mimetype == "text/csv"
    assert (waiting["state"], waiting["outcome"], waiting["accession_number"]) == ("receiving", "", "'@cmd")
    assert (bleed["outcome"], bleed["patient_id"], bleed["findings"]) == ("suspected", "'007", "intraparenchymal")

    with (tmp_path / "trial.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*header, "verdict"], *([*row, "yes"] for row in rows)])
    figures = json.loads(CliRunner().invoke(app, ["evaluate", str(tmp_path / "trial.csv"), "--json"]).stdout)
    assert (figures[0]["name"], figures[0]["value"]) == ("Sensitivity (suspected)", 0.5)
    printed = CliRunner().invoke(app, ["evaluate", str(tmp_path / "trial.csv")]).stdout
    assert "line 2; verdict positive; outcome no result" in printed
