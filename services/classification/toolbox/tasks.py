"""Training a classifier on a user's files, and labelling new files with it. Errors name the command's options."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from services.classification.learners.id3 import ID3
from services.classification.learners.kd_training import KDTreeSettings
from services.classification.learners.kd_tree import KDTree
from services.classification.toolbox.examples import Examples, FeatureExtractor, labelled_pictures, unlabelled_pictures
from services.classification.toolbox.picture_features import Encoder, hand_made_features
from services.classification.toolbox.spreadsheet import DecimalMark, read_sheet
from services.classification.toolbox.trained import Source, TrainedClassifier
from shared.errors import InputError, naming

_ID3_OPTIONS = ("min_cases", "prune")
_FOREST_OPTIONS = ("trees", "seed")
_TREE_OPTIONS = ("branches", "start", "cuts", "sweeps", "gate")


@dataclass(frozen=True)
class InputOptions:
    """How cases are read from CSV files or from pictures."""

    identifier: str | None
    encoding: str
    decimal: DecimalMark | None
    encoder: Path | None
    label: str = "label"
    ignore: list[str] | None = None
    categorical: list[str] | None = None


def make_classifier(method: str, options: Mapping[str, Any]) -> ID3 | KDTree:
    """Returns an unfitted classifier with those of the options that are not None. Refuses the other method's."""

    def given(names: Sequence[str]) -> dict[str, Any]:
        return {name: options[name] for name in names if options[name] is not None}

    if method == "id3":
        _refuse("--method id3", **given(_FOREST_OPTIONS + _TREE_OPTIONS))
        return ID3(max_depth=options["depth"], **given(_ID3_OPTIONS))
    _refuse(f"--method {method}", **given(_ID3_OPTIONS))
    return KDTree(recipe=KDTreeSettings(depth=options["depth"], **given(_TREE_OPTIONS)), **given(_FOREST_OPTIONS))


def train(classifier: ID3 | KDTree, source: Path, options: InputOptions, out: Path) -> list[str]:
    """Fits the classifier to a CSV file or a folder of pictures, writes it to `out`, and returns a summary's lines."""
    if not out.parent.is_dir() or out.resolve() == source.resolve():
        raise InputError(f"--out {out} must be a file other than the source, in a folder that exists")
    kind: Source = "table"
    version = None
    if source.is_dir():
        _refuse("pictures", id=options.identifier, ignore=options.ignore, categorical=options.categorical)
        _refuse("pictures", decimal=options.decimal)
        extract, version = _feature_extractor(options.encoder)
        kind = "encoder" if options.encoder else "hand-made"
        examples = labelled_pictures(source, extract)
    else:
        _refuse("a CSV file", encoder=options.encoder)
        sheet = read_sheet(source, options.label, options.encoding, options.decimal)
        ignored, categorical = options.ignore or [], options.categorical or []
        examples = sheet.training_examples(options.label, options.identifier, ignored, categorical)
    trained = TrainedClassifier.fit(classifier, examples, kind, version)
    with naming(out):
        out.write_bytes(trained.to_bytes())
    lines = _summary(trained, examples)
    if isinstance(classifier, KDTree):
        lines.append(f"Mean over leaves: {classifier.leaf_quality():.1%}")
    return lines


def predict(model: Path, sources: Sequence[Path], options: InputOptions, similar: int) -> list[dict[str, Any]]:
    """Returns a row for each case in these files, with its label and its rule or up to `similar` training cases."""
    trained = TrainedClassifier.load(model)
    if trained.source != "encoder":
        _refuse("a model that was trained without one", encoder=options.encoder)
    if trained.source == "table":
        sheets = (read_sheet(source, trained.attributes[0], options.encoding, options.decimal) for source in sources)
        batches = [sheet.new_examples(trained.attributes, trained.categories, options.identifier) for sheet in sheets]
    else:
        _refuse("pictures", id=options.identifier, decimal=options.decimal)
        extract, version = _feature_extractor(options.encoder)
        if version != trained.encoder_version:
            raise InputError(f"Give --encoder the file that trained this model (SHA-256 {trained.encoder_version}...)")
        batches = [unlabelled_pictures(sources, extract)]
    return [row for examples in batches for row in trained.explain(examples, similar)]


def _summary(trained: TrainedClassifier, examples: Examples) -> list[str]:
    correct = sum(found == given for found, given in zip(trained.labels(examples), examples.labels, strict=True))
    classes = ", ".join(f"{name} {count}" for name, count in sorted(Counter(examples.labels).items()))
    categorical = ", ".join(trained.categories) or "none"
    return [
        f"Cases: {len(examples.labels)} ({classes})",
        f"Attributes: {len(trained.attributes)}; categorical: {categorical}",
        f"Right on these same cases: {correct / len(examples.labels):.1%} (expect less on new ones)",
    ]


def _refuse(situation: str, **options: object) -> None:
    """Raises InputError if any of these options was given."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {situation}")


def _feature_extractor(encoder: Path | None) -> tuple[FeatureExtractor, str | None]:
    """Returns what turns a picture into features, and the encoder's version if there is one."""
    if encoder is None:
        return hand_made_features, None
    network = Encoder(encoder)
    return network.features, network.version
