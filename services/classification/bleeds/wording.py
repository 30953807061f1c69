"""Writes a head CT's headline and its findings' explanations, in a radiologist's words and without scores."""

from collections.abc import Sequence

from services.classification.bleeds.morphology import TOUCHING_MM, lies_against_skull
from services.classification.bleeds.votes import COMPARTMENT_LEADS
from shared.bleed_wording import (
    bleed_in_words,
    density_in_words,
    shift_in_words,
    site_in_words,
    slice_name,
    thickness_in_words,
    volume_in_words,
)
from shared.records.head_ct import EXTRA_AXIAL, LOBES, Bleed, LesionShape, MidlineShift, Size
from shared.records.report import BLOOD_NOT_RULED_OUT, NO_BLOOD, Reason

MOST_IN_HEADLINE = 4
CLOSE_LEAD = 0.15  # a compartment that leads by less is in doubt
COMPARTMENT_WORDS = ("extra-axial", "subarachnoid", "intraparenchymal", "intraventricular")
SIDE_WORDS = {"left": "on the left", "right": "on the right", "midline": "in the midline", None: "on an unknown side"}
SHAPE_WORDS: dict[LesionShape | None, str] = {
    "lens": "lens-shaped",
    "crescent": "crescent-shaped",
    "layer": "a layer",
    "sulcal": "following the sulci",
    "rounded": "rounded",
    "irregular": "irregular",
    "speck": "a speck",
}


def headline(
    findings: list[Bleed], total: Size, shift: MidlineShift | None, reason: Reason | None, *, partial: bool
) -> str:
    """Returns the summary: the largest bleed, then any notable shift, then the other findings.

    `findings` are ordered largest first, and `total` is the volume of their blood.
    """
    shift_sentence = f"{_capitalised(shift_in_words(shift))}." if shift and shift.is_notable else ""
    if not findings:
        opening = BLOOD_NOT_RULED_OUT if reason else NO_BLOOD
        return " ".join(filter(None, [opening, shift_sentence, reason.message if reason else ""]))
    # Blood comes before fluid. A stable sort keeps each in order of size.
    first, *others = sorted(_without_specks(findings), key=lambda finding: finding.is_low_density)
    subject = "Suspected" if first.is_low_density else "Haemorrhage suspected"
    scan = " on a partial scan" if partial else ""
    sentences = [f"{subject}{scan}: {bleed_in_words(first)}.", shift_sentence]
    if others:
        named = [bleed_in_words(finding) for finding in others[: MOST_IN_HEADLINE - 1]]
        if len(others) > len(named):
            named.append(f"and {len(others) - len(named)} more")
        sentences.append("Also: " + "; ".join(named) + ".")
    total_in_words = volume_in_words(total, at_least=partial, with_range=False)
    if first.is_low_density and total.volume_ml:  # the specks are why this alerts, so they cannot go unsaid
        sentences.append(f"Specks of blood are suspected too: {total_in_words}.")
    elif not all(finding.is_low_density for finding in others):
        sentences.append(f"Blood in all: {total_in_words}.")
    return " ".join(filter(None, sentences))


def explain(bleed: Bleed, image_numbers: Sequence[int], *, is_taught: bool) -> str:
    """Returns what a finding is and why: its shape, place, thickness, volume and density."""
    values, at_least = bleed.descriptors[0], bleed.volume_is_lower_bound
    kind = "low-density subdural collection" if bleed.is_low_density else f"{bleed.label} haemorrhage"
    appearance = [SHAPE_WORDS[bleed.shape], _place(bleed)]
    if bleed.thickness_slice is not None:
        thickest = slice_name(bleed.thickness_slice, image_numbers)
        appearance.append(f"{thickness_in_words(bleed, at_least=at_least)} thick on {thickest}")
    parts = f" in {len(bleed.lesions)} parts" if bleed.lesions[1:] else ""
    # The short axis of a crescent is that of its curve, and would be taken for its thickness.
    short_axis = "mm long" if bleed.label in EXTRA_AXIAL else f"x {values['width_mm']:.0f} mm"
    density = "Low density" if bleed.is_low_density else _capitalised(density_in_words(bleed))
    brain_hu = values["mean_hu"] - values["contrast_hu"]
    sentences = [
        f"Suspected {kind} {SIDE_WORDS[bleed.side]}: " + ", ".join(filter(None, appearance)) + ".",
        f"Volume {volume_in_words(bleed, at_least=at_least)}{parts}.",
        f"Largest on {slice_name(bleed.key_slice, image_numbers)}, about {values['length_mm']:.0f} {short_axis}.",
        f"{density}: {bleed.mean_hu:.0f} HU, against {brain_hu:.0f} HU for the brain.",
        "It is named as readers at this site have marked such lesions." if is_taught else _doubt(bleed),
    ]
    return " ".join(filter(None, sentences))


def _without_specks(findings: list[Bleed]) -> list[Bleed]:
    """Returns the findings that are more than specks or, if there are none, the specks."""
    return [finding for finding in findings if not finding.is_speck] or findings


def _place(bleed: Bleed) -> str:
    """Returns where a lesion lies, such as "against the left frontal bone"; empty if nothing is known."""
    values = bleed.descriptors[0]
    if bleed.site is not None and bleed.site not in LOBES:
        return site_in_words(bleed)
    side = bleed.side if bleed.side in ("left", "right") else ""
    lobes = " ".join(filter(None, [side, site_in_words(bleed)]))
    plural = "s" if bleed.further_lobes else ""
    if bleed.label in EXTRA_AXIAL and lies_against_skull(values):
        return f"against the {lobes} bone{plural}" if bleed.site else "against the inner table"
    if bleed.label != "intraparenchymal":
        return f"over the {lobes} lobe{plural}" if bleed.site else ""
    depth_mm = values["least_depth_mm"]
    depth = "reaching the surface" if depth_mm <= TOUCHING_MM else f"{depth_mm:.0f} mm below the inner table"
    return f"in the {lobes} lobe{plural}, {depth}" if bleed.site else depth


def _doubt(bleed: Bleed) -> str:
    """Returns a sentence that names the next likeliest kind if the choice was close, else an empty string."""
    if bleed.is_low_density:
        return "It may be a chronic subdural haematoma or a hygroma, and is not counted as blood."
    leads = sorted(zip([bleed.descriptors[0][name] for name in COMPARTMENT_LEADS], COMPARTMENT_WORDS, strict=True))
    (_, runner_up), (lead, _) = leads[-2:]
    if lead < CLOSE_LEAD:
        return f"The kind is uncertain: it may be {runner_up}."
    if (bleed.label, bleed.shape) == ("epidural", "crescent"):
        return "By its shape it may be subdural."
    if (bleed.label, bleed.shape) == ("subdural", "lens"):
        return "By its shape it may be epidural."
    return ""


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]
