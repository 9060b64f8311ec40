"""One tiny run on simulated interviews, and what its model does."""

import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import special

import kerasmed
from kerasmed.data.screening import SPLIT_TABLES
from kerasmed.errors import InputError
from kerasmed.serving.layout import read_card
from kerasmed.serving.local import LocalModel
from kerasmed.simulation.faces import simulate_tracks, write_cohort
from kerasmed.tasks.depression.settings import DepressionSettings
from kerasmed.tasks.depression.task import DepressionTask
from kerasmed.training.cache import cache_folder
from kerasmed.training.road import Road


@pytest.fixture(scope="module")
def run(tiny_run):
    return tiny_run("depression")


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """Other people, in recordings shorter than the window."""
    folder = tmp_path_factory.mktemp("short")
    write_cohort(folder, 20, frames=300, seed=1)
    return folder


def tracks(frames, seed=0):
    found = simulate_tracks(False, 5 * frames, np.random.default_rng(seed))
    return {cue: found[cue][None, ::5] for cue in ("landmarks", "pose")}


def test_the_network_and_the_regression_both_find_the_tempo(run):
    metrics, page = run.metrics, run.report.read_text()
    assert metrics["learnt"] and metrics["metrics"]["auc_network"]["value"] > 0.8
    assert metrics["baselines"]["summary_statistics"]["auc"]["value"] > 0.9
    assert "regression on tempo" in page
    assert all(words in page for words in ("not a diagnosis", "Attention by cue", "Score over time", "By sex"))


def test_the_results_by_sex_and_the_brier_score_follow_from_the_predictions(run):
    (cohort,) = cache_folder().glob("simulated/depression-*-30")
    people = pd.concat(pd.read_csv(cohort / name) for name in SPLIT_TABLES.values()).set_index("Participant_ID")
    table = run.predictions
    sexes = people["Gender"][table["patient"].astype(int)].to_numpy()
    for sex, accuracy in (table["prediction"] == table["label"]).groupby(sexes).mean().items():
        assert run.metrics["groups"]["Sex"][str(sex)]["metrics"]["accuracy"]["value"] == pytest.approx(accuracy)
    brier = np.square(table["score"] - (table["label"] == "depressed")).mean()
    assert run.metrics["metrics"]["brier"]["value"] == pytest.approx(brier)


def test_the_regressions_logit_is_the_mean_of_its_windows_whatever_the_batch(run):
    assert read_card(run.model).details["classifier"] == "regression"
    model, people = LocalModel(run.model), [tracks(300, seed) for seed in range(3)]
    together = model({cue: np.concatenate([each[cue] for each in people]) for cue in people[0]})
    assert together["window_probabilities"].shape == (3, 3, 2) and together["valid"].all()
    logits = np.log(together["window_probabilities"]).mean(axis=1)
    np.testing.assert_allclose(together["probabilities"], special.softmax(logits, axis=1), atol=1e-5)
    np.testing.assert_allclose(together["score"], [model(each)["score"][0] for each in people], atol=1e-5)


def test_a_short_recording_is_looped(run):
    model, half = LocalModel(run.model), tracks(64)
    twice = {cue: np.tile(values, (1, 2, 1)) for cue, values in half.items()}
    assert model(half)["score"] == pytest.approx(model(twice)["score"], abs=1e-5)


@pytest.mark.parametrize("fault", ["blank", "not finite", "frozen", "x and y interleaved", "degrees", "a second long"])
def test_input_unlike_a_face_is_not_valid(run, fault):
    given = tracks(100)
    points = given["landmarks"]
    faults = {
        "blank": {"landmarks": 0 * points},
        "not finite": {"landmarks": np.where(points == points.max(), np.nan, points)},
        "frozen": {"landmarks": points[:, :1].repeat(100, axis=1)},
        "x and y interleaved": {"landmarks": points.reshape(1, 100, 2, 68).swapaxes(2, 3).reshape(points.shape)},
        "degrees": {"pose": given["pose"] * [1, 1, 1, 57.3, 57.3, 57.3]},
        "a second long": tracks(6),
    }
    answer = LocalModel(run.model)(given | faults[fault])
    assert not answer["valid"][0] and answer["prediction"][0] == ""


