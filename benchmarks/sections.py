"""The sections of the page, in order. Each is a module with `run(inputs: Inputs) -> Figures`.

`benchmarks/analyze.py` is an example with a peer and targets, and `benchmarks/regions.py` one with a table.
"""

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    module: str
    slow: bool = False  # runs only when it is named
    page: str | None = None  # another of the manual's pages, which has this heading


SECTIONS = {
    "analyze": Section("Beside BLAST-CT", "benchmarks.analyze"),
    "start-up": Section("Start-up", "benchmarks.start_up"),
    "stages": Section("Stage by stage", "benchmarks.stages"),
    "sizes": Section("Sizes and formats", "benchmarks.sizes"),
    "receiving": Section("Receiving, beside Orthanc", "benchmarks.front_doors.receiving"),
    "uploading": Section("Each front door", "benchmarks.front_doors.uploading"),
    "turnaround": Section("From PACS to PACS", "benchmarks.front_doors.turnaround"),
    "scaling": Section("Two workers against one", "benchmarks.front_doors.scaling"),
    "sizing": Section("Figures", "benchmarks.front_doors.sizing", page="sizing.md"),
    "worklist": Section("Pages and lists", "benchmarks.worklist"),
    "fuzzy": Section("Fuzzy clustering", "benchmarks.fuzzy"),
    "toolbox": Section("Every segmentation method", "benchmarks.toolbox"),
    "regions": Section("Regions", "benchmarks.regions"),
    "classifiers": Section("Classifiers", "benchmarks.classifiers", slow=True),
}
