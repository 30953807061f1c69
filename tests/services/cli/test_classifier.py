import csv
import io
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, save
from PIL import Image
from typer.testing import CliRunner

from services.cli.main import app
from shared.errors import InputError
from tests.tennis import ATTRIBUTES, LABELS, ROWS, RULES

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "grey": (120, 120, 120)}


def run(*arguments):
    result = CliRunner().invoke(app, ["classifier", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def tennis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "tennis.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [*row, label] for row, label in [(ATTRIBUTES, "play"), *zip(ROWS, LABELS, strict=True)]
        )


@pytest.fixture
def pictures(tmp_path):
    random = np.random.default_rng(0)
    for folder, count in (("known", 15), ("new", 2)):
        for name, colour in COLOURS.items():
            (tmp_path / folder / name).mkdir(parents=True)
            (tmp_path / folder / name / ".DS_Store").write_text("not a picture")
            for index in range(count):
                pixels = (colour + random.normal(0, 8, (20 + index, 30, 1))).astype(np.uint8)
                Image.fromarray(pixels).save(tmp_path / folder / name / f"{index}.png")


def write_encoder(path, operation="GlobalAveragePool", channels=3):
    graph = helper.make_graph(
        [helper.make_node(operation, ["picture"], ["features"])],
        "colour",
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, ["batch", channels, 8, 12])],
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, None)],
    )
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def test_id3_is_trained_shown_and_applied(tmp_path):
    assert "Cases: 14 (no 5, yes 9)" in run("train", "tennis.csv", "--label", "play", "--out", "model")
    assert run("show", "model").splitlines() == RULES
    (tmp_path / "new.csv").write_text("Day;Windy;Humidity;Temperature;Outlook\n=1+1;NO;77,6;20;Sunny\n")
    rows = list(csv.DictReader(io.StringIO(run("predict", "model", "new.csv", "--id", "day", "--format", "csv"))))
    assert rows == [{"case": "'=1+1", "label": "no", "share": "1.0", "rule": RULES[-1]}]


def test_a_kd_tree_takes_categories_and_names_similar_cases():
    run("train", "tennis.csv", "--label", "play", "--method", "kd-tree", "--out", "model")
    results = json.loads(run("predict", "model", "tennis.csv", "--format", "json"))
    assert [result["label"] for result in results] == LABELS
    assert results[0]["similar"][0] == {"case": "tennis.csv:2", "label": "yes", "distance": pytest.approx(0, abs=1e-6)}
    assert "* [outlook = overcast]" in run("show", "model", "--terms", 7)
    with pytest.raises(InputError, match="no tree 2"):
        run("show", "model", "--tree", 2)


@pytest.mark.usefixtures("pictures")
@pytest.mark.parametrize("method", [["id3"], ["kd-tree", "--trees", 3]])
@pytest.mark.parametrize("encoder", [[], ["--encoder", "encoder.onnx"]])
def test_pictures_are_labelled_after_their_folders(method, encoder):
    write_encoder("encoder.onnx")
    run("train", "known", "--out", "model", "--method", *method, *encoder)
    results = json.loads(run("predict", "model", "new", "--format", "json", *encoder))
    assert len(results) == 6
    assert all(result["case"].startswith(f"new/{result['label']}/") for result in results)


@pytest.mark.usefixtures("pictures")
def test_only_the_encoder_that_trained_a_model_may_feed_it():
    write_encoder("mean.onnx")
    write_encoder("max.onnx", "GlobalMaxPool")
    write_encoder("grey.onnx", channels=1)
    run("train", "known", "--out", "model", "--encoder", "mean.onnx")
    for encoder, message in [
        ([], "the file that trained"),
        (["--encoder", "max.onnx"], "the file that trained"),
        (["--encoder", "grey.onnx"], "must take one float32 array"),
        (["--encoder", "tennis.csv"], "not an ONNX model"),
    ]:
        with pytest.raises(InputError, match=message):
            run("predict", "model", "new", *encoder)


@pytest.mark.usefixtures("pictures")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train tennis.csv --label play --trees 3 --out model", "--trees does not apply to --method id3"),
        ("train tennis.csv --label play --out tennis.csv", "other than the source"),
        ("train known/red --out model", "has no class"),
        ("predict tennis.csv tennis.csv", "not written by"),
    ],
)
def test_mistakes_are_refused_with_the_cause(command, message):
    with pytest.raises(InputError, match=message):
        run(*command.split())


@pytest.mark.usefixtures("pictures")
def test_a_damaged_picture_is_named_not_skipped(tmp_path):
    (tmp_path / "known/red/3.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"red/3\.png: the file is empty"):
        run("train", "known", "--out", "model")


def test_photographs_are_told_apart(real_data, tmp_path):
    for name in ("buses", "elephants", "flowers", "horses"):
        for index, path in enumerate(sorted((real_data / "wang" / name).iterdir())[:45]):
            link = tmp_path / ("known" if index % 3 else "new") / name / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    run("train", "known", "--out", "model", "--method", "kd-tree", "--trees", 5)
    results = json.loads(run("predict", "model", "new", "--format", "json"))
    assert np.mean([f"/{result['label']}/" in result["case"] for result in results]) >= 0.9
