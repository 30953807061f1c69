"""Finds, versions and opens model files."""

import codecs
import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SHIPPED = Path(__file__).parent
VERSION_DIGITS = 12
_OPENING: dict[str, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Models:
    """The model files in use.

    A file in `replacements` takes the place of the shipped one of the same name. A model in `promoted`, which a site
    has taught, takes the place of both.
    """

    replacements: Path | None = None
    threads: int | None = None
    promoted: Mapping[str, bytes] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        """Returns the path of the replacement with this file name if there is one, else of the shipped file."""
        if self.replacements and (self.replacements / name).exists():
            return self.replacements / name
        return SHIPPED / name

    def read(self, name: str) -> bytes:
        """Returns the content of the model in use under this file name."""
        return self.promoted.get(name) or _content(self.path(name))

    def version_of(self, name: str) -> str:
        """Returns the version of the model in use under this file name."""
        return version_of(self.promoted[name]) if name in self.promoted else _file_version(self.path(name))

    def version(self, name: str) -> dict[str, str]:
        """Returns the model's entry for a report's `models`: its name without the suffix, and its version."""
        return {Path(name).stem: self.version_of(name)}

    def versions(self, prefix: str) -> dict[str, str]:
        """Returns the version in use of every model file with this prefix, by file name."""
        folders = filter(None, (SHIPPED, self.replacements))
        names = {path.name for folder in folders for path in folder.glob(f"{prefix}_*") if path.is_file()}
        return {name: self.version_of(name) for name in sorted(names)}

    def networks(self, names: Iterable[str]) -> dict[str, str]:
        """Returns the installed version of each network among these names from a report's `models`."""
        return {name: self.version_of(f"{name}.onnx") for name in names if self.path(f"{name}.onnx").exists()}

    def network(self, name: str) -> "InferenceSession":
        """Returns the network's ONNX Runtime session, which is opened once per process."""
        with _OPENING[name]:
            return _session(self.path(name), self.threads or usable_cores())

    def open_ahead(self, prefix: str) -> None:
        """Starts opening the networks with this prefix. ONNX Runtime releases the GIL, so imports can go on."""

        def open_each() -> None:
            for path in sorted(SHIPPED.glob(f"{prefix}_*.onnx")):
                with suppress(Exception):  # the stage that needs it meets the same error, and reports it
                    self.network(path.name)

        threading.Thread(target=open_each).start()


def usable_cores() -> int:
    """Returns the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def version_of(content: bytes) -> str:
    """Returns a model's version, which is the start of its content's SHA-256."""
    return hashlib.sha256(content).hexdigest()[:VERSION_DIGITS]


@cache
def _content(path: Path) -> bytes:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)  # which an editor may have put before a site's JSON


@cache
def _file_version(path: Path) -> str:
    return version_of(path.read_bytes())


@cache
def _session(path: Path, threads: int) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # a second buffer for each shape of input, which gains no speed
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other stages share the cores
    providers = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
    return onnxruntime.InferenceSession(path, options, providers=providers)
