import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import kerasmed
from kerasmed.data.cases import Case, Source
from kerasmed.data.cues import CHANNELS
from kerasmed.evaluation.thresholds import screening_threshold
from kerasmed.simulation.faces import schematic_face, simulate_tracks
from kerasmed.tasks.depression.preparation import TrackPreparation, without_seating


def nodding(rate, seconds=10):
    times = np.arange(seconds * rate) / rate
    return pd.DataFrame({"timestamp": times.round(3), "confidence": 0.98, "success": 1, "pose_Tz": 500 + np.sin(times)})


def prepare(table, folder):
    table.rename_axis("frame").to_csv(folder / "a.csv")
    return TrackPreparation({"pose": ("pose_Tz",)}, 6, 0.75)(Case("a", "a", (Source.of_file(folder / "a.csv"),)))


@pytest.mark.parametrize("rate", [5, 25, 30, 58])
def test_any_frame_rate_gives_the_same_movement(tmp_path, rate):
    prepared = prepare(nodding(rate), tmp_path)
    np.testing.assert_allclose(np.diff(prepared["times"]), 1 / 6, atol=1e-6)
    np.testing.assert_allclose(prepared["pose"][:, 0], 500 + np.sin(prepared["times"]), atol=0.03)


def test_failed_unsure_and_wild_frames_leave_no_trace(tmp_path):
    table = nodding(30)
    clean = prepare(table, tmp_path)["pose"]
    table.loc[20:22, ["success", "pose_Tz"]] = 0
    table.loc[80:81, ["confidence", "pose_Tz"]] = 0.3
    table.loc[150, "pose_Tz"] = -900
    table.loc[200, "pose_Tz"] = np.nan
    np.testing.assert_allclose(prepare(table, tmp_path)["pose"], clean, atol=0.05)


@pytest.mark.parametrize(
    ("frames", "distance"),
    [(slice(150, 151), -500), (slice(0, 1), 5000), (slice(140, 151), 5000), (slice(90, 130), -1)],
)
def test_wild_or_negative_distances_are_dropped_however_many_frames_they_last(tmp_path, frames, distance):
    table = nodding(30)
    table.loc[frames, "pose_Tz"] = distance
    prepared = prepare(table, tmp_path)
    assert np.abs(prepared["pose"] - 500).max() < 1.01
    assert prepared["tracked"] == pytest.approx(1 - (frames.stop - frames.start + 1) / 300)


def test_a_real_recording_keeps_its_spread_without_two_negative_distances(generate):
    source = Source.of_file(generate("face_negative_distance") / "recording.csv")
    prepared = TrackPreparation({"pose": CHANNELS["pose"]}, 6, 0.75)(Case.of(source))
    assert prepared["pose_spread"][2] == pytest.approx(12.4, abs=0.1)


def test_of_the_codes_1_and_2_neither_is_assumed_to_be_depressed(tmp_path):
    for name in "ab":
        nodding(30).rename_axis("frame").to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "labels.csv").write_text("id,label\na,1\nb,2\n")
    settings = {"data": tmp_path, "labels": tmp_path / "labels.csv", "cues": ["pose"]}
    assert "--positive" in kerasmed.check("depression", headers_only=True, **settings)[0]


def test_a_long_gap_is_cut_out_and_keeps_its_times(tmp_path):
    table = nodding(30)
    table.loc[90:209, "success"] = 0
    times = prepare(table, tmp_path)["times"]
    assert len(times) == 36 and times[-1] > 9.5


@pytest.mark.parametrize(
    ("change", "message"), [({"success": 0}, "tracked for 0.0 s"), ({"pose_Tz": 1}, "nothing moves")]
)
def test_an_untracked_or_frozen_recording_is_left_out(tmp_path, change, message):
    assert message in prepare(nodding(30).assign(**change), tmp_path)["problem"]


@given(st.floats(0.05, 20), st.floats(-2000, 2000), st.floats(-2000, 2000))
def test_landmarks_lose_their_position_and_scale(scale, right, down):
    face = schematic_face()[:, :2]
    moved = face * scale + [right, down]
    np.testing.assert_allclose(*(without_seating("landmarks", each.T.ravel(), np) for each in (face, moved)), atol=1e-8)


def test_the_simulated_label_changes_tempo_and_not_mean_or_spread():
    slow, quick = (
        [simulate_tracks(label, 600, np.random.default_rng([n, label]))["pose"] for n in range(40)] for label in (1, 0)
    )
    for summary in (np.mean, np.std):
        assert stats.ttest_ind(summary(slow, axis=1), summary(quick, axis=1)).pvalue.min() > 0.01 / len(
            CHANNELS["pose"]
        )
    speeds = [np.abs(np.diff(np.array(each)[:, ::6], axis=1)).mean() for each in (slow, quick)]
    assert speeds[0] < 0.85 * speeds[1]


def test_the_threshold_lies_in_the_gap_between_the_classes():
    scores = np.r_[np.linspace(0.01, 0.1, 20), np.linspace(0.3, 0.4, 8)]
    assert screening_threshold(scores, scores > 0.2) == pytest.approx(0.2, abs=0.02)
