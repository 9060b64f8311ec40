import shutil

import gdcm
import nibabel as nib
import numpy as np
import pydicom
import pytest

from kerasmed.data.pet import read_pet
from kerasmed.data.sources import find_sources
from kerasmed.data.volumes import read_header, read_volume
from kerasmed.errors import InputError

DATA = np.random.default_rng(0).uniform(1, 2, (32, 36, 5))


def assert_same_in_world_space(volume, path):
    ours = nib.as_closest_canonical(nib.Nifti1Image(volume.data, volume.affine))
    theirs = nib.as_closest_canonical(nib.load(path))
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=2e-3)
    np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), rtol=1e-5)


def check(folder):
    (source,) = find_sources(folder)
    read_header(source)


@pytest.mark.parametrize("name", ["pet-dicom-slopes/image.nii.gz", "multiframe-dicom/expected.nii"])
def test_real_series_equal_their_published_conversions(real_data, name):
    expected = real_data / "formats" / name
    assert_same_in_world_space(read_volume(expected.parent / "dicom"), expected)


@pytest.mark.parametrize("name", ["pet-dicom-slopes/dicom", "pet-dicom-phantom", "multiframe-dicom/dicom"])
def test_real_series_agree_with_dcm2niix(real_data, tmp_path, dcm2niix, name):
    folder = real_data / "formats" / name
    assert_same_in_world_space(read_volume(folder), dcm2niix(folder, tmp_path))


def test_each_slice_has_its_own_slope_however_small(tmp_path, write_dicom):
    data = DATA * [1e-9, 1e-4, 1, 1e3, 1e6]
    write_dicom(tmp_path, data)
    np.testing.assert_allclose(read_volume(tmp_path).data, data, rtol=1e-4)


@pytest.mark.parametrize("enhanced", [False, True])
def test_frames_are_in_order_of_time_across_midnight(tmp_path, write_dicom, enhanced):
    data = DATA[..., None] * [1, 2, 3, 4]
    write_dicom(tmp_path, data, injection=22 * 60 + 20, enhanced=enhanced)
    np.testing.assert_allclose(read_volume(tmp_path).data, data, rtol=1e-4)


def test_a_tilted_gantry_and_skewed_cosines_are_kept(tmp_path, write_dicom):
    affine = np.array([[2, 0.004, 0, 5], [0, 2, 0.8, 6], [0, 0, 3, 7], [0, 0, 0, 1]])
    write_dicom(tmp_path, DATA, affine)
    np.testing.assert_allclose(read_volume(tmp_path).affine, affine, atol=1e-5)


@pytest.mark.parametrize(
    "syntax",
    ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless", "DeflatedExplicitVRLittleEndian"],
)
def test_compressed_series_are_read(tmp_path, write_dicom, syntax):
    for file in write_dicom(tmp_path, DATA):
        if syntax.startswith("Deflated"):
            dataset = pydicom.dcmread(file)
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
            dataset.save_as(file)
            continue
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(file))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(file))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(file).file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_allclose(read_volume(tmp_path).data, DATA, rtol=1e-4)
    file.write_bytes(file.read_bytes()[:-300])
    with pytest.raises(InputError, match=tmp_path.name):
        read_volume(tmp_path)


def test_files_without_a_preamble_are_read(tmp_path, write_dicom):
    for file in write_dicom(tmp_path, DATA, ImageType=["ORIGINAL", "PRIMARY"]):
        dataset = pydicom.dcmread(file)
        dataset.preamble = None
        del dataset.file_meta
        dataset.save_as(file, implicit_vr=True)
    np.testing.assert_allclose(read_volume(tmp_path).data, DATA, rtol=1e-4)


@pytest.mark.parametrize(("frames", "lost", "stated"), [(1, 2, None), (1, 1, None), (1, 4, 5), (1, 0, 5), (2, 7, None)])
def test_a_missing_slice_is_an_error(tmp_path, write_dicom, frames, lost, stated):
    write_dicom(tmp_path, DATA[..., None] * np.ones(frames), NumberOfSlices=stated)[lost].unlink()
    with pytest.raises(InputError, match="a slice is missing"):
        check(tmp_path)


