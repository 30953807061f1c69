"""Stands where a real exam would run its network."""

from shared.records.spot import Pixels, Probabilities


def run(pixels: Pixels) -> Probabilities:
    """Returns the brightness as the probability of a spot."""
    return Probabilities(values=pixels.values / 255)
