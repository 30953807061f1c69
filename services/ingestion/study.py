"""Sorts a study's images into cases, with a reason for every image that none of them reads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from shared.intake.files import explain
from shared.records.identity import Identity, by_patient
from shared.records.images import Choice, ImageHeader, Selection
from shared.records.report import DUPLICATE, OWN_RESULT, TWO_PATIENTS, Reason, Skipped
from shared.settings import SeriesRules

Selector = Callable[[list[ImageHeader]], Choice]

NOT_AN_IMAGE_REASON = Reason(code="not_an_image", message="a DICOM object without pixels, such as a dose report")
NEVER_READ = Reason(code="site_rule", message="its description is listed under `never_read` in the settings")


def plan_study(
    images: list[ImageHeader],
    selectors: Sequence[Selector],
    rules: SeriesRules,
    notes_for: Callable[[Identity], list[Skipped]],
    accepted: Sequence[Identity] = (),
) -> list[Selection]:
    """Returns the cases of one study, whose patients are kept apart. `notes_for` gives a patient's left-out files.

    A PACS may file a result by its study's UID alone. So a patient is quarantined if another has something to read
    under that UID, unless they are `accepted`: their reading has begun, or they were named in a correction.
    """
    patients = by_patient(images)
    with_sources = {
        patient: theirs for patient, theirs in patients.items() if not all(image.own_result for image in theirs)
    }
    patients = with_sources or patients
    plans = {patient: plan(theirs, selectors, rules, notes_for(patient)) for patient, theirs in patients.items()}
    readable = {patient for patient, selections in plans.items() if any(not each.reason for each in selections)}
    selections = []
    for patient, patient_selections in plans.items():
        if readable - {patient} and not any(map(patient.matches, accepted)):
            selections.append(Selection(exam=None, images=patients[patient][:1], reason=TWO_PATIENTS))
        else:
            selections += patient_selections
    return selections


def plan(
    images: list[ImageHeader], selectors: Iterable[Selector], rules: SeriesRules, unplaced: Sequence[Skipped] = ()
) -> list[Selection]:
    """Returns the cases, one at least, of a patient's images in one study. `unplaced` files came with them."""
    images = [image.replace(site_rules=_matching(rules, image)) for image in images]
    latest = {image.instance_key: image for image in sorted(images, key=lambda image: not image.damage)}
    passed_over = []
    remaining = []
    for image in images:
        if latest[image.instance_key] is not image:
            passed_over.append((image, DUPLICATE))
        elif image.own_result:
            passed_over.append((image, OWN_RESULT))
        elif image.damage and image.format != "dicom":  # it stands in for a watched file that could not be read
            passed_over.append((image, _why_unclaimed(image)))
        elif "never_read" in image.site_rules:
            passed_over.append((image, NEVER_READ))
        elif image.format == "dicom" and image.shape is None and not image.damage:
            passed_over.append((image, NOT_AN_IMAGE_REASON))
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
    """Returns the names of the site's rules that match the image. Brackets in a pattern are plain text."""
    names = []
    for name, patterns in rules:
        escaped = [pattern.casefold().replace("[", "[[]") for pattern in patterns]  # descriptions often have brackets
        texts = image.kernel.split("\\") if name.endswith("kernels") else [image.description]
        for text in filter(None, texts):
            if any(fnmatchcase(text.casefold(), pattern) for pattern in escaped):
                names.append(name)
    return names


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