@pytest.mark.parametrize("kept", [132, 140, 200, 400, 700, 900, -1])
def test_an_end_slice_cut_short_is_named_from_the_headers(tmp_path, write_dicom, kept):
    last = write_dicom(tmp_path, DATA)[-1]
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{last.name}: damaged"):
        check(tmp_path)


def test_directories_reports_and_screen_captures_are_no_scans(tmp_path, write_dicom):
    write_dicom(tmp_path, DATA)
    for name in ("MediaStorageDirectoryStorage", "BasicTextSRStorage", "SecondaryCaptureImageStorage"):
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        dataset.SOPClassUID = getattr(pydicom.uid, name)
        dataset.SOPInstanceUID = dataset.SeriesInstanceUID = "1.2.3"
        if "Image" in name:
            dataset.set_pixel_data(np.ones((4, 4), np.uint8), "MONOCHROME2", 8)
        dataset.save_as(tmp_path / name, enforce_file_format=True)
    assert read_volume(tmp_path).data.shape == DATA.shape


def test_a_slice_saved_twice_counts_once(tmp_path, write_dicom):
    shutil.copy(write_dicom(tmp_path, DATA)[2], tmp_path / "copy")
    assert read_volume(tmp_path).data.shape == DATA.shape


def test_one_file_stands_for_its_series(tmp_path, write_dicom):
    pet = write_dicom(tmp_path, DATA)
    write_dicom(tmp_path, name="CT", Modality="CT")
    assert read_volume(pet[3]).data.shape == DATA.shape
    with pytest.raises(InputError, match="2 DICOM series"):
        read_volume(tmp_path)


def test_a_lone_slice_is_no_volume(tmp_path, write_dicom):
    write_dicom(tmp_path, DATA[:, :, :1])
    with pytest.raises(InputError, match="single slice"):
        check(tmp_path)


def send_again(files, **changes):
    for file in files:
        dataset = pydicom.dcmread(file)
        dataset.update({"SOPInstanceUID": pydicom.uid.generate_uid(), **changes})
        dataset.save_as(file.with_name(f"{file.name}-again"))


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize(("sent", "changes"), [(2, {}), (2, {"InstanceNumber": 99}), (10, {})])
def test_slices_sent_again_under_new_identifiers_count_once(tmp_path, write_dicom, enhanced, sent, changes):
    data = DATA[..., None] * [1, 2]
    send_again(write_dicom(tmp_path, data, enhanced=enhanced)[:sent], **changes)
    np.testing.assert_allclose(read_volume(tmp_path).data, data, rtol=1e-4)


@pytest.mark.parametrize(("sent", "changes"), [(2, {}), (5, {}), (5, {"InstanceNumber": 99})])
def test_different_slices_at_one_place_and_time_are_no_frames(tmp_path, write_dicom, sent, changes):
    send_again(write_dicom(tmp_path, DATA, SeriesType=["STATIC", "IMAGE"])[:sent], RescaleSlope=1, **changes)
    with pytest.raises(InputError, match="are duplicates"):
        check(tmp_path)


def test_two_reconstructions_under_one_series_number_are_two_scans(tmp_path, write_dicom):
    send_again(write_dicom(tmp_path, DATA, ReconstructionMethod="OSEM"), ReconstructionMethod="FBP", RescaleSlope=1)
    assert [read_volume(source).data.shape for source in find_sources(tmp_path)] == [DATA.shape] * 2


def test_odd_forms_of_a_real_series_read_as_the_series(generate, real_data):
    folder = generate("dicom_odd_series")
    for form, note in (("cropped", "cropped"), ("resent", ""), ("two_reconstructions", "no attenuation correction")):
        (source,) = find_sources(folder / form)
        assert_same_in_world_space(read_pet(source), real_data / "formats/pet-dicom-slopes/image.nii.gz")
        assert note in source.note and bool(note) == bool(source.note)
