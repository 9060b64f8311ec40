import json

import numpy as np
import pytest

from kerasmed.data.pet import check_pet, frames_of, is_known_to_be_corrected, read_pet
from kerasmed.data.sources import find_sources
from kerasmed.errors import InputError

FULL = [(start, 10) for start in range(0, 120, 10)]
BOLUS = [(0, 0.5), (0.5, 0.5), (1, 1), (2, 3), (5, 5), (10, 10)]


@pytest.fixture(params=["dicom", "enhanced", "bids"])
def scan(request, tmp_path, write_dicom, write_nifti):
    """Make a scan in which each frame's voxels hold the minute of its middle."""

    def make(minutes=((90, 20),), tracer="Florbetaben", injected=True, corrected=True, modality="PT"):
        data = np.ones((2, 2, 2, 1)) * [start + length / 2 for start, length in minutes]
        if request.param == "bids":
            write_nifti(tmp_path / "scan.nii", data)
            sidecar = {
                "Modality": modality,
                "TracerName": tracer,
                "AttenuationCorrection": "CT-based" if corrected else "none",
                "FrameTimesStart": [60 * (start - minutes[0][0]) for start, _ in minutes],
                "FrameDuration": [60 * length for _, length in minutes],
            }
            (tmp_path / "scan.json").write_text(
                json.dumps(sidecar | {"InjectionStart": -60 * minutes[0][0]} if injected else sidecar)
            )
        else:
            tags = {"CorrectedImage": ["DECY", "ATTN" if corrected else "RAN"], "Modality": modality}
            options = {"injection": 23 * 60 if injected else None, "enhanced": request.param == "enhanced"}
            write_dicom(tmp_path, data, minutes=minutes, tracer=tracer, **options, **tags)
        return find_sources(tmp_path, modality="PT")[0]

    return make


@pytest.mark.parametrize(
    ("options", "middle"),
    [
        ({"minutes": FULL}, 100),
        ({"minutes": FULL, "tracer": "AV-45"}, 60),
        ({"minutes": FULL, "tracer": "Solution"}, 110),
        ({"minutes": FULL, "injected": False}, 100),
        ({"minutes": FULL, "injected": False, "tracer": "AV-45"}, 60),
        ({"minutes": FULL[:6], "injected": False}, 50),
        ({"minutes": [(0, 5), (5, 5), (90, 5), (95, 15)]}, 100),
        ({"minutes": [(70, 5), (75, 5), (80, 5), (85, 5)]}, 80),
        ({"minutes": [(120, 10), (130, 10), (140, 10)]}, 130),
        ({"minutes": [(0, 10), (10, 10)], "injected": False}, 10),
    ],
)
def test_the_tracers_late_frames_are_averaged_by_duration(scan, options, middle):
    source = scan(**options)
    check_pet(source)
    np.testing.assert_allclose(read_pet(source).data, np.full((2, 2, 2), middle), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"minutes": [(0, 10)]}, "early-phase"),
        ({"minutes": [(0, 5), (5, 5)]}, "early-phase"),
        ({"minutes": BOLUS, "injected": False}, "early-phase"),
        ({"tracer": "FDG -- fluorodeoxyglucose"}, "FDG"),
        ({"tracer": "[18F]AV-1451"}, "tau"),
        ({"corrected": False}, "no attenuation correction"),
        ({"modality": "CT"}, "CT, not PET"),
    ],
)
def test_scans_that_would_look_positive_are_refused(scan, options, reason):
    source = scan(**options)
    for action in (check_pet, read_pet) if reason == "early-phase" and len(options["minutes"]) > 1 else (check_pet,):
        with pytest.raises(InputError, match=reason):
            action(source)


@pytest.mark.parametrize(
    ("options", "is_timed", "description"),
    [
        ({}, True, "one frame, 90 to 110 minutes after injection"),
        ({"minutes": FULL, "tracer": "AV-45"}, True, "frames 6 to 7, 50 to 70 minutes after injection"),
        ({"injected": False}, False, "the time after injection is not recorded"),
        ({"minutes": FULL, "injected": False}, False, "frames 10 to 11, 90 to 110 minutes into the scan; the time"),
    ],
)
def test_the_frames_used_are_described(scan, options, is_timed, description):
    frames = frames_of(scan(**options))
    assert frames.is_timed == is_timed
    assert frames.description.startswith(description)


def outcome(path):
    (source,) = find_sources(path)
    try:
        check_pet(source)
    except InputError as error:
        return next(reason for reason in ("early-phase", "attenuation correction") if reason in str(error))
    return round(float(read_pet(source).data.mean()))


