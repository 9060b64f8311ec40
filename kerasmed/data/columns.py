"""The user's own names for the columns of a table."""

from dataclasses import dataclass

from kerasmed.setting_types import conform


@dataclass(frozen=True)
class Columns:
    """Column names, where the usual ones are not found or two would fit. An empty name turns a column off."""

    patient: str | None = None
    """Column that identifies the patient."""
    scan: str | None = None
    """Column that tells one patient's scans apart: a scan name, a session or an accession number."""
    path: str | None = None
    """Column with each scan's file or folder."""
    label: str | None = None
    """Column with the value to learn."""
    site: str | None = None
    """Column with the hospital or site."""
    sex: str | None = None
    """Column with the patient's sex."""
    date: str | None = None
    """Column with the study date, to tell one patient's DICOM studies apart."""
    visit: str | None = None
    """Column with the visit or time point, as the scans' names give it."""

    def __post_init__(self) -> None:
        conform(self)
