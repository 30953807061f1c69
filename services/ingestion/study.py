"""A study's images to its cases, with a reason for every image that none of them reads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from shared.intake.files import explain
from shared.records.images import Choice, ImageHeader, Selection
from shared.records.report import DUPLICATE, OWN_RESULT, Reason, Skipped
from shared.settings import SeriesRules

Selector = Callable[[list[ImageHeader]], Choice]

NOT_AN_IMAGE = Reason(code="not_an_image", message="a DICOM object without pixels, such as a dose report")
NEVER_READ = Reason(code="site_rule", message="its description is listed under `never_read` in the settings")
TWO_PATIENTS = Reason(
    code="identity_conflict",
    message="Images of more than one patient ID share this Study Instance UID, so the study is quarantined.",
)


def plan(
    images: list[ImageHeader], selectors: Iterable[Selector], rules: SeriesRules, unplaced: Sequence[Skipped] = ()
) -> list[Selection]:
    """`images` are one study's, in order of arrival, and `unplaced` files came with them. There is always a case."""
    if len({image.patient_id for image in images if not image.own_result}) > 1:
        return [Selection(exam=None, images=images[:1], reason=TWO_PATIENTS)]
    images = [image.replace(site_rules=_matching(rules, image)) for image in images]
    latest = {image.identity: image for image in sorted(images, key=lambda image: not image.damage)}
    passed_over, remaining = [], []
    for image in images:
        if latest[image.identity] is not image:
            passed_over.append((image, DUPLICATE))
        elif image.own_result:
            passed_over.append((image, OWN_RESULT))
        elif "never_read" in image.site_rules:
            passed_over.append((image, NEVER_READ))
        elif image.format == "dicom" and image.shape is None and not image.damage:
            passed_over.append((image, NOT_AN_IMAGE))
        else:
            remaining.append(image)

    selections = []
    for select in selectors:
        choice = select(remaining)
        selections += choice.selections
        passed_over += choice.passed_over
        taken = {image.digest for selection in choice.selections for image in selection.images}
        taken |= {image.digest for image, _ in choice.passed_over}
        remaining = [image for image in remaining if image.digest not in taken]
    passed_over += [(image, _why_unclaimed(image)) for image in remaining]

    skipped = _by_series(passed_over)
    if selections:
        return [selection.replace(skipped=[*skipped, *unplaced]) for selection in selections]
    damaged = [entry for entry in skipped if entry.reason.code == "damaged"]
    if damaged:
        reason = Reason(code="unreadable", message=explain(damaged))
    else:
        causes = "; ".join(dict.fromkeys(entry.reason.message for entry in skipped))
        reason = Reason(code="other_exam", message=f"Nothing here is an exam that Readroom reads: {causes}.")
    return [Selection(exam=None, images=images[:1], skipped=[*skipped, *unplaced], reason=reason)]


def _matching(rules: SeriesRules, image: ImageHeader) -> list[str]:
    """A pattern's brackets are plain text: descriptions often have some."""
    return [
        name
        for name, patterns in rules
        for text in (image.kernel.split("\\") if name.endswith("kernels") else [image.description])
        if text and any(fnmatchcase(text.casefold(), pattern.casefold().replace("[", "[[]")) for pattern in patterns)
    ]


def _why_unclaimed(image: ImageHeader) -> Reason:
    if image.damage:
        return Reason(code="damaged", message=image.damage)
    kind = f"modality {image.modality or 'unknown'}" if image.format == "dicom" else "a picture"
    part = f", body part {image.body_part}" if image.body_part else ""
    return Reason(code="other_exam", message=f"another exam ({kind}{part})")


def _by_series(passed_over: list[tuple[ImageHeader, Reason]]) -> list[Skipped]:
    files = defaultdict(list)
    for image, reason in passed_over:
        files[image.series_uid, reason].append(image.name)
    return [Skipped(files=names, series_uid=series, reason=reason) for (series, reason), names in files.items()]