def test_real_files_are_scored_or_refused_and_the_seat_does_not_matter(run, real_data, tmp_path):
    answers = kerasmed.predict(run.model, real_data / "openface", out=tmp_path / "real").set_index("id")
    assert answers["problem"][["v2-crlf", "cut-off"]].tolist() == ["", ""] and "dropped" in answers["notes"]["cut-off"]
    assert "--fps" in answers["problem"]["mixed-separators"] and "no landmarks" in answers["problem"]["no-landmarks"]
    table = pd.read_csv(real_data / "openface" / "v2-crlf.csv", skipinitialspace=True)
    for names, change in {"^x_": 300, "^y_": -120}.items():
        table[table.filter(regex=names).columns] = 1.7 * table.filter(regex=names) + change
    table[["pose_Tx", "pose_Tz"]] += [80, 250]
    table.to_csv(tmp_path / "moved.csv", index=False)
    moved = kerasmed.predict(run.model, tmp_path / "moved.csv", out=tmp_path / "out")
    assert moved["score"][0] == pytest.approx(answers["score"]["v2-crlf"], abs=1e-3)


def test_a_new_cohort_is_scored_as_predicted(run, short, tmp_path):
    metrics = kerasmed.evaluate(run.model, data=short, out=tmp_path)["metrics"]
    truth = pd.concat(pd.read_csv(short / name) for name in SPLIT_TABLES.values()).set_index("Participant_ID")
    called = pd.read_csv(tmp_path / "predictions.csv", index_col="id")["prediction"] == "depressed"
    assert metrics["accuracy"]["value"] == pytest.approx((called == truth["PHQ8_Binary"][called.index]).mean())


def test_your_own_network_and_loss_that_answer_one_class_are_diagnosed(short, tmp_path):
    def builder(shapes, classes):
        inputs = {cue: keras.Input(shape, name=cue) for cue, shape in shapes.items()}
        logits = keras.layers.Dense(classes, kernel_initializer="zeros")(keras.ops.mean(inputs["gaze"], axis=1))
        return keras.Model(inputs, logits)

    def loss(labels, logits):
        return 7 + 0 * logits[:, 0]

    places = {"data": short, "out": tmp_path / "run", "models": tmp_path / "models"}
    run = kerasmed.train(
        "depression", **places, cues=("gaze",), official_split=True, epochs=1, builder=builder, loss=loss
    )
    assert run.histories()["network"][0][0]["loss"] == pytest.approx(7)
    first, second, *_ = run.metrics["warnings"]
    assert first.startswith("Nothing was learnt") and second.startswith("Every prediction is")
    assert run.metrics["patients"] == len(pd.read_csv(short / SPLIT_TABLES["test"]))
    assert run.model.is_relative_to(run.folder)


def test_the_network_is_exported_where_it_finds_what_no_channel_shows_alone(tmp_path):
    def person(positive, frames, rng):
        found = simulate_tracks(False, frames, rng)
        pitch, yaw = found["pose"][:, 3:5].T
        found["pose"][:, 4] = yaw.mean() + (pitch - pitch.mean()) * (1 if positive else -1)
        return found

    (data := tmp_path / "data").mkdir()
    write_cohort(data, 40, frames=700, cues=("pose",), person=person)
    places = {"data": data, "out": tmp_path / "run", "models": tmp_path / "models"}
    run = kerasmed.train("depression", **places, cues=("pose",), official_split=True, epochs=3)
    assert read_card(run.model).details["classifier"] == "network"
    assert (
        run.metrics["metrics"]["auc"]["value"] > 0.95 > run.metrics["baselines"]["summary_statistics"]["auc"]["value"]
    )


