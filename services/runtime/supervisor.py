"""Keeps each role running in a process of its own, so that a crash in a decoder or a model takes nothing else down."""

import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from services.runtime.probe import serve_readiness
from shared.errors import InputError
from shared.logs import configure_logging, log
from shared.redaction import fault
from shared.settings import Settings

Role = Callable[[Settings, Callable[[], None]], None]
GRACE_S = 20.0
RESTART_PAUSE_S = 0.5
READY_FOR_S = 12.0  # after a role last said that it was


class Child:
    """One role's process, which reports through a pipe that it is ready, or why it cannot start."""

    def __init__(self, name: str, role: Role, settings: Settings) -> None:
        self.name = name
        self._role = role
        self._settings = settings
        self.start()

    def start(self) -> None:
        """Starts a new process for the role."""
        self._ready_until = -math.inf
        context = multiprocessing.get_context("spawn")  # ONNX Runtime and database connections do not survive a fork
        self._status, childs_end = context.Pipe(duplex=False)
        self.process = context.Process(target=_run_role, args=(self._role, self._settings, childs_end), name=self.name)
        self.process.start()
        childs_end.close()

    def wait_until_ready(self) -> None:
        """Returns once the process is ready. Raises InputError if it cannot start."""
        try:
            complaint = self._status.recv()
        except EOFError:
            complaint = f"The {self.name} process ended while starting; the log says where."
        if complaint:
            raise InputError(complaint)
        self._ready_until = time.monotonic() + READY_FOR_S

    def read_status(self) -> None:
        """Takes in what the process has reported since the last call, without waiting."""
        with suppress(EOFError):
            while self._status.poll():
                if complaint := self._status.recv():
                    log.error("process cannot start", role=self.name, cause=complaint)
                else:
                    self._ready_until = time.monotonic() + READY_FOR_S

    @property
    def is_ready(self) -> bool:
        """Returns whether the process has lately said that it is ready."""
        return time.monotonic() < self._ready_until


def _run_role(role: Role, settings: Settings, status: Connection) -> None:
    """Runs a role in the child process. An empty status says that it is ready, and any other why it cannot start."""

    def send_status(complaint: str) -> None:
        with suppress(BrokenPipeError):
            status.send(complaint)

    def follow_parent() -> None:
        """Ends this process with its parent. An orphan would keep the ports, and the next start would fail."""
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os.killpg(0, signal.SIGKILL)

    os.setpgid(0, 0)  # Ctrl-C then reaches the supervisor alone, which stops its children in good order
    threading.Thread(target=follow_parent, daemon=True).start()
    configure_logging()
    try:
        role(settings, lambda: send_status(""))
    except InputError as error:
        send_status(str(error))
        sys.exit(1)
    except Exception as error:
        log.error("process failed", **fault(error))
        sys.exit(1)


def supervise(waves: list[dict[str, Role]], settings: Settings, announce: Callable[[], None]) -> None:
    """Starts each wave of roles once the one before is ready. Returns after SIGTERM or Ctrl-C."""
    children: list[Child] = []
    serving = threading.Event()
    if settings.probe_port:
        serve_readiness(
            settings.host, settings.probe_port, lambda: serving.is_set() and all(child.is_ready for child in children)
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for wave in waves:
            for name, role in wave.items():
                children.append(Child(name, role, settings))
            for child in children[-len(wave) :]:
                child.wait_until_ready()
        serving.set()
        announce()
        while True:
            wait([child.process.sentinel for child in children], timeout=1)
            for child in children:
                child.read_status()
                if not child.process.is_alive():
                    log.error("process ended, and is started again", role=child.name, exit_code=child.process.exitcode)
                    _kill_group(child)
                    time.sleep(RESTART_PAUSE_S)
                    child.start()
    except KeyboardInterrupt:
        pass
    finally:
        serving.clear()
        _stop(children)


def _kill_group(child: Child) -> None:
    assert child.process.pid is not None
    with suppress(ProcessLookupError):
        os.killpg(child.process.pid, signal.SIGKILL)


def _stop(children: list[Child]) -> None:
    """Asks each process to end, and kills those that have not after GRACE_S."""
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + GRACE_S
    with suppress(KeyboardInterrupt):  # a second signal ends the wait
        for child in children:
            child.process.join(max(0.0, deadline - time.monotonic()))
    for child in children:
        _kill_group(child)
