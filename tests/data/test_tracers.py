import json

import pytest
from pydicom.dataset import Dataset
from pydicom.sr import codes

from kerasmed.data.pet import check_pet, tracer_of
from kerasmed.data.sources import find_sources
from kerasmed.errors import InputError

DICOM_AMYLOID = {
    "Florbetaben F^18^": "florbetaben",
    "Florbetapir F^18^": "florbetapir",
    "Flutemetamol F^18^": "flutemetamol",
    "Pittsburgh compound B C^11^": "pib",
}


def verdict(path):
    (source,) = find_sources(path)
    try:
        check_pet(source)
    except InputError:
        return "refused"
    return tracer_of(source)


def coded(value="", scheme="", meaning=""):
    item = Dataset()
    item.update({"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning})
    return [item]


@pytest.fixture
def sidecar(tmp_path, write_nifti):
    def judge(name="a", **fields):
        scan = write_nifti(tmp_path / f"{name}.nii")
        scan.with_suffix(".json").write_text(json.dumps(fields))
        return verdict(scan)

    return judge


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("florbetaben", "18F-FBB|[¹⁸F]FBB|18FBB|F18FBB|Fluorbetaben|NeuraCeq™|BAY94-9172|AV-1|FBB -- Florbetaben"),
        ("florbetapir", "Florbetapir F^18^|FBP|18FAV45|AV_45|Amyvid|florbetapir (18F) injection|F18Florbetapir"),
        ("flutemetamol", "Vizamyl|FMM|Flutametamol|GE-067|18F-FLUT|비자밀"),
        ("pib", "[11C]PiB|C11PIB|11C-6-OH-BTA-1|PittsburghCompoundB"),
        ("nav4694", "AZD4694|NAV-4694|NAV"),
        ("florapronol", "18F-FC119S"),
        (None, "|unknown|Other|n/a|N.A.|none|-|0|Solution|Not specified|ANONYMIZED|Amyloid|18F amyloid tracer"),
        (None, "F-18|18F|^18^Fluorine|Fluorine-18|F- -- Fluorine|[11C]|Carbon 11"),
        ("refused", "RO6958948|O-15 water|H2O|DASB|[11C]DASB|18FDG|APN-1607|AV1451|AV-133|NaF|XY-1234|non-amyloid"),
    ],
)
def test_a_named_tracer_is_amyloid_a_placeholder_or_refused(sidecar, expected, spellings):
    found = {text: sidecar(TracerName=text) for text in spellings.split("|")}
    assert found == dict.fromkeys(found, expected)


def test_dicoms_list_of_tracers_is_known_by_meaning_and_by_code(tmp_path, write_dicom, sidecar):
    tracers = codes.cid4021.concepts.values()
    assert len(tracers) >= 130
    for code in tracers:
        drug = {"RadiopharmaceuticalCodeSequence": coded(code.value, code.scheme_designator)}
        write_dicom(tmp_path / code.value, tracer=None, drug=drug, enhanced=True)
        expected = DICOM_AMYLOID.get(code.meaning, "refused")
        assert verdict(tmp_path / code.value) == sidecar(TracerName=code.meaning) == expected, code.meaning


@pytest.mark.parametrize(
    ("typed", "drug", "expected"),
    [
        (None, {"RadiopharmaceuticalCodeSequence": coded("C-B1031", "SNM3")}, "refused"),
        ("Other", {"RadiopharmaceuticalCodeSequence": coded("1", "99LOCAL", "DASB")}, "refused"),
        ("Florbetaben", {"RadiopharmaceuticalCodeSequence": coded("C-B1031", "SRT")}, "florbetaben"),
        ("Florbetaben", {"RadiopharmaceuticalCodeSequence": coded("126502", "DCM")}, "refused"),
        ("Lot 7a", {"RadiopharmaceuticalCodeSequence": coded("C-D6858", "SRT")}, "florbetaben"),
        (None, {"RadionuclideCodeSequence": coded(meaning="^15^Oxygen")}, "refused"),
        (None, {"RadionuclideCodeSequence": coded(meaning="^18^Fluorine")}, None),
    ],
)
def test_typed_names_codes_and_radionuclides_are_weighed(tmp_path, write_dicom, typed, drug, expected):
    write_dicom(tmp_path, tracer=typed, drug=drug)
    assert verdict(tmp_path) == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Brain_AV45_AC", "florbetapir"),
        ("Brain AC FBP", None),
        ("Early onset study, late", None),
        ("Brain TOF 3i21s", None),
        ("Brain tau AC", "refused"),
        ("Flumazenil 20-40", "refused"),
    ],
)
def test_a_description_counts_only_for_names_that_we_know(sidecar, description, expected):
    assert sidecar(SeriesDescription=description, TracerName="Other") == expected


@pytest.mark.parametrize(
    "name",
    ["P01_AV1451_tau", "P01_tau", "tau_pet_7", "fdg-07", "P1_18FDG", "p_MK-6240", "sub-1_trc-DASB_pet", "FDG/P01"],
)
def test_a_file_named_after_another_tracer_is_refused(sidecar, name):
    assert sidecar(name) == "refused"


@pytest.mark.parametrize(
    "name",
    ["Tau_Maria", "Maria Tau", "TAU_001", "T807", "J591", "Waters_01", "FET01", "sub-FDG_pet", "Pib_Anna", "Tau/pet"],
)
def test_a_patients_name_is_no_tracer(sidecar, name):
    assert sidecar(name) is None


def test_the_header_outweighs_a_studys_name(sidecar):
    assert sidecar("FDG_study_01", TracerName="PiB") == "pib"
    assert sidecar("FDG_and_amyloid_01") is None


def test_tau_scans_are_refused_by_name_and_by_sidecar(generate):
    for source, named in zip(find_sources(generate("pet_other_tracer")), ("name", "header"), strict=True):
        with pytest.raises(InputError, match=f"its {named}.* tau PET"):
            check_pet(source)
