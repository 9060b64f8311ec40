"""A page as a DICOM secondary capture."""

from pathlib import Path

import highdicom as hd
import numpy as np

from kerasmed.pacs.new_series import RESEARCH_ONLY, new_uid, save_in_study, series_attributes
from kerasmed.pacs.source_series import SourceSeries

SERIES_NUMBER = 9003


def write_capture(path: Path, series: SourceSeries, *, pixels: np.ndarray, page: int, series_uid: str) -> None:
    """The pages of one scan share `series_uid`."""
    capture = hd.sc.SCImage(
        pixel_array=pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=series.header.StudyInstanceUID,
        sop_instance_uid=new_uid(),
        instance_number=page,
        **series_attributes("Amyloid PET page", SERIES_NUMBER, series_uid),
    )
    capture.PatientOrientation = []  # highdicom wants one, but a page has none
    capture.ConversionType = "SYN"
    capture.BodyPartExamined = "BRAIN"
    capture.BurnedInAnnotation = "YES"  # so that anonymisers know that the pixels name the patient
    capture.ImageComments = RESEARCH_ONLY
    save_in_study(capture, series.header, path)