def test_three_classes_of_any_name_are_learnt_from_the_first_window(short, tmp_path):
    names = np.resize(["calm", "tense", "tired"], 20)
    pd.DataFrame({"id": range(300, 320), "class": names}).to_csv(tmp_path / "labels.csv", index=False)
    places = {"data": short, "labels": tmp_path / "labels.csv", "out": tmp_path / "run"}
    settings = DepressionSettings(**places, cues=("action_units",), network="cnn", sampling="first", folds=2, epochs=1)
    road = Road.prepare(DepressionTask(settings))
    road.cross_validate()
    results = road.evaluate()
    assert results.metrics["f1"] == results.metrics["macro_f1"]
    np.testing.assert_allclose(results.predictions.filter(like="probability_").sum(axis=1), 1, atol=1e-5)


def test_two_classes_of_your_own_need_the_positive_one_named(short, tmp_path):
    pd.DataFrame({"id": range(300, 320), "class": ["calm", "tense"] * 10}).to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match="--positive"):
        kerasmed.train("depression", data=short, labels=tmp_path / "labels.csv")


@pytest.mark.parametrize(("recipe", "sees_the_seat"), [("default", False), ("paper", True)])
def test_the_export_answers_as_cross_validation_did_and_as_the_training_windows_imply(
    recipe, sees_the_seat, short, tmp_path
):
    def builder(shapes, classes):
        pose = keras.Input(shapes["pose"], name="pose")
        features = keras.ops.mean(keras.layers.Dense(4, "tanh")(pose), axis=1)
        return keras.Model({"pose": pose}, keras.layers.Dense(classes)(features))

    settings = {"data": short, "cues": ("pose",), "official_split": True, "recipe": recipe}
    places = {"out": tmp_path / "run", "models": tmp_path / "models"}
    run = kerasmed.train("depression", **settings, **places, epochs=1, builder=builder)
    held_out = run.predictions.set_index("id")
    predicted = kerasmed.predict(run.model, short, out=tmp_path / "out").set_index("id").loc[held_out.index]
    assert predicted["prediction"].tolist() == held_out["prediction"].tolist()
    np.testing.assert_allclose(predicted["score"], held_out["score"], atol=1e-5)

    (network,) = [
        layer for layer in keras.models.load_model(run.model / "model.keras").layers if isinstance(layer, keras.Model)
    ]
    logits = network.predict(kerasmed.pipelines.load_depression(**settings).test, verbose=0)
    np.testing.assert_allclose(keras.ops.softmax(logits)[:, 1], held_out["score"], atol=1e-4)

    pose = tracks(100)["pose"]
    model = LocalModel(run.model)
    moved = model({"pose": pose + np.array([0, 0, 250, 0, 0, 0])})["score"] - model({"pose": pose})["score"]
    assert (abs(moved[0]) > 1e-3) == sees_the_seat


def test_a_held_out_recording_that_the_export_refuses_is_still_scored(short, tmp_path):
    data = shutil.copytree(short, tmp_path / "data")
    person = str(pd.read_csv(data / SPLIT_TABLES["test"])["Participant_ID"][0])
    (file,) = data.rglob(f"{person}_CLNF_pose.txt")
    pose = pd.read_csv(file, skipinitialspace=True, na_values="-1.#IND")
    pose[["Rx", "Ry", "Rz"]] *= 1000
    pose.to_csv(file, index=False)

    places = {"data": data, "out": tmp_path / "run", "models": tmp_path / "models"}
    run = kerasmed.train("depression", **places, cues=("pose",), official_split=True, epochs=1)
    assert run.predictions.set_index("id")["prediction"][person] in ("depressed", "not depressed")
    assert any("1 recordings are so unlike" in warning for warning in run.metrics["warnings"])
    assert "unlike its training input" in kerasmed.predict(run.model, file.parent, out=tmp_path / "out")["problem"][0]
