"""The failures that a STOW-RS server names in its answer (PS3.18, Annex I), in JSON or in XML."""

import json
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

FAILED_SOPS, OTHER_FAILURES, FAILURE_REASON = "00081198", "0008119A", "00081197"
PROCESSING_FAILURE = 0x0110


def failure_reasons(answer: bytes) -> list[int]:
    """Returns one status code for each failure in the answer. An answer in neither format names none."""
    for read in (_reasons_in_json, _reasons_in_xml):
        with suppress(ValueError, TypeError, AttributeError, LookupError, RecursionError, ElementTree.ParseError):
            return [_code(reason) for reason in read(answer)]
    return []


def _reasons_in_json(answer: bytes) -> list[Any]:
    parsed = json.loads(answer)
    module = parsed[0] if isinstance(parsed, list) else parsed  # some servers answer as they would to a search
    failures = [*_values(module, FAILED_SOPS), *_values(module, OTHER_FAILURES)]
    return [next(iter(_values(failure, FAILURE_REASON)), None) for failure in failures]


def _values(dataset: Any, tag: str) -> list[Any]:
    element = dataset.get(tag) or dataset.get(tag.lower()) or {}
    return element.get("Value") or []


def _reasons_in_xml(answer: bytes) -> list[Any]:
    failures = [
        item
        for attribute in ElementTree.fromstring(answer.strip())
        if attribute.get("tag", "").upper() in (FAILED_SOPS, OTHER_FAILURES)
        for item in attribute.findall("{*}Item")
    ]
    return [failure.findtext(f"*[@tag='{FAILURE_REASON}']/*") for failure in failures]


def _code(reason: Any) -> int:
    """Returns a failure's status code. One whose reason is missing or unreadable is still a failure."""
    try:
        return int(reason)
    except (TypeError, ValueError):
        return PROCESSING_FAILURE
