import shutil

import numpy as np
import pytest

from services.segmentation import head_ct
from shared.errors import DeclinedError
from shared.models.folder import SHIPPED, Models
from tests.support.scans import head, volume_of


@pytest.fixture(scope="module")
def volume():
    return volume_of(head()[13:20])


def test_the_result_does_not_depend_on_the_threads(volume):
    one, two = (head_ct.run(volume, Models(threads=threads)) for threads in (1, 2))
    assert one.slab_scores[:, 0].max() > 0.95
    assert np.allclose(one.slab_scores, two.slab_scores, atol=1e-4)
    assert np.abs(one.blood.astype(int) - two.blood).max() <= 1


def test_a_sites_one_network_is_refused_until_it_is_given_both_roles(volume, tmp_path):
    shutil.copy(SHIPPED / head_ct.SCREENING_NETWORK, tmp_path)
    with pytest.raises(DeclinedError, match=r"no head_ct_second_look\.onnx.*copy it under the second name"):
        head_ct.run(volume, Models(tmp_path))
    shutil.copy(tmp_path / head_ct.SCREENING_NETWORK, tmp_path / head_ct.REFINING_NETWORK)
    versions = head_ct.run(volume, Models(tmp_path)).models
    assert versions["head_ct_blood"] == versions["head_ct_second_look"]


def test_blood_supports_the_same_place_in_the_next_slabs_alone():
    logits = np.full((4, 40, 40), -2, np.float32)
    logits[0, :20, :20] = 8
    supported = head_ct._with_neighbours(logits)
    assert (supported > 0)[:, 10, 10].tolist() == [True, True, False, False]
    assert supported[1, 35, 35] < -1.5
