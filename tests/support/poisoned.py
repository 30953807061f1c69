"""The `readroom` command, with a worker that dies on one accession number as if it had run out of memory."""

import os
import signal

from services.cli.main import app
from services.runtime import handlers
from shared.stages import advance

POISON = "POISON"


def advance_or_die(case, *others):
    if case.selection.images[0].accession_number == POISON:
        os.kill(os.getpid(), signal.SIGKILL)
    return advance(case, *others)


if __name__ in ("__main__", "__mp_main__"):  # the second is its name in the processes that the supervisor starts
    handlers.advance = advance_or_die
if __name__ == "__main__":
    app()
