"""The KD-Tree's speed of prediction beside scikit-learn's k-NN."""

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from benchmarks.figures import Figures, Table
from benchmarks.inputs import Inputs, MissingInputError
from benchmarks.timing import least, seconds_of
from services.classification.learners.kd_training import KDTreeSettings
from services.classification.learners.kd_tree import KDTree
from services.classification.toolbox.examples import labelled_pictures
from services.classification.toolbox.picture_features import Encoder, hand_made_features

FOREST = 20  # trees
STORED = 100_000
QUERIES = 1000


def feature_sets(folder, encoder):
    """Returns the pictures' feature rows and labels, for each kind of features."""
    sets = {}
    for name, describe in {"Hand-made": hand_made_features, "Encoder": Encoder(encoder).features}.items():
        examples = labelled_pictures(folder, describe)
        sets[name] = np.column_stack(list(examples.columns.values())), np.array(examples.labels)
    return sets


def held_out_split(labels):
    """Returns the indices of 70% of the examples to train on and 30% to test on."""
    return train_test_split(np.arange(len(labels)), test_size=0.3, stratify=labels, random_state=0)


def speeds(rows, labels, random):
    """Yields each classifier's row: its training time, accuracy, and microseconds a prediction."""
    train, test = held_out_split(labels)
    drawn = random.choice(train, STORED)
    asked = np.resize(test, QUERIES)
    vectors = (rows[drawn] + random.normal(0, rows.std(axis=0) / 2, (STORED, rows.shape[1]))).astype(np.float32)
    queries = rows[asked].astype(np.float32)
    peer = None
    for name, classifier in {
        "scikit-learn 5-NN": KNeighborsClassifier(),
        "KD-Tree, --sweeps 0": KDTree(1, KDTreeSettings(sweeps=0)),
        f"KD-Tree, --sweeps 0 --trees {FOREST}": KDTree(FOREST, KDTreeSettings(sweeps=0)),
    }.items():
        training = seconds_of(classifier.fit, vectors, labels[drawn])
        right = 100 * np.mean(classifier.predict(queries) == labels[asked])
        batch = least(seconds_of, classifier.predict, queries) / QUERIES * 1e6
        alone = np.median([least(seconds_of, classifier.predict, query[None]) for query in queries[:5]]) * 1e6
        peer = peer or (batch, alone)
        yield name, training, right, batch, peer[0] / batch, alone, peer[1] / alone


def run(inputs: Inputs) -> Figures:
    """Returns the classifiers' speeds, for each kind of features."""
    if not (inputs.pictures and inputs.encoder):
        raise MissingInputError("needs --pictures and --encoder")
    sets = feature_sets(inputs.pictures, inputs.encoder)
    random = np.random.default_rng(0)
    with threadpool_limits(1):
        rows = [[kind, *cells] for kind, examples in sets.items() for cells in speeds(*examples, random)]
    text = f"""
        The KD-Tree and scikit-learn's 5-NN predict held-out pictures of `{inputs.pictures.name}` on one thread, from
        {STORED:,} noisy copies of the training pictures' features."""
    times = ["Batch, µs a case", "Batch, times k-NN", "Alone, µs", "Alone, times k-NN"]
    return Figures(text, {"classifiers": Table(["Features", "Classifier", "Training, s", "Right, %", *times], rows)})
