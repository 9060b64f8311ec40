import hashlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import kerasmed
from kerasmed.data.cases import Case, Cohort, Origin, Source
from kerasmed.data.cohort import read_cohort
from kerasmed.data.columns import Columns
from kerasmed.data.pairs import read_pairs
from kerasmed.data.patients import also_among, name_patients

SURNAMES = ["kim", "lee", "park", "choi", "jung", "kang", "cho", "yoon"]

# {p} numbers a person, {w} names one, {z} counts their images anew, and {i} counts all images.
SETTLED = [
    "case{p}_slice{z:02}.png",
    "P{p:02}/{z}.png",
    "P{p:02}/IMG_{i:04}.jpg",
    "{p:03}/{i}.png",
    "LGG_patient{p:03}_{z}.png",
    "{split}/patient{p:03}_{z}.png",
    "{split}/P{p:02}_{z}.png",
    "{kind}/{p:03}_slice_{z}.png",
    "TCGA_CS_49{p}1_1999010{z}/TCGA_CS_49{p}1_1999010{z}_{i}.tif",
    "TCGA_CS_49{p}1_{z}.tif",
    "liver_{p}_{z}.png",
    "slice{z}_{p}.png",
    "{i:04}_subject{p}.png",
    "{w}_slice{z}.png",
    "{w}_2020010{z}.nii",
    "{w}/visit{z}/t1.nii",
    "visit{z}/{p:03}.nii",
    "p{p}s{z}.png",
    "case{p}/case{p}_day{z}/scans/slice_{i:04}_266_266_1.50_1.50.png",
    "site{z0}/S{p}/{z}.png",
    "volume-{p}_z{z}.png",
    "BraTS-GLI-{p:05}-00{z}.nii",
    "OAS2_{p:04}_MR{z}.nii",
    "sub-{w}/ses-{z}/sub-{w}_ses-{z}.nii",
    "ADNI_002_S_{p:04}_I{i}.nii",
    "{p:03}_{side}_{z}.jpg",
    "MS{p:02}_tp{z}.nii",
    "환자{p}_{z}.png",
    "P{p} ({z}).png",
    "P{p}_patch{z}.png",
    "S{p}_sub{z}.png",
    "patient_T1_{p:03}_{z}.png",
    "{arm}{half:02}_visit{z}.nii",
]
OPEN = [
    "OAS3{p:04}_MR_d{i:04}.nii",
    "{w}_{z}.png",
    "{w}/{z}.png",
    "{w}/IMG_{i}.jpg",
    "slice_{i}.png",
    "{z}_P{p}.png",
    "{w}/{z}/1.png",
    "{w}_{i}.png",
]
ONE_EACH = [
    "ISIC_{i:07}.jpg",
    "{kind}/ISIC_{i:07}.jpg",
    "hippocampus_{i:03}.nii",
    "BraTS20_Training_{i:03}.nii",
    "IXI{i:03}-{w}-08{z}.nii",
    "{w}/IXI{i:03}.nii",
    "case_{i:05}/imaging.nii",
    "{i}.png",
    "{i}_training.tif",
    "batch{z}/scan_{i}.nii",
    "site{z}/{p}.nii",
    "site{z}/patient{p}.nii",
    "series{i}.nii",
    "{hash}.jpg",
    "1.2.840.{z}.{p}.png",
    "TCGA_{w}_49{i:02}.nii",
    "2010{i:04}.nii",
    "TCGA_DU_A5{z}{p}.nii",
]


