"""Reading the settings file, and telling its author what is wrong with a setting."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from shared.errors import InputError

LARGEST_SETTINGS_BYTES = 1024**2


def read_settings_file(path: Path) -> dict[str, Any]:
    """Returns the settings in a TOML file, or raises InputError with what is wrong with the file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_SETTINGS_BYTES + 1)
        if len(text) > LARGEST_SETTINGS_BYTES:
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
    """Returns the value with each `watch`, `*_dir` and `*_file` in it made relative to the settings file's folder."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    is_path = key == "watch" or key.endswith(("_dir", "_file"))
    return str(folder / value) if isinstance(value, str) and is_path else value


def describe_fault(fault: ErrorDetails, model: type[BaseModel]) -> str:
    """Returns what is wrong with a setting. Its value may be a secret, so only its own check may quote it."""
    place = fault["loc"]
    message = fault["msg"].removeprefix("Value error, ")
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    if fault["type"] != "extra_forbidden":
        return f"{name} (READROOM_{str(place[0]).upper()}): {message}" if place else message
    if len(place) > 1 and place[-1] in model.model_fields:
        return f"{name}: there is no such setting; move `{place[-1]}` above the file's first [table]"
    schema = model.model_json_schema(mode="serialization")
    known = {key for table in (schema, *schema["$defs"].values()) for key in table.get("properties", ())}
    alike = difflib.get_close_matches(str(place[-1]).lower().removeprefix("readroom_"), known - {place[-1]}, 1)
    hint = f" (is `{alike[0]}` meant?)" if alike else ""
    return f"{name}: there is no such setting{hint}"
