"""One tiny run on simulated heads, and what its model does."""

import shutil
from dataclasses import replace

import keras
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import kerasmed
from kerasmed.data.cases import Cohort, Source
from kerasmed.data.volumes import read_volume
from kerasmed.errors import InputError
from kerasmed.imaging import template
from kerasmed.models import sfcn
from kerasmed.serving import layout
from kerasmed.serving.local import LocalModel
from kerasmed.simulation.ageing import aged_tissues
from kerasmed.tasks.brain_age.maps import MAPS
from kerasmed.tasks.brain_age.preparation import prepare_t1
from kerasmed.tasks.brain_age.settings import BrainAgeSettings
from kerasmed.tasks.brain_age.task import BrainAgeTask
from kerasmed.training.road import Road
from kerasmed.training.splits import Split


@pytest.fixture(scope="module")
def run(tiny_run):
    return tiny_run("brain-age")


@pytest.fixture(scope="module")
def cases(run):
    return Road.prepare(BrainAgeTask(BrainAgeSettings(patients=run.metrics["patients"], folds=2))).cases


@pytest.fixture(scope="module")
def processed(tmp_path_factory):
    """Grey-matter maps that are already in MNI space, the men's more atrophied."""
    folder, ages = tmp_path_factory.mktemp("processed"), np.linspace(20, 80, 12)
    for index, age in enumerate(ages):
        grey = aged_tissues((age - 20) / 60, np.random.default_rng(index))[1]
        nib.Nifti1Image(grey.astype("f4"), template.mni_grid().affine).to_filename(folder / f"p{index}.nii")
    table = pd.DataFrame(
        {"id": [f"p{index}" for index in range(12)], "age": ages, "sex": np.where(ages > 50, "M", "F")}
    )
    table.to_csv(folder / "labels.csv", index=False)
    return {"data": folder, "labels": folder / "labels.csv", "processed": True, "folds": 2, "epochs": 1}


def maps_of(case):
    return {name: case[name][None].astype(np.float32) for name in MAPS}


def test_the_ensemble_beats_the_mean_age_and_the_report_names_no_one(run):
    metrics, page = run.metrics, run.report.read_text()
    assert metrics["metrics"]["mae"]["value"] < 0.8 * metrics["baselines"]["mean_age"]["mae"]["value"]
    assert metrics["baselines"]["ridge"]["mae"]["value"] == pytest.approx(metrics["metrics"]["mae_ridge"]["value"])
    assert all(words in page for words in ("Saliency", "By sex", "Correlations of the errors", "Elastic Net"))
    assert "simulated-0" not in page and not any("refuse" in warning for warning in metrics["warnings"])


def test_the_export_corrects_with_the_line_through_the_held_out_predictions(run, cases):
    table, answer = pd.read_csv(run.folder / "predictions.csv"), LocalModel(run.model)(maps_of(cases[0]))
    slope, intercept = np.polyfit(table["true_age"], table["age"], 1)
    assert answer["age"] == pytest.approx(answer["members"].mean(), abs=1e-3)
    corrected = np.clip((answer["age"] - intercept) / slope, *layout.read_card(run.model).details["ages"])
    assert answer["is_corrected"] and answer["corrected_age"] == pytest.approx(corrected, abs=1e-2)


@pytest.mark.parametrize("fault", ["blank", "not finite", "unscaled", "only resized", "cropped", "smooth", "no grey"])
def test_input_that_was_not_prepared_is_not_valid(run, cases, fault):
    maps = maps_of(cases[0])
    linear = maps["linear"]
    stretched = ndimage.zoom(linear[0, 6:-6, 6:-6, 12:-4], (80 / 68, 96 / 84, 80 / 64), order=0)[None]
    faults = {
        "blank": {"linear": 0 * linear},
        "not finite": {"white": np.where(linear == linear.max(), np.inf, maps["white"])},
        "unscaled": {"linear": 900 * linear},
        "only resized": {"linear": stretched},
        "cropped": {"linear": linear * (np.arange(80) < 56)},
        "smooth": {"linear": ndimage.gaussian_filter(linear, 1.5)},
        "no grey": {"grey": 0 * linear},
    }
    assert LocalModel(run.model)(maps)["valid"][0] and not LocalModel(run.model)(maps | faults[fault])["valid"][0]


def test_a_raw_scan_gives_the_same_age_in_any_axis_order_and_scale(run, cases, tmp_path):
    scan = nib.load(cases[0].case.source.path).as_reoriented([[2, -1], [0, -1], [1, 1]])
    nib.Nifti1Image(scan.get_fdata(dtype="f4") * 1e-6, scan.affine).to_filename(tmp_path / "a.nii")
    row = kerasmed.predict(run.model, tmp_path / "a.nii", age=40, out=tmp_path / "out").iloc[0]
    assert row["age"] == pytest.approx(LocalModel(run.model)(maps_of(cases[0]))["age"][0], abs=0.3)
    assert row["delta"] == pytest.approx(row["age"] - 40) and row["spread"] > 0
    line = layout.read_card(run.model).details["correction"]
    assert row["corrected_delta"] == pytest.approx(row["age"] - line["a"] * 40 - line["b"], abs=1e-3)


@pytest.mark.parametrize(
    ("file", "message"),
    [("ms/flair/patient07", "not T1"), ("amyloid/scans/florbetapir-a", "PET"), ("amyloid/averages/fbp-pos", "PET")],
)
def test_a_real_scan_of_another_kind_is_refused(real_data, file, message):
    assert message in prepare_t1(read_volume(Source.of_file(real_data / f"{file}.nii.gz")))["problem"]


