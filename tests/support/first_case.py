"""`python -m tests.support.first_case FOLDER STAGE`: what a new worker still loads for the jobs that wait there."""

import json
import sys
from pathlib import Path

from services.runtime.handlers import Stages
from shared.cases.database import Database
from shared.models import folder
from shared.objects import open_store
from shared.queue.leases import run_job
from shared.settings import Settings
from tests.support.due_jobs import due_jobs


def loaded():
    own = [module for name, module in sys.modules.items() if name.startswith(("services.", "shared."))]
    kernels = [each for module in own for each in vars(module).values() if type(each).__name__ == "CPUDispatcher"]
    return {
        *(f"kernel {kernel.__name__}{signature}" for kernel in kernels for signature in kernel.signatures),
        *(f"network {number}" for number in range(folder._session.cache_info().currsize)),
        *(f"module {module.__name__}" for module in own),
        *(f"library {name}" for name in sys.modules.keys() - sys.stdlib_module_names if "." not in name),
    }


if __name__ == "__main__":
    settings, stage = Settings(data_dir=Path(sys.argv[1]), threads=1), sys.argv[2]
    database = Database(settings.database)
    handler = Stages(settings, database, open_store(settings.store)).handler(stage)
    waiting, when_ready = due_jobs(database, [stage]), loaded()
    for job in waiting:
        run_job(database, stage, job.subject, handler, 60)
    print(json.dumps(sorted(loaded() - when_ready)))
