"""What every new object has in common: its maker, its mark as research output, and its patient and study."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydicom import DataElement, Dataset, config
from pydicom.charset import python_encoding
from pydicom.datadict import dictionary_VR
from pydicom.uid import ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, DA, TM

from kerasmed.data.dicom import OWN_MANUFACTURER
from kerasmed.pacs.source_series import Instance

RESEARCH_ONLY = "Research software, not a medical device. Not for diagnosis."
SIMULATED = "The model learnt from simulated data."
LONG_STRING_BYTES = 64

UTF_8 = "ISO_IR 192"
LATIN_1 = "ISO_IR 100"

# A PACS matches on these, so they are copied even where they break the standard.
_KEYS = ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber")
_DETAILS = (
    *("PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "StudyDescription", "ReferringPhysicianName"),
)


def new_uid() -> str:
    return generate_uid(prefix=None)  # from a UUID, which needs no registered root


def series_attributes(title: str, number: int, uid: str | None = None) -> dict[str, Any]:
    """The arguments that all of highdicom's objects take. A PACS shows the description in its list of series."""
    return {
        "series_instance_uid": uid or new_uid(),
        "series_number": number,
        "series_description": f"RESEARCH ONLY: {title}",
        "content_qualification": "RESEARCH",
        "manufacturer": OWN_MANUFACTURER,
        "manufacturer_model_name": OWN_MANUFACTURER,
        "software_versions": version("kerasmed"),
        "device_serial_number": "none",
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def stand_in(source: Dataset, sop_class: str) -> Dataset:
    """An image of the `source` header's series, for highdicom, which fails on patients' details as files have them."""
    image = Dataset()
    for keyword in (*_KEYS, *_DETAILS):
        setattr(image, keyword, None)
    image.StudyInstanceUID = source.StudyInstanceUID
    image.SeriesInstanceUID = source.SeriesInstanceUID
    image.SOPClassUID = sop_class
    image.SOPInstanceUID = new_uid()
    return image


def reference_to(instance: Instance) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = instance.sop_class
    reference.ReferencedSOPInstanceUID = instance.uid
    return reference


def save_in_study(result: Dataset, source: Dataset, path: Path) -> None:
    """Give a new object the patient and the study of the `source` header, and write it."""
    result.SpecificCharacterSet = _own_character_set(source) if _is_ascii(result) else UTF_8
    for keyword in _KEYS:
        setattr(result, keyword, source.get(keyword))
    for keyword in _DETAILS:
        setattr(result, keyword, _if_valid(keyword, source))
    result.save_as(path, enforce_file_format=True)


def shortened(text: str, most_bytes: int) -> str:
    """One line. Many systems count a value's length in bytes, not in characters."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    encoded = line.encode()
    if len(encoded) <= most_bytes:
        return encoded.decode()
    return encoded[: most_bytes - 3].decode(errors="ignore") + "..."


def _is_ascii(dataset: Dataset) -> bool:
    texts = (element.value for element in dataset.iterall() if element.VR in CUSTOMIZABLE_CHARSET_VR)
    return all(str(text).isascii() for text in texts)


def _own_character_set(source: Dataset) -> str | list[str]:
    """It keeps a name's very bytes, which matters where a PACS reads them in a character set that no file states."""
    stated = source.get("SpecificCharacterSet") or LATIN_1
    terms = [stated] if isinstance(stated, str) else list(stated)
    return stated if all(term in python_encoding for term in terms) else UTF_8


def _if_valid(keyword: str, source: Dataset) -> Any:
    """Anonymisers write such things as "00000000" for a date. The standard lets all these details be empty."""
    representation = dictionary_VR(keyword)
    try:
        value = source.get(keyword)
        element = DataElement(keyword, representation, value, validation_mode=config.RAISE)
        if representation in ("DA", "TM"):
            {"DA": DA, "TM": TM}[representation](value)
    except (ValueError, TypeError):
        return None
    if element.VM > 1 or (keyword == "PatientSex" and value not in ("M", "F", "O")):
        return None
    return value
