"""Turns the mask into findings."""

from scipy import ndimage

from shared.records.report import Finding, Verdict
from shared.records.spot import Conclusion, Labels, Probabilities


class Spot(Finding):
    """A finding with its box, as x0, y0, x1, y1 in pixels."""

    box: tuple[int, int, int, int]


def run(probabilities: Probabilities, labels: Labels) -> Conclusion:
    """Returns a finding for each connected spot."""
    spots: list[Finding] = [
        Spot(
            label="spot",
            score=float(probabilities.values[rows, columns].max()),
            side=None,
            explanation="It is brighter than 80% of white.",
            box=(columns.start, rows.start, columns.stop, rows.stop),
        )
        for rows, columns in ndimage.find_objects(ndimage.label(labels.values)[0])
    ]
    verdict = Verdict(
        outcome="suspected" if spots else "nothing_detected",
        summary=f"Bright spots: {len(spots)}.",
        score=float(probabilities.values.max()),
        findings=spots,
    )
    return Conclusion(verdict=verdict)
