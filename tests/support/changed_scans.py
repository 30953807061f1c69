"""Harmless and harmful changes to a head CT. Each takes its slices, foot to head, and gives files by name."""

import gzip

import nibabel
import numpy as np
from pydicom import uid
from pydicom.encaps import generate_frames
from scipy import ndimage

from tests.support import storage_forms as forms
from tests.support.scans import encoded, set_pixels
from tests.support.storage_forms import files_of, hu_of

COMPRESSED = [uid.RLELossless, *forms.ENCODERS]
PLAIN_NAMES = [
    "Head + C-Spine",
    "CRANE SANS IV",
    "Schädel nativ",
    "Cráneo simple",
    "頭部 単純",
    "Головной мозг",
    "Routine 5.0",
]


def with_hu(image, hu):
    set_pixels(image, np.rint(np.clip(hu, -1024, 30000) + 1024).astype(np.uint16))
    image.RescaleSlope, image.RescaleIntercept = 1, -1024
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.pop("PixelPaddingValue", None)
    return image


def unpacked(scan):
    """Foot to head and uncompressed, so that every change applies to every scan."""
    return [with_hu(image, hu_of(image)) for image in sorted(scan, key=lambda image: image.ImagePositionPatient[2])]


def turned(scan, degrees):
    """The head is turned clockwise in the scanner, which does not know."""
    quarters = round(degrees / 90)
    for image in scan:
        hu = np.rot90(hu_of(image).clip(-1024), -quarters)
        if rest := degrees - 90 * quarters:
            hu = ndimage.rotate(
                np.pad(hu, image.Rows // 16, constant_values=-1000), -rest, reshape=False, cval=-1000, order=2
            )
        with_hu(image, hu)
    return scan


def upside_down(scan):
    """As when a patient who lies head first is entered as feet first."""
    pixels = [image.pixel_array[:, ::-1] for image in scan]
    for image, other in zip(scan, pixels[::-1], strict=True):
        set_pixels(image, other)
    return scan


def declared_unsigned(image, bits=16):
    signed = np.rint(hu_of(image)).clip(-1024, 2 ** (bits - 1) - 1).astype(np.int16)
    set_pixels(image, signed.view(np.uint16) & (2**bits - 1), bits)
    image.RescaleSlope, image.RescaleIntercept = 1, 0
    return image


def nifti_of(scan):
    across, down = np.reshape(scan[0].ImageOrientationPatient, (2, 3)) * np.array(scan[0].PixelSpacing)[::-1, None]
    first, last = (np.array(image.ImagePositionPatient, float) for image in (scan[0], scan[-1]))
    affine = np.eye(4)
    affine[:3] = np.diag([-1, -1, 1]) @ np.column_stack([across, down, (last - first) / (len(scan) - 1), first])
    return nibabel.Nifti1Image(np.array([hu_of(image) for image in scan], np.int16).T, affine)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def turn(scan, rng):
    return files_of(turned(scan, rng.uniform(-95, 95)))  # a real head may be turned by 35 degrees already


def mirror_with_tags(scan, rng):
    steps = pick(rng, [(1, -1), (-1, 1), (-1, -1)])
    return files_of([forms.flipped(image, *steps) for image in scan])


def syntax(scan, rng):
    chosen = pick(rng, [*uid.UncompressedTransferSyntaxes, *COMPRESSED])
    return files_of([forms.in_syntax(image, chosen) for image in scan])


def order(scan, rng):
    for image, number in zip(scan, rng.permutation(len(scan)), strict=True):
        image.InstanceNumber = number + 1
    return files_of([scan[at] for at in rng.permutation(len(scan))])


def rescale(scan, rng):
    slope, intercept, dtype = pick(rng, [(1, 0, np.int16), (0.5, -2048, np.uint16), (1, -32768, np.uint16)])
    return files_of([forms.rescaled(image, slope, intercept, dtype) for image in scan])


def wrong_sign(scan, rng):
    bits = pick(rng, [12, 13, 16])
    return files_of([declared_unsigned(image, bits) for image in scan])


def language(scan, rng):
    name = pick(rng, PLAIN_NAMES)
    for image in scan:
        image.SpecificCharacterSet, image.SeriesDescription = "ISO_IR 192", name
    return files_of(scan)


def series_for_each_slice(scan, rng):
    for image in scan:
        image.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[str(rng.random())])
    return files_of(scan)


