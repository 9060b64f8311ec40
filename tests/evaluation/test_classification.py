from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics

from kerasmed.data.cases import Case
from kerasmed.evaluation.calibration import cross_calibrated, fit_temperature
from kerasmed.evaluation.classification import auc, class_metrics, diagnose
from kerasmed.evaluation.confounds import confounds
from kerasmed.evaluation.intervals import Bootstrap
from kerasmed.evaluation.thresholds import fit_thresholds

PATIENTS = [f"p{number}" for number in range(90)]
TRUTH = np.arange(90) % 3


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    predicted = np.where(rng.random(90) < 0.6, TRUTH, rng.integers(3, size=90))
    scores = (TRUTH + rng.normal(size=90)).round()  # with ties
    found = class_metrics(Bootstrap(PATIENTS), TRUTH, predicted, "abc", ordered=True)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(TRUTH, predicted)
    expected = {
        "accuracy": metrics.accuracy_score(TRUTH, predicted),
        "weighted_kappa": metrics.cohen_kappa_score(TRUTH, predicted, weights="quadratic"),
        "macro_f1": f1.mean(),
        "precision_a": precision[0],
        "recall_b": recall[1],
        "f1_c": f1[2],
    }
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert auc(Bootstrap(PATIENTS), TRUTH > 0, scores).value == pytest.approx(metrics.roc_auc_score(TRUTH > 0, scores))


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 2)), min_size=1, max_size=15))
def test_no_thresholds_are_better_than_the_fitted_ones(rows):
    values, labels = np.array(rows).T
    cuts = combinations_with_replacement(np.arange(-0.5, 9), 2)
    best = max((np.searchsorted(each, values) == labels).sum() for each in cuts)
    assert (np.searchsorted(fit_thresholds(values, labels, 3), values) == labels).sum() == best


def test_calibration_finds_the_overconfidence_and_never_sees_its_own_fold():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (3000, 3))
    truth, folds = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), np.arange(3000) % 2
    overconfident = special.softmax(2 * logits, axis=1)
    assert fit_temperature(overconfident, truth) == pytest.approx(2, rel=0.1)
    first, second = (cross_calibrated(overconfident, each, folds) for each in (truth, truth * folds))
    assert np.array_equal(first[folds == 0], second[folds == 0])


def test_a_model_of_one_class_is_told_so_with_the_likely_cause():
    learnt, warnings = diagnose(PATIENTS, TRUTH, 0 * TRUTH, "abc", {"SUVR": TRUTH})
    assert not learnt and "A baseline (SUVR) does beat chance" in warnings[0] and 'is "a"' in warnings[1]
    assert diagnose(PATIENTS, TRUTH, TRUTH, "abc", {}) == (True, [])


@pytest.mark.parametrize(("sites", "expected"), [(TRUTH, 1), (np.arange(90) // 30, 0)])
def test_labels_that_follow_the_site_are_found(sites, expected):
    rows = zip(PATIENTS, TRUTH, sites, strict=True)
    cases = [Case(name, name, (), label=str(label), traits={"site": f"s{site}"}) for name, label, site in rows]
    assert len(confounds(cases)) == expected
