import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasmed.data.names import distinct_ids
from kerasmed.data.pet import tracer_of
from kerasmed.data.sources import find_sources
from kerasmed.data.volumes import read_header
from kerasmed.errors import InputError


def ids(folder, **options):
    return [source.id for source in find_sources(folder, **options)]


def test_hidden_and_other_files_are_ignored_and_a_pair_is_one_scan(tmp_path, write_nifti):
    for name in ("환자.1.nii.gz", "._a.nii", ".git/b.nii", "__MACOSX/c.nii", "pair.img"):
        write_nifti(tmp_path / name)
    (tmp_path / "labels.csv").write_text("id")
    pair, korean = find_sources(tmp_path)
    assert (pair.id, korean.id) == ("pair", "환자.1")
    assert {file.name for file in pair.files} == {"pair.hdr", "pair.img"}


def test_scans_of_one_name_are_told_apart_by_their_folders(tmp_path, write_nifti):
    for name in ("a/pet.nii", "b/PET.nii", "b/PET.nii.gz", "c/other.nii"):
        write_nifti(tmp_path / name)
    assert ids(tmp_path) == ["a_pet", "b_PET", "b_PET-2", "other"]


@given(st.lists(st.sampled_from(["a", "A", "a-2", "a/", "a?", "..", "NUL", "한" * 99, "é", "e\u0301"]) | st.text()))
def test_ids_are_distinct_and_safe_on_any_file_system(names):
    found = distinct_ids(names)
    assert len({unicodedata.normalize("NFD", id).casefold() for id in found}) == len(names)
    for id in found:
        assert id.strip(". ") == id != "NUL"
        assert 0 < len(id.encode()) < 200
        assert not set(id) & set('<>:"/\\|?*\n\0')


@pytest.mark.parametrize("name", ["bad.nii.gz", "bad.dcm", "bad.hdr", "bad.img", "bad.nhdr"])
def test_a_damaged_file_is_found_and_then_fails_by_name(tmp_path, name):
    (tmp_path / name).write_text("not a scan")
    for path in (tmp_path, tmp_path / name):
        (source,) = find_sources(path, modality="PT")
        with pytest.raises(InputError, match=name):
            read_header(source)


def test_pet_is_picked_from_beside_its_ct_and_uncorrected_twin(tmp_path, write_dicom):
    wanted = write_dicom(tmp_path, name="AC")
    write_dicom(tmp_path, name="NAC", CorrectedImage="DECY")
    write_dicom(tmp_path, name="CT", Modality="CT")
    assert len(find_sources(tmp_path)) == 3
    (source,) = find_sources(tmp_path, modality="PT")
    assert set(source.files) == set(wanted)
    assert "no attenuation correction" in source.note


def test_a_series_spread_over_folders_is_one_scan_but_a_copy_is_another(tmp_path, write_dicom):
    files = write_dicom(tmp_path / "spread" / "1")
    (tmp_path / "spread" / "2").mkdir()
    shutil.move(files[0], tmp_path / "spread" / "2")
    for name in ("x", "y"):
        write_dicom(tmp_path / name, SeriesInstanceUID="1.2.3")
    assert {source.id: len(source.files) for source in find_sources(tmp_path)} == {"spread": 5, "x": 5, "y": 5}


def test_a_bids_tree_gives_one_modality_with_inherited_sidecars(tmp_path, write_nifti):
    for name in ("pet/sub-1_pet", "anat/sub-1_T1w", "func/sub-1_task-rest_bold"):
        write_nifti(tmp_path / f"sub-1/{name}.nii.gz")
    write_nifti(tmp_path / "derivatives/sub-1/pet/sub-1_desc-smooth_pet.nii.gz")
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "pet.json").write_text('{"TracerName": "FBB"}')
    (tmp_path / "trc-FDG_pet.json").write_text('{"TracerName": "FDG"}')
    (tmp_path / "sub-1/pet/sub-1_pet.json").write_text("{}")
    assert ids(tmp_path, modality="MR") == ["sub-1_T1w"]
    (source,) = find_sources(tmp_path, modality="PT")
    assert [file.name for file in source.files] == ["sub-1_pet.nii.gz", "pet.json", "sub-1_pet.json"]
    assert tracer_of(source) == "florbetaben"


def test_links_are_followed_but_not_in_circles(tmp_path, write_nifti):
    write_nifti(tmp_path / "store/a.nii")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/linked").symlink_to(tmp_path / "store")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    (tmp_path / "data/dangling.nii").symlink_to(tmp_path / "absent")
    assert ids(tmp_path / "data") == ["dangling", "a"]


@pytest.mark.parametrize(("name", "message"), [(".", "holds no"), ("absent", "no such")])
def test_a_place_without_scans_is_an_error(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        find_sources(tmp_path / name)
