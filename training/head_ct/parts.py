"""What each part of the head CT read earns: `python -m training.head_ct.parts LABELLED_FOLDER`.

LABELLED_FOLDER holds `train`, `tune` and `test`, each with a folder `ct-ich` as for `readroom evaluate`. The classical
path learns its tree from the first two; every figure is from `test`.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from services.classification import head_ct as classification
from services.classification.bleeds.regions import IMAGE_ATTRIBUTES, describe_regions
from services.classification.bleeds.rules import NOT_BLOOD
from services.classification.learners.id3 import ID3
from services.clustering import head_ct as clustering
from services.evaluation.head_ct_labels import read_labels
from services.evaluation.statistics import mean
from services.segmentation import head_ct as segmentation
from services.segmentation.skull import find_anatomy
from shared.imaging.growing import grow
from shared.models.folder import Models
from shared.records.head_ct import CoarseMap, Segmentation
from shared.redaction import silence_image_libraries
from training.head_ct.labelled_scans import read_scan, true_mask
from training.head_ct.naming import NOT_BLOOD_WEIGHT
from training.head_ct.rules import answers_for, examples_of

CLASSICAL = [*IMAGE_ATTRIBUTES, "radial_distance"]
SMALLEST_GROWN_MM2 = 25


def classical_regions(volume):
    """Returns regions grown inside the skull, from pixels 20 HU above the brain, over those 13 HU above it."""
    anatomy, parts = find_anatomy(volume), []
    for slab, hu in enumerate(volume.hu):
        smooth = ndimage.gaussian_filter(np.clip(hu, 0, 110).astype(np.float32), 1.0) - anatomy.brain_hu
        near_bone = ndimage.maximum_filter(hu > 110, 5)
        rows, columns = np.nonzero((smooth > 13) & ~near_bone)
        inside = np.zeros(hu.shape, bool)
        inside[rows, columns] = anatomy.depth_mm.at(np.full_like(rows, slab), rows, columns) >= 0
        pieces, _ = ndimage.label(grow(smooth, smooth > 20, 6, inside))
        for rows, columns in ndimage.value_indices(pieces, ignore_value=0).values():
            if len(rows) * volume.pixel_mm2 >= SMALLEST_GROWN_MM2:
                parts.append((np.full_like(rows, slab), rows, columns))
    blank = Segmentation(
        anatomy=anatomy,
        blood=np.zeros(volume.hu.shape, np.uint8),
        subtypes=CoarseMap(values=np.zeros((len(volume.hu), 5, 1, 1)), box=anatomy.depth_mm.box),
        slab_scores=np.zeros((len(volume.hu), 6), np.float32),
        models={},
    )
    return describe_regions(parts, volume, blank)


def classical_tree(labelled):
    """Returns a tree learnt on the classical regions of the training and tuning scans."""
    examples = []
    for scan in read_labels(labelled / "train/ct-ich") + read_labels(labelled / "tune/ct-ich"):
        _, volume = read_scan(scan)
        examples += examples_of(scan, answers_for(scan, classical_regions(volume), true_mask(scan, volume)))
    rows = [[example.descriptors[name] for name in CLASSICAL] for example in examples]
    tree = ID3(CLASSICAL, class_weights={NOT_BLOOD: NOT_BLOOD_WEIGHT}, max_depth=3, min_cases=15)
    return tree.fit(rows, ["blood" if example.label else NOT_BLOOD for example in examples])


def masks_of(volume, tree, models):
    """Returns the blood that each path finds in a volume, by the path's name."""
    classical = np.zeros(volume.hu.shape, bool)
    for region in classical_regions(volume):
        classical[region.voxels] = tree.predict([[region.descriptors[name] for name in CLASSICAL]])[0] != NOT_BLOOD
    maps = segmentation.run(volume, models)
    outline = clustering.run(volume, maps)
    return {
        "Classical path alone": classical,
        "Networks alone": maps.blood > 127,
        "Networks and clustering": outline.blood,
        "Networks, clustering and rules": classification.run(volume, maps, outline, models).mask > 0,
    }


def parts_table(labelled, models):
    """Prints each path's Dice and alarms on the test scans."""
    tree, dice, alarms = classical_tree(labelled), {}, {}
    for scan in read_labels(labelled / "test/ct-ich"):
        _, volume = read_scan(scan)
        for name, found in masks_of(volume, tree, models).items():
            if scan.bleeds:
                true = true_mask(scan, volume) > 0
                dice.setdefault(name, []).append(2 * (found & true).sum() / (found.sum() + true.sum()))
            alarms.setdefault((name, scan.bleeds), []).append(found.any())
    print("| Path | Dice per bleeding scan | Bleeding scans with an outline | Normal scans with an outline |")
    print("|---|---|---|---|")
    for name, values in dice.items():
        [figure] = mean(name, values)
        counts = [f"{sum(alarms[name, bleeds])} of {len(alarms[name, bleeds])}" for bleeds in (True, False)]
        print(f"| {name} | {figure.value:.3f} ({figure.low:.2f}-{figure.high:.2f}) | {' | '.join(counts)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    silence_image_libraries()
    parts_table(parser.parse_args().labelled, Models())
