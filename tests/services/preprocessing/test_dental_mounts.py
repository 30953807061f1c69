import io

import numpy as np
import pytest
from PIL import Image

from services.preprocessing.dental_mounts import find_images
from tests.dental import healthy
from tests.mounts import drawn_films, full_mouth, grid, mounted


def worst_error(found, true):
    assert len(found) == len(true)
    return max(np.abs(np.subtract(found, box)).max(1).min() for box in true)


@pytest.mark.parametrize("seed", range(24))
def test_any_layout_on_any_card_is_found_to_the_pixel(seed):
    rng = np.random.default_rng(seed)
    gutter, margin = int(rng.choice([1, 3, 8, 24])), int(rng.choice([0, 12, 60]))
    layouts = grid(4, 1, gutter, margin), grid(2, 2, gutter, margin), grid(1, 3, gutter, margin)
    boxes = [*layouts, full_mouth(gutter, margin)][seed % 4]
    films = [drawn_films()[index] for index in rng.integers(4, size=len(boxes))]
    mount = mounted(films, boxes, int(rng.choice([0, 128, 255])), int(rng.choice([0, 25])), labels=gutter > 20)

    assert worst_error(find_images(mount), boxes) == 0
    assert worst_error(find_images(mount.astype(np.uint16) * 16), boxes) == 0


def test_images_that_touch_are_parted_and_counted_in_rows():
    boxes = grid(2, 2, gutter=0, margin=0)

    assert find_images(mounted(drawn_films(), boxes, card=0)) == boxes


def test_a_scanned_card_may_be_grainy_and_unevenly_lit():
    boxes = grid(4, 1, gutter=12)
    mount = mounted(drawn_films(), boxes, card=240, radius=25)
    scan = mount * np.linspace(0.94, 1, mount.shape[1]) + np.random.default_rng(0).normal(0, 3, mount.shape)
    file = io.BytesIO()
    Image.fromarray(scan.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=80)

    assert worst_error(find_images(np.asarray(Image.open(file))), boxes) <= 2


def test_air_as_black_as_the_card_does_not_part_a_bitewings_arches():
    bitewing = healthy().grey[280:520, 780:1100]
    y, x = np.indices(bitewing.shape)
    bitewing = np.where(np.abs(y - 120) < 8 + 14 * np.abs(np.sin(x / 25)), 0, bitewing).astype(np.uint8)
    boxes = grid(2, 1, gutter=16)

    assert find_images(mounted([bitewing] * 2, boxes, card=0)) == boxes


def test_a_panoramic_is_one_image_even_with_a_faulty_line():
    panoramic = healthy().grey.copy()
    panoramic[:, 500] //= 2

    assert find_images(panoramic) == [(0, 0, 1400, 700)]


def test_one_film_is_found_in_an_unevenly_lit_surround():
    photograph = np.linspace(200, 230, 2000) + np.random.default_rng(0).normal(0, 3, (1400, 2000))
    photograph[350:1050, 300:1700] = healthy().grey

    assert worst_error(find_images(photograph.astype(np.uint8)), [(300, 350, 1700, 1050)]) <= 2
