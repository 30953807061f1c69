"""Reading the settings file, and telling its author what is wrong with a setting."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from shared.errors import InputError

LARGEST_BYTES = 1024**2


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_BYTES + 1)
        if len(text) > LARGEST_BYTES:
            raise InputError(f"The settings file {path} is larger than 1 MB.")
        return dict(_anchored(tomllib.loads(text), path.absolute().parent))
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"The settings file {path} is in another encoding than UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"The settings file {path} is not TOML: {error}. Text goes in straight quotes, "
            "and in single ones if it holds a backslash."
        ) from None


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """A setting named `*_dir` or `*_file` is relative to the file, wherever the command is run from."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    return str(folder / value) if isinstance(value, str) and key.endswith(("_dir", "_file")) else value


def describe_fault(fault: ErrorDetails, model: type[BaseModel]) -> str:
    """Never quotes a value, which may be a secret, unless the setting's own check does."""
    place, message = fault["loc"], fault["msg"].removeprefix("Value error, ")
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    if fault["type"] != "extra_forbidden":
        return f"{name} (READROOM_{str(place[0]).upper()}): {message}" if place else message
    if len(place) > 1 and place[-1] in model.model_fields:
        return f"{name}: there is no such setting; move `{place[-1]}` above the file's first [table]"
    schema = model.model_json_schema(mode="serialization")
    known = {key for table in (schema, *schema["$defs"].values()) for key in table.get("properties", ())}
    alike = difflib.get_close_matches(str(place[-1]).lower().removeprefix("readroom_"), known - {place[-1]}, 1)
    return f"{name}: there is no such setting" + "".join(f" (is `{match}` meant?)" for match in alike)