def named(pattern, people=range(8), images=range(1, 4)):
    """The cohort of such names, and each case's true person."""
    cases, truth = [], []
    for p in people:
        for z in images:
            i = len(cases) + 10
            words = {"w": SURNAMES[p % 8], "split": ("train", "test")[z % 2], "kind": ("benign", "malignant")[z % 2]}
            words |= {"side": ("left", "right")[z % 2], "hash": hashlib.md5(bytes([i % 256])).hexdigest(), "z0": p % 2}
            words |= {"arm": ("HC", "AD")[p % 2], "half": p // 2}
            path = Path(pattern.format(p=p, z=z, i=i, **words))
            cases.append(Case(str(i), str(i), (Source(str(i), path, (path,)),)))
            truth.append(p)
    cohort = Cohort(cases)
    name_patients(cohort, [case.source.path.with_suffix("").parts for case in cases])
    return cohort, truth


def partition(labels):
    return sorted(np.flatnonzero(np.array(labels) == label).tolist() for label in set(labels))


@pytest.mark.parametrize("pattern", SETTLED)
def test_a_persons_slices_frames_and_visits_are_one_patient(pattern):
    cohort, truth = named(pattern)
    assert not cohort.doubt
    assert partition([case.patient for case in cohort.cases]) == partition(truth)
    assert "24 images are of 8 patients" in cohort.notes[0] and "(3)" in cohort.notes[0]


@pytest.mark.parametrize("pattern", OPEN)
def test_names_that_suggest_groups_but_do_not_settle_them_ask(pattern):
    doubt = named(pattern)[0].doubt
    assert "--labels" in doubt and "--one-image-per-patient" in doubt


@pytest.mark.parametrize("pattern", ONE_EACH)
def test_numbered_people_need_no_help(pattern):
    cohort, _ = named(pattern)
    assert (cohort.doubt, len({case.patient for case in cohort.cases})) == ("", 24)


@given(
    pattern=st.sampled_from(SETTLED + OPEN),
    people=st.sets(st.integers(0, 7), min_size=3),
    images=st.sets(st.integers(1, 9), min_size=2),
)
def test_no_person_is_parted_without_a_doubt(pattern, people, images):
    cohort, truth = named(pattern, sorted(people), sorted(images))
    assert cohort.doubt or len({(case.patient, p) for case, p in zip(cohort.cases, truth, strict=True)}) == len(people)


@pytest.mark.parametrize("layout", ["tcga", "case", "folders", "prefixed", "nested"])
def test_real_slices_are_of_eight_people(generate, layout):
    cohort = read_pairs(generate("slices_leak") / layout, columns=Columns())
    assert (cohort.problems, len(cohort.cases), len({case.patient for case in cohort.cases})) == ([], 101, 8)


def test_a_patient_id_outweighs_a_shared_folder_but_not_a_shared_name():
    paths = ["export1/a", "export1/b", "export2/patient7_visit1", "export3/patient7_visit2", "export3/c"]
    sources = [Source(path, Path(path), (), Origin(patient=id)) for path, id in zip(paths, "ABCDA", strict=True)]
    cohort = Cohort([Case.of(source) for source in sources])
    name_patients(cohort, [path.split("/") for path in paths])
    assert [case.patient for case in cohort.cases] == list("ABCCA")


@pytest.mark.parametrize("task", ["segmentation", "anomaly"])
def test_a_doubt_stops_until_the_user_settles_it(tmp_path, write_nifti, task):
    names = [f"{name}_{number}" for name in SURNAMES[:3] for number in (1, 2)]
    for name in names:
        write_nifti(tmp_path / f"data/images/{name}.nii")
        write_nifti(tmp_path / f"data/masks/{name}.nii")
    rows = "".join(f"{name[:-2]},images/{name}.nii,masks/{name}.nii\n" for name in names)
    (tmp_path / "t.csv").write_text(f"patient,image,mask\n{rows}")

    def check(**settings):
        return kerasmed.check(task, headers_only=True, data=tmp_path / "data", **settings)

    assert "may be of one person" in check()[0]
    assert check(one_image_per_patient=True) == check(labels=tmp_path / "t.csv") == []


def test_numbered_pictures_in_a_folder_for_each_class_are_other_people(tmp_path):
    for name in ("benign/1", "benign/2", "malignant/1", "malignant/2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        for ending in (".png", "_mask.png"):
            Image.new("L", (2, 2)).save(tmp_path / (name + ending))
    assert len({case.patient for case in read_pairs(tmp_path, columns=Columns()).cases}) == 4


@pytest.mark.parametrize(
    ("heading", "names", "patients"),
    [
        ("file", "P1_visit1 P1_visit2 P2_visit1", 2),
        ("id", "P1_visit1 P1_visit2 P2_baseline P2_followup", 2),
        ("id", "clinic_visit1 clinic_visit2 1_1 1_2", 4),
        ("file", "kim_1 kim_2 lee_1 lee_2", None),
    ],
)
def test_a_table_of_scans_does_not_part_a_patient(tmp_path, write_nifti, heading, names, patients):
    for name in names.split():
        write_nifti(tmp_path / f"{name}.nii")
    (tmp_path / "t.csv").write_text(f"{heading},grade\n" + "".join(f"{name},1\n" for name in names.split()))
    options = {"label_names": ["grade"], "parse_label": str, "modality": None, "columns": Columns()}
    cohort = read_cohort(tmp_path, tmp_path / "t.csv", **options)
    if patients:
        assert (cohort.problems, len({case.patient for case in cohort.cases})) == ([], patients)
    else:
        assert "--columns.patient" in cohort.problems[0]


@pytest.mark.parametrize(("tested", "seen"), [("P1_visit2", True), ("P1_2", True), ("P4_1", False), ("MS_1", False)])
def test_a_test_scan_of_a_training_patient_is_found(tested, seen):
    cases = [Case.of(Source.of_file(Path(f"{name}.nii"))) for name in (tested, "P1_1", "P2_1", "P3_1")]
    assert also_among(cases[:1], cases[1:], by_names=True) == ({tested} if seen else set())


@pytest.mark.parametrize(
    ("slices", "settings", "stops"), [(10, {}, True), (1, {}, False), (10, {"one_image_per_patient": True}, False)]
)
def test_slices_that_are_only_numbered_are_known_by_their_likeness(tmp_path, slices, settings, stops):
    rng = np.random.default_rng(0)
    (folder := tmp_path / "data").mkdir()
    bodies = [ndimage.gaussian_filter(rng.normal(size=(slices, 32, 32)), 2) for _ in range(30 // slices)]
    for number, pixels in enumerate(np.concatenate(bodies)):
        Image.fromarray(np.uint8(128 + 100 * pixels / np.abs(pixels).max())).save(folder / f"{number}.png")
        Image.fromarray(np.pad(pixels[4:-4, 4:-4] > 0, 4)).save(folder / f"{number}_mask.png")
    problems = kerasmed.check("segmentation", data=folder, out=tmp_path / "out", **settings)
    assert ["look like slices of one person" in problem for problem in problems] == [True] * stops
