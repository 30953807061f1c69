"""The classifiers' accuracy beside scikit-learn's, on a folder of labelled pictures."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.classifiers import FOREST, feature_sets, held_out_split
from benchmarks.figures import Table
from services.classification.learners.id3 import ID3
from services.classification.learners.kd_training import KDTreeSettings
from services.classification.learners.kd_tree import KDTree

EQUAL_THIRDS = KDTreeSettings(branches=3, cuts="equal")
OUTPUT = Path(__file__).parents[1] / "docs/figures/classifier-accuracy.csv"
CLASSIFIERS = {
    "KD-Tree, --branches 3 --cuts equal --start random": lambda: KDTree(1, EQUAL_THIRDS.replace(start="random")),
    "KD-Tree, --branches 3 --cuts equal": lambda: KDTree(1, EQUAL_THIRDS),
    "KD-Tree, --branches 3": lambda: KDTree(1, KDTreeSettings(branches=3)),
    "KD-Tree": KDTree,
    f"KD-Tree, --trees {FOREST}": lambda: KDTree(FOREST),
    "ID3": ID3,
    "scikit-learn decision tree": lambda: DecisionTreeClassifier(random_state=0),
    "scikit-learn 5-NN": KNeighborsClassifier,
    "scikit-learn 5-NN, standardised": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier()),
}


def accuracies(make, rows, labels):
    """Returns a classifier's accuracy in percent, on a held-out split and over five folds, as table cells."""
    splits = [held_out_split(labels), *StratifiedKFold(5, shuffle=True, random_state=0).split(rows, labels)]
    held_out, *folds = (
        100 * np.mean(make().fit(rows[train], labels[train]).predict(rows[test]) == labels[test])
        for train, test in splits
    )
    return f"{held_out:.1f}", f"{np.mean(folds):.1f} ± {np.std(folds, ddof=1):.1f}"


def main():
    """Prints the table of accuracies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one subfolder of pictures per class")
    parser.add_argument("--encoder", type=Path, required=True, help="from `python -m training.picture_encoder`")
    sets = feature_sets(**vars(parser.parse_args()))
    columns = [f"{name}, {split}" for name in sets for split in ("held out", "5-fold")]
    rows = [
        [name, *(cell for examples in sets.values() for cell in accuracies(make, *examples))]
        for name, make in CLASSIFIERS.items()
    ]
    Table(["Classifier", *columns], rows).save(OUTPUT)
    print(f"The figures are in {OUTPUT}")


if __name__ == "__main__":
    main()
