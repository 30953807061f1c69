import subprocess
import sys

import pytest

from services.pipeline.exams import PIPELINES
from shared.errors import MissingObjectError
from shared.exams import EXAMS
from shared.objects.folder import FolderStore
from shared.records.head_ct import Volume
from shared.stages import STAGES, MissingRecordError, StoredRecords


def test_every_exam_has_a_pipeline():
    assert PIPELINES.keys() == EXAMS.keys()


def test_a_worker_imports_its_own_service_alone():
    program = "import sys; from services.pipeline.exams import *; selectors(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [stage for stage in STAGES if f"services.{stage}" in modules] == ["ingestion"]


def test_a_missing_record_is_told_from_a_missing_image_by_its_type(tmp_path):
    store = FolderStore(tmp_path)
    with pytest.raises(MissingRecordError):
        StoredRecords(store, "work/1").take(Volume)
    with pytest.raises(MissingObjectError) as raised:
        store.get("work/1/Volume.npz")
    assert not isinstance(raised.value, MissingRecordError)
