"""Grading from end to end, on one small simulated run."""

import shutil

import keras
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import kerasmed
from kerasmed import InputError
from kerasmed.cli import main
from kerasmed.imaging import template
from kerasmed.serving.local import LocalModel
from kerasmed.simulation.amyloid import simulate_scan
from kerasmed.tasks.bapl.settings import BaplSettings
from kerasmed.tasks.bapl.task import BaplTask
from kerasmed.training.cache import cache_folder
from kerasmed.training.road import Road
from tests.conftest import TINY


@pytest.fixture(scope="module")
def run(tiny_run):
    return tiny_run("bapl")


@pytest.fixture(scope="module")
def cohort(run):
    return next(cache_folder().glob(f"simulated/bapl-*-{TINY['bapl']['patients']}"))


def new_scan(path, grade, seed=0):
    regions = ["frontal", "temporal", "parietal", "precuneus"] if grade == 3 else []
    scan = simulate_scan(grade, regions, np.random.default_rng(seed))
    nib.save(nib.Nifti1Image(scan.data, scan.affine), path)


def test_the_run_learns_and_its_report_names_no_one(run):
    assert run.metrics["learnt"] and run.metrics["metrics"]["positive_auc"]["value"] > 0.8
    assert run.model.parent.name == "bapl-simulated" and set(run.metrics["baselines"]) == {"commonest", "suvr"}
    table, report = pd.read_csv(run.folder / "predictions.csv"), run.report.read_text()
    assert (table["grade"] == table["true_grade"]).mean() == pytest.approx(run.metrics["metrics"]["accuracy"]["value"])
    assert (table.filter(like="slice_").eq(table["grade"], axis=0).sum(axis=1) >= 4).all()  # of 11 votes for 3 grades
    assert "(simulated)" in report and "simulated-0" not in report and 'src="http' not in report


def test_a_real_positive_scan_and_four_real_averages_are_graded_and_measured(run, real_data, tmp_path):
    folder = real_data / "amyloid"
    options = {"out": tmp_path, "centiloid_masks": folder / "centiloid-masks", "table_only": True}
    scan = kerasmed.predict(run.model, folder / "scans", tracer="florbetapir", **options)
    table = pd.concat([scan, kerasmed.predict(run.model, folder / "averages", **options)]).set_index("id")
    known = {"florbetapir-a": 1.89, "fbb-neg": 1.02, "fbb-pos": 1.55, "fbp-neg": 1.04, "fbp-pos": 1.50}
    assert table["standard_suvr"].to_dict() == pytest.approx(known, abs=0.06)
    assert (table["grade"] == "1").to_dict() == {name: "neg" in name for name in known}
    assert table["centiloid_estimate"].dropna().to_dict() == pytest.approx({"florbetapir-a": 149.6}, abs=10)


