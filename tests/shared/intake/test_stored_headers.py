"""A header is stored as JSON, which PostgreSQL refuses and SQLite cannot search if a number in it is not finite."""

import json

import pytest
from pydicom import Dataset

from tests.support.scans import another_series, head, headers


@pytest.mark.parametrize(("stated", "kept"), [("nan", None), ("inf", None), ("70", 70)])
def test_only_a_finite_energy_is_kept(stated, kept):
    energy = Dataset()
    energy.MonoenergeticEnergyEquivalent = float(stated)
    [header] = headers(another_series(head(heights_mm=[0]), MultienergyCTCharacteristicsSequence=[energy]))
    assert json.loads(json.dumps(header.model_dump(mode="json"), allow_nan=False))["energy_kev"] == kept
