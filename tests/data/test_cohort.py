import unicodedata

import pytest

from kerasmed.data.cohort import read_cohort
from kerasmed.data.columns import Columns
from kerasmed.data.labels import grade_parser
from kerasmed.errors import InputError


@pytest.fixture
def data(tmp_path):
    return tmp_path / "scans"


@pytest.fixture
def read(tmp_path, data, write_nifti):
    def read(lines, files="", modality="PT", **columns):
        for name in files.split():
            write_nifti(data / name)
        (tmp_path / "labels.csv").write_text("\n".join(lines.split()), encoding="utf-8")
        options = {"label_names": ["grade"], "parse_label": grade_parser(None), "columns": Columns(**columns)}
        return read_cohort(data, tmp_path / "labels.csv", modality=modality, **options)

    return read


def names(cohort):
    assert cohort.problems == []
    return [(case.patient, case.source.path.name) for case in cohort.cases]


@pytest.mark.parametrize(
    ("patient", "file"),
    [
        ("sub-1", "sub-1_pet.nii"),
        ("1", "sub-1_ses-10_pet.nii"),
        ("P1", "p1/pet.nii"),
        ("P1", "site2/PET_P1_late.nii.gz"),
        ("007", "007.nii"),
        ("NA", "NA.nii"),
        ("환자01", unicodedata.normalize("NFD", "환자01.nii")),
    ],
)
def test_a_scan_is_found_by_its_identifier(read, data, patient, file):
    cohort = read(f"id,grade {patient},1 10,2", f"{file} 10.nii")
    assert {case.patient: case.source.path for case in cohort.cases} == {patient: data / file, "10": data / "10.nii"}
    assert cohort.problems == cohort.notes == []


@pytest.mark.parametrize(
    ("patient", "file"),
    [
        ("sub-1", "sub-10.nii"),
        ("1", "sub-2/ses-1/sub-2_ses-1_pet.nii"),
        ("1", "p7_scan_1.nii"),
        ("1", "1.2.840.nii"),
        ("P1", "XP1.nii"),
    ],
)
def test_an_identifier_does_not_match_another_patients_scan(read, patient, file):
    cohort = read(f"id,grade {patient},1", file)
    assert cohort.cases == []
    assert "row 2" in cohort.problems[0]
    assert file in cohort.notes[0]


def test_the_longer_identifier_owns_a_scan(read):
    cohort = read("id,grade P1,1 P1-2,2", "P1_pet.nii P1-2_pet.nii")
    assert names(cohort) == [("P1", "P1_pet.nii"), ("P1-2", "P1-2_pet.nii")]


def test_paths_are_found_as_people_write_them(read, data):
    cohort = read(
        f"id,file,grade a,x\\1.nii,1 b,scans/x/2.nii,1 c,{data}/x/3.nii,1 d,4,1 e,y,1 f,,1",
        "x/1.nii x/2.nii x/3.nii x/4.nii.gz y/5.nii f.nii",
    )
    assert [name for _, name in names(cohort)] == ["1.nii", "2.nii", "3.nii", "4.nii.gz", "5.nii", "f.nii"]
    assert cohort.notes == []


def test_a_patients_scans_share_the_patient_and_row_order_does_not_matter(read):
    files = "sub-1/ses-a/pet/sub-1_ses-a_pet.nii sub-1/ses-b/pet/sub-1_ses-b_pet.nii sub-2/pet/sub-2_ses-a_pet.nii"
    rows = ["sub-1,ses-a,1", "sub-1,b,2", "sub-2,ses-a,3"]
    cohort = read(" ".join(["participant_id,session,grade", *rows]), files)
    assert [(case.id, case.patient, case.label) for case in cohort.cases] == [
        ("sub-1_ses-a_pet", "sub-1", "1"),
        ("sub-1_ses-b_pet", "sub-1", "2"),
        ("sub-2", "sub-2", "3"),
    ]
    assert read(" ".join(["participant_id,session,grade", *rows[::-1]])) == cohort


