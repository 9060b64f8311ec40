"""What `--dicom` adds to a row of predictions.csv. highdicom is imported only when an object is written."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from kerasmed.data.cases import Case
from kerasmed.data.dicom import leniently
from kerasmed.errors import InputError
from kerasmed.pacs.grade import Grade
from kerasmed.pacs.source_series import SourceSeries, is_dicom_series, read_source_series
from kerasmed.reports.sheet import Sheet
from kerasmed.serving.card import Card
from kerasmed.serving.outputs import Outputs

Writer = Callable[[Path, SourceSeries], None]


def require_dicom(cases: Sequence[Case]) -> None:
    """Stop before any work if no object at all could be written."""
    if not find_spec("highdicom"):
        raise InputError("--dicom needs highdicom, which is not installed. Run: pip install highdicom")
    sources = [source for case in cases for source in case.sources if not source.unread]
    if sources and not any(map(is_dicom_series, sources)):
        raise InputError(
            f"--dicom adds results to a scan's DICOM study, but no scan is DICOM (the first is {sources[0].path})."
            " Give the original series, or leave out --dicom."
        )


def add_segmentation(
    case: Case, outputs: Outputs, mask: np.ndarray, names: Sequence[str], card: Card, *, are_lesions: bool = False
) -> dict[str, str]:
    """`mask` lies on `read_image`'s voxels. Its 1, 2, 3 … are the classes that `names` lists."""
    from kerasmed.pacs.segmentation import write_segmentation

    write = partial(write_segmentation, mask=mask, names=names, card=card, are_lesions=are_lesions)
    return _add_objects(case, outputs, {"seg": write})


def add_amyloid_results(
    case: Case, outputs: Outputs, row: Mapping[str, Any], sheet: Sheet | None, grading: Grade | None = None
) -> dict[str, str]:
    """The measurements in `row` as a structured report, and any page as secondary captures."""
    from kerasmed.pacs.amyloid_report import write_report
    from kerasmed.pacs.capture import write_capture
    from kerasmed.pacs.new_series import new_uid
    from kerasmed.pacs.sheet_pixels import draw_pages

    writers = {"report": partial(write_report, row=row, grading=grading)}
    series_uid = new_uid()
    for page, pixels in enumerate(draw_pages(sheet) if sheet else [], start=1):
        writers[f"page{page}"] = partial(write_capture, pixels=pixels, page=page, series_uid=series_uid)
    return _add_objects(case, outputs, writers)


@leniently()
def _add_objects(case: Case, outputs: Outputs, writers: Mapping[str, Writer]) -> dict[str, str]:
    """A scan that has no study is not refused, since that would take away the results that it already has."""
    try:
        series = read_source_series(case.sources)
    except InputError as error:
        return {f"dicom_{kind}": "" for kind in writers} | {"dicom_problem": str(error)}

    columns = {}
    for kind, write in writers.items():
        columns[f"dicom_{kind}"] = name = f"{case.id}_{kind}.dcm"
        with outputs.file(name) as draft:
            write(draft, series)
    return columns | {"dicom_problem": ""}
