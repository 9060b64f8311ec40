import nibabel as nib
import numpy as np
import pytest

from kerasmed.data.cases import Case, Cohort, Origin, Source
from kerasmed.data.columns import Columns
from kerasmed.data.contrasts import find_scans, with_table, without_companions
from kerasmed.data.sources import find_sources
from kerasmed.errors import InputError


def lay_out(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        nib.Nifti1Image(np.zeros((2, 2, 2), np.uint8), np.eye(4)).to_filename(folder / f"{name}.nii")
    return folder


def files(case, folder):
    sources = [*case.sources, *([case.mask] if case.mask else [])]
    return " ".join(source.path.relative_to(folder).with_suffix("").as_posix() for source in sources)


@pytest.mark.parametrize(
    ("pattern", "contrasts"),
    [
        ("{0}", ()),
        ("{0} {0}_mask", ()),
        ("{0}_T1 {0}_T1_lesion", ()),
        ("flair/{0} masks/{0}", ()),
        ("images/{0} labels/{0}", ("flair",)),
        ("t1/{0} flair/{0} lesion/{0}", ("t1", "flair")),
        ("{0}/{0}_flair {0}/{0}_t1ce {0}/{0}_t1 {0}/{0}_seg", ("FLAIR", "t1ce", "t1")),
        ("{0}/T2 {0}/mask", ()),
        ("{0}_0000 {0}_0001", ("0000", "0001")),
        ("{0} c3{0} c1{0} c2{0}", ()),
        ("{0} {0}_pve_0 {0}_pve_1 {0}_pve_2", ()),
    ],
)
def test_a_patients_files_are_found_in_order_however_they_are_laid_out(tmp_path, pattern, contrasts):
    expected = [pattern.format(name) for name in ("p1", "p10")]
    cohort = find_scans(lay_out(tmp_path, " ".join(expected)), contrasts)
    assert not cohort.problems
    assert [(case.id, files(case, tmp_path)) for case in cohort.cases] == list(
        zip(("p1", "p10"), expected, strict=True)
    )


def test_fasts_by_products_are_neither_scans_nor_lesion_masks(tmp_path):
    lay_out(
        tmp_path, "a a_brain a_brain_pve_0 a_brain_pve_1 a_brain_pve_2 a_brain_seg a_brain_pveseg a_brain_mixeltype"
    )
    (case,) = find_scans(tmp_path).cases
    assert (len(case.sources), case.mask) == (4, None)


def test_masks_and_maps_may_lie_elsewhere(tmp_path):
    lay_out(tmp_path, "s/a s/b drawn/a spm/c1a spm/c2a spm/c3a")
    cohort = find_scans(tmp_path / "s", masks=tmp_path / "drawn", tissues=tmp_path / "spm")
    assert [files(case, tmp_path) for case in cohort.cases] == ["s/a spm/c3a spm/c1a spm/c2a drawn/a"]
    assert "lacks its maps" in cohort.problems[0]


def test_sessions_of_one_bids_subject_are_one_patient(tmp_path):
    lay_out(tmp_path, "sub-1/ses-a/anat/sub-1_ses-a_T1w sub-1/ses-b/anat/sub-1_ses-b_T1w")
    assert [case.patient for case in find_scans(tmp_path).cases] == ["sub-1", "sub-1"]


@pytest.mark.parametrize(
    ("names", "contrasts", "message"),
    [
        ("t1/a flair/a", (), "--contrasts"),
        ("t1/a regions/a", (), "--contrasts"),
        ("t1/a", ("flair",), 'named "flair"'),
        ("masks/a", (), "only masks"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, names, contrasts, message):
    with pytest.raises(InputError, match=message):
        find_scans(lay_out(tmp_path, names), contrasts)


@pytest.mark.parametrize(
    ("names", "message"),
    [("t1/a t2/a t1/b", "no t2 scan"), ("t1/a t2/a masks/b", "this mask's name"), ("t1/a t2/a a_t2", "Keep one")],
)
def test_a_missing_or_doubled_partner_is_named(tmp_path, names, message):
    (problem,) = find_scans(lay_out(tmp_path, names), ("t1", "t2")).problems
    assert message in problem


def test_prediction_passes_over_masks_and_other_contrasts(tmp_path):
    sources = find_sources(lay_out(tmp_path, "a_flair a_t1 a_mask b"))
    assert [source.id for source in without_companions(sources, tmp_path, ["flair"])] == ["a_flair", "b"]


def test_a_table_chooses_scans_and_joins_them_into_patients(tmp_path):
    cohort = find_scans(lay_out(tmp_path, "s/a s/b s/c"))
    (tmp_path / "t.csv").write_text("patient,image,site\nX,s\\a.nii,north\nx,b,north\ny,d.nii,north\n")
    listed = with_table(cohort, tmp_path / "t.csv", Columns())
    assert [(case.id, case.patient, case.traits["site"]) for case in listed.cases] == [
        (id, "x", "north") for id in "ab"
    ]
    assert 'row 4, column "image": "d.nii" fits no scans' in listed.problems[0]
    assert "left out (1): c" in listed.notes[0]


def test_scans_with_one_patient_id_stay_one_patient_whatever_the_table_says(tmp_path):
    def case(name, header):
        path = tmp_path / name
        return Case.of(Source(name, path, (path,), Origin(patient=header)))

    (tmp_path / "table.csv").write_text("patient,image\np1,a\np2,b\np3,c\n")
    cohort = with_table(Cohort([case("a", "77"), case("b", "77"), case("c", "78")]), tmp_path / "table.csv", Columns())
    assert [each.patient for each in cohort.cases] == ["p1", "p1", "p3"]