def test_a_session_that_is_absent_is_not_replaced_by_another(read):
    cohort = read("id,session,grade sub-1,ses-b,1", "sub-1_ses-a_pet.nii sub-2_ses-b_pet.nii")
    assert cohort.cases == []
    assert "no scan" in cohort.problems[0]


def test_every_faulty_row_is_named_in_one_reading(read):
    cohort = read(
        "id,grade ok,1 empty, word,mild absent,1 7,1 twice,1 twice,2 ,1 two,1 wide,1,5 again,1 again,1.0",
        "ok.nii empty.nii word.nii 007.nii twice.nii two_a.nii two_b.nii wide.nii again.nii",
    )
    assert [case.id for case in cohort.cases] == ["again", "ok"]
    expected = [
        ("row 3", "empty"),
        ("row 4", '"mild"'),
        ("row 5", "no scan"),
        ("row 6", "leading zeros"),
        ("rows 7 and 8", '"1" and "2"'),
        ("row 9", "empty"),
        ("row 10", "two_b.nii"),
        ("row 11", "3 cells"),
    ]
    assert len(cohort.problems) == len(expected)
    for row, cause in expected:
        assert any(row in problem and cause in problem for problem in cohort.problems)


def test_one_file_under_two_patients_is_a_problem(read):
    assert '"a" and "b"' in read("id,path,grade a,x.nii,1 b,./x.nii,1", "x.nii").problems[0]


def test_a_pacs_export_is_matched_by_patient_and_date_or_by_accession(read, data, write_dicom):
    for n, (patient, date) in enumerate([("1", "20240102"), ("1", "20250607"), ("2", "20240102")]):
        tags = {"PatientID": patient, "StudyDate": date, "AccessionNumber": f"A{n}", "StudyInstanceUID": f"1.2.{n}"}
        write_dicom(data / f"1.2.{n}" / "1", **tags)
        write_dicom(data / f"1.2.{n}" / "2", Modality="CT", **tags)
    for table in ("id,study_date,grade 1,2024-01-02,0 1,7/6/2025,1 2,20240102,2", "accession,grade A0,0 A1,1 A2,2"):
        cohort = read(table)
        assert cohort.problems == []
        assert [(case.source.path.parent.name, case.label) for case in cohort.cases] == [
            (f"1.2.{n}", str(n)) for n in range(3)
        ]
        first, second, third = cohort.cases
        assert first.patient == second.patient != third.patient
    assert "fits 2 scans" in read("id,grade 1,1").problems[0]
    assert "no scan dated" in read("id,study_date,grade 2,2020-01-01,1").problems[0]
    assert read("id,study_date,grade 2,2020-01-01,1", date="").problems == []


@pytest.mark.parametrize("table", ["id,grade a,1 b,2", "path,grade a,1 b,2"])
def test_a_placeholder_patient_id_is_reported_and_joins_nobody(read, data, write_dicom, table):
    for name in "ab":
        write_dicom(data / name, PatientID="STUDY7")
    cohort = read(table)
    assert names(cohort) == [("a", "a"), ("b", "b")]
    assert any("placeholder" in note for note in cohort.notes)
    assert "STUDY7" not in repr(cohort)


def test_a_folder_and_a_header_that_name_different_patients_are_a_problem(read, data, write_dicom):
    write_dicom(data / "a", PatientID="b")
    write_dicom(data / "c", PatientID="c")
    cohort = read("id,grade a,1 b,2 c,3")
    assert [case.id for case in cohort.cases] == ["c"]
    assert "patients a and b" in cohort.problems[0]


