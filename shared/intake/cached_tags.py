"""Reading the tags of one image after another, most of whose values are those of the image before."""

from functools import cache, lru_cache
from typing import Any, cast

from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.tag import BaseTag
from pydicom.valuerep import STR_VR

CACHED_VRS = {*STR_VR, "US", "FD"}  # the meaning of some others depends on the rest of the data set
LONGEST_CACHED_BYTES = 256
CACHED_VALUES = 2048


def with_cached_tags(dataset: Dataset) -> Dataset:
    """Returns a read-only view of a parsed file, in which a short value that was seen lately is not decoded again.

    The values are pydicom's. They are shared between images, and must not be changed.
    """
    return cast("Dataset", _CachedTags(dataset))


class _CachedTags:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._elements = {int(tag): element for tag, element in dataset.items()}
        encodings = dataset.original_character_set
        self._encodings = (encodings,) if isinstance(encodings, str) else tuple(encodings)

    def get(self, keyword: str, default: Any = None) -> Any:
        tag, is_cached = _tag_of(keyword)
        if tag is None:  # an attribute, such as `file_meta`
            return getattr(self._dataset, keyword, default)
        raw = self._elements.get(tag)
        if raw is None:
            return default
        if is_cached and isinstance(raw, RawDataElement) and raw.value and raw.length <= LONGEST_CACHED_BYTES:
            return _decode(tag, raw.VR, raw.value, raw.is_implicit_VR, raw.is_little_endian, self._encodings)
        return self._dataset.get(keyword, default)

    def __getattr__(self, keyword: str) -> Any:
        value = self.get(keyword, AttributeError)
        if value is AttributeError:
            raise AttributeError(keyword)
        return value

    def __contains__(self, keyword: str) -> bool:
        return _tag_of(keyword)[0] in self._elements

    def __getitem__(self, keyword: str) -> Any:
        return self._dataset[keyword]


@cache
def _tag_of(keyword: str) -> tuple[int | None, bool]:
    """Returns the keyword's tag, if it has one, and whether its values may be cached."""
    tag = tag_for_keyword(keyword)
    return tag, tag is not None and dictionary_VR(tag) in CACHED_VRS


@lru_cache(CACHED_VALUES)
def _decode(
    tag: int, vr: str | None, value: bytes, is_implicit: bool, is_little_endian: bool, encodings: tuple[str, ...]
) -> Any:
    raw = RawDataElement(BaseTag(tag), vr, len(value), value, 0, is_implicit, is_little_endian)
    return convert_raw_data_element(raw, encoding=list(encodings)).value