def test_noise_does_not_pass_for_the_edges_of_a_t1_scan(real_data):
    pet = read_volume(Source.of_file(real_data / "amyloid/scans/florbetapir-a.nii.gz"))
    noise = 0.2 * np.percentile(pet.data, 99) * np.random.default_rng(0).standard_normal(pet.data.shape, np.float32)
    assert "PET" in prepare_t1(replace(pet, data=pet.data + noise * (pet.data > pet.data.mean())))["problem"]


def test_a_real_atrophied_brain_from_another_scanner_gets_an_age(run, real_data, tmp_path):
    row = kerasmed.predict(run.model, real_data / "oasis/imagesTr/1119.nii.gz", out=tmp_path).iloc[0]
    assert not row["problem"] and np.isfinite(row["age"])


def test_sex_from_processed_maps_with_your_own_network_and_loss(processed, tmp_path):
    def builder(shape, bins):
        return keras.Sequential([keras.Input(shape), keras.layers.GlobalAveragePooling3D(), keras.layers.Dense(bins)])

    def loss(labels, logits):
        return 100 + keras.losses.categorical_crossentropy(labels, logits, from_logits=True)

    run = kerasmed.train(
        "brain-age", **processed, target="sex", builder=builder, loss=loss, out=tmp_path / "run", models=tmp_path
    )
    assert run.metrics["headline"] == "auc" and run.metrics["metrics"]["auc"]["value"] > 0.8
    assert run.histories()["network_all"][0][0]["loss"] > 100
    answers = kerasmed.predict(run.model, processed["data"] / "p11.nii", out=tmp_path / "out")
    assert answers["sex"][0] == "M"
    white = aged_tissues(0.5, np.random.default_rng(99))[2]
    nib.Nifti1Image(white.astype("f4"), template.mni_grid().affine).to_filename(tmp_path / "white.nii")
    assert "other tissues" in kerasmed.predict(run.model, tmp_path / "white.nii", out=tmp_path / "out")["problem"][0]


def test_on_a_single_split_the_held_out_ages_are_the_exports(processed, tmp_path, monkeypatch):
    split = Split(train=[0, 2, 3, 5, 6, 8, 9, 11], validation=[], test=[1, 4, 7, 10])
    monkeypatch.setattr(BrainAgeTask, "split", lambda self, cohort, cases: [split])
    run = kerasmed.train("brain-age", **processed, out=tmp_path / "run", models=tmp_path / "models")
    held_out = run.predictions
    scans = [processed["data"] / f"{name}.nii" for name in held_out["id"]]
    answers = kerasmed.predict(run.model, scans, out=tmp_path / "out")
    np.testing.assert_allclose(answers["age"], held_out["age"], atol=1e-3)

    # No other fold could calibrate the held-out answers. The export is calibrated on them.
    assert held_out["corrected_age"].isna().all()
    errors = (held_out["age"] - held_out["true_age"]) / answers["spread"]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(1, abs=1e-2)


def test_patients_whose_brains_look_older_are_compared_with_the_controls(processed, tmp_path):
    data = shutil.copytree(processed["data"], tmp_path / "maps")
    table = pd.read_csv(data / "labels.csv").assign(sex="F", dx="HC")
    for index, age in enumerate((35, 45, 55)):
        grey = aged_tissues((age + 25 - 20) / 60, np.random.default_rng(50 + index))[1]
        nib.Nifti1Image(grey.astype("f4"), template.mni_grid().affine).to_filename(data / f"q{index}.nii")
        table.loc[len(table)] = [f"q{index}", age, "F", "AD"]
    table.to_csv(data / "labels.csv", index=False)

    places = {"data": data, "labels": data / "labels.csv", "out": tmp_path / "run", "models": tmp_path / "models"}
    run = kerasmed.train("brain-age", **processed | places, group="dx")
    controls = run.predictions.query("group == 'controls'")
    assert run.metrics["patients"] == layout.read_card(run.model).patients == 12 and len(run.predictions) == 15
    assert run.metrics["metrics"]["mae"]["value"] == pytest.approx(controls["delta"].abs().mean())
    assert run.metrics["metrics"]["delta_difference_AD"]["value"] > 3
    assert "Patients and controls" in run.report.read_text()


def test_a_map_of_another_tissue_among_the_processed_ones_is_named(processed, tmp_path):
    data = shutil.copytree(processed["data"], tmp_path / "maps")
    t1 = np.tensordot([0.25, 0.65, 1], aged_tissues(0.5, np.random.default_rng(99)), 1)
    nib.Nifti1Image(t1.astype("f4"), template.mni_grid().affine).to_filename(data / "p3.nii")
    (problem,) = kerasmed.check("brain-age", **processed | {"data": data}, out=tmp_path / "check")
    assert "p3.nii: shows other tissues" in problem


def test_a_later_run_starts_from_the_exported_networks(run, cases):
    task = BrainAgeTask(BrainAgeSettings(weights=run.model, seeds=2))
    earlier = keras.models.load_model(run.model / "model.keras").get_layer("sfcn_all")
    trainer = task.trainer(Cohort([]), sorted(cases, key=lambda case: case.case.label)[3:])
    bins = np.isin(layout.read_card(run.model).details["bins"], trainer.bins)
    first, *_, head, _ = sfcn.get_weights(trainer.networks["sfcn_all_2"])
    assert np.array_equal(first, earlier.get_weights()[0]) and not bins.all()
    assert np.array_equal(head, earlier.get_weights()[-2][:, bins])
    with pytest.raises(InputError, match="has no network for grey"):
        BrainAgeTask(BrainAgeSettings(weights=run.model, inputs=("grey",))).starting_files()
