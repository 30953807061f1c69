"""The sections of the page, in order. Each is a module with `run(inputs: Inputs) -> Figures`.

`benchmarks/analyze.py` is an example with a peer and targets, and `benchmarks/regions.py` one with a table.
"""

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    module: str
    slow: bool = False  # runs only when it is named


SECTIONS = {
    "analyze": Section("Beside BLAST-CT", "benchmarks.analyze"),
    "fuzzy": Section("Fuzzy clustering", "benchmarks.fuzzy"),
    "toolbox": Section("Every segmentation method", "benchmarks.toolbox"),
    "regions": Section("Regions", "benchmarks.regions"),
    "classifiers": Section("Classifiers", "benchmarks.classifiers", slow=True),
}
