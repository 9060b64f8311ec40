"""A mask as a DICOM segmentation (SEG)."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from matplotlib import colormaps
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from kerasmed.data.dicom import Plane
from kerasmed.data.dicom_series import LPS_TO_RAS
from kerasmed.data.masks import in_stored_order
from kerasmed.pacs.new_series import (
    LONG_STRING_BYTES,
    RESEARCH_ONLY,
    SIMULATED,
    new_uid,
    reference_to,
    save_in_study,
    series_attributes,
    shortened,
    stand_in,
)
from kerasmed.pacs.source_series import SourceSeries
from kerasmed.serving.card import Card

SERIES_NUMBER = 9001
SHORT_TEXT_BYTES = 1024


def write_segmentation(
    path: Path, series: SourceSeries, mask: np.ndarray, names: Sequence[str], card: Card, *, are_lesions: bool = False
) -> None:
    """`mask` lies on `read_image`'s voxels. Its 1, 2, 3 … are the classes that `names` lists."""
    planes = series.stack.frames[0]
    # As (slices, rows, columns), in that order in memory too: highdicom goes through each slice for each class.
    pixels = np.ascontiguousarray(in_stored_order(mask, series.stack.affine).T, np.uint8)
    is_empty = not pixels.any()
    if is_empty:  # empty frames are left out, but a SEG must have one
        planes, pixels = planes[:1], pixels[:1]

    images = _as_single_frames(planes, series)
    title = f"{card.title}, simulated training" if card.simulated else card.title
    segmentation = hd.seg.Segmentation(
        source_images=images,
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=_segments(names, card, are_lesions),
        omit_empty_frames=not is_empty,
        content_label="RESEARCH",
        content_description=RESEARCH_ONLY,
        sop_instance_uid=new_uid(),
        instance_number=1,
        **series_attributes(title, SERIES_NUMBER),
    )
    segmentation.ContentCreatorName = None  # DCMTK wants it, if only empty
    segmentation.ImageComments = f"{RESEARCH_ONLY} {SIMULATED}" if card.simulated else RESEARCH_ONLY
    if series.header.get("LossyImageCompression") == "01":
        segmentation.LossyImageCompression = "01"
        for keyword in ("LossyImageCompressionRatio", "LossyImageCompressionMethod"):
            if series.header.get(keyword):
                segmentation.add(series.header[keyword])
    planes_by_uid = {image.SOPInstanceUID: plane for image, plane in zip(images, planes, strict=True)}
    _refer_to_source(segmentation, planes_by_uid, series)
    save_in_study(segmentation, series.header, path)


def _segments(names: Sequence[str], card: Card, are_lesions: bool) -> list[hd.seg.SegmentDescription]:
    algorithm = hd.AlgorithmIdentificationSequence(
        name=f"kerasmed {card.task}", family=codes.DCM.ArtificialIntelligence, version=card.run[:8]
    )
    # A user's name for a class says nothing certain about its anatomy, so it gets the most general code.
    category = codes.SCT.MorphologicallyAbnormalStructure if are_lesions else codes.SCT.Tissue
    kind = codes.SCT.Lesion if are_lesions else codes.SCT.Tissue

    segments = []
    for number, (name, label) in enumerate(zip(names, _labels(names), strict=True), start=1):
        red, green, blue, _ = colormaps["tab10"]((number - 1) % 10, bytes=True)
        segment = hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=label,
            segmented_property_category=category,
            segmented_property_type=kind,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
            display_color=hd.color.CIELabColor.from_rgb(int(red), int(green), int(blue)),
        )
        segment.SegmentDescription = shortened(name, SHORT_TEXT_BYTES)
        segments.append(segment)
    return segments


def _labels(names: Sequence[str]) -> list[str]:
    """Names that are alike once they have been cut to length are told apart by their numbers."""
    names = [name.replace("\\", "/") for name in names]  # DICOM's separator of values
    labels = [shortened(name, LONG_STRING_BYTES) for name in names]
    counts = Counter(labels)
    return [
        label if label and counts[label] == 1 else shortened(f"{number} {name}", LONG_STRING_BYTES)
        for number, (name, label) in enumerate(zip(names, labels, strict=True), start=1)
    ]


def _as_single_frames(planes: Sequence[Plane], series: SourceSeries) -> list[Dataset]:
    """A stand-in image for each slice.

    highdicom takes no series of several multi-frame files, none with frames in time, and none whose slices' directions
    differ in a last digit.
    """
    grid = [format_number_as_ds(value) for value in planes[0].grid]
    normal = np.cross(planes[0].grid[:3], planes[0].grid[3:6])
    step = (LPS_TO_RAS @ series.stack.affine)[:3, 2]
    spacing = format_number_as_ds(round(float(step @ normal), 8))
    # A SEG needs a frame of reference. Where the source lost its own, each frame's reference still places it.
    frame_of_reference = series.header.get("FrameOfReferenceUID") or generate_uid(
        entropy_srcs=[series.header.SeriesInstanceUID]
    )

    images = []
    for plane in planes:
        image = stand_in(series.header, MRImageStorage)
        image.Modality = "MR"
        image.FrameOfReferenceUID = frame_of_reference
        image.Columns, image.Rows = plane.shape
        image.ImagePositionPatient = [format_number_as_ds(value) for value in plane.position]
        image.ImageOrientationPatient = grid[:6]
        image.PixelSpacing = grid[6:]
        image.SliceThickness = image.SpacingBetweenSlices = spacing
        images.append(image)
    return images


def _refer_to_source(segmentation: Dataset, planes: dict[str, Plane], series: SourceSeries) -> None:
    """Replace each reference to a stand-in, whose UIDs are the keys of `planes`, with one to the real image."""
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        (derivation,) = frame.DerivationImageSequence
        (old,) = derivation.SourceImageSequence
        plane = planes[old.ReferencedSOPInstanceUID]
        instance = series.instances[plane.file]

        new = reference_to(instance)
        new.PurposeOfReferenceCodeSequence = old.PurposeOfReferenceCodeSequence
        new.SpatialLocationsPreserved = "YES"
        if instance.is_multiframe:
            new.ReferencedFrameNumber = plane.number + 1
        derivation.SourceImageSequence = [new]

    files = dict.fromkeys(plane.file for plane in planes.values())
    references = [reference_to(series.instances[file]) for file in files]
    segmentation.SourceImageSequence = references
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = references
