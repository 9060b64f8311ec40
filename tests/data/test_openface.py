"""The real OpenFace files, and the faults that DAIC-WOZ and Windows builds are known for."""

import numpy as np
import pytest

from kerasmed.data import openface
from kerasmed.data.cues import CHANNELS
from kerasmed.data.openface import read_channels, read_tracks
from kerasmed.data.recordings import find_recordings
from kerasmed.errors import InputError
from kerasmed.simulation.faces import write_cohort

POSE = {"pose": ("pose_Rx", "pose_Ry")}
HEADER = "frame, face_id, timestamp, confidence, success, pose_Rx, pose_Ry\n"


def read(path, channels=None, **options):
    (source,) = find_recordings(path, channels or CHANNELS)
    return read_tracks(source, channels or read_channels(source), **options)


def write(folder, rows, header=HEADER):
    (folder / "a.csv").write_text(header + "".join(f"{row}\n" for row in rows))
    return folder / "a.csv"


def rows_of(face, count):
    return [f"{frame}, {face}, {frame / 25}, 0.98, 1, {face}.5, {frame}" for frame in range(count)]


def write_hog(path, frames):
    records = np.zeros((frames, 4 + 4464), np.float32)
    records[:, :3].view(np.int32)[:] = 12, 12, 31
    records[:, 3], records[:, 4:] = np.arange(frames) != 2, np.arange(frames)[:, None]
    records.tofile(path)


@pytest.mark.parametrize(
    ("name", "frames", "rate", "cues"),
    [
        ("v2-crlf", 490, 25, {"landmarks", "landmarks3d", "pose", "gaze", "action_units"}),
        ("action-units-60fps", 1801, 58, {"pose", "gaze", "action_units"}),
        ("no-landmarks", 490, 25, {"pose", "gaze", "action_units"}),
        ("cut-off", 119, 25, {"landmarks", "landmarks3d", "pose", "gaze", "action_units"}),
    ],
)
def test_real_files_give_their_known_frames_rate_and_cues(real_data, name, frames, rate, cues):
    tracks = read(real_data / "openface" / f"{name}.csv")
    assert set(tracks.cues) == cues and {len(values) for values in tracks.cues.values()} == {frames}
    assert tracks.rate == pytest.approx(rate, rel=0.01)
    assert any("dropped" in note for note in tracks.notes) == (name == "cut-off")


def test_timestamps_a_millisecond_apart_need_the_frame_rate(real_data):
    path = real_data / "openface" / "mixed-separators.csv"
    with pytest.raises(InputError, match="--fps"):
        read(path)
    tracks = read(path, fps=30)
    np.testing.assert_allclose(tracks.times, np.arange(100) / 30)
    assert tracks.cues["pose"][0, 0] == pytest.approx(16.6573)


@pytest.mark.parametrize("name", ["action-units-60fps", "no-landmarks"])
def test_a_missing_cue_is_an_error_that_lists_the_others(real_data, name):
    with pytest.raises(InputError, match=r"has no landmarks\. Its cues are: pose, gaze, action_units"):
        read(real_data / "openface" / f"{name}.csv", {"landmarks": CHANNELS["landmarks"]})


def test_the_face_that_is_tracked_longest_is_used_and_said(tmp_path):
    rows = sorted(rows_of(0, 10) + rows_of(1, 30), key=lambda row: int(row.split(",")[0]))
    tracks = read(write(tmp_path, rows), POSE)
    assert tracks.cues["pose"][:, 0].tolist() == [1.5] * 30 and "face 1" in tracks.notes[0]


def test_two_faces_equally_present_need_a_choice(tmp_path):
    path = write(tmp_path, [row for pair in zip(rows_of(0, 9), rows_of(1, 9), strict=True) for row in pair])
    with pytest.raises(InputError, match="--face-id"):
        read(path, POSE)
    assert set(read(path, POSE, face=0).cues["pose"][:, 0]) == {0.5}


def test_windows_spellings_of_nan_are_missing_values(tmp_path):
    tracks = read(write(tmp_path, [*rows_of(0, 2), "2, 0, 0.08, 0.9, 0, -nan(ind), -1.#IND"]), POSE)
    assert np.isnan(tracks.cues["pose"][2]).all() and tracks.confidence.tolist() == [0.98, 0.98, 0]


def test_semicolons_and_decimal_commas_read_the_same(tmp_path):
    plain = read(path := write(tmp_path, rows_of(0, 5)), POSE)
    path.write_text("\ufeff" + path.read_text().replace(", ", ";").replace(".", ","), encoding="utf-8")
    np.testing.assert_array_equal(read(path, POSE).cues["pose"], plain.cues["pose"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no frames"),
        (["0, 0, 0, 1, 1, 0", *rows_of(0, 3)], "row 2: only 6 cells"),
        ([*rows_of(0, 3), "3, 0, 0,12, 1, 1, 0, 0"], "row 5: 8 cells"),
        ([*rows_of(0, 3), "3, 0, 0.12, 1, 1, word, 0"], "cannot be read"),
        (rows_of(0, 3) * 2, "time runs backwards"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, rows), POSE)


@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_BYTES"])
def test_a_recording_past_the_limit_is_never_parsed(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(openface, limit, 20)
    monkeypatch.setattr(openface.pd, "read_csv", None)
    with pytest.raises(InputError, match="past the limit"):
        read(write(tmp_path, rows_of(0, 21)), POSE)


def test_an_interview_is_read_from_its_six_files(tmp_path):
    write_cohort(tmp_path, 1, frames=40, cues=set(CHANNELS) - {"hog"})
    folder = tmp_path / "300_P"
    write_hog(folder / "300_CLNF_hog.txt", 40)
    (folder / "._300_CLNF_pose.txt").write_bytes(b"\0\5\26\7")
    tracks = read(tmp_path)
    widths = {"landmarks": 136, "landmarks3d": 204, "pose": 6, "gaze": 12, "action_units": 20, "hog": 4464}
    assert {cue: values.shape for cue, values in tracks.cues.items()} == {cue: (40, n) for cue, n in widths.items()}
    for cue, name in (("landmarks", "features"), ("gaze", "gaze")):
        plain = np.loadtxt(folder / f"300_CLNF_{name}.txt", np.float32, delimiter=",", skiprows=1)
        np.testing.assert_array_equal(tracks.cues[cue], plain[:, 4:])
    assert tracks.cues["hog"][7, -1] == 7 and tracks.confidence[2] == 0


def test_hog_beside_a_csv_must_be_as_long(tmp_path):
    path = write(tmp_path, rows_of(0, 30))
    write_hog(tmp_path / "a.hog", 12)
    with pytest.raises(InputError, match=r"differ in length \(30, 12"):
        read(path)
