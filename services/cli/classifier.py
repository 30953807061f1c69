"""`readroom classifier`: train ID3 or a KD-Tree on a CSV file or on pictures, apply it, and show its rules."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from services.cli.listing import FormatOption, print_rows
from shared.errors import InputError, naming
from shared.printable import printable

if TYPE_CHECKING:
    from services.classification.toolbox.examples import Describe
    from services.classification.toolbox.trained import Trained

commands = typer.Typer(help="Train, apply and read ID3 and KD-Tree classifiers.", no_args_is_help=True)


def _option(panel: str, text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, **settings)


_CSV, _ID3, _KD = "CSV files", "ID3", "KD-Tree"
ModelArgument = Annotated[Path, typer.Argument(help="A file written by `train`.", exists=True, dir_okay=False)]
EncoderOption = Annotated[Path | None, _option("Pictures", "An ONNX encoder, in place of the hand-made features.")]
IdOption = Annotated[str | None, typer.Option("--id", help="The column that names each case.", rich_help_panel=_CSV)]
EncodingOption = Annotated[str, _option(_CSV, "The text encoding.")]
DecimalOption = Annotated[Literal["point", "comma"] | None, _option(_CSV, "The decimal mark, if it is in doubt.")]


@commands.command()
def train(
    source: Annotated[Path, typer.Argument(help="A CSV file, or a folder with a subfolder per class.", exists=True)],
    out: Annotated[Path, typer.Option(help="The model file to write.", dir_okay=False)],
    method: Annotated[Literal["id3", "kd-tree"], typer.Option(help="The kind of classifier.")] = "id3",
    depth: Annotated[int | None, typer.Option(min=1, max=100, help="The most tests on the way to a leaf.")] = None,
    label: Annotated[str, _option(_CSV, "The column that holds the classes.")] = "label",
    identifier: IdOption = None,
    ignore: Annotated[list[str] | None, _option(_CSV, "A column to leave out; repeatable.")] = None,
    categorical: Annotated[list[str] | None, _option(_CSV, "A column of codes, not amounts; repeatable.")] = None,
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    encoder: EncoderOption = None,
    min_cases: Annotated[int | None, _option(_ID3, "Cases that two branches of a split need (1).", min=1)] = None,
    prune: Annotated[bool | None, _option(_ID3, "Collapse subtrees that explain too little (on).")] = None,
    trees: Annotated[int | None, _option(_KD, "More than one makes a forest (1).", min=1)] = None,
    branches: Annotated[int | None, _option(_KD, "Branches per node (2).", min=2)] = None,
    start: Annotated[
        Literal["discriminant", "random", "random-per-level"] | None, _option(_KD, "Starting weights (discriminant).")
    ] = None,
    cuts: Annotated[Literal["gain", "equal"] | None, _option(_KD, "Where branches part (gain).")] = None,
    sweeps: Annotated[int | None, _option(_KD, "The most rounds of gradient training (20).", min=0)] = None,
    gate: Annotated[Literal["accuracy", "leaf-mean"] | None, _option(_KD, "What a step must raise (accuracy).")] = None,
    seed: Annotated[int | None, _option(_KD, "For random weights and bootstrap samples (0).", min=0)] = None,
) -> None:
    """Learn a classifier from labelled cases."""
    from services.classification.learners.id3 import ID3
    from services.classification.learners.kd_training import Recipe
    from services.classification.learners.kd_tree import KDTree
    from services.classification.toolbox.examples import labelled_pictures
    from services.classification.toolbox.spreadsheet import read_sheet
    from services.classification.toolbox.trained import Source, Trained

    id3 = _given(min_cases=min_cases, prune=prune)
    forest = _given(trees=trees, seed=seed)
    recipe = _given(branches=branches, start=start, cuts=cuts, sweeps=sweeps, gate=gate)
    _refuse(forest | recipe if method == "id3" else id3, f"--method {method}")
    if not out.parent.is_dir() or out.resolve() == source.resolve():
        raise InputError(f"--out {out} must be a file other than the source, in a folder that exists")
    classifier = (
        ID3(max_depth=depth, **id3) if method == "id3" else KDTree(recipe=Recipe(depth=depth, **recipe), **forest)
    )
    kind: Source
    if source.is_dir():
        _refuse(_given(id=identifier, ignore=ignore, categorical=categorical, decimal=decimal), "pictures")
        describe, version = _picture_features(encoder)
        kind, examples = "encoder" if encoder else "hand-made", labelled_pictures(source, describe)
    else:
        _refuse(_given(encoder=encoder), "a CSV file")
        sheet = read_sheet(source, label, encoding, decimal)
        kind, version = "table", None
        examples = sheet.training_examples(label, identifier, ignore or [], categorical or [])
    trained = Trained.fit(classifier, examples, kind, version)
    with naming(out):
        out.write_bytes(trained.to_bytes())
    right = sum(found == given for found, given in zip(trained.labels(examples), examples.labels, strict=True))
    classes = ", ".join(f"{name} {count}" for name, count in sorted(Counter(examples.labels).items()))
    print(f"Cases: {len(examples.labels)} ({printable(classes)})")
    print(f"Attributes: {len(trained.attributes)}; categorical: {printable(', '.join(trained.categories)) or 'none'}")
    print(f"Right on these same cases: {right / len(examples.labels):.1%} (expect less on new ones)")
    if isinstance(classifier, KDTree):
        print(f"Mean over leaves: {classifier.leaf_quality():.1%}")


@commands.command()
def predict(
    model: ModelArgument,
    sources: Annotated[list[Path], typer.Argument(help="CSV files, or pictures and folders of them.", exists=True)],
    output: FormatOption = "table",
    similar: Annotated[int, _option(_KD, "How many similar training cases to list.", min=0)] = 3,
    identifier: IdOption = None,
    encoding: EncodingOption = "utf-8",
    decimal: DecimalOption = None,
    encoder: EncoderOption = None,
) -> None:
    """Label new cases, each with the rule that decided it (ID3) or with similar cases (KD-Tree)."""
    from services.classification.toolbox.examples import unlabelled_pictures
    from services.classification.toolbox.spreadsheet import read_sheet

    trained = _load(model)
    if trained.source != "encoder":
        _refuse(_given(encoder=encoder), "a model that was trained without one")
    if trained.source == "table":
        sheets = (read_sheet(source, trained.attributes[0], encoding, decimal) for source in sources)
        batches = [sheet.new_examples(trained.attributes, trained.categories, identifier) for sheet in sheets]
    else:
        _refuse(_given(id=identifier, decimal=decimal), "pictures")
        describe, version = _picture_features(encoder)
        if version != trained.encoder_version:
            raise InputError(f"Give --encoder the file that trained this model (SHA-256 {trained.encoder_version}...)")
        batches = [unlabelled_pictures(sources, describe)]
    rows = [row for examples in batches for row in trained.explained(examples, similar)]
    if output != "json" and "similar" in rows[0]:
        for row in rows:
            row["similar"] = "; ".join(f"{case['case']} ({case['label']})" for case in row["similar"])
    print_rows(list(rows[0]), rows, output)


@commands.command()
def show(
    model: ModelArgument,
    tree: Annotated[int, _option(_KD, "Which tree of a forest.", min=1)] = 1,
    terms: Annotated[int, _option(_KD, "How many terms of each weighted sum.", min=1)] = 6,
) -> None:
    """Print a classifier as rules, with their training cases and errors."""
    for line in _load(model).rules(tree, terms):
        print(printable(line))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: dict[str, Any], situation: str) -> None:
    if options:
        raise InputError(f"--{next(iter(options)).replace('_', '-')} does not apply to {situation}")


def _picture_features(encoder: Path | None) -> tuple["Describe", str | None]:
    from services.classification.toolbox.picture_features import Encoder, hand_made_features

    if encoder is None:
        return hand_made_features, None
    network = Encoder(encoder)
    return network.features, network.version


def _load(model: Path) -> "Trained":
    from zipfile import BadZipFile

    from services.classification.toolbox.trained import Trained

    try:
        return Trained.from_bytes(model.read_bytes())
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{model} is damaged, or was not written by `readroom classifier train`") from error