def test_what_is_not_a_brain_pet_is_refused_and_the_rest_graded(run, real_data, tmp_path):
    new_scan(tmp_path / "good.nii", 3)
    good = nib.load(tmp_path / "good.nii")
    nib.save(nib.Nifti1Image(0 * good.get_fdata(), good.affine), tmp_path / "blank.nii")
    nib.save(good.slicer[:, :, good.shape[2] // 2 :], tmp_path / "cropped.nii")
    (tmp_path / "damaged.nii").write_bytes((tmp_path / "good.nii").read_bytes()[:9999])
    shutil.copy(min(real_data.glob("ixi/t1/*")), tmp_path / "mri.nii.gz")
    shutil.copytree(real_data / "formats/pet-dicom-phantom", tmp_path / "phantom")
    assert main(["predict", str(run.model), str(tmp_path), "--out", str(tmp_path)]) == 1
    table = pd.read_csv(tmp_path / "predictions.csv").set_index("id")
    assert len(table) == 6 and (table["grade"].dropna() > 1).to_dict() == {"good": True}
    assert (
        table["problem"].isna().sum() == 1
        and f"Grade {table['grade']['good']:.0f}" in (tmp_path / "good.html").read_text()
    )
    evidence = nib.load(tmp_path / "good_evidence.nii.gz")
    assert evidence.shape == good.shape and np.allclose(evidence.affine, good.affine) and evidence.get_fdata().max() > 0


def test_a_prepared_scan_is_valid_and_one_only_resized_is_not(run, tmp_path):
    new_scan(tmp_path / "scan.nii", 1)
    kerasmed.prepare(run.model, tmp_path / "scan.nii", out=tmp_path)
    raw = nib.load(tmp_path / "scan.nii").get_fdata()
    resized = ndimage.zoom(raw, np.divide(template.mni_grid().shape, raw.shape), order=1)
    prepared = np.load(tmp_path / "scan.npz")["volume"][0]
    answer = LocalModel(run.model)({"volume": np.array([prepared, 1000 * prepared, resized, 0 * resized])})
    assert answer["grade"].tolist() == ["1", "1", "", ""] and answer["valid"].tolist() == [True, True, False, False]


def test_external_validation_leaves_out_every_scan_of_a_patient_it_has_seen(run, cohort, tmp_path):
    seen = nib.load(cohort / "scans/simulated-001.nii.gz")
    nib.save(seen.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "renamed.nii")
    for seed, (name, grade) in enumerate({"later": 1, "negative": 1, "positive": 3}.items()):
        new_scan(tmp_path / f"{name}.nii", grade, seed)
    table = tmp_path / "labels.csv"
    table.write_text("patient,path,grade\na,renamed,1\na,later,1\nb,negative,1\nc,positive,3\n")
    found = kerasmed.evaluate(run.model, data=tmp_path, labels=table, out=tmp_path / "out", table_only=True)
    assert (found["cases"], found["left_out"], found["metrics"]["positive_auc"]["value"]) == (2, 2, 1)
    assert "2 of 4 cases are of patients that the model was trained on" in (tmp_path / "out/report.html").read_text()
    table.write_text("patient,path,grade\nb,negative,4\n")
    with pytest.raises(InputError, match='knows 1, 2, 3, not "4"'):
        kerasmed.evaluate(run.model, data=tmp_path, labels=table, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("fault", "flags", "message"),
    [
        (lambda table: table.replace("simulated-002", "absent"), [], "absent"),
        (lambda table: table.assign(grade=[4, *table["grade"][1:]]), ["--grades", "1", "2", "3"], 'grade "4" is not'),
        (lambda table: table, ["--folds", "8"], 'grade "2" has only 3'),
        (lambda table: table.replace(3, 2), ["--name", "bapl-simulated"], "would break its clients"),
    ],
)
def test_bad_input_is_a_short_error_before_training(fault, flags, message, run, cohort, tmp_path, capsys):
    fault(pd.read_csv(cohort / "labels.csv")).to_csv(tmp_path / "labels.csv", index=False)
    places = ["--data", cohort, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "run"]
    assert (
        main(["train", "bapl", *map(str, places), "--models", str(run.model.parents[1]), "--folds", "2", *flags]) == 1
    )
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not (tmp_path / "run").exists()


def test_the_centre_loss_shrinks_the_spread_within_classes(run, tmp_path):
    def spread(weight):
        road = Road(BaplTask(BaplSettings(**TINY["bapl"], center_weight=weight, fold=1, out=tmp_path / str(weight))))
        road.travel()
        held_out = [each for each in road.outcomes() if each.fold == 1]
        features = pd.DataFrame(np.concatenate([each["features"] for each in held_out]))
        return features.groupby(np.repeat([each.case.label for each in held_out], 11)).var().sum(axis=1).mean()

    assert spread(1.0) < spread(0.0) / 2


def test_five_grades_in_words_with_the_users_own_network_and_loss(cohort, tmp_path):
    grades, shapes = ("none", "<b>faint", "=mild", "$mid$", "심함"), []
    table = pd.read_csv(cohort / "labels.csv").sort_values("grade")
    table.assign(grade=np.repeat(grades, 5)[: len(table)]).to_csv(tmp_path / "labels.csv", index=False)

    def builder(shape):
        image = keras.Input(shape)
        return keras.Model(image, keras.layers.Conv2D(4, 8, 8, activation="relu", name="mine")(image))

    def loss(labels, logits):
        shapes.append(logits.shape[-1])
        return keras.losses.categorical_hinge(labels, logits)

    options = {
        "data": cohort,
        "labels": tmp_path / "labels.csv",
        "out": tmp_path / "run",
        "models": tmp_path / "models",
    }
    run = kerasmed.train("bapl", **options, grades=grades, folds=2, epochs=1, builder=builder, loss=loss)
    model = keras.models.load_model(run.model / "model.keras")
    assert set(shapes) == {5} and model.output["probabilities"].shape == (None, 5)
    assert model.get_layer("fine_tuned").get_layer("mine") and "recall_심함" in run.metrics["metrics"]
    assert "<b>" not in run.report.read_text() + (run.model / "README.md").read_text()
    assert "'=mild" in set(pd.read_csv(run.folder / "predictions.csv")["true_grade"])
