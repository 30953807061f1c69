"""Taking in an upload's files, and matching them with the cases that they became."""

from collections.abc import Callable
from dataclasses import dataclass

from flask import abort

from shared.cases import arrivals
from shared.cases.database import Database
from shared.cases.listing import CaseView, images_of
from shared.errors import InputError
from shared.intake.files import File, Intake, explain
from shared.intake.folders import with_folders
from shared.intake.named_pictures import with_patient
from shared.intake.neighbours import Owner
from shared.objects import ObjectStore
from shared.records.images import ImageHeader, Selection
from shared.records.report import DUPLICATE, OWN_RESULT, Skipped

CAUSES_NAMED = 5  # in the answer to an upload whose images are all damaged


@dataclass(frozen=True)
class Upload:
    """What an upload stored: its studies and images, and the files that were skipped."""

    study_ids: list[str]
    images: list[ImageHeader]  # in the order of the files
    skipped: list[Skipped]


def take_in(
    database: Database,
    store: ObjectStore,
    files: list[File],
    with_options: Callable[[ImageHeader], ImageHeader],
    patient: tuple[str, str] | None = None,
) -> Upload:
    """Stores and records the images. Nothing is stored until every file has been identified.

    `patient` is the ID and the name that the files get, which must then be pictures.
    """
    intake = Intake()
    found = [(image, file) for image, file, _ in intake.images(files)]
    if patient:
        found = [with_patient(image, file, *patient) for image, file in found]
    found = [(with_options(image), file) for image, file in found]
    if too_large := [entry for entry in intake.skipped if entry.reason.code == "too_large"]:
        abort(413, explain(too_large))
    skipped = [
        *intake.skipped,
        *(Skipped(files=[image.name], reason=OWN_RESULT) for image, _ in found if image.own_result),
    ]
    found = [(image, file) for image, file in found if not image.own_result]
    if all(image.damage for image, _ in found):
        causes = [f"{image.name}: {image.damage}" for image, _ in found[:CAUSES_NAMED]]
        raise InputError(" ".join(["The upload holds no readable image.", *causes, explain(skipped)]).strip())
    images = with_folders(list(arrivals.store_originals(store, ((image, file.read()) for image, file in found))))
    lost = [entry for entry in skipped if entry.is_lost]
    study_ids = arrivals.record_upload(database, images, lost)
    kept = _last_sound_copies(images)
    if replaced := [image.name for image in images if image.digest not in kept]:
        skipped.append(Skipped(files=replaced, reason=DUPLICATE))
    return Upload(study_ids, [image for image in images if image.digest in kept], skipped)


def _last_sound_copies(images: list[ImageHeader]) -> set[str]:
    """Returns the digests of the files that are read: of a patient's files with one UID, the last undamaged one."""
    sound_last = sorted(images, key=lambda image: not image.damage)
    return set({(Owner.of(image), image.instance_key): image.digest for image in sound_last}.values())


def in_order_of_files(database: Database, upload: Upload, cases: list[CaseView]) -> list[CaseView]:
    """Returns the cases in the order of the upload's files, under the names that this upload gave them.

    A file that is a case by itself gets an entry even if another has the same bytes. Other cases come last.
    """
    images_of_case = images_of(database, [case.id for case in cases])
    placed: list[tuple[int, CaseView]] = []
    places = _places_by_digest(upload.images)
    for case in cases:
        digests = [image.digest for image in images_of_case.get(case.id, [])]
        positions = sorted(at for digest in digests for at in places.get(digest, []))
        if not positions:
            placed.append((len(upload.images), case))
        elif len(digests) == 1:
            placed += [(at, case.named(upload.images[at].name)) for at in positions]
        else:
            series = Selection(exam=None, images=[upload.images[at] for at in positions])
            placed.append((positions[0], case.named(series.name)))
    return [case for _, case in sorted(placed, key=lambda entry: entry[0])]


def _places_by_digest(images: list[ImageHeader]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for at, image in enumerate(images):
        places.setdefault(image.digest, []).append(at)
    return places