HARMLESS = [turn, mirror_with_tags, syntax, order, rescale, wrong_sign, language, series_for_each_slice]


def some_slices(scan, rng):
    """One, a run, or a scattering, of which at least one is among those that show the brain."""
    brain = [at for at, image in enumerate(scan) if np.mean(np.abs(hu_of(image)[::4, ::4] - 32) < 12) > 0.1]
    one = pick(rng, brain)
    run = range(max(0, one - rng.integers(len(scan))), min(len(scan) - 1, one + 1 + rng.integers(len(scan))))
    scattering = np.flatnonzero(rng.random(len(scan)) < 0.7 * rng.random())
    return {one, *pick(rng, [[], [], run, scattering])}


def _damaged(scan, rng, damage):
    chosen = pick(rng, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, *COMPRESSED])
    hit = some_slices(scan, rng)
    return {
        f"{at:03}.dcm": damage(encoded(forms.in_syntax(image, chosen))) if at in hit else encoded(image)
        for at, image in enumerate(scan)
    }


def cut_files(scan, rng):
    share = rng.uniform(0, 0.999)
    return _damaged(scan, rng, lambda data: data[: int(share * len(data))])


def files_end_in_zeros(scan, rng):
    share = rng.uniform(0, 0.75)  # further on, a slice holds only air and the head rest
    return _damaged(scan, rng, lambda data: data[: int(share * len(data))].ljust(len(data), b"\0"))


def zeroed_blocks(scan, rng):
    share, size = rng.uniform(0.35, 0.65), pick(rng, [4096, 16384, 65536])

    def damage(data):
        start = int(share * len(data))
        return (data[:start] + bytes(size) + data[start + size :])[: len(data)]

    return _damaged(scan, rng, damage)


def cut_streams(scan, rng):
    """The DICOM file round each is well formed."""
    chosen, share = pick(rng, COMPRESSED), rng.uniform(0.02, 0.98)
    for at in some_slices(scan, rng):
        [stream] = generate_frames(forms.in_syntax(scan[at], chosen).PixelData, number_of_frames=1)
        forms.with_codestream(scan[at], chosen, stream[: int(share * len(stream)) // 2 * 2])
    return files_of(scan)


def dropped_slices(scan, rng):
    dropped = pick(rng, [some_slices(scan, rng), some_slices(scan, rng), range(1, len(scan), 2)])
    return files_of([image for at, image in enumerate(scan) if at not in dropped])


def blank_slices(scan, rng):
    hu = pick(rng, [-1024, -1000, 0, 35])
    for at in some_slices(scan, rng):
        with_hu(scan[at], np.full(scan[at].pixel_array.shape, hu))
    return files_of(scan)


def slices_of_noise(scan, rng):
    low, high = pick(rng, [(-1010, -990), (-1024, 3071)])
    for at in some_slices(scan, rng):
        with_hu(scan[at], rng.uniform(low, high, scan[at].pixel_array.shape))
    return files_of(scan)


def nifti_ends_in_zeros(scan, rng):
    data, kept = nifti_of(scan).to_bytes(), (min(some_slices(scan, rng)) + rng.uniform(0, 0.5)) / len(scan)
    return {"scan.nii.gz": gzip.compress(data[: 352 + int(kept * (len(data) - 352))].ljust(len(data), b"\0"), 1)}


HARMFUL = [
    *(cut_files, files_end_in_zeros, zeroed_blocks, cut_streams),
    *(dropped_slices, blank_slices, slices_of_noise, nifti_ends_in_zeros),
]
