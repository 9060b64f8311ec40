import numpy as np

from kerasmed.simulation.ageing import aged_tissues, simulate_t1


def test_fluid_replaces_grey_matter_with_age():
    young, old = (aged_tissues(atrophy, np.random.default_rng(0)).sum(axis=(1, 2, 3)) for atrophy in (0, 1))
    assert old[0] > 1.2 * young[0] and old[1] < 0.95 * young[1]


def test_a_seed_decides_the_head():
    first, again, other = (simulate_t1(50, np.random.default_rng(seed), spacing=4).data for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
