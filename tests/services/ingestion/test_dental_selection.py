import pytest

from services.ingestion.dental import select
from shared.records.images import ImageHeader


def header(modality, body_part="", format="dicom"):
    return ImageHeader(name="a", digest=modality, format=format, modality=modality, body_part=body_part, shape=(9, 9))


@pytest.mark.parametrize(
    ("image", "chosen"),
    [
        (header("PX"), True),
        (header("IO", "CHEST"), True),
        (header("DX", "JAW"), True),
        (header("CR"), True),
        (header("OT"), True),
        (header("", format="picture"), True),
        (header("DX", "CHEST"), False),
        (header("CT", "JAW"), False),
        (header("", format="nifti"), False),
    ],
)
def test_tags_only_rule_images_out(image, chosen):
    assert len(select([image]).selections) == chosen


def test_each_radiograph_is_a_case_and_a_scans_screen_capture_is_none():
    images = [header("IO"), header("PX"), header("CT"), header("OT")]

    assert [selection.images for selection in select(images).selections] == [images[1:2], images[:1]]


def test_a_studys_intraoral_images_are_one_case_in_the_order_of_taking():
    later, earlier = (header("IO").replace(digest=str(number), instance_number=number) for number in (2, 1))
    mistagged_panoramic = header("IO").replace(shape=(1000, 2000))

    selections = select([later, mistagged_panoramic, earlier]).selections

    assert [selection.images for selection in selections] == [[mistagged_panoramic], [earlier, later]]
