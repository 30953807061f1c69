"""A record is frozen data that may hold arrays. It is stored as JSON and `.npy` members of one zip, never pickled."""

import io
import zipfile
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json, to_json

FORMAT_VERSION = 1
SPARSE_SHARE = 0.1  # an array is compressed if fewer than this share of its values are not 0


class Record(BaseModel):
    """Frozen, validated data that may hold NumPy arrays."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    def replace(self, **changes: object) -> Self:
        """Returns a copy with these fields changed. The new values are not validated."""
        return self.model_copy(update=changes)

    def to_bytes(self) -> bytes:
        """Returns the record as a zip of `.npy` members: one with the fields as JSON, and one for each array."""
        arrays: dict[str, Any] = {}

        def array_reference(array: Any) -> dict[str, str]:
            name = f"array{len(arrays)}"
            arrays[name] = array
            return {"$array": name}

        fields = to_json({"version": FORMAT_VERSION, "fields": self.model_dump()}, fallback=array_reference)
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
        """Returns the record that `to_bytes` wrote. Raises ValueError if it is in another format version."""
        with np.load(io.BytesIO(data)) as members:

            def with_arrays(value: Any) -> Any:
                if isinstance(value, list):
                    return [with_arrays(item) for item in value]
                if isinstance(value, dict):
                    if "$array" in value:
                        return members[value["$array"]]
                    return {key: with_arrays(item) for key, item in value.items()}
                return value

            stored = from_json(members["record"].tobytes())
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"{cls.__name__} is stored in format {stored['version']}, not {FORMAT_VERSION}")
            return cls.model_validate(with_arrays(stored["fields"]))
