"""What a blood network is asked to get right."""

import torch
from torch import Tensor
from torch.nn import functional

from shared.records.head_ct import SUBTYPES
from training.head_ct.network import Logits
from training.head_ct.slices import UNKNOWN, UNKNOWN_SUBTYPE


def peak(blood: Tensor) -> Tensor:
    """Returns the mean logit of each slice's most suspicious 0.16 square centimetres."""
    return functional.avg_pool2d(blood, 2).flatten(1).topk(8).values.mean(1)


def loss_of(outputs: Logits, mask: Tensor, labels: Tensor) -> Tensor:
    """Returns the weighted sum of the losses on pixels, outlines, slices and subtypes."""
    blood, subtype, evidence = outputs
    known = (mask != UNKNOWN).float()
    target = (mask > 0) * known
    pixel = functional.binary_cross_entropy_with_logits(blood, target, known)
    probability = blood.sigmoid()
    overlap, total = ((term * known).sum((1, 2, 3)) for term in (probability * target, probability + target))
    outlined = target.sum((1, 2, 3)) > 0
    dice = ((1 - (2 * overlap + 1) / (total + 1)) * outlined).sum() / outlined.sum().clamp(min=2)

    slice_losses = functional.binary_cross_entropy_with_logits(
        evidence, labels.nan_to_num(), (~labels.isnan()).float(), reduction="none"
    )
    somewhere = functional.binary_cross_entropy_with_logits(peak(blood), labels[:, 0] * 0.98)

    # Outlined blood teaches its own subtype; other blood, any of the subtypes that its slice has.
    log_subtype = subtype.log_softmax(1)
    shares = functional.avg_pool2d(torch.cat([mask == k + 1 for k in range(len(SUBTYPES))], 1).float(), 8)
    unnamed = functional.avg_pool2d((mask == UNKNOWN_SUBTYPE) + (1 - known) * (probability.detach() > 0.4), 8)
    log_allowed = (log_subtype - 30 * (labels[:, 1:, None, None] == 0)).logsumexp(1, keepdim=True)
    naming = -((shares * log_subtype).sum((1, 2, 3)) + (unnamed * log_allowed).sum((1, 2, 3)))
    naming = naming / (shares.sum((1, 2, 3)) + unnamed.sum((1, 2, 3)) + 0.5)

    return (
        8 * pixel
        + dice
        + 0.6 * slice_losses[:, 0].mean()
        + 1.5 * slice_losses[:, 1:].mean()
        + 0.3 * somewhere
        + 0.4 * naming.mean()
    )
