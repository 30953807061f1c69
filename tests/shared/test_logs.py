import subprocess
import sys

LATE_IMPORT = """
from shared.logs import configure_logging
configure_logging()
import pydicom
pydicom.Dataset().StudyInstanceUID = "SECRET"
"""


def test_a_library_that_is_imported_later_still_quotes_no_tag():
    assert subprocess.run([sys.executable, "-c", LATE_IMPORT], capture_output=True, check=True).stderr == b""
