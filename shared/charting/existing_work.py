"""The existing work that a report charts, and the same in words."""

from collections import Counter

from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import ARCHES, ExistingWork, ToothFinding, Work
from shared.records.report import Verdict

PHRASES: dict[Work, str] = {"filling": "Fillings in", "crown": "Crowns on", "root_filling": "Root fillings in"}
# A gap's place is judged from the teeth beside it, and a toothless jaw has none.
REPLACEMENTS = {"pontic": "Pontics at about", "implant": "Implants at about"}
NO_WORK = "No filling, crown or root filling was found."  # implants and pontics are sought only in gaps


def existing_work(verdict: Verdict) -> list[ExistingWork]:
    """Returns the work that was found in teeth. There is none where it was not assessed."""
    return [ExistingWork.model_validate(entry) for entry in verdict.details.get("existing_work") or []]


def work_in_words(verdict: Verdict) -> list[str]:
    """Returns a note on the work in teeth and in gaps. It says that none was found only if it was assessed."""
    numbering = ToothNumbering.of(verdict.details)
    work = existing_work(verdict)
    findings = [ToothFinding.of(finding) for finding in verdict.findings]
    places = {phrase: _places([one for one in work if one.kind == kind], numbering) for kind, phrase in PHRASES.items()}
    for kind, phrase in REPLACEMENTS.items():
        gaps = sorted(finding.tooth for finding in findings if finding.replaced_by == kind and finding.tooth)
        places[phrase] = [numbering.short_name(number) for number in gaps]
    if sentences := [f"{phrase} {', '.join(names)}." for phrase, names in places.items() if names]:
        return [" ".join(["Existing work (blue):", *sentences])]
    return [] if verdict.details.get("existing_work") is None else [NO_WORK]


def _places(work: list[ExistingWork], numbering: ToothNumbering) -> list[str]:
    """Returns the names of the numbered teeth, and then how many others each image has."""
    names = [numbering.short_name(number) for number in sorted(ARCHES) if any(one.tooth == number for one in work)]
    # After a tooth's or an image's number, a bare count would read as one more of them.
    for image, count in sorted(Counter(one.image or 0 for one in work if one.tooth is None).items()):
        teeth = "an unnumbered tooth" if count == 1 else f"{count} unnumbered teeth"
        place = f"{teeth} in image {image}" if image else teeth
        names.append(f"and {place}" if names else place)
    return names
