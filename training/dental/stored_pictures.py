"""Puts the examples that a dental network learns from into a store, by patient."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from services.evaluation.dental_labels import LABELS_JSON, LabelledImage
from shared.records.dental import CONDITIONS
from training.dental.boxes import read_boxes
from training.dental.collection import pictures_of
from training.dental.pictures import BoxedPicture, Picture
from training.layouts import Collections, Layout
from training.patients import split_of
from training.store import Entry, Store, build_store, digest_of

Prepare = Callable[[Picture, str], list[Entry]]  # from a picture and its split


def store_collections(
    collections: Collections, sources: Iterable[str], prepare: Prepare, purpose: object, folder: Path, workers: int
) -> Store:
    """Returns a store of the training and tuning patients of these picture sets, and of all collections of boxes.

    `purpose` must tell this `prepare`, and the models that it uses, from any other.
    """
    images = [(image, split_of(image.group)) for image in read_boxes(collections)]
    contents, jobs = boxed_jobs(images, prepare)
    for root in collections.get(Layout.DENTAL_PICTURES, []):
        for source in sources:
            if not (root / source).is_dir():
                continue
            contents.append(digest_of(root / source / LABELS_JSON))
            for split in ("train", "tune"):
                jobs += [partial(prepare, picture, split) for picture in pictures_of(root, source, split)]
    return build_store(folder, (purpose, contents), jobs, workers)


def boxed_jobs(images: list[tuple[LabelledImage, str]], prepare: Prepare) -> tuple[list[object], list[partial]]:
    """Returns a store's `contents` and `jobs`, for images with their splits. The test patients are left out."""
    used = [(image, split) for image, split in images if split != "test"]
    contents = [(image.path.name, split, [image.boxes.get(name) for name in CONDITIONS]) for image, split in used]
    return contents, [partial(_prepare_boxed, prepare, image, split) for image, split in used]


def _prepare_boxed(prepare: Prepare, image: LabelledImage, split: str) -> list[Entry]:
    return prepare(BoxedPicture(image), split)  # made here, so that its pixels are freed with it
