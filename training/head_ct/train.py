"""Train one of the blood networks on the public collection. It resumes if interrupted.

python -m training.head_ct.train DATA/head-ct RUN_FOLDER --network first
"""

import argparse
from pathlib import Path

import cv2
import onnxruntime
import torch

from training.head_ct.batches import ALTERATIONS
from training.head_ct.collection import load_slices
from training.head_ct.export import export
from training.head_ct.fitting import Plan, fit
from training.head_ct.network import NETWORKS
from training.head_ct.self_labels import self_labelled
from training.head_ct.splits import FOLDS, HELD_OUT, Scan, fold_of, split_scans


def chosen_scans(data: Path, fold: int | None, leave_out: str | None) -> tuple[list[Scan], list[Scan]]:
    """Returns the scans to train on and those to validate on. The test patients are in neither."""
    splits = split_scans(data)
    if fold is None and leave_out is None:
        return splits["train"], splits["tune"]
    scans = splits["train"] + splits["tune"]
    apart = {scan.name for scan in scans if scan.source == leave_out or fold_of(scan.patient) == fold}
    return [scan for scan in scans if scan.name not in apart], [scan for scan in scans if scan.name in apart]


def main() -> None:
    """Trains the network that the command line names, and exports it."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path, help="receives checkpoints and the network")
    parser.add_argument("--network", "--look", choices=NETWORKS, required=True)
    parser.add_argument("--steps", type=int, default=4200)
    parser.add_argument("--teacher", type=Path, help="an ONNX network, to outline the slices that have no mask")
    parser.add_argument("--fold", type=int, choices=range(FOLDS), help="validate on this share of the patients")
    parser.add_argument("--leave-out", choices=HELD_OUT, help="validate on this source, and train on the others")
    parser.add_argument("--without", choices=ALTERATIONS, nargs="+", default=[], help="to see what these earn")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.manual_seed(0)

    train, tune = map(load_slices, chosen_scans(arguments.data, arguments.fold, arguments.leave_out))
    if arguments.teacher:
        teacher = onnxruntime.InferenceSession(arguments.teacher)
        train = [self_labelled(item, teacher) for item in train]
    network = NETWORKS[arguments.network]()
    network.encoder.load_pretrained()
    plan = Plan(arguments.steps, rate=1e-3, without=arguments.without)
    export(fit(network, train, tune, arguments.run, plan), train, arguments.run)


if __name__ == "__main__":
    main()
