"""An amyloid PET scan's measurements as a DICOM structured report (TID 1500)."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import PositronEmissionTomographyImageStorage

from kerasmed.pacs import amyloid_codes as terms
from kerasmed.pacs.grade import Grade
from kerasmed.pacs.new_series import (
    RESEARCH_ONLY,
    SIMULATED,
    new_uid,
    reference_to,
    save_in_study,
    series_attributes,
    stand_in,
)
from kerasmed.pacs.source_series import SourceSeries

SERIES_NUMBER = 9002
OBSERVER_UID = "2.25.5548585630954974036129734482789940760"  # kerasmed, wherever it runs

Group = sr.MeasurementsAndQualitativeEvaluations


def write_report(path: Path, series: SourceSeries, *, row: Mapping[str, Any], grading: Grade | None) -> None:
    """`row` is what `kerasmed quantify` measured."""
    device = sr.DeviceObserverIdentifyingAttributes(uid=OBSERVER_UID, name="kerasmed")
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.SCT.PETBrainStudy,
        imaging_measurements=[_burden(row), *([_grade(grading)] if grading else []), *_regional(row)],
    )
    report = sr.ComprehensiveSR(
        evidence=[stand_in(series.header, PositronEmissionTomographyImageStorage)],
        content=content,
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(terms.SCHEME, name="kerasmed's own terms")],
        sop_instance_uid=new_uid(),
        instance_number=1,
        **series_attributes("Amyloid PET measurements", SERIES_NUMBER),
    )
    evidence = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    evidence.ReferencedSOPSequence = [reference_to(instance) for instance in dict.fromkeys(series.instances.values())]
    save_in_study(report, series.header, path)


def _burden(row: Mapping[str, Any]) -> Group:
    method = terms.STANDARD_MASKS if "standard_suvr" in row else terms.CALIBRATED_REGIONS
    numbers = [sr.Measurement(terms.SUVR, row["suvr"], codes.UCUM.Ratio, method=method)]
    coded = [(codes.NCIt.ReferenceRegion, codes.SCT.Cerebellum), (terms.TRACER, terms.tracer_code(row["tracer"]))]
    texts = [(terms.REVIEW_REASON, reason) for reason in row["review_reason"].split("; ")]

    if row["centiloid_estimate"] is None:
        texts.append((codes.DCM.Comment, f"There are no Centiloids, since {row['centiloid_note']}."))
    else:
        value, uncertainty = row["centiloid_estimate"], row["centiloid_uncertainty"]
        numbers.append(_uncertain(terms.CENTILOIDS, value, terms.CENTILOID_UNIT, uncertainty))
        coded.insert(0, (terms.CENTILOID_RANGE, terms.RANGES[row["centiloid_range"]]))
    if "centiloids_per_year" in row:
        value, uncertainty = row["centiloids_per_year"], row["centiloids_per_year_uncertainty"]
        numbers.append(_uncertain(terms.CENTILOIDS_A_YEAR, value, terms.CENTILOID_RATE_UNIT, uncertainty))
    texts += [(terms.FRAMES, row["frames"]), (codes.DCM.Comment, RESEARCH_ONLY)]

    return _group(
        "Global cortex",
        numbers,
        coded,
        texts,
        finding_sites=[sr.FindingSite(codes.SCT.CerebralCortex)],
        algorithm_id=sr.AlgorithmIdentification("kerasmed", version("kerasmed")),
    )


def _grade(grading: Grade) -> Group:
    probabilities = [
        sr.Measurement(
            codes.DCM.Probability,
            round(float(probability), 4),
            codes.UCUM.NoUnits,
            tracking_identifier=sr.TrackingIdentifier(identifier=f"Grade {grade}", uid=new_uid()),
        )
        for grade, probability in grading.probabilities.items()
    ]
    texts = [(terms.GRADE, grading.grade)]
    if grading.is_simulated:
        texts.append((codes.DCM.Comment, f"{SIMULATED} Its accuracy on real patients is unknown."))
    title = "Grade, by a model trained on simulated scans" if grading.is_simulated else "Grade"
    return _group(title, probabilities, [], texts, algorithm_id=sr.AlgorithmIdentification("kerasmed", grading.model))


def _regional(row: Mapping[str, Any]) -> list[Group]:
    groups = []
    for name, region in terms.REGIONS.items():
        groups.append(_suvr(region.meaning, row[f"suvr_{name}"], sr.FindingSite(region, codes.SCT.Bilateral)))
        for side, laterality in terms.SIDES.items():
            site = sr.FindingSite(region, laterality)
            groups.append(_suvr(f"{region.meaning}, {side}", row[f"suvr_{name}_{side}"], site))

    for name, reference in terms.OTHER_REFERENCES.items():
        title = f"Global cortex over {reference.meaning.lower()}"
        groups.append(_suvr(title, row[f"suvr_over_{name}"], sr.FindingSite(codes.SCT.CerebralCortex), reference))

    own = {name.removeprefix("suvr_in_"): value for name, value in row.items() if name.startswith("suvr_in_")}
    return [*groups, *(_suvr(name, value, None) for name, value in own.items())]


def _suvr(title: str, value: float, site: sr.FindingSite | None, reference: Code = codes.SCT.Cerebellum) -> Group:
    numbers = [sr.Measurement(terms.SUVR, value, codes.UCUM.Ratio)]
    return _group(title, numbers, [(codes.NCIt.ReferenceRegion, reference)], [], finding_sites=[site] if site else None)


def _uncertain(name: Code, value: float, unit: Code, uncertainty: float) -> sr.Measurement:
    """highdicom's own property for an uncertainty has no unit."""
    spread = sr.NumContentItem(codes.SCT.RangeOfMeasurementUncertainty, uncertainty, unit, None, "HAS PROPERTIES")
    number = sr.Measurement(name, value, unit)
    number[0].ContentSequence = sr.ContentSequence([spread])
    return number


def _group(
    title: str,
    numbers: Sequence[sr.Measurement],
    coded: Sequence[tuple[Code, Code]],
    texts: Sequence[tuple[Code, str]],
    **options: Any,
) -> Group:
    """Empty texts are left out."""
    group = Group(
        tracking_identifier=sr.TrackingIdentifier(identifier=title, uid=new_uid()),
        measurements=numbers,
        qualitative_evaluations=[sr.QualitativeEvaluation(name, value) for name, value in coded],
        **options,
    )
    for name, text in texts:
        if text:
            group[0].ContentSequence.append(sr.TextContentItem(name, text, relationship_type="CONTAINS"))
    return group
