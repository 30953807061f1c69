"""Regions and rules in a radiologist's words."""

from services.classification.bleeds.regions import Region
from services.classification.bleeds.rules import OUTSIDE_THE_CAVITY
from services.classification.learners.rules import Condition, Rule
from shared.records.head_ct import SUBTYPES, SecondOpinion, Size, plus_or_minus

ATTRIBUTES = {
    "blood_score": ("the network's score for blood", ""),
    "own_score": ("the score that it alone would give the scan", ""),
    **{f"{name}_score": (f"its {name} score", "") for name in SUBTYPES},
    "mean_hu": ("mean density", " HU"),
    "sd_hu": ("the spread of density", " HU"),
    "contrast_hu": ("density above the brain's", " HU"),
    "least_depth_mm": ("the least distance from the inner table", " mm"),
    "mean_depth_mm": ("the mean distance from the inner table", " mm"),
    "area_mm2": ("the largest section", " mm²"),
    "perimeter_mm": ("the perimeter", " mm"),
    "length_mm": ("the long axis", " mm"),
    "width_mm": ("the short axis", " mm"),
    "axis_ratio": ("the ratio of long to short axis", ""),
    "radial_distance": ("the relative distance from the centre of all regions", ""),
    "midline_mm": ("the distance from the midline", " mm"),
    "volume_ml": ("volume", " mL"),
}
PLACE_ATTRIBUTES = {  # the tree tests none of these
    "below_brain_mm": ("the distance below the wide part of the brain", " mm"),
    "leftward_mm": ("the distance to the left of the midline", " mm"),
    "forward_mm": ("the distance in front of the middle of the head", " mm"),
}
SIDE_WORDS = {"left": "on the left", "right": "on the right", "midline": "in the midline", None: "on an unknown side"}
TOUCHING_MM = 2.5  # depth is known to about 2 mm


def millilitres(size: Size, *, at_least: bool) -> str:
    """Returns a volume in words, with its error. `at_least` marks it as a lower bound."""
    if size.volume_ml < 0.1:
        return "under 0.1 mL in the slices received" if at_least else "under 0.1 mL"
    digits = int(size.volume_ml < 10)
    bound = "at least " if at_least else ""
    return f"{bound}{size.volume_ml:.{digits}f} mL{plus_or_minus(size.volume_error_ml, 'mL', digits)}"


def _thickness(size: Size, *, at_least: bool) -> str:
    if size.thickness_slice is None:
        return ""
    bound = "at least " if at_least else ""
    figure = f"{bound}{size.thickness_mm:.1f} mm{plus_or_minus(size.thickness_error_mm, 'mm')}"
    return f" Its greatest thickness is {figure}, on slice {size.thickness_slice + 1}."


def _condition(condition: Condition) -> str:
    name, unit = (ATTRIBUTES | PLACE_ATTRIBUTES)[condition.attribute]
    digits = 1 if unit else 2
    if isinstance(condition.value, tuple):
        low, high = condition.value
        return f"{name} is between {low:.{digits}f} and {high:.{digits}f}{unit}"
    return f"{name} is {'above' if condition.operator == '>' else 'at most'} {condition.value:.{digits}f}{unit}"


def rule_in_words(rule: Rule) -> str:
    """Returns a rule's conditions in words, and how often it was right."""
    premise = ", ".join(map(_condition, rule.conditions)) or "the rules make no distinction"
    if rule in OUTSIDE_THE_CAVITY:
        return f"it lies outside the cranial cavity: {premise}"
    return f"{premise} (right in {rule.cases - rule.errors} of {rule.cases} training regions)"


def opinion_in_words(opinion: SecondOpinion, label: str) -> str:
    """Returns the forest's opinion in words, saying so if it differs from `label`."""
    similar = opinion.similar_cases
    words = f"Of the {len(similar)} most similar training regions, {similar.count(label)} had that subtype."
    return words if opinion.label == label else f"The subtype is uncertain: it may be {opinion.label}. {words}"


def explain(regions: list[Region], size: Size, rule: Rule, slice_number: int, slices: int, *, partial: bool) -> str:
    """Returns a finding's explanation. `regions` are its own, largest first; `rule` decided the largest."""
    region, values = regions[0], regions[0].descriptors
    volume = millilitres(size, at_least=partial)
    parts, subject = (f" in {len(regions)} parts", "The largest") if regions[1:] else ("", "It")
    where = SIDE_WORDS[region.side]
    depth_mm = values["least_depth_mm"]
    depth = "against the inner table" if depth_mm <= TOUCHING_MM else f"{depth_mm:.0f} mm deep to the inner table"
    # The short axis of a crescent is that of its curve, and would be taken for its thickness.
    short_axis = f" x {values['width_mm']:.0f} mm" if size.thickness_mm is None else " mm in length"
    extent = f"{values['length_mm']:.0f}{short_axis}"
    return (
        f"Suspected {rule.label} haemorrhage {where}, {volume}{parts}.{_thickness(size, at_least=partial)} "
        f"{subject} lies {depth} and is widest on "
        f"slice {slice_number} of {slices} from the foot, at about {extent}. "
        f"Mean density {values['mean_hu']:.0f} HU, against "
        f"{values['mean_hu'] - values['contrast_hu']:.0f} HU for the brain. "
        f"Called {rule.label} because {rule_in_words(rule)}."
    )
