"""Which slices a network sees, and how often."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from training.head_ct.drawn_bleeds import draw_bleed, find_head
from training.head_ct.mimics import as_another_scanner, draw_mimics
from training.head_ct.pasted_bleeds import paste_bleed
from training.head_ct.slices import Slice, View, view_of

SHARES = {
    "ct-ich bleeding": 0.13,
    "ct-ich normal": 0.12,
    "rsna bleeding": 0.14,
    "rsna normal": 0.24,
    "phe-sich bleeding": 0.06,
    "phe-sich normal": 0.03,
    "bhsd bleeding": 0.03,
    "site bleeding": 0.35,
    "site normal": 0.40,
    "drawn": 0.14,
    "pasted": 0.11,
}
ALTERATIONS = ("drawn", "pasted", "mimics")
UNSURE_SOURCE = "phe-sich"  # its "normal" slices may hold blood, and its masks are a threshold's


class Sampler:
    """Draws from each source by its share, and more often the normal slices that the network gets wrong."""

    def __init__(self, slices: list[Slice], rng: np.random.Generator, without: Collection[str] = ()) -> None:
        self.slices, self.rng, self.without = slices, rng, without
        self.weights = np.ones(len(slices))
        self.pools, self.donors = defaultdict(list), []
        for index, item in enumerate(slices):
            if np.isnan(item.labels[0]):
                continue
            self.pools[f"{item.source} {'bleeding' if item.bleeds else 'normal'}"].append(index)
            if item.source != UNSURE_SOURCE and find_head(view_of(item).hu):
                if not item.bleeds:
                    self.pools["drawn"].append(index)
                elif item.mask is not None:
                    self.donors.append(item)
        if self.donors:
            self.pools["pasted"] = self.pools["drawn"]
        self.shares = {name: share for name, share in SHARES.items() if self.pools[name] and name not in without}

    def batch(self, size: int) -> tuple[list[int], list[View]]:
        """Returns the indices of randomly drawn slices, and an altered view of each."""
        indices, views, shares = [], [], np.array(list(self.shares.values()))
        for name in self.rng.choice(list(self.shares), size, p=shares / shares.sum()):
            weights = self.weights[self.pools[name]]
            indices.append(int(self.rng.choice(self.pools[name], p=weights / weights.sum())))
            views.append(self._altered(self.slices[indices[-1]], name))
        return indices, views

    def _altered(self, item: Slice, pool: str) -> View:
        view = view_of(item, self.rng)
        for _ in range(3 * (pool == "pasted")):  # not every donor fits
            if view.labels[0] == 0:
                paste_bleed(view, view_of(self.donors[self.rng.integers(len(self.donors))], self.rng), self.rng)
        if pool == "drawn":
            draw_bleed(view, self.rng)
        if "mimics" not in self.without:
            draw_mimics(view, self.rng)
        view.hu = as_another_scanner(view.hu, self.rng)
        return view

    def note(self, indices: list[int], views: list[View], scores: list[float]) -> None:
        """Makes the normal slices that got high scores likelier to be drawn again."""
        for index, view, score in zip(indices, views, scores, strict=True):
            if view.labels[0] == 0 and self.slices[index].source != UNSURE_SOURCE:
                self.weights[index] = 0.5 * self.weights[index] + 0.5 * (0.3 + 3 * score)
