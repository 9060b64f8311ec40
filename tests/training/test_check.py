import shutil

import nibabel as nib
import numpy as np
import pandas as pd

import kerasmed
from kerasmed.cli import main
from kerasmed.simulation.amyloid import simulate_scan


def plant_faults(folder, sound=0):
    """A cohort with ten different faults, and a word of the message that each should get."""
    scan = simulate_scan(1, [], np.random.default_rng(0))
    rows = [["patient", "grade"]]

    def add(name, grade="1", data=None, affine=scan.affine):
        data = (scan.data * 4000 + len(rows) if data is None else data).astype(np.int16)
        nib.save(nib.Nifti1Image(data, affine), folder / f"{name}.nii")
        rows.append([name, grade])
        return folder / f"{name}.nii"

    for number in range(sound):
        add(f"sound{number}", str(1 + number % 3))
    rows.append(["absent", "1"])
    add("unlabelled", "")
    add("worded", "high")
    add("disputed", "2")
    rows.append(["disputed", "3"])
    (short := add("short")).write_bytes(short.read_bytes()[:5000])
    add("garbled").write_bytes(b"not a scan" * 99)
    add("fdg").with_suffix(".json").write_text('{"TracerName": "FDG", "Modality": "PT"}')
    shutil.move(add("twice"), folder / "twice_a.nii")
    shutil.copy(folder / "twice_a.nii", folder / "twice_b.nii")
    add("blank", data=0 * scan.data)
    original = nib.load(add("original"))
    nib.save(original.as_reoriented([[1, -1], [0, 1], [2, -1]]), add("copy"))
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False, header=False)
    in_headers = {"absent": "no scan", "unlabelled": "empty", "high": "not a whole number", "disputed": "rows"}
    in_headers |= {"short": "cut short", "garbled": "", "fdg": "FDG", "twice": "twice_b"}
    return in_headers, {"blank": "registration failed", "copy": "same scan"}


def test_ten_faults_are_named_in_one_run(tmp_path):
    in_headers, in_voxels = plant_faults(tmp_path)
    problems = kerasmed.check("bapl", data=tmp_path, labels=tmp_path / "labels.csv", out=tmp_path / "check")
    problems = [problem.replace(str(tmp_path), "") for problem in problems]
    assert len(problems) == 10, problems
    for name, word in (in_headers | in_voxels).items():
        assert any(name.replace("unlabelled", "row 3") in each and word in each for each in problems), (name, problems)
    page = (tmp_path / "check/check.html").read_text()
    assert page.count("<img") >= 3 and "original" not in page


def test_headers_alone_give_their_faults_and_a_failing_status(tmp_path, capsys):
    in_headers, _ = plant_faults(tmp_path)
    assert main(["check", "--headers-only", "--data", str(tmp_path), "--labels", str(tmp_path / "labels.csv")]) == 1
    assert f"{len(in_headers)} problems" in capsys.readouterr().out
