"""A record is frozen data that may hold arrays. It is stored as JSON and `.npy` members of one zip, never pickled."""

import io
import zipfile
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json, to_json

FORMAT_VERSION = 1
SPARSE_SHARE = 0.1  # of values that are not 0


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {}

        def set_aside(array: Any) -> dict[str, str]:
            name = f"array{len(arrays)}"
            arrays[name] = array
            return {"$array": name}

        fields = to_json({"version": FORMAT_VERSION, "fields": self.model_dump()}, fallback=set_aside)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", compresslevel=1) as archive:
            for name, array in {"record": np.frombuffer(fields, np.uint8), **arrays}.items():
                # A mask shrinks a hundredfold, in less time than storing it would take. An image does neither.
                is_sparse = np.count_nonzero(array) < SPARSE_SHARE * np.size(array)
                archive.compression = zipfile.ZIP_DEFLATED if is_sparse else zipfile.ZIP_STORED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data)) as members:

            def put_back(value: Any) -> Any:
                if isinstance(value, list):
                    return [put_back(item) for item in value]
                if isinstance(value, dict):
                    if "$array" in value:
                        return members[value["$array"]]
                    return {key: put_back(item) for key, item in value.items()}
                return value

            stored = from_json(members["record"].tobytes())
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"{cls.__name__} is stored in format {stored['version']}, not {FORMAT_VERSION}")
            return cls.model_validate(put_back(stored["fields"]))
