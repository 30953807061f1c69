"""Puts the slices of the head CT collections into a store, by patient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shared.errors import InputError
from shared.models.folder import Models
from training.head_ct import full_collections
from training.head_ct.batches import pools_of
from training.head_ct.collection import load_slices
from training.head_ct.self_labels import self_labelled
from training.head_ct.slices import Slice
from training.head_ct.splits import split_scans
from training.layouts import Collections, Layout
from training.patients import fold_of, split_of
from training.store import TUNING, Entry, Job, Store, build_store, digest_of


@dataclass(frozen=True)
class Experiment:
    """Who outlines the slices that have no mask, and which patients validate if not the tuning ones."""

    teacher: Path | None = None  # an ONNX network
    fold: int | None = None
    leave_out: str | None = None  # a source

    def validates_on(self, item: Slice, split: str) -> bool:
        """Returns whether a slice of a training or tuning patient is kept for validation."""
        if self.fold is None and self.leave_out is None:
            return split == "tune"
        return item.source == self.leave_out or fold_of(item.patient) == self.fold


def entry_of(item: Slice, *, is_tuning: bool) -> Entry:
    """Returns a slice with its pools. One that may or may not bleed has none, and is not stored."""
    if is_tuning and not np.isnan(item.labels[0]):
        return Entry(item, [(TUNING, 0)])
    return Entry(item, [(pool, 0) for pool in pools_of(item)])


def store_collections(collections: Collections, folder: Path, experiment: Experiment, workers: int = 0) -> Store:
    """Returns a store of the collections' training and tuning patients, filling it the first time."""
    teacher = experiment.teacher
    if teacher and not teacher.is_file():
        raise InputError(f"{teacher} does not exist")
    contents = [teacher and digest_of(teacher), experiment.fold, experiment.leave_out]
    for root in collections.get(Layout.HEAD_CT_PICTURES, []):
        contents += [digest_of(root / "scans.csv"), digest_of(root / "slices.csv")]
    contents += map(full_collections.rsna_contents, collections.get(Layout.RSNA, []))
    contents += map(full_collections.bhsd_contents, collections.get(Layout.BHSD, []))
    return build_store(folder, contents, _jobs(collections, experiment), workers)


def _jobs(collections: Collections, experiment: Experiment) -> Iterator[Job]:
    for root in collections.get(Layout.HEAD_CT_PICTURES, []):
        splits = split_scans(root)
        for split in ("train", "tune"):
            for scan in splits[split]:
                yield partial(_entries, partial(load_slices, [scan]), split, experiment)
    for root in collections.get(Layout.RSNA, []):
        for path, labels in full_collections.rsna_files(root):
            yield partial(_entries, partial(full_collections.rsna_slices, path, labels), None, experiment)
    for root in collections.get(Layout.BHSD, []):
        for image, mask in full_collections.bhsd_files(root):
            yield partial(_entries, partial(full_collections.bhsd_slices, image, mask), None, experiment)


def _entries(read: Callable[[], list[Slice]], dealt_split: str | None, experiment: Experiment) -> list[Entry]:
    """Returns the slices of one file or scan. Without a split, each goes by its patient's name."""
    entries = []
    for item in read():
        split = dealt_split or split_of(item.patient)
        if split == "test":
            continue
        is_tuning = experiment.validates_on(item, split)
        if experiment.teacher and not is_tuning:
            item = self_labelled(item, Models(experiment.teacher.parent, threads=1).network(experiment.teacher.name))
        entries.append(entry_of(item, is_tuning=is_tuning))
    return entries
