"""The tooth chart: both arches as a panoramic shows them, with each tooth's state, findings and bone level."""

from PIL import Image, ImageDraw

from services.reporting.drawing import BACKGROUND, FAINT, TEXT, font
from services.reporting.rendering import OVERVIEW_WIDTH_PX
from shared.records.dental import LOWER_ARCH, UPPER_ARCH, ToothFinding
from shared.records.report import Verdict

CONDITION_COLOURS = {
    "caries": (255, 80, 70),
    "impacted_tooth": (80, 190, 255),
    "missing_tooth": (215, 140, 255),
    "root_fracture": (255, 190, 40),
}
SHORT_NAMES = {"caries": "caries", "impacted_tooth": "impacted", "missing_tooth": "missing", "root_fracture": "broken"}
STATE_WORDS = {"absent": "absent", "uncertain": "?", "out_of_view": "not shown"}
CREST_COLOUR = (250, 240, 120)
PRESENT_FILL = (48, 54, 62)
CELL_PX = (71, 84)
MIDLINE_GAP_PX = 14


def draw_chart(verdict: Verdict, findings: list[ToothFinding]) -> Image.Image:
    """Returns the tooth chart as a picture that is as wide as the overview."""
    width, height = CELL_PX
    chart = Image.new("RGB", (OVERVIEW_WIDTH_PX, 2 * height + 46), BACKGROUND)
    draw = ImageDraw.Draw(chart)
    left = (OVERVIEW_WIDTH_PX - 16 * width - MIDLINE_GAP_PX) // 2
    levels = {entry["tooth"]: entry["value"] for entry in (item.model_dump() for item in verdict.measurements)}
    for row, arch in enumerate((UPPER_ARCH, LOWER_ARCH)):
        for place, number in enumerate(arch):
            x = left + place * width + (MIDLINE_GAP_PX if place >= len(arch) // 2 else 0)
            y = 12 + row * height
            state = verdict.details["tooth_chart"][str(number)]
            labels = [finding.label for finding in findings if finding.tooth == number]
            fill = PRESENT_FILL if state == "present" else None
            edge = CONDITION_COLOURS[labels[0]] if labels else PRESENT_FILL
            draw.rounded_rectangle((x + 2, y + 2, x + width - 2, y + height - 2), 7, fill, edge, 2)
            draw.text((x + width / 2, y + 16), str(number), TEXT if state == "present" else FAINT, font(19), "mm")
            words = [(SHORT_NAMES[label], CONDITION_COLOURS[label]) for label in labels]
            if state in STATE_WORDS:
                words.append((STATE_WORDS[state], FAINT))
            if number in levels:
                words.append((f"{levels[number]:.0%}", CREST_COLOUR))
            for line, (text, colour) in enumerate(words):
                draw.text((x + width / 2, y + 36 + 16 * line), text, colour, font(13), "mm")
    if levels:
        note = "Yellow marks and percentages: the bone level, as the share of a tooth's length in bone. Not validated."
        draw.text((left + 2, 2 * height + 30), note, FAINT, font(15), "lm")
    return chart
