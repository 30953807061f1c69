"""The sections of the page, in order. Each is a module with `run(inputs: Inputs) -> Figures`.

`benchmarks/analyze.py` is an example with a peer.
"""

from typing import NamedTuple


class Section(NamedTuple):
    """One benchmark: its heading on the page, and the module that runs it."""

    title: str
    module: str
    slow: bool = False  # runs only when it is named


SECTIONS = {
    "analyze": Section("Beside BLAST-CT", "benchmarks.analyze"),
    "start-up": Section("Start-up", "benchmarks.start_up"),
    "stages": Section("Stage by stage", "benchmarks.stages"),
    "sizes": Section("Sizes and formats", "benchmarks.sizes"),
    "cohort": Section("A cohort", "benchmarks.cohort"),
    "python": Section("The Python API", "benchmarks.python_api"),
    "receiving": Section("Receiving, beside Orthanc", "benchmarks.front_doors.receiving"),
    "uploading": Section("Uploading", "benchmarks.front_doors.uploading"),
    "turnaround": Section("From PACS to PACS", "benchmarks.front_doors.turnaround"),
    "scaling": Section("Two workers against one", "benchmarks.front_doors.scaling"),
    "sizing": Section("Sizing", "benchmarks.front_doors.sizing"),
    "workers": Section("A hundred workers", "benchmarks.workers"),
    "worklist": Section("Pages and lists", "benchmarks.worklist"),
    "fuzzy": Section("Fuzzy clustering", "benchmarks.fuzzy"),
    "toolbox": Section("Every segmentation method", "benchmarks.toolbox"),
    "regions": Section("Regions", "benchmarks.regions"),
    "classifiers": Section("Classifiers", "benchmarks.classifiers", slow=True),
}