def test_a_clear_choice_of_reconstruction_is_said_and_an_unclear_one_listed(read, data, write_dicom):
    for patient, corrections in (("a", "DECY"), ("b", "ATTN")):
        write_dicom(data / patient, name="first")
        write_dicom(data / patient, name="second", CorrectedImage=corrections)
    cohort = read("id,grade a,1 b,2")
    assert [case.source.path.name for case in cohort.cases] == ["firstIM0"]
    assert "chosen over" in cohort.notes[0]
    assert "firstIM0" in cohort.problems[0]
    assert "secondIM0" in cohort.problems[0]


def test_the_t1_is_taken_from_several_contrasts(read):
    cohort = read("id,grade a,1", "a/T1.nii a/FLAIR.nii", modality="MR")
    assert names(cohort) == [("a", "T1.nii")]
    assert "T1-weighted" in cohort.notes[0]


def test_traits_come_from_the_table_and_the_header(read, data, write_dicom):
    write_dicom(data / "a")
    cohort = read("Nr,Gender,Clinic,grade a,Female.,Busan\0,1 b,n/a,,2", "b.nii", patient="nr", site="Clinic")
    assert [case.traits for case in cohort.cases] == [{"site": "Busan", "sex": "F", "scanner": "Acme"}, {}]


def test_spellings_of_a_site_are_one_site(read):
    cohort = read("id,site,grade a,BUSAN,1 b,Busan,1 c,Busan,1 d,Busan.,1 e,Seoul,1", "a.nii b.nii c.nii d.nii e.nii")
    assert [case.traits["site"] for case in cohort.cases] == ["Busan"] * 4 + ["Seoul"]


def test_a_table_that_names_no_scans_is_unusable(read):
    with pytest.raises(InputError, match=r"--columns\.patient"):
        read("Nr,grade a,1", "a.nii")


@pytest.mark.parametrize(
    ("heading", "visits", "files"),
    [
        ("visit", ("1", "2"), "P1_visit1.nii P1_visit2.nii"),
        ("Visit_No", ("1", "2"), "P1_V01_T1.nii P1_V02_T1.nii"),
        ("visit", ("V1", "V2"), "P1/1/pet.nii P1/2/pet.nii"),
        ("visit", ("1.0", "２"), "P1_ses-01.nii P1_ses-02.nii"),
        ("visit", ("2", "1"), "P1_2.nii P1_1.nii"),
        ("Timepoint", ("Baseline", "follow-up"), "P1_baseline.nii P1_followup.nii"),
        ("VISCODE", ("bl", "m12"), "P1/ses-bl/a.nii P1/ses-M12/a.nii"),
        ("session", ("1", "2"), "P1_ses-01.nii P1_ses-02.nii"),
        ("session", ("1", "2"), "P1_session1.nii P1_session2.nii"),
    ],
)
def test_a_visit_column_tells_a_patients_scans_apart(read, data, heading, visits, files):
    cohort = read(f"id,{heading},grade P1,{visits[0]},1 P1,{visits[1]},2", files)
    assert cohort.problems == []
    assert {case.label: case.source.path for case in cohort.cases} == dict(
        zip("12", (data / name for name in files.split()), strict=True)
    )


def test_a_visit_that_no_name_gives_rules_nothing_out_but_another_visits_name_does(read):
    cohort = read("id,visit,grade sub-1,bl,1 P2,1,1 P2,2,2 P3,2,3", "sub-1_ses-M00_pet.nii P2_visit1.nii P3_1.nii")
    assert [(case.patient, case.label) for case in cohort.cases] == [("P2", "1"), ("P3", "3"), ("sub-1", "1")]
    assert 'row 4, column "visit": this patient has no scan' in cohort.problems[0]


def test_a_column_of_unknown_name_is_asked_for_by_its_flag(read):
    table, files = "id,when,grade P1,1,1 P1,2,2", "P1_v1.nii P1_v2.nii"
    assert all("--columns.scan" in problem for problem in read(table, files).problems)
    assert (
        names(read(table, scan="when")) == names(read(table, visit="when")) == [("P1", name) for name in files.split()]
    )
