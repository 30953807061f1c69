"""What is known of an image before its pixels are decoded, and ingestion's choice among a study's images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, Self, get_args

from pydantic import Field, computed_field

from shared.records.base import Record
from shared.records.report import Reason, Skipped, Source

MANUFACTURER = "Readroom"  # marks results, so that they are known if a PACS routes them back
# Reasons for declining a series that say nothing against another reconstruction of the same scan.
FAULTS_OF_ONE_SERIES = {"not_plain_ct", "no_hu", "no_skull"}
Urgency = Literal["urgent", "routine", "bulk"]  # in the order in which they are read
DeliveryScope = Literal["none", "no_alerts", "all"]  # which destinations get a result unasked, from narrow to wide


def widest(scopes: Iterable[DeliveryScope]) -> DeliveryScope:
    """Returns the one of these scopes that reaches the most destinations."""
    return max(scopes, key=get_args(DeliveryScope).index)


class ImageHeader(Record):
    """One file as received. The fields after `damage` come from DICOM tags, and are empty for other formats."""

    name: str  # the file's name as the user knows it; may hold patient data
    folder: str | None = None  # the folder or zip in `name`, if that holds no other series; empty for the input's top
    digest: str  # SHA-256 of the bytes
    format: Literal["dicom", "nifti", "picture"]
    damage: str | None = None  # why the pixels cannot be read, though the header can
    patient_id: str = ""
    patient_name: str = ""
    issuer: str = ""  # of the Patient ID
    birth_date: str = ""  # YYYY-MM-DD
    sex: str = ""  # M, F or O
    accession_number: str = ""
    studied_at: str = ""  # ISO 8601, as far as the file tells: a date, then a time, then the time's zone
    encoding: str | None = None  # of its text, where the site says that this sender names the wrong one
    age_years: float | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    instance_uid: str | None = None
    frame_of_reference_uid: str | None = None
    sop_class_uid: str = ""
    own_result: bool = False
    urgency: Urgency = "routine"
    delivery_scope: DeliveryScope = "all"
    reference: str = ""  # the uploader's own text
    modality: str = ""
    image_type: list[str] = Field(default_factory=list)
    body_part: str = ""
    description: str = ""  # of the series
    study_description: str = ""
    kernel: str = ""
    contrast: bool | None = None
    site_rules: list[str] = Field(default_factory=list)  # the names of the site's rules that match this image
    instance_number: int | None = None
    acquisition_number: int | None = None
    acquired_at_s: float | None = None  # on the scanner's clock; only differences mean anything
    has_rescale: bool = False
    rescale_type: str = ""  # the unit of its values
    energy_kev: float | None = None  # of a virtual monoenergetic image
    series_number: int | None = None
    frames: int = 1
    shape: tuple[int, int] | None = None  # rows, columns
    spacing_mm: tuple[float, float] | None = None  # between rows, between columns
    thickness_mm: float | None = None
    orientation: list[float] | None = None
    positions_mm: list[tuple[float, float, float]] = Field(default_factory=list)  # one per frame

    @property
    def study_key(self) -> str:
        """Returns the Study Instance UID, or the digest of a file that has none and so is a study by itself."""
        return self.study_uid or self.digest

    @property
    def instance_key(self) -> str:
        """Returns the SOP Instance UID, or else the digest. A patient's later image with this key replaces this one."""
        return self.instance_uid or self.digest

    def with_options_of(self, arrivals: Sequence["ImageHeader"]) -> Self:
        """Returns this header with the widest scope and the last reference of these, which are in order of arrival.

        It is at least as urgent as any that has a wider scope, so that no back-fill puts a live study last.
        """
        wider = [
            image for image in arrivals if widest([self.delivery_scope, image.delivery_scope]) != self.delivery_scope
        ]
        urgency = min([self.urgency, *(image.urgency for image in wider)], key=get_args(Urgency).index)
        scope = widest(image.delivery_scope for image in arrivals)
        reference = next((image.reference for image in reversed(arrivals) if image.reference), "")
        return self.replace(delivery_scope=scope, reference=reference, urgency=urgency)


