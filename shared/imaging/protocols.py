"""What a site's rules, or else its tags, say about how a CT series was made. None means that they do not say."""

import re

from shared.records.images import ImageHeader

HEAD = re.compile(r"head|brain|skull|crani|cerebr|sch[aä]e?del|kopf|cr[aâá]ne|\bcct\b", re.IGNORECASE)
OTHER_PART = re.compile(
    r"chest|thora|lung|abdom|pelvi|spine|liver|pancrea|kidney|heart|cardi|colon|extremity|knee|ankle|foot|hand|"
    r"neck|cervical|wrist|elbow|shoulder|\bhip\b|\bleg\b|\barm\b",
    re.IGNORECASE,
)
WITHOUT_CONTRAST = re.compile(
    r"(\b(non|no|un|pre|without|w/out|w\.o\.?|sans|ohne|sin|sem|senza|zonder)|\(-\))"
    r"[ -]?(i\.?v\.? |intravenous )?(con|km|gad|cta\b)|"
    r"\b(sans|ohne|sin|sem|senza|zonder|no|without) (i\.?v\b|inj|mdc\b|pdc\b|civ\b)|"
    r"\bw/?o\b(?! bone)|\b(without|w/out)$|\bplain|\bnativ|\b(un|non)[ -]?enhanced|\bncct\b|\bc-( |$)",
    re.IGNORECASE,
)
# A protocol's name, such as "Head w/wo contrast", that is copied onto both of its series.
BOTH_PHASES = re.compile(
    r"\b(w|with)[ /&+-]+(and )?(w/?o|without)\b|\b(w/?o|without)[ /&+-]+(and )?(w|with)\b|\bpre[ /&+-]+(and )?post",
    re.IGNORECASE,
)
WITH_CONTRAST = re.compile(
    r"\bcta\b|\bctv\b|angio|arterial|venous|\+ ?c\b(?![ -]?(spine|sp\b|\d))|\bc\+|\bkm\b|\bcect\b|contrast|"
    r"\b(post|w/?|with)[ -]?con(\b|t)|\benhanced|\bce\b",
    re.IGNORECASE,
)
# Names for sharp kernels: plain words; Siemens from 50 up; Philips; Canon.
SHARP_KERNEL = re.compile(
    r"bone|edge|lung|sharp|^[BHIJU][a-z]?[5-9]\d|^(Y[A-F]|D|E|L)$|^FC(3[0-9]|5[0-6]|8[0-6])", re.IGNORECASE
)
BONE_SERIES = re.compile(r"\bbone|knochen|\bosseo?u", re.IGNORECASE)

# Image Type, PS3.3 C.8.2.1.1.1. The one other term, VMI, is all that a photon-counting scanner makes, and is read.
MULTI_ENERGY_MAPS = {
    *("MAT_SPECIFIC", "MAT_REMOVED", "MAT_FRACTIONAL", "MAT_VALUE_BASED", "MAT_MODIFIED"),
    *("EFF_ATOMIC_NUM", "ELECTRON_DENSITY"),
}
CONVENTIONAL_KEV = (55, 85)  # about 70 looks like a scan at 120 kV
# Rescale Type, PS3.3 C.11.1.1.2. US, for unspecified, is left to the pixels: converters write it on plain scans.
OTHER_UNITS = {"OD", "MGML", "Z_EFF", "ED", "EDW", "HU_MOD", "PCT"}
CONCENTRATION = re.compile(r"G ?/ ?(ML|CM|CC)|%")
MAP = re.compile(
    r"\b(iod|jod|yodo)|\bvn[ci]\b|\bvue\b|virtu|\bz ?eff|effective z|electron|overlay|\bmap\b|"
    r"\b([2-4]\d|9\d|1\d\d) ?kev",
    re.IGNORECASE,
)


def _words(text: str) -> str:
    return text.replace("_", " ")


def shows_head(image: ImageHeader) -> bool | None:
    """Returns whether the site's rules or the tags name the head or another part, or None if they name neither."""
    if "head" in image.site_rules:
        return True
    for text in (image.description, image.body_part, image.study_description):
        if HEAD.search(text):
            return True
        if OTHER_PART.search(_words(text)):
            return False
    return None


def contrast_by_site_rule(image: ImageHeader) -> bool | None:
    """Returns whether the site's rules call the series a contrast one, or None if none matches it."""
    if {"contrast", "plain"}.intersection(image.site_rules):
        return "plain" not in image.site_rules
    return None


def has_contrast(image: ImageHeader) -> bool | None:
    """Returns whether the site's rules or the tags call the series a contrast one, or None if they do not say.

    The description overrules the agent's tag, which scanners copy onto the plain series of a study with contrast.
    """
    if (by_rule := contrast_by_site_rule(image)) is not None:
        return by_rule
    if BOTH_PHASES.search(_words(image.description)):
        return image.contrast
    if WITHOUT_CONTRAST.search(_words(image.description)):
        return False
    return True if WITH_CONTRAST.search(_words(image.description)) else image.contrast


def why_not_plain_ct(image: ImageHeader) -> str | None:
    """Returns what the tags call a series whose values are not a conventional CT's, or None if they call it nothing.

    A site can have one read all the same, such as a virtual non-contrast series, by listing it under `plain`.
    """
    if "plain" in image.site_rules:
        return None
    if kind := next((term for term in image.image_type if term in MULTI_ENERGY_MAPS), None):
        return f"a multi-energy map ({kind})"
    if image.rescale_type in OTHER_UNITS or CONCENTRATION.search(image.rescale_type):
        return f"a map in other units than HU (Rescale Type {image.rescale_type})"
    if image.energy_kev and not CONVENTIONAL_KEV[0] <= image.energy_kev <= CONVENTIONAL_KEV[1]:
        return f"a monoenergetic image at {image.energy_kev:g} keV"
    return None


def is_named_as_map(image: ImageHeader) -> bool:
    """Returns whether the description or the maker's own image type suggests a spectral map. It is only a hint."""
    names = _words(" ".join([image.description, *image.image_type]))
    return "plain" not in image.site_rules and bool(MAP.search(names))


def has_bone_kernel(image: ImageHeader) -> bool | None:
    """Returns whether the series was reconstructed with a sharp kernel, or None if nothing says."""
    if {"bone_kernels", "soft_kernels"}.intersection(image.site_rules):
        return "bone_kernels" in image.site_rules
    if image.kernel:
        return bool(SHARP_KERNEL.search(image.kernel))
    return True if BONE_SERIES.search(_words(image.description)) else None
