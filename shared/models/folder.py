"""Finding, versioning and opening model files."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).parent


@dataclass(frozen=True)
class Models:
    """A file in `replacements` takes the place of the shipped one of the same name."""

    replacements: Path | None = None
    threads: int | None = None

    def path(self, name: str) -> Path:
        if self.replacements and (self.replacements / name).exists():
            return self.replacements / name
        return SHIPPED / name

    def version(self, name: str) -> dict[str, str]:
        """The entry for a report's `models`: the start of the file's SHA-256."""
        return {Path(name).stem: _digest(self.path(name))}

    def network(self, name: str) -> Any:
        """An ONNX Runtime session, opened once per process."""
        return _session(self.path(name), self.threads or usable_cores())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


@cache
def _session(path: Path, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other stages share the cores
    providers = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
    return onnxruntime.InferenceSession(path, options, providers=providers)
