"""`readroom classifier`: train ID3 or a KD-Tree on a CSV file or on pictures, apply it, and show its rules."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from services.cli.listing import FormatOption, print_rows
from shared.printable import printable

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
    context: typer.Context,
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
    from services.classification.toolbox import tasks

    options = tasks.InputOptions(identifier, encoding, decimal, encoder, label, ignore, categorical)
    for line in tasks.train(tasks.make_classifier(method, context.params), source, options, out):
        print(printable(line))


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
    from services.classification.toolbox import tasks

    rows = tasks.predict(model, sources, tasks.InputOptions(identifier, encoding, decimal, encoder), similar)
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
    from services.classification.toolbox.trained import TrainedClassifier

    for line in TrainedClassifier.load(model).rules(tree, terms):
        print(printable(line))
