import gzip

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from kerasmed.data.volumes import read_header, read_volume, source_at, write_volume
from kerasmed.errors import InputError

DATA = np.random.default_rng(0).uniform(1, 2, (4, 5, 6)).astype(np.float32)


@st.composite
def images(draw):
    """DATA at any spacing and tilt, stored in any of the 48 axis orders."""
    affine = np.eye(4)
    tilt = Rotation.from_euler("xyz", draw(st.tuples(*[st.integers(-20, 20)] * 3)), degrees=True)
    affine[:3, :3] = tilt.as_matrix() * draw(st.tuples(*[st.floats(0.3, 6)] * 3))
    affine[:3, 3] = draw(st.tuples(*[st.floats(-300, 300)] * 3))
    flips = draw(st.tuples(*[st.sampled_from([1, -1])] * 3))
    return nib.Nifti1Image(DATA, affine).as_reoriented(np.c_[draw(st.permutations(range(3))), flips]), affine


def save(image, kind, folder, write_dicom):
    data, path = image.get_fdata(dtype=np.float32), folder / f"scan.{kind}"
    if kind in ("dicom", "enhanced"):
        write_dicom(path, data, image.affine, enhanced=kind == "enhanced")
    elif kind in ("nrrd", "nhdr"):
        nib.save(image, folder / "for-itk.nii")
        sitk.WriteImage(sitk.ReadImage(folder / "for-itk.nii"), path)
    else:
        formats = {"2.nii": nib.Nifti2Image, "mgz": nib.MGHImage, "hdr": nib.Nifti1Pair, "img": nib.Spm2AnalyzeImage}
        formats.get(kind, nib.Nifti1Image)(data, image.affine).to_filename(path)
    return path


KINDS = ["nii", "nii.gz", "2.nii", "hdr", "img", "mgz", "nrrd", "nhdr", "dicom", "enhanced"]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(drawn=images())
def test_any_format_and_orientation_gives_one_volume_and_takes_its_mask_back(
    tmp_path_factory, write_dicom, kind, drawn
):
    image, affine = drawn
    folder = tmp_path_factory.mktemp("스캔" if "rd" not in kind else "scan")
    source = source_at(save(image, kind, folder, write_dicom))
    volume = read_volume(source)
    canonical = nib.as_closest_canonical(nib.Nifti1Image(volume.data, volume.affine))
    assert volume.data.dtype == np.float32
    np.testing.assert_allclose(canonical.get_fdata(), DATA, rtol=1e-4)
    np.testing.assert_allclose(canonical.affine, affine, atol=1e-3)

    write_volume(folder / "mask.nii.gz", volume.data > 1.5, source)
    mask = nib.load(folder / "mask.nii.gz")
    assert mask.get_data_dtype() == np.uint8
    np.testing.assert_allclose(mask.affine, volume.affine, atol=1e-3)
    np.testing.assert_array_equal(nib.as_closest_canonical(mask).get_fdata(), DATA > 1.5)


@pytest.mark.parametrize(
    ("name", "shape", "mean"),
    [
        ("pet-dicom-slopes/dicom", (41, 43, 59), 0.66997),
        ("pet-dicom-slopes/image.nii.gz", (41, 43, 59), 0.66997),
        ("pet-dicom-phantom", (192, 192, 89), 423.025),
        ("multiframe-dicom/dicom", (64, 64, 6, 4), 101.742),
        ("multiframe-dicom/expected.nii", (64, 64, 6, 4), 101.742),
        ("volumes/anatomical.nii", (33, 41, 25), 8401.067),
        ("volumes/anatomical_as_analyze.hdr", (33, 41, 25), 8401.067),
        ("volumes/anatomical_as_analyze.img", (33, 41, 25), 8401.067),
        ("volumes/functional.nii", (17, 21, 3, 20), 3637.409),
        ("volumes/example_nifti2.nii.gz", (32, 20, 12, 2), 450.964),
        ("volumes/reoriented_anat_moved.nii", (21, 26, 22), 2725.589),
        ("volumes/test.mgz", (3, 4, 5, 2), -0.12964),
    ],
)
def test_real_files_give_their_known_values(real_data, name, shape, mean):
    data = read_volume(real_data / "formats" / name).data
    assert data.shape == shape
    assert data.mean(dtype=float) == pytest.approx(mean, rel=1e-6, abs=1e-5)


def test_real_files_keep_their_geometry(real_data):
    assert nib.aff2axcodes(read_volume(real_data / "formats/volumes/test.mgz").affine) == ("S", "A", "R")
    phantom = read_volume(real_data / "formats/pet-dicom-phantom")
    np.testing.assert_allclose(phantom.spacing, [2.083, 2.083, 2.78], atol=1e-3)


def test_nan_and_infinity_become_zero(tmp_path, write_nifti):
    data = np.array([np.nan, np.inf, -np.inf, 1e-9], np.float32).reshape(1, 2, 2)
    assert read_volume(write_nifti(tmp_path / "spm.nii", data)).data.ravel().tolist() == [0, 0, 0, np.float32(1e-9)]


@pytest.mark.parametrize(("stored", "read"), [((4, 5, 6, 1), (4, 5, 6)), ((4, 5, 3, 1, 2), (4, 5, 3, 2))])
def test_axes_of_length_one_past_the_third_are_dropped(tmp_path, write_nifti, stored, read):
    assert read_volume(write_nifti(tmp_path / "a.nii", DATA.reshape(stored))).data.shape == read


