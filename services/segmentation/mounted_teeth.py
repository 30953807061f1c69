"""Lays the teeth of a mount's images on one grid, so that the later stages see one mouth."""

import numpy as np
from PIL import Image

from services.segmentation.tooth_maps import resized
from shared.errors import DeclinedError
from shared.records.dental import UNNUMBERED, Mouth, Radiograph

MAX_MOUNTED_TEETH = UNNUMBERED - 1  # labels have eight bits
MAX_GRID_AREA_PX = 6_000_000
NO_CARIES_LOGIT = -10.0  # between the images


def as_one_mouth(mount: Radiograph, mouths: dict[int, Mouth]) -> Mouth:
    """Returns the images' mouths, given by their numbers, each laid in its place. No tooth's scores change."""
    tooth_images = [number for number, mouth in mouths.items() for _ in mouth.caries_spots]
    if len(tooth_images) > MAX_MOUNTED_TEETH:
        message = f"This mount shows more than {MAX_MOUNTED_TEETH} teeth. Send its images on their own."
        raise DeclinedError("too_large", message)
    corners = {number: np.reshape(mount.mounted[number - 1].box, (2, 2)) for number in mouths}
    zooms = [(mouth.grey.size / np.ptp(corners[number], axis=0).prod()) ** 0.5 for number, mouth in mouths.items()]
    zoom = min(float(np.median(zooms)), (MAX_GRID_AREA_PX / np.prod(mount.source_shape)) ** 0.5)
    grid = np.rint(np.multiply(mount.source_shape, zoom)).astype(int)
    grey, probability, territories = np.zeros((3, *grid), np.uint8)
    maps = {number: mouth.caries_logits for number, mouth in mouths.items() if mouth.caries_logits is not None}
    # The map of caries keeps about the size of cell that it has in each image.
    cells_per_px = np.median([(maps[number].size / mouth.grey.size) ** 0.5 for number, mouth in mouths.items()])
    caries = np.full(grid, NO_CARIES_LOGIT, np.float32)
    spots, signs, earlier_teeth = [], [], 0
    for number, mouth in mouths.items():
        x0, y0, x1, y1 = np.rint(corners[number] * zoom).astype(int).ravel().tolist()
        place, size = np.s_[y0:y1, x0:x1], (x1 - x0, y1 - y0)
        grey[place] = Image.fromarray(mouth.grey).resize(size, Image.Resampling.BILINEAR)
        probability[place] = Image.fromarray(mouth.tooth_probability).resize(size, Image.Resampling.BILINEAR)
        caries[place] = resized(maps[number], size[::-1])
        labels = np.asarray(Image.fromarray(mouth.territories).resize(size, Image.Resampling.NEAREST))
        territories[place] = np.where(labels > 0, labels + earlier_teeth, territories[place])
        scale = np.divide(size, mouth.grey.shape[::-1])
        spots.append(mouth.caries_spots * scale + (x0, y0))
        for sign in mouth.work_signs or []:
            outline = [(x, y) for x, y in (np.reshape(sign.outline, (-1, 2)) * scale + (x0, y0)).tolist()]
            signs.append(sign.replace(tooth=sign.tooth + earlier_teeth, outline=outline))
        earlier_teeth += len(mouth.caries_spots)
    return Mouth(
        box=(0, 0, mount.grey.shape[1], mount.grey.shape[0]),
        grey=grey,
        tooth_probability=probability,
        territories=territories,
        number_probabilities=np.concatenate([mouth.number_probabilities for mouth in mouths.values()]),
        condition_logits=np.concatenate([mouth.condition_logits for mouth in mouths.values()]),
        caries_spots=np.concatenate(spots),
        caries_logits=resized(caries, tuple(np.ceil(grid * cells_per_px).astype(int))),
        work_signs=signs or None,
        mixed_dentition=0,
        tooth_images=tooth_images,
    )
