"""The figures of the sizing guide: measured costs, and what they come to for larger sites."""

import math

import numpy as np

from benchmarks.figures import Cell, Figures, Table
from benchmarks.front_doors.costs import STUDIES, Costs, measure
from benchmarks.inputs import Inputs
from shared.phantoms.dental import Panoramic
from shared.stages import STAGES

STUDIES_A_DAY = (1_000, 10_000, 100_000, 1_000_000)
BUSIEST_HOUR = 0.1  # its share of the day's studies
LOAD = 0.7  # how busy the workers are to be in that hour
MEGAPIXELS = 4
HEAD, DENTAL = "Head CT", "Radiograph"
STORES = ("Redis", "PostgreSQL", "MinIO")
PER_STUDY = {
    **{store: f"{store}, CPU s" for store in STORES},
    "messages": "Redis messages",
    "writes": "Database transactions that write",
    "log_mb": "Write-ahead log, MB",
    "rows": "Rows kept",
    "rows_kb": "Their size without indexes, KB",
    "written_mb": "Objects written, MB",
    "objects_mb": "Objects kept, MB",
}


def worker_seconds(study: dict[str, float], stage: str) -> float:
    """Returns a stage's CPU time or its own time with its waits for the stores, whichever is longer."""
    return max(study[stage], study[f"in {stage}"])


def projected(costs: Costs, studies: int) -> dict[str, Cell]:
    """Returns what a site needs for this many studies a day."""
    study = costs.studies[HEAD]
    per_s = studies * BUSIEST_HOUR / 3600
    busy = {stage: per_s * worker_seconds(study, stage) for stage in STAGES}
    workers = {stage: max(1, math.ceil(each / LOAD)) for stage, each in busy.items()}
    count = sum(workers.values())

    def rate(counter: str) -> float:
        return per_s * study[counter] + costs.idle[counter] * count / len(STAGES)

    return {
        "Studies a second, in the busiest hour": per_s,
        **{f"Workers for {stage}": each for stage, each in workers.items()},
        "Their cores": math.ceil(sum(map(rate, STAGES)) / LOAD),
        "Their memory, GB": sum(each * costs.peak_mb[stage] for stage, each in workers.items()) / 1e3,
        "Redis, messages a second": rate("messages"),
        "PostgreSQL, connections": math.ceil(count * costs.connections),
        "PostgreSQL, writing transactions a second": rate("writes"),
        **{f"{store}, busy cores": rate(store) for store in STORES},
        "Objects written, MB a second": rate("written_mb"),
        "Database rows kept, GB a day": studies * study["rows_kb"] / 1e6,
        "Objects kept, GB a day": studies * study["objects_mb"] / 1e3,
    }


def run(inputs: Inputs) -> Figures:
    """Returns the measured costs and their projections."""
    grey = np.asarray(inputs.panoramic(MEGAPIXELS))
    costs = measure({HEAD: inputs.scan, DENTAL: [Panoramic(grey, np.zeros_like(grey)).dataset()]})
    exams = costs.studies.values()
    sites = [projected(costs, studies) for studies in STUDIES_A_DAY]
    text = f"""
        Each service runs alone with one thread, on Redis, PostgreSQL and MinIO. Costs are per study, less the idle
        system's, over {STUDIES} of each exam. "Busy" is the longer of the CPU time and the stage's own time. The
        projection, which no system has run, is linear: every study is {inputs.scan_name}, the busiest hour has
        {BUSIEST_HOUR:.0%} of the day's, and workers are {LOAD:.0%} busy in it."""
    stage_columns = [f"{exam}, {time}" for exam in (HEAD, DENTAL) for time in ("CPU s", "busy s")]
    by_stage = [
        [stage, *(s for study in exams for s in (study[stage], worker_seconds(study, stage))), round(megabytes)]
        for stage, megabytes in costs.peak_mb.items()
    ]
    by_store = [[title, *(study[counter] for study in exams)] for counter, title in PER_STUDY.items()]
    projection = [[name, *(site[name] for site in sites)] for name in sites[0]]
    tables = {
        "sizing-services": Table(["Service", *stage_columns, "Peak memory, MB"], by_stage),
        "sizing-stores": Table(["Stores", *costs.studies], by_store),
        "sizing-projection": Table(["Studies a day", *map(str, STUDIES_A_DAY)], projection),
    }
    return Figures(text, tables)
