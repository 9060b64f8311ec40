from dataclasses import replace
from itertools import permutations

import nibabel as nib
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from kerasmed.data.cases import Case, Source
from kerasmed.data.masks import write_mask
from kerasmed.evaluation.segmentation import dice
from kerasmed.tasks.segmentation.plan import Plan
from kerasmed.tasks.segmentation.preparation import SegmentationPreparation
from kerasmed.tasks.segmentation.segmenter import segment
from kerasmed.tasks.segmentation.slices import Slices

PLAN = Plan(False, 1, 2, 0.5, (16, 24), 2, 1, 1.0, [None], 0.0, True, ())


def threshold(inputs):
    """A model whose right answer is known: whatever is brighter than 0.5 in the middle slice."""
    bright = inputs["image"][:, :, :, 1, 0]
    return {"probabilities": np.stack([1 - bright, bright], axis=3)}


@given(
    shape=st.tuples(*[st.integers(7, 20)] * 3),
    spacing=st.tuples(*[st.sampled_from([1.0, 1.5, 4.0])] * 3),
    order=st.sampled_from(list(permutations(range(3)))),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
    tilt=st.tuples(*[st.floats(-0.4, 0.4)] * 3),
    axis=st.sampled_from([None, 0, 1, 2]),
    flips=st.booleans(),
)
def test_a_predicted_mask_returns_to_its_own_grid(tmp_path_factory, shape, spacing, order, signs, tilt, axis, flips):
    folder = tmp_path_factory.mktemp("grid")
    matrix = Rotation.from_rotvec(tilt).as_matrix() @ np.eye(3)[:, order] * np.multiply(spacing, signs)
    image = np.zeros(shape, np.float32)
    image[1:4, 2:, :5] = image[4:, -3:, 1:4] = 1
    nib.Nifti1Image(
        image + np.linspace(0, 0.01, image.size).reshape(shape), from_matvec(matrix, [3, -40, 9])
    ).to_filename(folder / "image.nii")
    source = Source.of_file(folder / "image.nii")
    scan = SegmentationPreparation()(Case("a", "a", (source,)))
    write_mask(folder / "mask.nii", segment(scan, replace(PLAN, axis=axis), threshold, 2, flips=flips), source)
    written = nib.load(folder / "mask.nii")
    np.testing.assert_array_equal(written.affine, nib.load(source.path).affine)
    np.testing.assert_array_equal(written.dataobj, image)


def test_shrunken_and_stretched_slices_come_back_in_place():
    ball = (np.linalg.norm(np.indices((61, 47, 9)).T - [35, 20, 4], axis=3).T < 14).astype(np.float32)
    for spacing in (2.0, None):
        plan = replace(PLAN, spacing=spacing, window=(32, 32))
        assert dice(ball, segment({"image": ball[..., None], "spacing": np.ones(3)}, plan, threshold, 2)) > 0.97


def test_neighbours_lie_at_the_plans_distance_whatever_the_scans_own():
    image = np.broadcast_to(np.arange(9.0)[:, None], (4, 4, 9, 1))
    assert Slices(image, np.array([0.5, 0.5, 0.5]), PLAN).image(4)[0, 0, :, 0].tolist() == [2, 4, 6]
    assert Slices(image, np.array([0.5, 0.5, 1.0]), PLAN).image(0)[0, 0, :, 0].tolist() == [0, 0, 1]


def test_only_the_largest_part_is_kept_where_the_plan_says_so():
    image = np.zeros((16, 24, 3, 1), np.float32)
    image[2:8, 2:8] = image[12:14, 20:22] = 1
    scan = {"image": image, "spacing": np.full(3, 0.5)}
    assert segment(scan, PLAN, threshold, 2).sum() == 120
    assert segment(scan, replace(PLAN, in_one_piece=[1]), threshold, 2).sum() == 108
