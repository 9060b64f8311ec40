import pytest

from kerasmed.data.columns import Columns
from kerasmed.data.screening import NEGATIVE, POSITIVE, SPLIT_TABLES, read_screening
from kerasmed.errors import InputError

HEADER = "frame, timestamp, confidence, success, Tx, Ty, Tz, Rx, Ry, Rz\n"


@pytest.fixture
def read(tmp_path):
    for name in ("p1", "p2", "p3"):
        (tmp_path / f"{name}.csv").write_text(HEADER)

    def read(text, **options):
        (tmp_path / "labels.csv").write_text(text)
        return read_screening(tmp_path, tmp_path / "labels.csv", cues=["pose"], **options)

    return read


@pytest.fixture
def daic(tmp_path):
    for name in (300, 301, 302, 409):
        (tmp_path / f"{name}_P").mkdir()
        (tmp_path / f"{name}_P" / f"{name}_CLNF_pose.txt").write_text(HEADER)
    head = "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender\n"
    (tmp_path / SPLIT_TABLES["train"]).write_text(f"{head}300,0,2,1\n409,0,10,1\n")
    (tmp_path / SPLIT_TABLES["validation"]).write_text(f"{head}301,1,15,0\n")
    (tmp_path / "test_split_Depression_AVEC2017.csv").write_text("participant_ID,Gender\n302,1\n")
    return tmp_path


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("id,PHQ-8\np1,9\np2,10\np3,24", {}, [NEGATIVE, POSITIVE, POSITIVE]),
        ("id;label\np1;0\np2;1,0\np3;No", {}, [NEGATIVE, POSITIVE, NEGATIVE]),
        ("id,class\np1,Calm\np2,tense\np3,calm", {}, ["calm", "tense", "calm"]),
        ("id,label\np1,0\np2,1\np3,2", {}, ["0", "1", "2"]),
        ("id,smoker\np1,0\np2,1\np3,0", {"columns": Columns(label="smoker")}, ["0", "1", "0"]),
        ("id,BDI\np1,13\np2,14\np3,40", {"columns": Columns(label="BDI"), "cut_off": 14}, [NEGATIVE, *[POSITIVE] * 2]),
    ],
)
def test_labels_are_scores_answers_or_any_classes(read, text, options, labels):
    cohort = read(text, **options)
    assert [case.label for case in cohort.cases] == labels and not cohort.problems


@pytest.mark.parametrize(
    "text", ["id,PHQ8\np1,3\np2,12\np3,99", "id,label\np1,0\np2,1\np3,NA", "id,label\np1,0\np2,1\np3,"]
)
def test_a_bad_label_is_named_by_row_and_is_no_class(read, text):
    cohort = read(text)
    assert len(cohort.cases) == 2 and "row 4" in cohort.problems[0]


def test_split_tables_are_found_and_the_score_overrules_the_label(daic):
    cohort = read_screening(daic, None, cues=["pose"])
    found = {case.id: (case.label, case.traits["split"]) for case in cohort.cases}
    assert found == {"300": (NEGATIVE, "train"), "301": (POSITIVE, "validation"), "409": (POSITIVE, "train")}
    contradiction, unlabelled = cohort.notes
    assert "409" in contradiction and "302_P" in unlabelled and "full_test_split.csv" in unlabelled


def test_one_person_in_two_splits_is_a_problem(daic):
    (daic / SPLIT_TABLES["test"]).write_text("Participant_ID,PHQ_Binary,PHQ_Score\n302,0,1\n300,0,2\n")
    assert "300 is in both" in read_screening(daic, None, cues=["pose"]).problems[0]


def test_a_table_without_labels_says_so(daic):
    with pytest.raises(InputError, match=r"--columns\.label"):
        read_screening(daic, daic / "test_split_Depression_AVEC2017.csv", cues=["pose"])


@pytest.mark.parametrize("folder", [".", "data"])
@pytest.mark.parametrize("test_labels", [",0,3", ",,"])
def test_e_daics_tables_and_folders_are_found(tmp_path, folder, test_labels):
    for name in (300, 301, 600):
        (features := tmp_path / f"data/{name}_P/features").mkdir(parents=True)
        (features / f"{name}_OpenFace2.1.0_Pose_gaze_AUs.csv").write_text(
            "frame,timestamp,confidence,success,pose_Tx\n"
        )
        (features / f"{name}_OpenSMILE2.3.0_egemaps.csv").write_text("name;frameTime;Loudness_sma3\n")
        (features / f"{name}_densenet201.csv").write_text("name,timeStamp,neuron_0\n")
    (tmp_path / "data/300_P.tar.gz").touch()
    (tmp_path / "labels").mkdir()
    for name, row in (("train", "300,male,0,12"), ("dev", "301,female,0,2"), ("test", f"600,male{test_labels}")):
        head = "Participant_ID,Gender,PHQ_Binary,PHQ_Score,PCL-C (PTSD),PTSD Severity"
        (tmp_path / f"labels/{name}_split.csv").write_text(f"{head}\n{row},0,25\n")
    cohort = read_screening(tmp_path / folder, None, cues=["pose"])
    expected = [("300", POSITIVE, "train"), ("301", NEGATIVE, "validation"), ("600", NEGATIVE, "test")]
    found = [(case.id, case.label, case.traits["split"]) for case in cohort.cases]
    assert (found, cohort.problems) == (expected[: 2 if test_labels == ",," else 3], [])


def test_two_versions_of_a_split_table_are_an_error(daic):
    (daic / "300_P" / SPLIT_TABLES["train"]).write_text("Participant_ID,PHQ8_Score\n300,20\n")
    with pytest.raises(InputError, match="differ"):
        read_screening(daic, None, cues=["pose"])
