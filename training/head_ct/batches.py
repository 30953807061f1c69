"""Which slices a network sees, and how often."""

from collections.abc import Collection

import numpy as np

from training.head_ct.drawn_bleeds import draw_bleed, find_head
from training.head_ct.mimics import as_another_scanner, draw_mimics
from training.head_ct.pasted_bleeds import paste_bleed
from training.head_ct.slices import Slice, View, view_of
from training.loop import Priorities, draw_names
from training.store import Store

SHARES = {
    "ct-ich bleeding": 0.13,
    "ct-ich normal": 0.12,
    "rsna bleeding": 0.14,
    "rsna normal": 0.24,
    "phe-sich bleeding": 0.06,
    "phe-sich normal": 0.03,
    "bhsd bleeding": 0.03,
    "bhsd-full bleeding": 0.25,
    "bhsd-full normal": 0.10,
    "site bleeding": 0.35,
    "site normal": 0.40,
}
HOSTS, DONORS = "hosts", "donors"  # normal slices with room for a bleed, and outlined bleeds to paste into them
DRAWN_SHARE, PASTED_SHARE = 0.14, 0.11
PASTING_TRIES = 3  # not every donor fits
ALTERATIONS = ("drawn", "pasted", "mimics")
UNSURE_SOURCE = "phe-sich"  # its "normal" slices may hold blood, and its masks are a threshold's
# A normal slice's priority moves towards one of these, as the network gets it right or wrong.
LEAST_PRIORITY, MOST_PRIORITY = 0.3, 3.3
MOST_PRIORITIES = 20_000  # that are remembered
NOT_SURELY_NORMAL = -1  # in place of a view's id


def pools_of(item: Slice) -> list[str]:
    """Returns the pools that a training slice is drawn from; none if it is unknown whether it bleeds."""
    if np.isnan(item.labels[0]):
        return []
    pools = [f"{item.source} bleeding" if item.bleeds else f"{item.source} normal"]
    if item.source == UNSURE_SOURCE or (item.bleeds and item.mask is None):
        return pools
    if find_head(view_of(item).hu):
        pools.append(DONORS if item.bleeds else HOSTS)
    return pools


class Sampler:
    """Draws from each source by its share, and more often the normal slices that the network gets wrong."""

    def __init__(self, store: Store, without: Collection[str] = ()) -> None:
        self.store = store
        self.with_mimics = "mimics" not in without
        self.shares = store.present(SHARES)
        if store.sizes[HOSTS] and "drawn" not in without:
            self.shares["drawn"] = DRAWN_SHARE
        if store.sizes[HOSTS] and store.sizes[DONORS] and "pasted" not in without:
            self.shares["pasted"] = PASTED_SHARE

    def views(self, rng: np.random.Generator, count: int, priorities: Priorities) -> tuple[list[View], list[int]]:
        """Returns altered views of random slices, and for each its slice's id or NOT_SURELY_NORMAL."""
        views, normal_ids = [], []
        for name in draw_names(rng, self.shares, count):
            slice_id = self._pick(HOSTS if name in ALTERATIONS else name, rng, priorities)
            item = self.store.load(slice_id, Slice)
            view = self._altered(item, name, rng)
            views.append(view)
            is_normal = view.labels[0] == 0 and item.source != UNSURE_SOURCE
            normal_ids.append(slice_id if is_normal else NOT_SURELY_NORMAL)
        return views, normal_ids

    def _pick(self, pool: str, rng: np.random.Generator, priorities: Priorities) -> int:
        """Returns a slice in proportion to its priority, by rejection, which needs no list of the whole pool."""
        while True:
            slice_id, _ = self.store.pick(pool, rng)
            if rng.uniform(0, MOST_PRIORITY) < priorities.get(slice_id, 1.0):
                return slice_id

    def _altered(self, item: Slice, name: str, rng: np.random.Generator) -> View:
        view = view_of(item, rng)
        if name == "pasted":
            for _ in range(PASTING_TRIES):
                donor = self.store.load(self.store.pick(DONORS, rng)[0], Slice)
                paste_bleed(view, view_of(donor, rng), rng)
                if view.labels[0] != 0:
                    break
        if name == "drawn":
            draw_bleed(view, rng)
        if self.with_mimics:
            draw_mimics(view, rng)
        view.hu = as_another_scanner(view.hu, rng)
        return view


def update_priorities(priorities: Priorities, normal_ids: list[int], scores: list[float]) -> None:
    """Makes the normal slices that scored high likelier to be drawn again, and forgets those seen longest ago."""
    for slice_id, score in zip(normal_ids, scores, strict=True):
        if slice_id != NOT_SURELY_NORMAL:
            target = LEAST_PRIORITY + score * (MOST_PRIORITY - LEAST_PRIORITY)
            priorities[slice_id] = (priorities.pop(slice_id, 1.0) + target) / 2
    while len(priorities) > MOST_PRIORITIES:
        del priorities[next(iter(priorities))]
