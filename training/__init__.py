"""Scripts that make the shipped models. They need the `training` dependency group."""

import os

import shared  # noqa: F401  # turns ONNX Runtime's telemetry off before a script imports it

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # fetching an encoder's weights reports nothing else
