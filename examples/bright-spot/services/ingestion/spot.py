"""Chooses the ultrasound images."""

from shared.records.images import Choice, ImageHeader, Selection


def select(images: list[ImageHeader]) -> Choice:
    """Returns a case for each ultrasound image."""
    chosen = [image for image in images if image.modality == "US"]
    return Choice(selections=[Selection(exam="bright_spot", images=[image]) for image in chosen])
