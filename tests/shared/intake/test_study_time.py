import pytest
from pydicom import Dataset

from shared.intake.headers import studied_at


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("day", "time", "zone", "expected"),
    [
        ("20240229", "134501.25", "-0330", "2024-02-29T13:45:01-03:30"),
        ("20240229", "000000", "", "2024-02-29T00:00:00"),
        ("2024.02.29", "13:45", "CET", "2024-02-29T13:45:00"),
        ("20240229", "", "+0100", "2024-02-29"),
        ("20240229", "256100", "", "2024-02-29"),
        ("20230229", "1345", "", ""),
        ("", "1345", "", ""),
    ],
)
def test_a_study_is_dated_as_far_as_its_file_tells(day, time, zone, expected):
    dataset = Dataset()
    dataset.StudyDate, dataset.StudyTime, dataset.TimezoneOffsetFromUTC = day, time, zone
    assert studied_at(dataset) == expected
