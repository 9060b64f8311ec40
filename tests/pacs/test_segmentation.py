"""Masks as DICOM segmentations, for sources as scanners and anonymisers leave them."""

import shutil
from types import SimpleNamespace

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from kerasmed.data.cases import Source
from kerasmed.data.images import read_image
from kerasmed.data.masks import legend_of, read_mask
from kerasmed.data.sources import find_sources
from kerasmed.errors import InputError
from kerasmed.pacs.segmentation import write_segmentation
from kerasmed.pacs.source_series import read_source_series

CARD = SimpleNamespace(task="segmentation", title="Segmentation", run="0123456789", simulated=False)
NAMES = ["liver", "tumour", "vessel"]
DATA = np.random.default_rng(0).uniform(1, 100, (7, 9, 5))
KOREAN = {"SpecificCharacterSet": ["", "ISO 2022 IR 149"], "PatientName": "Hong^Gildong=洪^吉洞=홍^길동"}
SOURCES = {
    "plain": {"PatientID": "1", "PatientName": "Doe^Jane", "PatientSex": "F", "FrameOfReferenceUID": "1.2.3"},
    "bare": {"PatientID": None},
    "korean": {"PatientID": "환자2", **KOREAN},
    "anonymised": {
        "PatientID": "3",
        "PatientName": "Anonymous",
        "PatientSex": "MALE",
        "PatientBirthDate": "00000000",
        "StudyDate": "2024-01-31",
        "StudyTime": "999999",
        "StudyID": "far longer than sixteen letters",
        "ReferringPhysicianName": ["A^B", "C^D"],
    },
    "enhanced": {"PatientID": "4", "enhanced": True},
    "lossy": {"PatientID": "5", "LossyImageCompression": "01", "LossyImageCompressionRatio": 8},
}


def classes_of(values):
    """A mask that follows the image's own values, so that a frame in the wrong place shows."""
    return np.digitize(values, np.quantile(values, [0.4, 0.6, 0.8]))


def segment(folder, path, names=NAMES, classes=classes_of):
    (source,) = find_sources(folder)
    mask = classes(read_image([source]).data[..., 0])
    write_segmentation(path, read_source_series([source]), mask, names, CARD)
    return source, mask


def assert_frames_lie_on_their_images(path, source):
    """By pydicom alone: each frame marks the brightness of the very image that it refers to, at that image's place."""
    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, source.files)}
    limits = np.quantile(read_image([source]).data[..., 0], [0.4, 0.6, 0.8])
    seg = pydicom.dcmread(path)
    for groups, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        image = images[reference.ReferencedSOPInstanceUID]
        stored, place, scale = image.pixel_array, image, image
        if "ReferencedFrameNumber" in reference:
            own = image.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
            stored = stored[reference.ReferencedFrameNumber - 1]
            place, scale = own.PlanePositionSequence[0], own.PixelValueTransformationSequence[0]
        values = (stored * float(scale.RescaleSlope) + float(scale.RescaleIntercept)).astype(np.float32)
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert reference.ReferencedSOPClassUID == image.SOPClassUID
        np.testing.assert_array_equal(pixels, np.digitize(values, limits) == number)
        np.testing.assert_allclose(groups.PlanePositionSequence[0].ImagePositionPatient, place.ImagePositionPatient)


@pytest.fixture(scope="module")
def written(tmp_path_factory, write_dicom):
    """For each kind of source: a file of it, and its segmentation."""
    folder, found = tmp_path_factory.mktemp("sources"), {}
    for name, tags in SOURCES.items():
        files = write_dicom(folder / name, DATA, **tags)
        segment(folder / name, folder / f"{name}.dcm")
        found[name] = files[0], folder / f"{name}.dcm"
    for name, options in {
        "empty": {"classes": np.zeros_like},
        "names": {"names": ["간" * 40 + " 왼쪽", "간" * 40 + " 오른쪽", "a\\b\nc"]},
    }.items():
        segment(folder / "korean", folder / f"{name}.dcm", **options)
        found[name] = found["korean"][0], folder / f"{name}.dcm"
    return found


@given(st.integers(0, 2**32 - 1), st.booleans(), st.integers(1, 2))
def test_a_mask_lies_on_its_images_in_any_orientation_and_reads_back(
    tmp_path_factory, write_dicom, seed, enhanced, frames
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("scan")
    axes = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 4, 3) * rng.choice([-1, 1], 3)
    axes[:, 2] += axes[:, 1] * rng.choice([0, 0.3])  # a tilted gantry
    data = rng.uniform(1, 100, (*rng.integers(3, 8, 3), frames))
    write_dicom(folder / "scan", data, from_matvec(axes, rng.uniform(-200, 200, 3)), enhanced=enhanced)

    source, mask = segment(folder / "scan", folder / "seg.dcm")
    assert_frames_lie_on_their_images(folder / "seg.dcm", source)
    np.testing.assert_array_equal(read_mask(Source.of_file(folder / "seg.dcm"), source), mask)


