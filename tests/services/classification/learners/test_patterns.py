import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.classification.learners.patterns import Patterns, exemplars


def column(*values):
    return np.array(values, float)[:, None]


def test_two_groups_reduce_to_their_middles():
    points = column(1, 2, 4, 17, 19, 20)

    assert points[exemplars(points)].ravel().tolist() == [2, 19]


@pytest.mark.parametrize("points", [column(5), column(3, 3, 3)])
def test_a_class_always_has_an_exemplar(points):
    assert exemplars(points).tolist() == [0]


def test_degrees_share_by_squared_distance():
    patterns = Patterns(mean=[0], deviation=[1], exemplars={"healthy": [[2]], "caries": [[19], [40]]})

    degrees = patterns.degrees(column(6, 19))

    assert degrees["healthy"] == pytest.approx([0.913514, 0], abs=1e-6)
    assert degrees["caries"] == pytest.approx([0.086486, 1], abs=1e-6)


@given(st.integers(0, 2**32 - 1))
def test_learnt_patterns_recognise_their_classes_in_any_unit(seed):
    rng, units = np.random.default_rng(seed), np.array([1, 1000, 0])
    examples = {name: rng.normal(middle, 1, (12, 3)) * units for name, middle in (("healthy", 0), ("caries", 12))}

    degrees = Patterns.learn(examples).degrees(examples["caries"])

    assert (degrees["caries"] > 0.5).all()
    assert degrees["caries"] + degrees["healthy"] == pytest.approx(1)
