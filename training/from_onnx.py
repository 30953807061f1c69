"""Reads an exported network's weights back from its ONNX file, so that training can go on from a shipped network."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from shared.errors import InputError
from training.loop import Task

MEASURED_BATCHES = 4
# Folding shrinks filters as much as twentyfold, and Adam's steps would be as much too large for them. So they are
# scaled back to the root mean square that they have in a trained network.
ENCODER_FILTER_SIZE = 0.23
DECODER_FILTER_SIZE = 0.04


def load_onnx(network: nn.Module, path: Path) -> nn.Module:
    """Gives the network the weights of its export, and returns it.

    An export folds each batch normalisation into the convolution before it, and their statistics are lost. The network
    is right for inference, and needs `restore_batch_norms` before it is trained.
    """
    exported = _weights_by_module(onnx.load(path).graph)
    state = network.state_dict()
    folded = {name for name, module in network.named_modules() if isinstance(module, nn.BatchNorm2d)}
    for (convolution, _), (name, module) in pairwise(network.named_modules()):
        if name in folded and "bias" in exported[convolution]:
            filters = exported[convolution]["weight"]
            usual_size = ENCODER_FILTER_SIZE if name.startswith("encoder") else DECODER_FILTER_SIZE
            scales = np.sqrt(np.square(filters).mean((1, 2, 3))).clip(1e-8) / usual_size
            exported[name] = {"weight": scales * np.sqrt(1 + module.eps), "bias": exported[convolution]["bias"]}
            exported[convolution] = {"weight": filters / scales[:, None, None, None]}
            module.reset_running_stats()
    for name, _ in network.named_parameters():
        module_name, _, role = name.replace(".mlp.", ".").rpartition(".")  # a ModuleDict is not in the nodes' names
        values = exported[module_name].get(role)
        if values is None or values.shape != state[name].shape:
            raise InputError(f"{path} is not an export of {type(network).__name__}: it has no fitting {name}.")
        state[name].copy_(torch.tensor(values))
    return network.eval()


def restore_batch_norms(loaded: nn.Module, network: nn.Module, task: Task, batch_size: int) -> None:
    """Gives the batch normalisations of `loaded` the statistics of a task's batches, without changing the outputs.

    `loaded` is `network`, or the part of it that came from `load_onnx`.
    """
    moments = defaultdict(list)

    def measure(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        moments[norm].append(torch.stack(torch.var_mean(inputs[0], (0, 2, 3))))

    norms = [module for module in loaded.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    rng = np.random.default_rng(0)
    with torch.no_grad():
        for _ in range(MEASURED_BATCHES):
            task.loss(network.eval(), [torch.tensor(part) for part in task.batch(rng, batch_size, {})], {})
        for norm, measured in moments.items():
            variance, mean = torch.stack(measured).mean(0)
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            norm.weight.copy_(gain * (variance + norm.eps).sqrt())
            norm.bias += gain * (mean - norm.running_mean)
            norm.running_mean.copy_(mean)
            norm.running_var.copy_(variance)
    for hook in hooks:
        hook.remove()


def _weights_by_module(graph: onnx.GraphProto) -> dict[str, dict[str, np.ndarray]]:
    """Returns the `weight`, `bias` or `gamma` of each PyTorch module that the graph's nodes are named after."""
    constants = _constants(graph)
    modules: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for node in graph.node:
        weights = modules[_module_of(node.name)]
        given = [constants[name] for name in node.input if name in constants]
        if node.op_type in ("Conv", "LayerNormalization"):
            weights.update(zip(("weight", "bias"), given, strict=False))
        elif node.op_type == "MatMulInteger":  # a linear layer in 8 bits
            integers, zero_points = given
            scales = constants[node.input[1].removesuffix("_quantized") + "_scale"]
            weights["weight"] = ((integers.astype(np.float32) - zero_points) * scales).T
        elif node.op_type == "Add" and given:
            weights["bias"] = given[0]
        elif node.op_type == "Mul" and given:
            weights["gamma"] = given[0]
    return modules


def _constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """Returns the graph's stored tensors by name, and those that it computes from a 16-bit or 8-bit form."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if not node.input or node.input[0] not in constants:
            continue
        if node.op_type in ("Cast", "Identity"):
            constants[node.output[0]] = constants[node.input[0]].astype(np.float32)
        elif node.op_type == "DequantizeLinear":  # with a scale for each output channel, which is the first axis
            integers, scales, zero_points = (constants[name] for name in node.input)
            constants[node.output[0]] = ((integers.T.astype(np.float32) - zero_points) * scales).T
    return constants


def _module_of(node_name: str) -> str:
    """Returns a node's module: `/encoder/layer1/layer1.0/conv1/Conv` gives `encoder.layer1.0.conv1`."""
    scopes = node_name.split("/")[1:-1]
    following = [*scopes[1:], ""]
    return ".".join(scope for scope, inner in zip(scopes, following, strict=False) if not inner.startswith(f"{scope}."))
