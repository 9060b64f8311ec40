"""Amyloid PET's structured report and page, as a PACS gets them."""

from dataclasses import replace

import highdicom as hd
import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
import pytest
from pydicom.sr.codedict import codes

import kerasmed
from kerasmed.errors import InputError
from kerasmed.imaging import regions, template
from kerasmed.pacs import amyloid_codes as terms
from kerasmed.pacs.sheet_pixels import draw_pages
from kerasmed.reports.sheet import WIDTH, Part, Sheet, View
from kerasmed.simulation.amyloid import simulate_scan

OBJECTS = ("report", "page1", "page2")
PATIENT = {"SpecificCharacterSet": ["", "ISO 2022 IR 149"], "PatientName": "홍^길동", "PatientID": "7"}


@pytest.fixture(scope="module")
def scans(tmp_path_factory, write_dicom):
    """One patient, whose left side turns positive, and another whose enhanced file names no tracer."""
    folder = tmp_path_factory.mktemp("scans")
    negative = simulate_scan(1, (), np.random.default_rng(1), "both")
    positive = simulate_scan(3, regions.READ_REGIONS, np.random.default_rng(1), "left")
    write_dicom(folder / "before", negative.data, negative.affine, StudyDate="20230101", **PATIENT)
    write_dicom(folder / "after", positive.data, positive.affine, StudyDate="20250101", **PATIENT)
    write_dicom(folder / "nameless", negative.data * 2, negative.affine, tracer=None, enhanced=True)
    return folder


@pytest.fixture(scope="module")
def quantified(scans, tmp_path_factory):
    out = tmp_path_factory.mktemp("quantified")
    own = out.parent / "시상.nii"
    nib.Nifti1Image(regions.masks()["thalamus"].astype(np.uint8), template.mni_grid().affine).to_filename(own)
    return out, kerasmed.quantify(scans, out=out, dicom=True, regions=own).set_index("id")


