"""Teeth as DICOM codes them."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import ARCHES, UNNUMBERED

QUADRANTS = {1: "PermanentMaxillaryRight", 2: "PermanentMaxillaryLeft", 3: "MandibularLeft", 4: "MandibularRight"}
TOOTH_NAMES = "CentralIncisor LateralIncisor Canine FirstPremolar SecondPremolar FirstMolar SecondMolar ThirdMolar"


def tooth_code(number: int | None) -> Code:
    """Returns the code of the tooth with this FDI number, from DICOM's context group 4018."""
    if number is None or number == UNNUMBERED:
        return Code(*codes.SCT.Tooth)
    # The context group names tooth 32 out of pattern.
    place = "Lateral" if number == 32 else TOOTH_NAMES.split()[number % 10 - 1]
    return Code(*getattr(codes.cid4018, f"{QUADRANTS[number // 10]}{place}Tooth"))


def coded_tooth(code: Code) -> int | None:
    """Returns the FDI number of the permanent tooth that a code names, today or in earlier editions of DICOM."""
    for number in ARCHES:
        # The earlier codes run from T-54210 to T-54520 in Universal order. pydicom knows their SNOMED CT forms.
        earlier = Code(f"T-54{20 + int(ToothNumbering.UNIVERSAL.short_name(number))}0", "SRT", "")
        if code in (tooth_code(number), earlier):
            return number
    return None
