"""Which CT series to read: of each acquisition, the axial, plain, soft-kernel one that covers most.

Tags only rank the series. Whether one shows a head is decided later, from its pixels.
"""

from collections.abc import Callable

from pydicom import uid

from services.ingestion.stacks import Stack, lie_apart, same_acquisition, stacks_of
from shared.imaging.geometry import slice_normal
from shared.imaging.protocols import has_bone_kernel, has_contrast, is_named_as_map, shows_head, why_not_plain_ct
from shared.records.images import Choice, ImageHeader, Selection
from shared.records.report import Reason

EXAM = "head_ct"
CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
LOCALIZERS = {"LOCALIZER", "SCOUT", "TOPOGRAM"}
COMPUTED_MAPS = {"MIP", "MINIP", "VRT", "PERFUSION", "PROJECTION IMAGE", "SCREEN SAVE", "RCBF", "RCBV", "MTT"}
LEAST_AXIAL = 0.7  # the cosine of 45 degrees
ADULT_YEARS = 18
SHORTEST_SUBSTITUTE_MM = 60  # or half of the longest series, if that is less
WHOLE_HEAD_MM = 160  # a longer series covers no more of the head
SAME_LENGTH_MM = 8  # series that differ by less cover the same
IDEAL_STEP_MM = 5
GAPLESS_STEP = 1.2  # in slice thicknesses; beyond it, slices are missing or still on their way
ASSUMED_THICKNESS_MM = 10

NOT_AXIAL = Reason(code="not_axial", message="a coronal or sagittal series")
SCREEN_CAPTURE = Reason(code="screen_capture", message="a screen capture or report, not a CT slice")
TIME_SERIES = Reason(code="time_series", message="a time series, such as perfusion or bolus tracking")
NOT_PLAIN_CT = "not_plain_ct"
OTHER_RECONSTRUCTION = Reason(code="other_reconstruction", message="another reconstruction of this scan was read")
UNUSABLE_HEADS = {
    NOT_AXIAL: "The head CT has no axial series.",
    TIME_SERIES: "The head CT has only a series that shows the same places over and over, such as perfusion.",
}
# A flaw rules a series out only if the study has a series without it, and without any flaw listed earlier.
FLAWS: list[tuple[Callable[[ImageHeader], bool | None], Reason]] = [
    (lambda image: shows_head(image) is False, Reason(code="other_body_part", message="labelled as another body part")),
    (has_contrast, Reason(code="contrast", message="a contrast series")),
    (has_bone_kernel, Reason(code="bone_kernel", message="a bone kernel")),
]


def select(images: list[ImageHeader]) -> Choice:
    """Returns one selection for each CT acquisition that may be of a head, and why other CT images were passed over."""
    volumes = [[image] for image in images if image.format == "nifti"]
    selections = [Selection(exam=EXAM, images=volume, warnings=_scope_warnings(volume[0])) for volume in volumes]
    ct = [image for image in images if image.modality == "CT" or image.sop_class_uid in CT_CLASSES]
    placed = {image.series_uid for image in ct if image.positions_mm}
    verdicts = [(image, _why_not_a_slice(image, bool(placed) and image.series_uid not in placed)) for image in ct]
    passed_over = [(image, reason) for image, reason in verdicts if reason]
    stacks = stacks_of([image for image, reason in verdicts if not reason])
    passed_over += [(image, TIME_SERIES) for stack in stacks if stack.is_time_series for image in stack.images]
    stacks = [stack for stack in stacks if not stack.is_time_series]

    for cause, message in UNUSABLE_HEADS.items():
        heads = [image for image, reason in passed_over if reason == cause and shows_head(image)]
        if heads and not (stacks or selections):
            selections.append(Selection(exam=EXAM, images=heads, reason=cause.replace(message=message)))
    maps = [(image, reason) for image, reason in passed_over if reason.code == NOT_PLAIN_CT]
    maps = [(image, reason) for image, reason in maps if shows_head(image) is not False]
    if maps and not selections and all(shows_head(stack.first) is False for stack in stacks):
        reason = Reason(code=NOT_PLAIN_CT, message=f"The study has no plain CT of the head, only {maps[0][1].message}.")
        selections.append(Selection(exam=EXAM, images=[image for image, _ in maps], reason=reason))

    longest_mm = max((stack.length_mm for stack in stacks), default=0)
    for flawed, reason in FLAWS:
        # A test slice or a planning scan is no substitute for a flawed series that covers the head.
        sound = [stack for stack in stacks if not (flawed(stack.first) or is_named_as_map(stack.first))]
        sound = [stack for stack in sound if stack.length_mm >= min(longest_mm / 2, SHORTEST_SUBSTITUTE_MM)]
        needless = [
            stack
            for stack in stacks
            if flawed(stack.first) and "prefer" not in stack.first.site_rules and _has_substitute(stack, sound)
        ]
        passed_over += [(image, reason) for stack in needless for image in stack.images]
        stacks = [stack for stack in stacks if stack not in needless]

    for reconstructions in _acquisitions(stacks):
        best, *rest = _best_first(reconstructions)
        others = [image for stack in rest for image in stack.images]
        passed_over += [(image, OTHER_RECONSTRUCTION) for image in others]
        selections.append(
            Selection(exam=EXAM, images=best.images, alternatives=others, warnings=_scope_warnings(best.first))
        )
    return Choice(selections=selections, passed_over=passed_over)


