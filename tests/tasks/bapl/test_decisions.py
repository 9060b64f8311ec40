import numpy as np
import pytest
from keras import ops
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kerasmed.tasks.bapl.decisions import needs_review, vote
from kerasmed.tasks.bapl.regional_baseline import fit_regional_baseline


@pytest.mark.parametrize("xp", [np, ops])
def test_most_slices_win_and_a_tie_goes_to_the_higher_mean(xp):
    majority = [[0.4, 0.3, 0.3], [0.4, 0.3, 0.3], [0.4, 0.3, 0.3], [0, 0, 1]]
    tie = [[0.4, 0.3, 0.3], [0.4, 0.3, 0.3], [0, 1, 0], [0, 1, 0]]
    assert np.asarray(vote(np.array([majority, tie], np.float32), xp)).tolist() == [0, 1]


@pytest.mark.parametrize("xp", [np, ops])
def test_an_unsure_grade_or_one_that_suvr_contradicts_is_reviewed(xp):
    probabilities = np.array([[0.9, 0.1], [0.7, 0.3], [0.1, 0.9]], np.float32)
    found = needs_review(np.array([0, 0, 1]), probabilities, np.array([0, 0, 0]), xp)
    assert np.asarray(found).tolist() == [False, True, True]


@pytest.mark.parametrize("grades", [(0, 1, 2), (0, 2)])
def test_the_regional_baseline_grades_as_scikit_learn_does_whichever_region_is_raised(grades):
    rng = np.random.default_rng(0)
    labels = rng.choice(grades, 400)
    suvr = rng.normal(1.1, 0.08, (400, 4)) + 0.3 * (np.arange(4) < np.array([0, 1, 4])[labels, None])
    suvr = rng.permuted(suvr, axis=1)
    baseline = fit_regional_baseline(suvr[:200], labels[:200], [str(number) for number in range(200)])
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=10)).fit(np.sort(suvr[:200]), labels[:200])
    assert (baseline(suvr[200:]) == reference.predict(np.sort(suvr[200:]))).mean() > 0.98
    assert (baseline(suvr[200:]) == labels[200:]).mean() > 0.9


def test_the_regional_baseline_takes_a_grade_with_one_patient():
    suvr = np.array([[1.0] * 4, [1.1] * 4, [1.05] * 4, [1.9] * 4])
    assert fit_regional_baseline(suvr, np.array([0, 0, 0, 1]), list("abcd"))(suvr).tolist() == [0, 0, 0, 1]
