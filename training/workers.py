"""The processes that prepare examples and batches."""

import cv2

from shared.redaction import silence_image_libraries

START_METHOD = "spawn"  # CUDA, ONNX Runtime and SQLite do not survive a fork


def prepare_process(_: int = 0) -> None:
    """Keeps OpenCV to one thread, since the processes share the cores, and quiets the image libraries."""
    cv2.setNumThreads(1)
    silence_image_libraries()