def _why_not_a_slice(image: ImageHeader, beside_slices: bool) -> Reason | None:
    if image.shape is None:
        return Reason(code="damaged", message=image.damage or "it has no pixels")
    if LOCALIZERS.intersection(image.image_type):
        return Reason(code="localizer", message="a localizer")
    if image.sop_class_uid and image.sop_class_uid not in CT_CLASSES:
        return SCREEN_CAPTURE
    if beside_slices and not image.positions_mm and "DERIVED" in image.image_type:  # a dose page stored as CT
        return SCREEN_CAPTURE
    if maps := COMPUTED_MAPS.intersection(image.image_type):
        return Reason(code="computed_map", message=f"a computed map ({', '.join(sorted(maps))}), not a CT slice")
    if cause := why_not_plain_ct(image):
        return Reason(code=NOT_PLAIN_CT, message=cause)
    if image.orientation and slice_normal(image.orientation)[2] < LEAST_AXIAL:
        return NOT_AXIAL
    return None


def _has_substitute(stack: Stack, sound: list[Stack]) -> bool:
    """Returns whether one of the sound stacks can be read in place of this flawed one.

    An unlabelled series from elsewhere in the body is no substitute for one that is labelled as the head.
    """
    return any(shows_head(other.first) or not (shows_head(stack.first) and lie_apart(stack, other)) for other in sound)


def _acquisitions(stacks: list[Stack]) -> list[list[Stack]]:
    """Returns the stacks grouped by the pass of the scanner that they were reconstructed from."""
    groups: list[list[Stack]] = []
    for stack in stacks:
        for group in groups:
            if all(same_acquisition(stack, other) for other in group):
                group.append(stack)
                break
        else:
            groups.append([stack])
    return groups


def _best_first(stacks: list[Stack]) -> list[Stack]:
    enough_mm = min(max(stack.length_mm for stack in stacks) - SAME_LENGTH_MM, WHOLE_HEAD_MM)

    def merit(stack: Stack) -> tuple[object, ...]:
        return (
            "prefer" in stack.first.site_rules,
            not is_named_as_map(stack.first),
            not any(flawed(stack.first) for flawed, _ in FLAWS),
            min(stack.length_mm, enough_mm),
            not any(image.damage for image in stack.images),
            stack.step_mm < GAPLESS_STEP * (stack.first.thickness_mm or ASSUMED_THICKNESS_MM),
            "DERIVED" not in stack.first.image_type,
            -abs(stack.step_mm - IDEAL_STEP_MM),
            -(stack.first.series_number or 0),  # the scanner's own reconstruction comes before what is made from it
            stack.first.series_uid or "",
        )

    return sorted(stacks, key=merit, reverse=True)


def _scope_warnings(image: ImageHeader) -> list[str]:
    warnings = []
    if image.age_years is not None and image.age_years < ADULT_YEARS:
        warnings.append("The patient is a child; accuracy in children has not been measured on its own.")
    stated = {"age": image.age_years, "kernel": has_bone_kernel(image)}
    unknown = ", ".join(name for name, value in stated.items() if value is None)
    if unknown:
        warnings.append(f"Unknown from the files: {unknown}. Read as an adult's soft-kernel scan.")
    return warnings