@pytest.mark.parametrize(
    ("minutes", "tags", "expected"),
    [
        (FULL, {}, 60),
        (FULL, {"SeriesTime": "100000", "DecayCorrection": "START"}, 60),
        (BOLUS + FULL[2:], {}, 60),
        ([*FULL[:2], (50, 10), (60, 10), (70, 10)], {}, 60),
        ([(50, 20)], {"SeriesTime": "100000", "DecayCorrection": "ADMIN"}, 60),
        (BOLUS, {}, "early-phase"),
        ([(0, 10)], {"DecayCorrection": "ADMIN"}, "early-phase"),
        ([(5, 5), (10, 5)], {"SeriesTime": "100500", "DecayCorrection": "ADMIN"}, "early-phase"),
        ([(0, 10)], {"SeriesDescription": "Brain AV45 Early"}, "early-phase"),
        ([(50, 20)], {"CorrectedImage": "DECY", "AttenuationCorrectionMethod": "NONE"}, "attenuation correction"),
        ([(50, 20)], {"CorrectedImage": "DECY", "SeriesDescription": "[BR_NAC] Brain"}, "attenuation correction"),
        ([(50, 20)], {"CorrectedImage": "DECY", "SeriesDescription": "PET Uncorrected"}, "attenuation correction"),
        ([(50, 20)], {"CorrectedImage": "DECY", "Units": "PROPCPS"}, "attenuation correction"),
    ],
)
def test_dcm2niix_changes_no_result(tmp_path, write_dicom, dcm2niix, minutes, tags, expected):
    data = np.ones((4, 4, 3, 1)) * [start + length / 2 for start, length in minutes]
    write_dicom(tmp_path / "dicom", data, minutes=minutes, tracer="AV-45", **tags)
    assert outcome(tmp_path / "dicom") == outcome(dcm2niix(tmp_path / "dicom", tmp_path)) == expected


def test_what_dcm2niix_leaves_out_is_not_claimed(tmp_path, write_dicom, dcm2niix):
    write_dicom(tmp_path / "dicom", minutes=[(0, 10)], CorrectedImage="DECY", DecayCorrection="START")
    (source,) = find_sources(dcm2niix(tmp_path / "dicom", tmp_path))
    assert not frames_of(source).is_timed
    assert not is_known_to_be_corrected(source)


def test_reference_times_at_the_frames_middles_give_the_same_frames(tmp_path, write_nifti):
    starts, lengths = 60 * np.array([*BOLUS, (40, 10), (50, 10), (60, 10), (70, 20)]).T
    fields = {"TracerName": "AV45", "FrameDuration": list(lengths), "FrameReferenceTime": list(starts + lengths / 2)}
    (tmp_path / "a.json").write_text(json.dumps(fields))
    (source,) = find_sources(write_nifti(tmp_path / "a.nii", np.ones((2, 2, 2, 10))))
    assert frames_of(source).description.startswith("frames 8 to 9, 50 to 70 minutes")


def test_untimed_frames_that_wash_out_are_not_averaged(tmp_path, write_nifti):
    (source,) = find_sources(write_nifti(tmp_path / "a.nii", np.ones((2, 2, 2, 1)) * [1, 5, 4, 3, 2, 2]))
    with pytest.raises(InputError, match="FrameTimesStart"):
        read_pet(source)


def test_without_timing_all_frames_are_averaged(tmp_path, write_nifti):
    (source,) = find_sources(write_nifti(tmp_path / "a.nii", np.ones((2, 2, 2, 1)) * [1, 2, 6]))
    np.testing.assert_allclose(read_pet(source).data, np.full((2, 2, 2), 3))


def test_frames_that_share_one_acquisition_time_go_by_reference_time(tmp_path, write_dicom):
    write_dicom(tmp_path, np.ones((2, 2, 2, 1)) * np.arange(5, 120, 10), minutes=FULL, AcquisitionTime="100000")
    np.testing.assert_allclose(read_pet(find_sources(tmp_path)[0]).data, 100, rtol=1e-4)


@pytest.mark.parametrize(
    ("sidecar", "message"),
    [('{"FrameTimesStart": [0, 1], "FrameDuration": [1, 1]}', "has 3 frames"), ("{", r"a\.json"), ("[1]", r"a\.json")],
)
def test_a_sidecar_that_does_not_fit_is_an_error(tmp_path, write_nifti, sidecar, message):
    (tmp_path / "a.json").write_text(sidecar)
    with pytest.raises(InputError, match=message):
        check_pet(find_sources(write_nifti(tmp_path / "a.nii", np.ones((2, 2, 2, 3))))[0])


def test_an_early_scan_is_known_by_the_time_its_decay_was_corrected_to(tmp_path, write_nifti):
    fields = {"FrameTimesStart": [0], "DecayCorrection": "ADMIN", "ImageDecayCorrectionTime": -60}
    (tmp_path / "a.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match="early-phase"):
        check_pet(find_sources(write_nifti(tmp_path / "a.nii"))[0])


def test_a_real_fdg_series_is_refused(real_data):
    with pytest.raises(InputError, match="FDG"):
        check_pet(find_sources(real_data / "formats/pet-dicom-slopes/dicom")[0])
