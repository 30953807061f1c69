"""The classifiers beside scikit-learn's, on a folder of labelled pictures: accuracy, or speed of prediction.

python -m benchmarks.classifiers accuracy|speed FOLDER --encoder resnet18.onnx [--cache FOLDER]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from services.classification.examples import labelled_pictures
from services.classification.id3 import ID3
from services.classification.kd_training import Recipe
from services.classification.kd_tree import KDTree
from services.classification.picture_features import Encoder, hand_made_features

FOREST = 20
QUERIES = 1000
EQUAL_THIRDS = Recipe(branches=3, cuts="equal")
CLASSIFIERS = {
    "KD-Tree, `--branches 3 --cuts equal --start random`": lambda: KDTree(1, EQUAL_THIRDS.replace(start="random")),
    "KD-Tree, `--branches 3 --cuts equal`": lambda: KDTree(1, EQUAL_THIRDS),
    "KD-Tree, `--branches 3`": lambda: KDTree(1, Recipe(branches=3)),
    "KD-Tree": KDTree,
    f"KD-Tree, `--trees {FOREST}`": lambda: KDTree(FOREST),
    "ID3": ID3,
    "scikit-learn decision tree": lambda: DecisionTreeClassifier(random_state=0),
    "scikit-learn 5-NN": KNeighborsClassifier,
    "scikit-learn 5-NN, standardised": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier()),
}


def features(folder, describe, cache):
    if cache and cache.exists():
        with np.load(cache) as stored:
            return stored["rows"], stored["labels"]
    examples = labelled_pictures(folder, describe)
    rows, labels = np.column_stack(list(examples.columns.values())), np.array(examples.labels)
    if cache:
        np.savez(cache, rows=rows, labels=labels)
    return rows, labels


def held_out_split(labels):
    return train_test_split(np.arange(len(labels)), test_size=0.3, stratify=labels, random_state=0)


def accuracy(feature_sets):
    print("| Classifier |", " | ".join(f"{name}, held out | {name}, 5-fold" for name in feature_sets), "|")
    print("|---|" + "---|---|" * len(feature_sets))
    for name, make in CLASSIFIERS.items():
        cells = []
        for rows, labels in feature_sets.values():
            splits = [held_out_split(labels), *StratifiedKFold(5, shuffle=True, random_state=0).split(rows, labels)]
            held_out, *folds = (
                100 * np.mean(make().fit(rows[train], labels[train]).predict(rows[test]) == labels[test])
                for train, test in splits
            )
            cells += [f"{held_out:.1f}", f"{np.mean(folds):.1f} ± {np.std(folds, ddof=1):.1f}"]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def least_seconds(function, argument):
    times = []
    for _ in range(3):
        start = time.process_time()
        function(argument)
        times.append(time.process_time() - start)
    return min(times)


def speed(feature_sets, stored):
    """Stored vectors are training pictures' with noise added; queries are held-out pictures'. One thread each."""
    print("| Features | Classifier | Training, s | Right, % | Batch, µs a case | Times k-NN | Alone, µs | Times k-NN |")
    print("|---" * 8 + "|")
    random = np.random.default_rng(0)
    for kind, (rows, labels) in feature_sets.items():
        train, test = held_out_split(labels)
        drawn, asked = random.choice(train, stored), np.resize(test, QUERIES)
        vectors = (rows[drawn] + random.normal(0, rows.std(axis=0) / 2, (stored, rows.shape[1]))).astype(np.float32)
        queries = rows[asked].astype(np.float32)
        peer = None
        for name, classifier in {
            "scikit-learn 5-NN": KNeighborsClassifier(),
            "KD-Tree, `--sweeps 0`": KDTree(1, Recipe(sweeps=0)),
            f"KD-Tree, `--sweeps 0 --trees {FOREST}`": KDTree(FOREST, Recipe(sweeps=0)),
        }.items():
            start = time.process_time()
            classifier.fit(vectors, labels[drawn])
            training = time.process_time() - start
            right = 100 * np.mean(classifier.predict(queries) == labels[asked])
            batch = least_seconds(classifier.predict, queries) / QUERIES * 1e6
            alone = np.median([least_seconds(classifier.predict, query[None]) for query in queries[:5]]) * 1e6
            peer = peer or (batch, alone)
            times = f"{batch:.1f} | {peer[0] / batch:.0f} | {alone:.0f} | {peer[1] / alone:.0f}"
            print(f"| {kind} | {name} | {training:.1f} | {right:.1f} | {times} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("folder", type=Path, help="one subfolder of pictures per class")
    parser.add_argument("--encoder", type=Path, required=True, help="from `python -m training.picture_encoder`")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the features between runs")
    parser.add_argument("--stored", type=int, default=100_000, help="training vectors, for speed")
    arguments = parser.parse_args()
    feature_sets = {
        name: features(arguments.folder, describe, arguments.cache and arguments.cache / f"{name}.npz")
        for name, describe in {"Hand-made": hand_made_features, "Encoder": Encoder(arguments.encoder).features}.items()
    }
    with threadpool_limits(1):
        if arguments.measure == "accuracy":
            accuracy(feature_sets)
        else:
            speed(feature_sets, arguments.stored)


if __name__ == "__main__":
    main()