@pytest.mark.parametrize(("unit", "size"), [("meter", 0.002), ("micron", 2000), ("unknown", 2)])
def test_spacing_is_in_millimetres_and_a_mask_keeps_the_files_unit(tmp_path, unit, size):
    image = nib.Nifti1Image(DATA, np.diag([size, size, size, 1]))
    image.header.set_xyzt_units(unit)
    image.to_filename(tmp_path / "a.nii")
    write_volume(tmp_path / "mask.nii", DATA > 1.5, source_at(tmp_path / "a.nii"))
    for name in ("a.nii", "mask.nii"):
        np.testing.assert_allclose(read_volume(tmp_path / name).spacing, 2, rtol=1e-6)


def test_nrrd_frames_go_last(tmp_path):
    directions = [[np.nan] * 3, [0.2, 0, 0], [0, 0.3, 0], [0, 0, 0.4]]
    fields = {"space": "left-posterior-superior", "space directions": directions, "space units": ["cm"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), np.stack([DATA, 2 * DATA]), fields)
    volume = read_volume(tmp_path / "a.nrrd")
    np.testing.assert_array_equal(volume.data[..., 1], 2 * DATA)
    np.testing.assert_allclose(volume.affine, np.diag([-2, -3, 4, 1]))


def test_nrrd_without_a_space_is_refused(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), DATA)
    with pytest.raises(InputError, match="left and right are unknown"):
        read_volume(tmp_path / "a.nrrd")


@pytest.mark.parametrize("codes", [(1, 4), (0, 2), (1, 0), (0, 0)])
def test_a_mask_keeps_both_forms_and_codes_but_no_text_or_scaling(tmp_path, codes):
    image = nib.Nifti1Image(DATA, None, dtype=np.int16)
    image.set_qform(np.diag([2, 3, 4, 1]), codes[0])
    image.set_sform(np.diag([2, 3, 4, 1]) + np.eye(4, k=3) * 7, codes[1])
    image.header["descrip"] = "Hong Gildong"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Hong Gildong"))
    image.to_filename(tmp_path / "a.nii")
    labels = np.arange(DATA.size).reshape(DATA.shape) * 3
    write_volume(tmp_path / "mask.nii", labels, source_at(tmp_path / "a.nii"))
    scan, mask = nib.load(tmp_path / "a.nii"), nib.load(tmp_path / "mask.nii")
    np.testing.assert_array_equal(mask.affine, scan.affine)
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(mask, form)(coded=True), getattr(scan, form)(coded=True))
    np.testing.assert_array_equal(np.asarray(mask.dataobj), labels.astype(np.int16), strict=True)
    assert b"Gildong" not in (tmp_path / "mask.nii").read_bytes()


def test_a_mask_of_another_shape_is_not_written(tmp_path, write_nifti):
    with pytest.raises(ValueError, match="grid"):
        write_volume(tmp_path / "mask.nii", DATA.T, source_at(write_nifti(tmp_path / "a.nii", DATA)))


@pytest.mark.parametrize("kind", ["nii", "nii.gz", "img", "mgz", "nrrd"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_file_cut_short_fails_by_name(tmp_path, kind, kept):
    path = save(nib.Nifti1Image(np.random.default_rng(0).random((16, 16, 16)), np.eye(4)), kind, tmp_path, None)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=path.name):
        (read_volume if kind == "nrrd" else read_header)(source_at(path))


def test_a_flipped_bit_in_a_compressed_file_is_not_read_as_a_voxel(tmp_path):
    packed = bytearray(gzip.compress(nib.Nifti1Image(np.ones((32, 32, 32)), np.eye(4)).to_bytes(), compresslevel=0))
    packed[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match=r"a\.nii\.gz.*CRC"):
        read_volume(tmp_path / "a.nii.gz")


def test_gzip_in_several_members_is_read(tmp_path):
    content = nib.Nifti1Image(DATA, np.eye(4)).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:500]) + gzip.compress(content[500:]))
    np.testing.assert_array_equal(read_volume(tmp_path / "a.nii.gz").data, DATA)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("dim", [3, 2000, 2000, 2000, 1, 1, 1, 1], "past the limit"),
        ("srow_x", [0, 0, 0, 0], "no valid voxel size"),
        ("srow_x", [np.nan, 0, 0, 0], "no valid voxel size"),
        ("srow_x", [2000, 0, 0, 0], "8 m wide"),
        ("dim", [5, 2, 2, 2, 3, 5, 1, 1], "not a volume"),
    ],
)
def test_an_impossible_header_is_refused(tmp_path, write_nifti, field, value, message):
    path = write_nifti(tmp_path / "a.nii", DATA)
    with path.open("r+b") as file:
        header = nib.Nifti1Header.from_fileobj(file)
        header[field] = value
        file.seek(0)
        file.write(header.binaryblock)
    with pytest.raises(InputError, match=message):
        read_header(source_at(path))


@pytest.mark.parametrize("name", ["absent.nii", "absent", "notes.txt", "."])
def test_what_is_no_volume_is_an_input_error(tmp_path, name):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(InputError, match=tmp_path.name):
        read_volume(tmp_path / name)