@pytest.fixture(scope="module")
def graded(scans, tiny_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("graded")
    return out, kerasmed.predict(tiny_run("bapl").model, scans / "after", out=out, dicom=True).iloc[0]


def groups_in(path):
    return {group.tracking_identifier: group for group in hd.sr.srread(path).content.get_image_measurement_groups()}


def values_of(group, name):
    return [item.value for item in hd.sr.utils.find_content_items(group[0], name=name, recursive=True)]


def test_the_report_holds_the_tables_measurements(quantified):
    out, table = quantified
    row, groups = table.loc["after"], groups_in(out / table.loc["after", "dicom_report"])
    cortex = groups["Global cortex"]
    assert values_of(cortex, terms.SUVR) == [row["suvr"]]
    assert values_of(cortex, terms.CENTILOIDS) == [row["centiloid_estimate"]]
    assert values_of(cortex, terms.CENTILOIDS_A_YEAR) == [row["centiloids_per_year"]]
    uncertainties = row[["centiloid_uncertainty", "centiloids_per_year_uncertainty"]].tolist()
    assert values_of(cortex, codes.SCT.RangeOfMeasurementUncertainty) == uncertainties
    assert values_of(cortex, terms.CENTILOID_RANGE)[0].meaning.lower() == row["centiloid_range"]
    assert values_of(cortex, codes.NCIt.ReferenceRegion) == [codes.SCT.Cerebellum]
    assert values_of(cortex, terms.TRACER) == [codes.SCT.FlorbetabenF18]

    # Each SUVR of the table is there once.
    reported = [value for group in groups.values() for value in values_of(group, terms.SUVR)]
    assert sorted(reported) == sorted(row.filter(regex="^suvr"))
    assert values_of(groups["시상"], terms.SUVR) == [row["suvr_in_시상"]]
    assert values_of(groups["Global cortex over pons"], terms.SUVR) == [row["suvr_over_pons"]]


def test_the_coded_left_is_the_patients_left(quantified):
    content = hd.sr.srread(quantified[0] / "after_report.dcm").content
    frontal = content.get_image_measurement_groups(finding_site=codes.SCT.FrontalLobe)
    suvr = {group.finding_sites[0].laterality.meaning: values_of(group, terms.SUVR)[0] for group in frontal}
    assert suvr["Left"] > suvr["Bilateral"] > suvr["Right"]


def test_a_report_with_no_centiloids_says_why(quantified):
    cortex = groups_in(quantified[0] / "nameless_report.dcm")["Global cortex"]
    assert values_of(cortex, terms.CENTILOIDS) == []
    assert "tracer is not recorded" in values_of(cortex, codes.DCM.Comment)[0]


def test_a_models_grade_comes_with_its_doubts_and_its_simulated_training(graded):
    out, row = graded
    groups = groups_in(out / row["dicom_report"])
    grade = groups["Grade, by a model trained on simulated scans"]
    assert values_of(grade, terms.GRADE) == [row["grade"]]
    assert values_of(grade, codes.DCM.Probability) == pytest.approx(row.filter(like="probability").tolist(), abs=1e-4)
    assert "simulated" in values_of(grade, codes.DCM.Comment)[0]
    assert "; ".join(values_of(groups["Global cortex"], terms.REVIEW_REASON)) == row["review_reason"] != ""


def test_the_report_refers_to_every_image_of_its_scan(quantified, scans):
    evidence = hd.sr.srread(quantified[0] / "after_report.dcm").get_evidence()
    images = map(pydicom.dcmread, (scans / "after").iterdir())
    expected = [
        (each.StudyInstanceUID, each.SeriesInstanceUID, each.SOPInstanceUID, each.SOPClassUID) for each in images
    ]
    assert sorted(evidence) == sorted(expected)


def test_the_validator_finds_no_error(quantified, graded, errors_in):
    files = [*quantified[0].glob("*.dcm"), *graded[0].glob("*.dcm")]
    assert len(files) == 4 * len(OBJECTS)
    assert {file.name: errors for file in files if (errors := errors_in(file))} == {}


def test_orthanc_files_the_report_and_the_pages_under_the_scans_study(quantified, scans, send_to_orthanc):
    out, table = quantified
    files = {id: [min((scans / id).iterdir()), *(out / f"{id}_{kind}.dcm" for kind in OBJECTS)] for id in table.index}
    places = send_to_orthanc([file for each in files.values() for file in each])
    assert len({place["study"] for place in places.values()}) == 3
    for each in files.values():
        image, report, first, second = (places[file] for file in each)
        assert image["study"] == report["study"] == first["study"] == second["study"]
        assert len({image["series"], report["series"], first["series"]}) == 3 and first["series"] == second["series"]
        assert report["description"].startswith("RESEARCH ONLY") and first["description"].startswith("RESEARCH ONLY")
    assert places[out / "after_report.dcm"]["name"] == PATIENT["PatientName"]


def test_with_the_table_only_there_is_a_report_and_no_page(scans, tmp_path):
    kerasmed.quantify(scans / "before", out=tmp_path, dicom=True, table_only=True)
    assert [file.name for file in tmp_path.glob("*.dcm")] == ["before_report.dcm"]


def test_a_converted_scan_is_refused_before_any_work(tmp_path):
    nib.Nifti1Image(np.ones((3, 3, 3)), np.eye(4)).to_filename(tmp_path / "scan.nii")
    with pytest.raises(InputError, match="no scan is DICOM"):
        kerasmed.quantify(tmp_path / "scan.nii", out=tmp_path / "out", dicom=True)


VIEW = View(np.random.default_rng(0).integers(0, 256, (40, WIDTH, 3), np.uint8), "a caption")
PART = Part("A part", "Its text.", pd.DataFrame({"side": ["left"], "value": ["1.20"]}), [VIEW])
SHEET = Sheet("환자01", {"Patient ID": "7" * 200, "Tracer": "pib", "Model": "none"}, ["Look."], [PART], [PART])


@pytest.mark.parametrize(
    "change",
    [
        {"title": "환경01"},
        {"facts": {**SHEET.facts, "Patient ID": "7" * 199 + "8"}},
        {"facts": {**SHEET.facts, "Model": "some"}},
        {"warnings": ["Stop."]},
        {"findings": [replace(PART, title="Another")]},
        {"findings": [replace(PART, text="Its test.")]},
        {"findings": [replace(PART, table=PART.table.replace("1.20", "1.30"))]},
        {"findings": [replace(PART, views=[replace(VIEW, caption="another")])]},
    ],
)
def test_every_word_of_a_sheet_reaches_its_pixels_in_any_script_and_at_any_length(change):
    assert not np.array_equal(draw_pages(replace(SHEET, **change))[0], draw_pages(SHEET)[0])


def test_a_page_holds_its_views_unchanged():
    for page in draw_pages(SHEET):
        assert VIEW.pixels.tobytes() in page[:, 24:-24].tobytes()
