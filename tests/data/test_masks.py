import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec

from kerasmed.data.images import find_images, read_image
from kerasmed.data.masks import read_mask, write_mask
from kerasmed.errors import InputError

AFFINE = from_matvec(np.diag([1.0, 2, 3]), [5, -7, 11])
LABELS = np.zeros((8, 9, 10), np.float32)
LABELS[1:3, 2:6, 3:5], LABELS[5, 6, 7] = 1, 2


@pytest.fixture
def save(tmp_path):
    def save(name, data, affine=AFFINE):
        nib.Nifti1Image(data, affine).to_filename(tmp_path / f"{name}.nii")
        return find_images(tmp_path / f"{name}.nii")[0]

    return save


def moved(*millimetres):
    return from_matvec(np.eye(3), millimetres) @ AFFINE


def test_origins_a_hair_apart_are_the_same_grid(save):
    np.testing.assert_array_equal(read_mask(save("m", LABELS, moved(3e-4, -3e-4, 0)), save("i", LABELS)), LABELS)


def test_a_mask_in_another_axis_order_is_aligned_in_world_space(save):
    turned = nib.Nifti1Image(LABELS, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]])
    np.testing.assert_array_equal(read_mask(save("m", turned.get_fdata(), turned.affine), save("i", LABELS)), LABELS)


def test_a_cropped_mask_is_put_in_its_place(save):
    np.testing.assert_array_equal(read_mask(save("m", LABELS[1:6, 2:7], moved(1, 4, 0)), save("i", LABELS)), LABELS)


@pytest.mark.parametrize("affine", [moved(500, 0, 0), moved(2, 0, 0), np.eye(4)])
def test_a_mask_off_its_image_is_an_error(save, affine):
    with pytest.raises(InputError, match="does not lie on"):
        read_mask(save("m", LABELS, affine), save("i", LABELS))


def test_a_mask_that_vanishes_or_is_cut_on_the_image_is_an_error(save):
    with pytest.raises(InputError, match="label 2 vanishes"):
        read_mask(save("m", LABELS), save("i", LABELS[:4]))
    with pytest.raises(InputError, match="falls outside"):
        read_mask(save("m", LABELS), save("i", LABELS[2:], moved(2, 0, 0)))


def test_labels_are_rounded_but_probabilities_are_refused(save):
    nearly = np.select([LABELS == 1, LABELS == 2], [0.9999, 2.0001]).astype(np.float32)
    np.testing.assert_array_equal(read_mask(save("m", nearly), save("i", LABELS)), LABELS)
    with pytest.raises(InputError, match=r"holds the value 0\.4"):
        read_mask(save("m", LABELS * 0.4), save("i", LABELS))


def test_channels_on_different_grids_are_an_error(save):
    assert read_image([save("a", LABELS), save("b", LABELS, moved(3e-4, 0, 0))]).data.shape == (8, 9, 10, 2)
    with pytest.raises(InputError, match="not on the grid"):
        read_image([save("a", LABELS), save("b", LABELS, moved(1, 0, 0))])


def test_a_mask_of_a_dicom_series_overlays_it_in_itk(real_data, tmp_path):
    (series,) = find_images(real_data / "formats/pet-dicom-slopes/dicom")
    write_mask(tmp_path / "mask.nii.gz", read_image([series]).data[..., 0] > 2, series)
    image, mask = map(sitk.ReadImage, (real_data / "formats/pet-dicom-slopes/image.nii.gz", tmp_path / "mask.nii.gz"))
    assert mask.GetPixelID() == sitk.sitkUInt8
    overlaid = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(overlaid), sitk.GetArrayFromImage(image) > 2)
