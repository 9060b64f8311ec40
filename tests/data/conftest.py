import shutil
import subprocess
import sysconfig

import nibabel as nib
import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset


def _item(**tags):
    item = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(item, keyword, value)
    return item


def _clock(minutes):
    return f"{int(minutes // 60 % 24):02}{int(minutes % 60):02}{round(minutes % 1 * 60):02}"


def _decimals(values):
    return [f"{value:.8g}" for value in values]


def _write_dicom(
    folder,
    data=None,
    affine=None,
    *,
    minutes=None,
    injection=600,
    tracer="Florbetaben",
    enhanced=False,
    name="",
    drug=None,
    **tags,
):
    """Write a PET series as a scanner does, with a slope for each slice; `minutes` is each frame's (start, length)."""
    data = np.arange(1.0, 61).reshape(3, 4, 5) if data is None else data
    data = data.reshape(*data.shape[:3], -1)
    lps = np.diag([-1, -1, 1, 1]) @ (np.diag([2.0, 2, 3, 1]) if affine is None else affine)
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    minutes = minutes or [(90 + 5 * t, 5) for t in range(data.shape[3])]
    drug = _item(Radiopharmaceutical=tracer, RadiopharmaceuticalStartTime=injection and _clock(injection), **drug or {})
    common = {
        "SOPClassUID": uid.EnhancedPETImageStorage if enhanced else uid.PositronEmissionTomographyImageStorage,
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[str(folder)]),
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 1,
        "Modality": "PT",
        "Manufacturer": "Acme",
        "PatientID": "",
        "CorrectedImage": ["DECY", "ATTN"],
        "RadiopharmaceuticalInformationSequence": [drug],
    } | tags
    planes = []
    for t, (start, length) in enumerate(minutes):
        for z in range(data.shape[2]):
            slope = float(f"{np.abs(data[:, :, z, t]).max() / 30000 or 1:.8g}")
            groups = {
                "PlanePositionSequence": {"ImagePositionPatient": _decimals((lps @ [0, 0, z, 1])[:3])},
                "PlaneOrientationSequence": {"ImageOrientationPatient": _decimals((lps[:3, :2] / spacing[:2]).T.flat)},
                "PixelMeasuresSequence": {"PixelSpacing": _decimals(spacing[1::-1]), "SliceThickness": 1},
                "PixelValueTransformationSequence": {"RescaleSlope": f"{slope:.8g}", "RescaleIntercept": 0},
            }
            begun = (injection or 600) + start
            day, time = f"202401{1 + int(begun // 1440):02}", _clock(begun)
            groups["FrameContentSequence"] = (
                {"FrameAcquisitionDateTime": day + time, "FrameAcquisitionDuration": length * 60000}
                if enhanced
                else {"AcquisitionDate": day, "AcquisitionTime": time, "ActualFrameDuration": int(length * 60000)}
                | {"FrameReferenceTime": (start - minutes[0][0]) * 60000, "InstanceNumber": len(planes) + 1}
            )
            planes.append((groups, np.round(data[:, :, z, t].T / slope).astype(np.int16)))
    # Names follow neither position nor time.
    order = np.random.default_rng(0).permutation(len(planes))
    if enhanced:
        per_frame = [_item(**{key: [_item(**value)] for key, value in planes[i][0].items()}) for i in order]
        contents = [({"PerFrameFunctionalGroupsSequence": per_frame}, np.stack([planes[i][1] for i in order]))]
    else:
        contents = [({k: v for group in groups.values() for k, v in group.items()}, px) for groups, px in planes]
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{name}IM{number}" for number in order[: len(contents)]]
    for file, (own, pixels) in zip(files, contents, strict=True):
        dataset = _item(**own | common)
        dataset.file_meta = FileMetaDataset()
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.save_as(file, enforce_file_format=True)
    return files


def _write_nifti(path, data=None, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = np.ones((3, 4, 5), np.float32) if data is None else data
    nib.save(nib.Nifti1Image(data, np.eye(4) if affine is None else affine), path)
    return path


@pytest.fixture(scope="session")
def write_dicom():
    return _write_dicom


@pytest.fixture(scope="session")
def write_nifti():
    return _write_nifti


@pytest.fixture(scope="session")
def dcm2niix():
    program = shutil.which("dcm2niix", path=sysconfig.get_path("scripts")) or shutil.which("dcm2niix")
    if not program:
        pytest.skip("dcm2niix is not installed")

    def convert(series, folder):
        subprocess.run([program, "-z", "n", "-f", "scan", "-o", folder, series], check=True, capture_output=True)
        (converted,) = folder.glob("*.nii")
        return converted

    return convert
