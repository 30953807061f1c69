"""Decodes an ultrasound image."""

from shared.errors import DeclinedError, InputError
from shared.imaging.pictures import read_picture
from shared.records.images import Originals, Selection
from shared.records.spot import Pixels


def run(selection: Selection, originals: Originals) -> Pixels:
    """Returns the grey levels, from 0 to 255."""
    try:
        return Pixels(values=read_picture(originals.read(selection.images[0])).grey)
    except InputError as error:
        raise DeclinedError("unreadable", f"The image cannot be read: {error}.") from error