def by_series(images: list[ImageHeader]) -> list[list[ImageHeader]]:
    """Returns the images of each series, in the order given.

    Some anonymisers leave each slice with a Series Instance UID of its own. Its protocol then stands in for that.
    """
    sizes = Counter(image.series_uid for image in images)
    series: dict[object, list[ImageHeader]] = defaultdict(list)
    for image in images:
        is_alone = sizes[image.series_uid] == 1 and image.frames == 1 and bool(image.positions_mm)
        protocol = image.description, image.kernel, image.rescale_type, image.shape, *image.image_type
        series[protocol if is_alone else image.series_uid].append(image)
    return list(series.values())


class Selection(Record):
    """The images of one case."""

    exam: str | None  # None when the study holds nothing to read
    images: list[ImageHeader]
    alternatives: list[ImageHeader] = Field(default_factory=list)  # the acquisition's other reconstructions, best first
    skipped: list[Skipped] = Field(default_factory=list)
    reason: Reason | None = None  # why there is nothing to read
    warnings: list[str] = Field(default_factory=list)
    given_name: str | None = None  # where the caller knows more than the images' own names say
    first_choice: list[str] = Field(default_factory=list)  # ingestion's images, by digest, if these have replaced them

    @property
    def chosen_digests(self) -> set[str]:
        """Returns the digests of the images that ingestion chose."""
        return set(self.first_choice) or {image.digest for image in self.images}

    @property
    def typical_image(self) -> ImageHeader:
        """Returns the image whose tags stand for the case: the first of the order that most images name."""
        orders = Counter(image.accession_number for image in self.images if image.accession_number)
        return max(self.images, key=lambda image: (orders[image.accession_number], bool(image.patient_name)))

    def next_best(self, reason: Reason) -> "Selection | None":
        """Returns the selection with its best untried alternative for images, or None if all have been tried."""
        # A series that has been tried goes to the end of the alternatives, so the first choice leads those.
        untried = list(takewhile(lambda image: image.digest not in self.first_choice, self.alternatives))
        if not untried:
            return None
        best = by_series(untried)[0]
        best_uids = {image.series_uid for image in best}
        still_skipped = [entry for entry in self.skipped if entry.is_lost or entry.series_uid not in best_uids]
        names = [image.name for image in self.images]
        return self.replace(
            images=best,
            alternatives=[image for image in self.alternatives if image.series_uid not in best_uids] + self.images,
            skipped=[*still_skipped, Skipped(files=names, series_uid=self.images[0].series_uid, reason=reason)],
            first_choice=sorted(self.chosen_digests),
        )

    @property
    def folder(self) -> str | None:
        """Returns the folder or zip that holds these images and no other series. A single file stands for itself."""
        folders = {image.folder for image in self.images}
        return folders.pop() if len(folders) == 1 and len(self.images) > 1 else None

    @computed_field  # type: ignore[prop-decorator]  # stored, so that a case can be listed by name before its report
    @property
    def name(self) -> str | None:
        """Returns what the user knows the case by: its series' folder, or else its first file."""
        return self.given_name or self.folder or min((image.name for image in self.images), default=None)

    @property
    def lost_slices(self) -> list[Skipped]:
        """Returns the files that could not be read, and may be slices of this scan."""
        if not self.images or not self.images[0].positions_mm:
            return []
        series = {None, *(image.series_uid for image in self.images)}
        return [entry for entry in self.skipped if entry.is_lost and entry.series_uid in series]

    @property
    def source(self) -> Source:
        """Returns the report's account of which images were chosen."""
        if not self.images:
            return Source(name=self.name)
        first = self.images[0]
        return Source(
            name=self.name,
            study_uid=first.study_uid,
            series_uid=first.series_uid if self.exam else None,
            description=first.description,
            images=len(self.images),
        )


class Choice(Record):
    """One exam's choice among a study's images. Images that it does not mention are left to the other exams."""

    selections: list[Selection]
    passed_over: list[tuple[ImageHeader, Reason]] = Field(default_factory=list)


@dataclass(frozen=True)
class Originals:
    """Gives an image's bytes as they were received."""

    read: Callable[[ImageHeader], bytes]
