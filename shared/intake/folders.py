"""Which folder stands for a series, so that a case can be named after it."""

import posixpath
from collections import defaultdict

from shared.records.images import ImageHeader


def with_folders(images: list[ImageHeader]) -> list[ImageHeader]:
    """Returns one input's images, with `folder` set where their folder or zip holds no other series."""
    series_in = defaultdict(set)
    for image in images:
        if not image.own_result:
            series_in[posixpath.dirname(image.name)].add((image.study_key, image.series_uid))
    placed = []
    for image in images:
        folder = posixpath.dirname(image.name)
        placed.append(image.replace(folder=folder) if len(series_in[folder]) == 1 else image)
    return placed
