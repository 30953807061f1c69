"""A phantom of three grey levels, for the segmentation methods."""

import io

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

GREYS = np.array([50, 125, 200])


def three_levels(noise, side=128, seed=0, areas=(1 / 3, 1 / 3)):
    """The picture and its true labels: a dark frame, a square in it, and a disc in that, with these `areas`."""
    rows, columns = np.abs(np.mgrid[:side, :side] - (side - 1) / 2) / side
    truth = (np.maximum(rows, columns) < sum(areas) ** 0.5 / 2).astype(np.uint8) + (
        np.hypot(rows, columns) < (areas[1] / np.pi) ** 0.5
    )
    grey = GREYS[truth] + np.random.default_rng(seed).normal(0, noise, truth.shape)
    return np.clip(np.rint(grey), 0, 255).astype(np.uint8), truth


def encoded(pixels, format="PNG", **options):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, format, **options)
    return buffer.getvalue()


def as_dicom(pixels, photometric="MONOCHROME2", bits=None, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(tags)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
