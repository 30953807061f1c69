import os
import subprocess
import sys

from tests.support.waiting import PATIENCE_S, free_port

LISTENER = """
import signal, threading
from services.runtime import roles
from shared.settings import load_settings

settings = load_settings()
settings.data_dir.mkdir(exist_ok=True)
roles.listener(settings, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM))
"""


def test_the_listener_stops_whichever_thread_the_signal_reaches(tmp_path):
    environment = os.environ | {"READROOM_DICOM_PORT": str(free_port())}
    stopped = subprocess.run([sys.executable, "-c", LISTENER], cwd=tmp_path, env=environment, timeout=PATIENCE_S)
    assert stopped.returncode == 0
