import numpy as np
import pytest

from kerasmed.augmentation.shift_and_mirror import shift_and_mirror


@pytest.mark.parametrize(("mirror", "across"), [(False, {0, 1, 2}), (True, {0, 1, 2, 5, 6, 7})])
def test_a_point_moves_by_up_to_the_shift_and_only_left_and_right_swap(mirror, across):
    volumes = np.zeros((100, 8, 7, 6, 1), np.float32)
    volumes[:, 1, 2, 4] = 1
    case, x, y, z, _ = np.nonzero(shift_and_mirror(volumes, [0, 1], 1, mirror=mirror))
    assert len(case) == 100 and (set(x), set(y), set(z)) == (across, {1, 2, 3}, {3, 4, 5})
