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
    r"\bw/?o\b(?! bone)|\b(without|w/out)$|\bplain|\bnativ|\b(un|non)[ -]?enhanced|\bncct\b|\bc-( |$)",
    re.IGNORECASE,
)
# A protocol's name, such as "Head w/wo contrast", that is copied onto both of its series.
BOTH_PHASES = re.compile(
    r"\b(w|with)[ /&+-]+(and )?(w/?o|without)\b|\b(w/?o|without)[ /&+-]+(and )?(w|with)\b|\bpre[ /&+-]+(and )?post",
    re.IGNORECASE,
)
WITH_CONTRAST = re.compile(
    r"\bcta\b|\bctv\b|angio|arterial|venous|\+ ?c\b|\bc\+|\bkm\b|\bcect\b|contrast|"
    r"\b(post|w/?|with)[ -]?con(\b|t)|\benhanced|\bce\b",
    re.IGNORECASE,
)
# Names for sharp kernels: plain words; Siemens from 50 up; Philips; Canon.
SHARP_KERNEL = re.compile(
    r"bone|edge|lung|sharp|^[BHIJU][a-z]?[5-9]\d|^(Y[A-F]|D|E|L)$|^FC(3[0-9]|5[0-6]|8[0-6])", re.IGNORECASE
)
BONE_SERIES = re.compile(r"\bbone|knochen|\bosseo?u", re.IGNORECASE)


def _words(text: str) -> str:
    return text.replace("_", " ")


def shows_head(image: ImageHeader) -> bool | None:
    if "head" in image.site_rules:
        return True
    for text in (image.description, image.body_part, image.study_description):
        if HEAD.search(text):
            return True
        if OTHER_PART.search(_words(text)):
            return False
    return None


def has_contrast(image: ImageHeader) -> bool | None:
    """The description wins: scanners copy the agent onto the plain series of a study that also has contrast."""
    if {"contrast", "plain"}.intersection(image.site_rules):
        return "plain" not in image.site_rules
    if BOTH_PHASES.search(_words(image.description)):
        return image.contrast
    if WITHOUT_CONTRAST.search(_words(image.description)):
        return False
    return True if WITH_CONTRAST.search(_words(image.description)) else image.contrast


def has_bone_kernel(image: ImageHeader) -> bool | None:
    if {"bone_kernels", "soft_kernels"}.intersection(image.site_rules):
        return "bone_kernels" in image.site_rules
    if image.kernel:
        return bool(SHARP_KERNEL.search(image.kernel))
    return True if BONE_SERIES.search(_words(image.description)) else None
