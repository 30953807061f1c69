from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.classification.teeth.numbers import number_teeth, place_marginals
from shared.records.dental import ARCHES, LOWER_ARCH, UNNUMBERED, UPPER_ARCH


def guesses(*teeth):
    return np.array([[tooth.get(number, 0) for number in ARCHES] for tooth in teeth])


def test_order_settles_two_teeth_that_claim_one_number():
    numbering = number_teeth(guesses({16: 0.6, 17: 0.4}, {16: 0.9, 15: 0.1}, {14: 1}), np.arange(3))

    assert numbering.numbers == [17, 16, 14]
    assert numbering.vacancy[15] > 0.7
    assert numbering.vacancy[16] < 0.1


def test_a_tooth_that_could_be_any_of_several_gets_no_number():
    assert number_teeth(guesses(dict.fromkeys((42, 41, 31, 32), 0.25)), np.zeros(1)).numbers == [UNNUMBERED]


@given(st.integers(0, 2**32 - 1), st.integers(0, 64), st.sampled_from([0.01, 0.2]))
def test_numbers_are_unique_and_in_order_whatever_the_network_says(seed, count, spread):
    rng = np.random.default_rng(seed)
    across = rng.random(count)

    numbering = number_teeth(rng.dirichlet([spread] * 32, count), across)

    for arch in (UPPER_ARCH, LOWER_ARCH):
        places = [arch.index(numbering.numbers[i]) for i in np.argsort(across) if numbering.numbers[i] in arch]
        assert places == sorted(set(places))
    assert all(0 <= vacancy <= 1 for vacancy in numbering.vacancy.values())


@given(st.integers(0, 2**32 - 1))
def test_marginals_agree_with_counting_every_assignment(seed):
    odds = np.random.default_rng(seed).exponential(3, (3, 4))
    sums, total = np.zeros_like(odds), 1.0
    for size in (1, 2, 3):
        for teeth in combinations(range(3), size):
            for places in combinations(range(4), size):
                sums[teeth, places] += odds[teeth, places].prod()
                total += odds[teeth, places].prod()

    assert place_marginals(odds) == pytest.approx(sums / total)
