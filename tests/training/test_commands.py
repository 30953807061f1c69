import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the `training` extra")

import torch

from shared.errors import InputError
from shared.models.folder import Models
from tests.training.generated import dental_set, head_ct_pictures, panoramic, slice_hu
from training.__main__ import main
from training.convnext import ConvNeXt
from training.dental import gate_training
from training.dental.collection import HELD_OUT
from training.dental.networks import LesionNetwork, ToothNetwork
from training.encoder import Encoder
from training.from_onnx import load_onnx, restore_batch_norms
from training.head_ct import pose_training, rules
from training.head_ct.network import RefiningNetwork, ScreeningNetwork

HEAD = slice_hu(True)[None, None, 64:192, 96:224].astype(np.float32)
TEETH = (panoramic().grey[None, None, 200:328, 300:428] / 255).astype(np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    head_ct_pictures(folder / "head-ct")
    dental_set(folder / "few/ufba", 1)
    dental_set(folder / "few/opg", 1)
    for source in HELD_OUT:
        dental_set(folder / "all" / source, 6)
    return folder


@pytest.mark.parametrize(
    ("network", "collections"),
    [
        ("head_ct_blood", ["head-ct"]),
        ("head_ct_pose", ["head-ct"]),
        ("dental_gate", ["all", "head-ct"]),
        ("dental_teeth", ["few"]),
        ("dental_lesions", ["few"]),
    ],
)
def test_one_command_makes_a_network_that_can_replace_the_shipped_one(
    data, tmp_path, monkeypatch, network, collections
):
    for encoder in (Encoder, ConvNeXt):
        monkeypatch.setattr(encoder, "load_pretrained", lambda _: None)  # which would download
    monkeypatch.setattr(pose_training, "PHANTOMS", 1)
    monkeypatch.setattr(gate_training, "PHOTOGRAPHS", ("text",))
    main([network, *(str(data / name) for name in collections), "--out", str(tmp_path), "--steps=2", "--batch=2"])

    shipped, trained = (models.network(f"{network}.onnx") for models in (Models(), Models(tmp_path)))
    [given] = shipped.get_inputs()
    feed = {given.name: np.ones((1, *given.shape[1:]), np.float32) if network == "head_ct_pose" else TEETH}
    assert [output.name for output in trained.get_outputs()] == [output.name for output in shipped.get_outputs()]
    for new, old in zip(trained.run(None, feed), shipped.run(None, feed), strict=True):
        assert new.shape == old.shape
        assert np.isfinite(new).all()
        assert not np.array_equal(new, old)


@pytest.mark.parametrize(
    ("network", "collection", "cause"),
    [
        ("dental_gate", "all", "also needs the head CT picture collection"),
        ("head_ct_blood", "few", "not a collection that this network learns from"),
        ("head_ct_blood", "absent", "does not exist"),
    ],
)
def test_the_wrong_collections_get_a_message(data, tmp_path, network, collection, cause):
    with pytest.raises(SystemExit, match=cause):
        main([network, str(data / collection), "--out", str(tmp_path)])


class OneImage:
    def __init__(self, image):
        self.image = image

    def batch(self, *_):
        return [self.image]

    def loss(self, network, batch, _):
        return network(batch[0])


def first_output(network, image):
    with torch.no_grad():
        outputs = network(torch.from_numpy(image))
    return (outputs[0] if isinstance(outputs, tuple) else outputs).sigmoid().numpy()


@pytest.mark.parametrize(
    ("build", "file", "image", "tolerance"),
    [
        # The product also rounds the blood networks' activations to 8 bits, and training does not.
        (ScreeningNetwork, ScreeningNetwork.file, HEAD, 0.003),
        (RefiningNetwork, RefiningNetwork.file, HEAD, 0.003),
        (ToothNetwork, "dental_teeth.onnx", TEETH, 1e-6),
        (lambda: LesionNetwork(Encoder()), "dental_lesions.onnx", TEETH, 1e-6),
    ],
)
def test_training_starts_from_the_shipped_files_own_answers(build, file, image, tolerance):
    shipped = torch.from_numpy(Models().network(file).run(None, {"image": image})[0]).sigmoid().numpy()
    network = load_onnx(build(), Models().path(file))
    loaded = first_output(network, image)
    assert np.abs(loaded - shipped).mean() < tolerance

    restore_batch_norms(network, network, OneImage(image), 1)
    assert np.abs(first_output(network, image) - loaded).max() < 1e-3
    for norm in network.modules():
        norm.training = isinstance(norm, torch.nn.BatchNorm2d)
    assert np.abs(first_output(network, image) - loaded).mean() < 0.01


def test_no_threshold_is_set_without_a_normal_tuning_scan():
    with pytest.raises(InputError, match="No scan without blood"):
        rules.operating_point([])