@pytest.mark.parametrize("name", ["pet-dicom-slopes/dicom", "pet-dicom-phantom", "multiframe-dicom/dicom"])
def test_real_series_get_valid_segmentations_that_read_back(real_data, tmp_path, errors_in, name):
    source, mask = segment(real_data / "formats" / name, tmp_path / "seg.dcm")
    assert errors_in(tmp_path / "seg.dcm") == []
    assert_frames_lie_on_their_images(tmp_path / "seg.dcm", source)
    np.testing.assert_array_equal(read_mask(Source.of_file(tmp_path / "seg.dcm"), source), mask)


def test_a_zipped_series_whose_slices_differ_in_a_last_digit_is_segmented(tmp_path, write_dicom):
    first, *_ = write_dicom(tmp_path / "scan", DATA)
    image = pydicom.dcmread(first)
    image.ImageOrientationPatient[1] = "0.00001"
    image.save_as(first)
    source, mask = segment(
        tmp_path / shutil.make_archive(tmp_path / "a", "zip", tmp_path / "scan"), tmp_path / "seg.dcm"
    )
    np.testing.assert_array_equal(read_mask(Source.of_file(tmp_path / "seg.dcm"), source), mask)


def test_of_several_channels_the_first_dicom_one_gets_the_segmentation(tmp_path, write_dicom):
    for name in ("b", "c"):
        write_dicom(tmp_path / name, DATA)
    nib.Nifti1Image(DATA, np.diag([2.0, 2, 3, 1])).to_filename(tmp_path / "a.nii")
    channels = find_sources(tmp_path)
    mask = classes_of(read_image(channels).data[..., 1])
    write_segmentation(tmp_path / "seg.dcm", read_source_series(channels), mask, NAMES, CARD)
    assert_frames_lie_on_their_images(tmp_path / "seg.dcm", channels[1])


def test_a_volume_that_is_spread_over_multi_frame_files_is_referred_to_frame_by_frame(tmp_path, write_dicom):
    for part, start in enumerate((0, 3)):
        affine = from_matvec(np.eye(3), [0, 0, start])
        data = DATA[..., start : start + 3]
        write_dicom(tmp_path / "scan", data, affine, enhanced=True, name=str(part), SeriesInstanceUID="1.2.3")
    source, _ = segment(tmp_path / "scan", tmp_path / "seg.dcm")
    assert len(source.files) == 2
    assert_frames_lie_on_their_images(tmp_path / "seg.dcm", source)


@pytest.mark.parametrize("name", [*SOURCES, "empty", "names"])
def test_the_validator_finds_no_error(written, errors_in, name):
    assert errors_in(written[name][1]) == []


def test_the_validator_does_find_an_error(written, errors_in, tmp_path):
    seg = pydicom.dcmread(written["plain"][1])
    del seg.SegmentationType
    seg.save_as(tmp_path / "seg.dcm")
    assert errors_in(tmp_path / "seg.dcm")


def test_orthanc_files_each_as_a_new_series_of_its_source_study(written, send_to_orthanc):
    places = send_to_orthanc(sorted({file for pair in written.values() for file in pair}))
    assert len({place["study"] for place in places.values()}) == len(SOURCES)
    for image, seg in written.values():
        for key in ("patient", "study"):
            assert places[seg][key] == places[image][key]
        assert (places[seg]["name"] or "") == (places[image]["name"] or "")
        assert places[seg]["series"] != places[image]["series"]
        assert places[seg]["description"] == "RESEARCH ONLY: Segmentation"


def test_highdicom_reads_the_same_volume(written):
    (source,) = find_sources(written["plain"][0].parent)
    ours = read_mask(Source.of_file(written["plain"][1]), source)
    theirs = hd.seg.segread(written["plain"][1]).get_volume(combine_segments=True).to_patient_orientation("RAH")
    np.testing.assert_array_equal(theirs.array, ours)


def test_an_empty_mask_is_one_blank_frame_with_every_segment_described(written):
    (source,) = find_sources(written["empty"][0].parent)
    assert [item.SegmentLabel for item in pydicom.dcmread(written["empty"][1]).SegmentSequence] == NAMES
    assert not read_mask(Source.of_file(written["empty"][1]), source).any()


def test_long_names_stay_distinct_and_read_back_whole(written):
    path = written["names"][1]
    seg = pydicom.dcmread(path)
    assert len({item.SegmentLabel for item in seg.SegmentSequence}) == 3
    assert seg.PatientName == KOREAN["PatientName"]
    legend = legend_of(Source.of_file(path), np.array([1, 2, 3]))
    assert legend == {1: "간" * 40 + " 왼쪽", 2: "간" * 40 + " 오른쪽", 3: "a\\b c"}


def test_a_name_in_a_character_set_that_the_source_does_not_state_keeps_its_bytes(tmp_path, write_dicom):
    name = "홍길동".encode("euc_kr")
    write_dicom(tmp_path / "scan", DATA, PatientName=name)
    segment(tmp_path / "scan", tmp_path / "seg.dcm")
    assert name in (tmp_path / "seg.dcm").read_bytes()


def test_a_series_without_a_study_is_named(tmp_path, write_dicom):
    write_dicom(tmp_path / "scan", DATA, StudyInstanceUID=None)
    with pytest.raises(InputError, match=r"IM\d+ has no StudyInstanceUID"):
        segment(tmp_path / "scan", tmp_path / "seg.dcm")
