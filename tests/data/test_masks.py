import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec
from PIL import Image
from scipy import ndimage

from kerasmed.data.images import find_images, read_image
from kerasmed.data.masks import read_mask, read_written_mask, write_mask
from kerasmed.data.picture_masks import COLOUR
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


@pytest.mark.parametrize(
    ("labels", "affine", "reason"),
    [
        (LABELS, np.eye(4), "one shape and different geometry"),
        (LABELS, np.diag([1.5, 1.5, 1.5, 1]), "one shape and different geometry"),
        (LABELS.T, np.eye(4), "one shape and different geometry"),
        (LABELS[::2, ::2], np.diag([1.25, 1.25, 1.25, 1]), "the image's header and another size"),
        (LABELS[:7, :8], np.eye(4), "no geometry"),
    ],
)
def test_a_header_that_would_shrink_or_move_a_mask_is_an_error(save, labels, affine, reason):
    with pytest.raises(InputError, match=reason):
        read_mask(save("m", labels, affine), save("i", LABELS, np.diag([1.25, 1.25, 1.25, 1])))


@pytest.mark.parametrize(("kind", "top"), [(np.uint8, 7), (np.uint8, 200), (np.int8, 14), (np.int16, 2035)])
def test_labels_scaled_into_a_small_integer_are_recovered(tmp_path, save, kind, top):
    labels = np.where(LABELS == 2, top, LABELS).astype(np.float32)
    nib.Nifti1Image(labels, AFFINE, dtype=kind).to_filename(tmp_path / "m.nii")
    np.testing.assert_array_equal(read_mask(find_images(tmp_path / "m.nii")[0], save("i", LABELS)), labels)


@pytest.mark.parametrize("values", [LABELS * 0.4, np.where(LABELS == 2, 2035, LABELS * 9)], ids=["shares", "too wide"])
def test_scaling_excuses_no_more_than_its_own_step(tmp_path, save, values):
    nib.Nifti1Image(values.astype(np.float32), AFFINE, dtype=np.uint8).to_filename(tmp_path / "m.nii")
    with pytest.raises(InputError, match="whole numbers"):
        read_mask(find_images(tmp_path / "m.nii")[0], save("i", LABELS))


@pytest.mark.parametrize("label", [4, 255])
def test_a_volume_interpolated_into_whole_numbers_is_an_error(save, label):
    ball = np.linalg.norm(np.indices((16, 16, 16)) - 8, axis=0) < 5
    soft = ndimage.zoom(ball * float(label), 1.7, order=1).round()
    with pytest.raises(InputError, match="soft edges"):
        read_mask(save("m", soft, np.eye(4)), save("i", soft, np.eye(4)))


def turned(folder, name, pixels, orientation=None):
    tags = Image.Exif()
    tags.update({0x0112: orientation} if orientation else {})
    Image.fromarray(pixels).save(folder / name, exif=tags)
    return find_images(folder / name)[0]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photographs_mask_lies_on_it_or_is_an_error(tmp_path, orientation):
    stored = np.zeros((6, 8), np.uint8)
    stored[:2, :3] = 255
    image = turned(tmp_path, "i.png", stored, orientation)
    shown = read_image([image]).data[..., 0]
    write_mask(tmp_path / "own.png", shown, image)
    for mask in (turned(tmp_path, "m.png", stored, orientation), *find_images(tmp_path / "own.png")):
        np.testing.assert_array_equal(read_mask(mask, image), shown)
    for drawn in (stored, shown[..., 0]):
        if orientation > 4:  # the mask's size shows how it was drawn
            np.testing.assert_array_equal(read_mask(turned(tmp_path, "m.png", drawn), image), shown)
        else:
            with pytest.raises(InputError, match="turned or mirrored"):
                read_mask(turned(tmp_path, "m.png", drawn), image)


@pytest.mark.parametrize("values", [range(6), [0, 60, 120, 180, 300], [0, COLOUR + 0xFF, COLOUR + 0xFF00]])
def test_a_speckled_prediction_reads_back_as_it_was_written(tmp_path, save, values):
    images = {"m.png": turned(tmp_path, "i.png", np.zeros((20, 30), np.uint8))}
    if max(values) < COLOUR:
        images["m.nii.gz"] = save("i", LABELS, np.diag([-1.0, 2, 3, 1]))
    for name, image in images.items():
        labels = np.random.default_rng(0).choice(values, read_image([image]).data.shape[:3])
        write_mask(tmp_path / name, labels, image)
        np.testing.assert_array_equal(read_written_mask(tmp_path / name), labels)
