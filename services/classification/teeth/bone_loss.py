"""Radiographic bone loss, as in the 2017 classification of periodontitis: junction to crest, as a share of the root.

A small network finds the levels of the cemento-enamel junction and of the crest in each site's view. Where a
restoration hides the junction, its margin stands in. The apex is the end of the tooth's outline.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from services.classification.teeth.bone_sites import VIEW_LEVELS, Site, views_of
from shared.models.folder import Models
from shared.records.dental import BONE_NETWORK

SCORED_LEVELS = VIEW_LEVELS[::2]  # the network scores every second row
SEVERE_LOSS = 1 / 3  # stage III begins where the loss reaches the root's middle third
# Of the network's belief about each level, as a standard deviation. A wider one says no more than a guess would.
WIDEST_SPREADS = (0.1, 0.15)


@dataclass(frozen=True)
class BoneLoss:
    """The levels of the junction and of the crest at one site."""

    site: Site
    junction: float
    crest: float

    @property
    def share_of_root(self) -> float:
        """Returns the share of the root that lies between the junction and the crest. Health leaves about 0.1."""
        return share_of_root(self.junction, self.crest)


def share_of_root(junction: float, crest: float, apex: float = 1) -> float:
    """Returns the loss from 0 to 1, given three levels. Bone that covers part of the crown is no loss."""
    return min(max((crest - junction) / (apex - junction), 0), 1)


def measure_bone_loss(
    sites: Sequence[Site], grey: NDArray[np.uint8], teeth: NDArray[np.uint8], models: Models
) -> list[BoneLoss]:
    """Returns the loss at each site whose junction and crest can be made out. Both arrays are on the mouth's grid."""
    if not sites:
        return []
    [logits] = models.network(BONE_NETWORK).run(None, {"image": views_of(sites, grey, teeth)})
    beliefs = softmax(logits, axis=2)
    levels = beliefs @ SCORED_LEVELS
    spreads = np.sqrt((beliefs * np.square(SCORED_LEVELS - levels[..., None])).sum(2))
    return [
        BoneLoss(site, junction, crest)
        for site, (junction, crest), spread in zip(sites, levels.tolist(), spreads, strict=True)
        if (spread <= WIDEST_SPREADS).all()
    ]
