"""What `--dicom` adds to a row of predictions.csv. highdicom is imported only when an object is written."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from kerasmed.data.cases import Case
from kerasmed.errors import InputError
from kerasmed.pacs.source_series import SourceSeries, is_dicom_series, read_source_series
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

    def write(path: Path, series: SourceSeries) -> None:
        write_segmentation(path, series, mask, names, card, are_lesions=are_lesions)

    return _add_objects(case, outputs, {"seg": write})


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
