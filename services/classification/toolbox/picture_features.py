"""A picture as a vector: hand-made colour and texture features, or the output of an ONNX encoder."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.errors import InputError
from shared.models.folder import Models

_SQUARE_PX = 128
_TEXTURE_SCALES_PX = (128, 64, 32)
_THIRDS = {
    "top": np.s_[:43],
    "bottom": np.s_[-43:],
    "left": np.s_[:, :43],
    "right": np.s_[:, -43:],
    "centre": np.s_[43:-43, 43:-43],
}
_NEIGHBOURS_CLOCKWISE = [(0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0)]


def hand_made_features(picture: Image.Image) -> dict[str, float]:
    """Returns an RGB picture's named features. Histograms hold square roots of shares, to even out their noise."""
    square = picture.resize((_SQUARE_PX, _SQUARE_PX), Image.Resampling.BILINEAR)
    features = _colours(square) | _layout(square)
    for side in _TEXTURE_SCALES_PX:
        grey = np.asarray(square.convert("L").reduce(_SQUARE_PX // side), np.float64)
        features |= {f"{name}_at_{side}": value for name, value in (_patterns(grey) | _edges(grey)).items()}
    return features


def _colours(square: Image.Image) -> dict[str, float]:
    """Returns a histogram of hue, saturation and brightness."""
    hue, saturation, value = np.asarray(square.convert("HSV"), np.intp).transpose(2, 0, 1)
    # Bins 0 to 7 are greys. Each of 12 hues then has four: dull or vivid, dark or light.
    coloured = (saturation >= 32) & (value >= 32)
    bins = np.where(coloured, 8 + hue * 12 // 256 * 4 + saturation // 128 * 2 + value // 128, value // 32)
    tones = ("dull_dark", "dull_light", "vivid_dark", "vivid_light")
    names = [f"grey_{level}" for level in range(0, 256, 32)]
    return _histogram(names + [f"hue_{degrees}_{tone}" for degrees in range(0, 360, 30) for tone in tones], bins)


def _layout(square: Image.Image) -> dict[str, float]:
    """Returns the mean and spread of each YCbCr channel in five parts of the picture."""
    channels = np.asarray(square.convert("YCbCr"), np.float64).transpose(2, 0, 1)
    features = {}
    for name, channel in zip(("brightness", "blueness", "redness"), channels, strict=True):
        for part, window in _THIRDS.items():
            features[f"{part}_{name}"] = float(channel[window].mean())
            features[f"{part}_{name}_spread"] = float(channel[window].std())
    return features


def _patterns(grey: NDArray[np.float64]) -> dict[str, float]:
    """Returns a histogram of uniform local binary patterns: the brighter neighbours if they form one arc, else 9."""
    inner = len(grey) - 2
    brighter = (
        np.stack([grey[row : row + inner, column : column + inner] for row, column in _NEIGHBOURS_CLOCKWISE])
        > grey[1:-1, 1:-1]
    )
    one_arc = (brighter != np.roll(brighter, 1, axis=0)).sum(axis=0) <= 2
    return _histogram([f"pattern_{count}" for count in range(10)], np.where(one_arc, brighter.sum(axis=0), 9))


def _edges(grey: NDArray[np.float64]) -> dict[str, float]:
    """Returns histograms of the gradient's direction, weighted by its size, and of its size in octaves."""
    down, right = np.gradient(grey)
    size = np.hypot(down, right)
    directions = np.rint(np.arctan2(-down, right) * 8 / np.pi).astype(np.intp) % 8
    octaves = np.digitize(size, [2, 4, 8, 16, 32])
    by_direction = _histogram([f"gradient_direction_{step}" for step in range(8)], directions, size.ravel())
    return by_direction | _histogram([f"gradient_size_{step}" for step in range(6)], octaves)


def _histogram(names: list[str], bins: NDArray[Any], weights: NDArray[np.float64] | None = None) -> dict[str, float]:
    counts = np.bincount(bins.ravel(), weights, len(names))
    return dict(zip(names, np.sqrt(counts / (counts.sum() or 1)).tolist(), strict=True))


class Encoder:
    """An ONNX model from float32 RGB of shape (1, 3, height, width), scaled from 0 to 1, to a vector."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"The encoder {path} is not a file")
        models = Models(replacements=path.parent)
        (self.version,) = models.version(path.name).values()
        try:
            self._session = models.network(path.name)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"The encoder {path} is not an ONNX model that can run here: {error}") from error
        inputs = self._session.get_inputs()
        match [(item.type, *item.shape) for item in inputs]:
            case [("tensor(float)", 1 | str() | None, 3, int(height), int(width))]:
                self._input = inputs[0].name
                self._size = (width, height)
            case found:
                raise InputError(f"The encoder must take one float32 array (1, 3, height, width), not {found}")

    def features(self, picture: Image.Image) -> dict[str, float]:
        """Returns the network's output for an RGB picture, as named features."""
        pixels = np.asarray(picture.resize(self._size, Image.Resampling.BICUBIC), np.float32) / 255
        vector = self._session.run(None, {self._input: pixels.transpose(2, 0, 1)[None]})[0]
        return {f"encoder_{index}": value for index, value in enumerate(vector.ravel().tolist())}
