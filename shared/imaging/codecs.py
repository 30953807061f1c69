"""A pydicom decoding plugin on imagecodecs, which is permissively licensed and reads 12-bit and lossless JPEG."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = "imagecodecs"
DECODERS: dict[str, Any] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        imagecodecs.jpeg2k_decode,
    ),
}


def is_available(syntax: str) -> bool:
    return syntax in DECODERS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytearray:
    pixels = DECODERS[runner.transfer_syntax](source)
    if pixels.ndim == 3:
        runner.set_option("planar_configuration", 0)
        if runner.transfer_syntax in uid.JPEGTransferSyntaxes:
            runner.set_option("photometric_interpretation", "RGB")  # libjpeg has converted it
    return bytearray(np.ascontiguousarray(pixels, f"<{pixels.dtype.kind}{runner.bits_allocated // 8}"))


def register() -> None:
    for syntax in DECODERS:
        decoder = get_decoder(syntax)
        if PLUGIN not in decoder.available_plugins:
            decoder.add_plugin(PLUGIN, (__name__, decode_frame.__name__))
