"""Small collections of drawn images, in the layouts that training reads."""

import json
from functools import cache
from itertools import count, islice

import numpy as np
from PIL import Image

from shared.phantoms.dental import Dentition, draw_panoramic
from shared.phantoms.head_ct import Haematoma
from tests.support.scans import head, volume_of
from training.patients import split_of

CARIOUS_TOOTH = 46
BLEED = Haematoma((30.0, -10.0, 8.0))


def patients_of(split, number):
    """RSNA's kind of Patient ID."""
    names = (f"ID_{at:08x}" for at in count())
    return list(islice((name for name in names if split_of(name) == split), number))


@cache
def slice_hu(bleeds):
    return volume_of(head(BLEED if bleeds else None, (8.0,))).hu[0]


def blood_mask():
    return slice_hu(True) - slice_hu(False) > 18


def head_ct_pictures(folder, patients=8):
    """One slice for each patient, of whom half bleed."""
    (folder / "ct-ich").mkdir(parents=True)
    scans = ["scan,source,slices,low_hu,high_hu,pixel_mm"]
    slices = ["scan,slice,any,epidural,subdural,subarachnoid,intraparenchymal,intraventricular,box"]
    for number in range(patients):
        bleeds = number % 2
        grey = np.interp(slice_hu(bool(bleeds)), (-20, 100), (0, 255)).astype(np.uint8)
        Image.fromarray(grey).save(folder / f"ct-ich/{number}_000.webp", lossless=True, method=0)
        if bleeds:
            Image.fromarray(4 * blood_mask().astype(np.uint8)).save(folder / f"ct-ich/{number}_000.mask.png")
        scans.append(f"{number},ct-ich,1,-20,100,0.9375")
        slices.append(f"{number},0,{bleeds},0,0,0,{bleeds},0,")
    (folder / "scans.csv").write_text("\n".join(scans))
    (folder / "slices.csv").write_text("\n".join(slices))
    return folder


@cache
def panoramic():
    return draw_panoramic(Dentition(caries=[CARIOUS_TOOTH]), seed=3)


def carious_box():
    rows, columns = np.nonzero(panoramic().teeth == CARIOUS_TOOTH)
    return [int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1]


def dental_set(folder, patients, suffix="webp"):
    """The same panoramic for each patient, with its teeth and one box of caries."""
    folder.mkdir(parents=True)
    Image.fromarray(panoramic().grey).save(folder / f"0.{suffix}", quality=90, method=0)
    Image.fromarray(panoramic().teeth).save(folder / "0.teeth.png", compress_level=1)
    for number in range(1, patients):
        for ending in (suffix, "teeth.png"):
            (folder / f"{number}.{ending}").hardlink_to(folder / f"0.{ending}")
    boxes = [{"label": "caries", "box": carious_box()}]
    labels = {str(number): {"group": f"patient {number}", "boxes": boxes} for number in range(patients)}
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder
