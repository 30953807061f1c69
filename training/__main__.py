"""Trains one of the shipped networks, and writes it into a folder for READROOM_MODEL_DIR.

The same command resumes an interrupted run. The manual lists the collections of each network.
"""

import argparse
from pathlib import Path

from training.command_line import Run, parser_for, run_command
from training.dental import gate_training, lesion_training, tooth_training
from training.head_ct import blood, pose_training
from training.head_ct.batches import ALTERATIONS
from training.head_ct.network import NETWORKS
from training.head_ct.stored_slices import Experiment
from training.layouts import BOXES, Layout, by_layout
from training.patients import FOLDS

BLOOD_NETWORKS = {Path(network.file).stem: network for network in NETWORKS}
BLOOD_LAYOUTS = (Layout.HEAD_CT_PICTURES, Layout.RSNA, Layout.BHSD)
# Each network's command, the layouts that it needs, and those that it also takes.
OTHER_NETWORKS = {
    "head_ct_pose": (pose_training.train, (Layout.HEAD_CT_PICTURES,), ()),
    "dental_gate": (gate_training.train, (Layout.DENTAL_PICTURES, Layout.HEAD_CT_PICTURES), ()),
    "dental_teeth": (tooth_training.train, (Layout.DENTAL_PICTURES,), BOXES),
    "dental_lesions": (lesion_training.train, (), (Layout.DENTAL_PICTURES, *BOXES)),
}


def parse(words: list[str] | None) -> argparse.Namespace:
    """Returns the arguments among these words, or among the command line's."""
    parser = parser_for(__doc__, "python -m training")
    parser.add_argument("network", choices=[*BLOOD_NETWORKS, *OTHER_NETWORKS])
    parser.add_argument("collections", type=Path, nargs="+", help="labelled images, each in its published layout")
    parser.add_argument("--out", type=Path, required=True, help="receives the network, and a folder `work`")
    group = parser.add_argument_group("for the two blood networks")
    group.add_argument("--teacher", type=Path, help="an ONNX network, to outline the slices that have no mask")
    group.add_argument("--fold", type=int, choices=range(FOLDS), help="validate on this share of the patients")
    group.add_argument("--leave-out", choices=blood.SOURCES, help="validate on this source, and train on the others")
    group.add_argument("--without", choices=ALTERATIONS, nargs="+", default=[], help="to see what these earn")
    arguments = parser.parse_args(words)
    is_experiment = arguments.teacher or arguments.leave_out or arguments.without or arguments.fold is not None
    if is_experiment and arguments.network not in BLOOD_NETWORKS:
        parser.error(f"--teacher, --fold, --leave-out and --without are for {' and '.join(BLOOD_NETWORKS)}")
    return arguments


def main(words: list[str] | None = None) -> None:
    """Trains the network that the command line names."""
    arguments = parse(words)

    def train(run: Run) -> None:
        if arguments.network in BLOOD_NETWORKS:
            collections = by_layout(arguments.collections, (), BLOOD_LAYOUTS)
            experiment = Experiment(arguments.teacher, arguments.fold, arguments.leave_out)
            blood.train(BLOOD_NETWORKS[arguments.network], collections, run, experiment, arguments.without)
        else:
            train_network, needed, optional = OTHER_NETWORKS[arguments.network]
            train_network(by_layout(arguments.collections, needed, optional), run)
        print(f"Wrote {run.out / arguments.network}.onnx")

    run_command(arguments, train)


if __name__ == "__main__":
    main()
