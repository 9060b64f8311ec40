import numpy as np
import pytest
from scipy import special

from kerasmed.data.cues import CHANNELS
from kerasmed.tasks.depression.features import Feature, describe, window_features
from kerasmed.tasks.depression.regression import fit_regression

FEATURES = describe({"pose": CHANNELS["pose"], "gaze": CHANNELS["gaze"]}, 128)
LABELS = np.arange(60) % 2
PATIENTS = [str(number) for number in range(60)]


def of_kind(kind, windows):
    found = np.asarray(window_features(windows.astype("f4")[..., None], np.zeros((len(windows), 1), "f4")))
    return found[:, [each.kind == kind for each in describe({"gaze": ("x",)}, windows.shape[1])]]


def test_the_first_octave_is_a_frames_change_over_the_spread_and_a_wave_peaks_in_its_own():
    waves = np.sin(2 * np.pi * np.arange(128) / np.array([[4], [16]]))
    tempo = of_kind("tempo", waves)
    np.testing.assert_allclose(tempo[:, 0], 2 * np.log(np.diff(waves).std(axis=1) / waves.std(axis=1)), atol=0.01)
    assert tempo[1].argmax() > tempo[0].argmax()


def test_a_burst_raises_the_kurtosis_and_a_still_channel_is_finite():
    noise = np.random.default_rng(0).normal(size=128)
    plain, burst, still = of_kind("bursts", np.array([noise, noise + 12 * (np.arange(128) == 60), 0 * noise]))
    assert (burst > plain + 1).all() and np.isfinite(still).all()


def test_the_statistics_that_hold_the_signal_are_chosen_and_predict_new_people():
    def people(rng):
        has_signal = [each == Feature("pose", "spread") for each in FEATURES]
        return 50 + 9 * (rng.normal(size=(60, len(FEATURES))) + 1.5 * np.outer(LABELS, has_signal))

    rng = np.random.default_rng(0)
    regression = fit_regression(people(rng), FEATURES, LABELS, PATIENTS)
    predicted = special.softmax(people(rng) @ regression.kernel + regression.bias, axis=1).argmax(axis=1)
    assert regression.reads == "spread of pose" and np.mean(predicted == LABELS) > 0.9


def test_the_seat_is_never_read():
    values = np.random.default_rng(0).normal(size=(60, len(FEATURES)))
    values[:, :3] += 9 * LABELS[:, None]
    assert not fit_regression(values, FEATURES, LABELS, PATIENTS).kernel[:3].any()


def test_a_persons_other_recordings_do_not_flatter_the_held_out_scores():
    values = np.random.default_rng(0).normal(size=(60, len(FEATURES)))
    twice = fit_regression(np.tile(values, (2, 1)), FEATURES, np.tile(LABELS, 2), PATIENTS * 2)
    assert np.mean(twice.held_out.argmax(axis=1) == np.tile(LABELS, 2)) == pytest.approx(0.5, abs=0.2)
