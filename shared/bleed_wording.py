"""A bleed in a radiologist's words. The headline, the pictures and every format use these, so that they agree."""

import math
from collections.abc import Sequence

from shared.records.head_ct import LOBES, Bleed, IntracranialAir, MidlineShift, Range, Site, Size

SMALLEST_STATED_ML = 0.1
SITE_WORDS: dict[Site, str] = {
    "frontal": "frontal",
    "parietal": "parietal",
    "temporal": "temporal",
    "occipital": "occipital",
    "basal_ganglia": "in the basal ganglia or thalamus",
    "brainstem": "in the brainstem",
    "cerebellum": "in the cerebellum",
    "falx": "along the falx",
    "tentorium": "on the tentorium",
    "basal_cisterns": "in the basal cisterns",
    "ventricles": "in the ventricles",
}


def slice_name(index: int, image_numbers: Sequence[int]) -> str:
    """Returns "image 17" by the PACS's number, or "slice 17" counted from the foot if the images have no numbers.

    `index` counts source slices from 0 at the foot. `image_numbers` is a Volume's, or `details["image_numbers"]`.
    """
    return f"image {image_numbers[index]}" if image_numbers else f"slice {index + 1}"


def slab_name(first: int, count: int, image_numbers: Sequence[int]) -> str:
    """Returns the name of `count` slices that were read as one, such as "images 81-85"."""
    if count == 1:
        return slice_name(first, image_numbers)
    if not image_numbers:
        return f"slices {first + 1}-{first + count}"
    numbers = image_numbers[first : first + count]
    return f"images {min(numbers)}-{max(numbers)}"


def volume_in_words(size: Size, *, at_least: bool = False, with_range: bool = True) -> str:
    """Returns a volume such as "47 mL (41 to 58 mL)". `at_least` marks the lower bound of a partial scan."""
    if size.volume_ml < SMALLEST_STATED_ML:
        words = f"under {SMALLEST_STATED_ML} mL"
        return f"{words} in the slices received" if at_least else words
    bounds = size.volume_range_ml or _range_of_error(size.volume_ml, size.volume_error_ml)
    return _figure(size.volume_ml, bounds if with_range else None, "mL", _digits(size.volume_ml), at_least=at_least)


def thickness_in_words(size: Size, *, at_least: bool = False, with_range: bool = True) -> str:
    """Returns a thickness such as "10 mm (8 to 13 mm)", or an empty string if none was measured."""
    if size.thickness_mm is None:
        return ""
    bounds = size.thickness_range_mm or _range_of_error(size.thickness_mm, size.thickness_error_mm)
    digits = 0 if size.thickness_mm >= 1 else 1
    return _figure(size.thickness_mm, bounds if with_range else None, "mm", digits, at_least=at_least)


def site_in_words(bleed: Bleed) -> str:
    """Returns the site, such as "frontal and parietal" or "along the falx"; empty if it is not known."""
    if bleed.site is None:
        return ""
    if bleed.site == "cerebellum" and bleed.label != "intraparenchymal":
        return "over the cerebellum"
    if bleed.site in LOBES:
        *others, last = sorted([bleed.site, *bleed.further_lobes], key=LOBES.index)
        return f"{', '.join(others)} and {last}" if others else last
    return SITE_WORDS[bleed.site]


def name_in_words(bleed: Bleed) -> str:
    """Returns side, site and kind, such as "left frontal epidural" or "right subdural along the falx"."""
    kind = f"{bleed.label} low-density collection" if bleed.is_low_density else bleed.label
    site = "" if bleed.site == "ventricles" else site_in_words(bleed)  # "intraventricular" has said it
    parts = [bleed.side, site, kind] if bleed.site in LOBES else [bleed.side, kind, site]
    name = " ".join(filter(None, parts))
    return name if bleed.side else f"{name} (side unknown)"


def density_in_words(bleed: Bleed) -> str:
    """Returns "hyperdense", "isodense" or "mixed density". Fluid, and a report without a density, give their HU."""
    if bleed.density is None or bleed.is_low_density:
        return f"{bleed.mean_hu:.0f} HU"
    return "mixed density" if bleed.density == "mixed" else bleed.density


def bleed_in_words(bleed: Bleed, *, with_range: bool = False) -> str:
    """Returns what decides treatment, such as "left frontal epidural, hyperdense, 60 mL, 26 mm thick"."""
    at_least = bleed.volume_is_lower_bound
    parts = [
        name_in_words(bleed),
        density_in_words(bleed),
        volume_in_words(bleed, at_least=at_least, with_range=with_range),
    ]
    if thickness := thickness_in_words(bleed, at_least=at_least, with_range=with_range):
        parts.append(f"{thickness} thick")
    return ", ".join(parts)


def shift_in_words(shift: MidlineShift) -> str:
    """Returns a shift such as "midline shift 7 mm to the right", the side being the patient's."""
    words = f"midline shift {shift.value:g} mm"
    return f"{words} to the {shift.toward}" if shift.toward else words


def air_side_in_words(air: IntracranialAir) -> str:
    """Returns "left", "right", "midline", "both sides" or "side unknown"."""
    return "both sides" if air.is_bilateral else air.side or "side unknown"


def air_volume_in_words(air: IntracranialAir) -> str:
    """Returns a volume such as "2.4 mL"."""
    return volume_in_words(Size(volume_ml=air.volume_ml), at_least=air.volume_is_lower_bound)


def air_in_words(air: IntracranialAir) -> str:
    """Returns side and volume, such as "both sides, 2.4 mL"."""
    return f"{air_side_in_words(air)}, {air_volume_in_words(air)}"


def _range_of_error(value: float, error: float | None) -> Range | None:
    """Returns the range for a report of version 0.1.0, which stored only a ±."""
    return None if error is None else (value - error, value + error)


def _digits(value: float) -> int:
    return 0 if value >= 10 else 1


def _figure(value: float, bounds: Range | None, unit: str, digits: int, *, at_least: bool) -> str:
    """Returns a figure with its range, which is rounded outward and stays above zero. A lower bound has no range."""
    words = f"{value:.{digits}f} {unit}"
    if at_least:
        return f"at least {words}"
    if bounds is None:
        return words
    scale = 10**digits
    low = max(math.floor(round(bounds[0] * scale, 6)), 1) / scale
    high = math.ceil(round(bounds[1] * scale, 6)) / scale
    return f"{words} ({low:.{digits}f} to {high:.{digits}f} {unit})"
