from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasmed import InputError
from kerasmed.data.cases import Case
from kerasmed.training import splits

cohorts = st.lists(st.tuples(st.integers(0, 30), st.sampled_from("abc")), min_size=12, max_size=80).filter(
    lambda rows: len(dict(rows)) >= 8
)


def cases_of(rows, **traits):
    return [
        Case(str(index), str(patient), (), label=label, traits=traits) for index, (patient, label) in enumerate(rows)
    ]


def assert_no_patient_is_shared(split, cases):
    parts = [{cases[index].patient for index in part} for part in (split.train, split.validation, split.test)]
    assert sum(map(len, parts)) == len(set().union(*parts))


@given(cohorts, st.integers(2, 6), st.integers(0, 9))
def test_each_case_is_tested_once_and_a_patient_stays_on_one_side(rows, count, seed):
    cases = cases_of(rows)
    folds = splits.k_fold(cases, [case.label for case in cases], count, validation=0.2, seed=seed)
    assert sorted(index for fold in folds for index in fold.test) == list(range(len(cases)))
    for fold in folds:
        assert sorted(fold.train + fold.validation + fold.test) == list(range(len(cases)))
        assert_no_patient_is_shared(fold, cases)


@given(cohorts, st.integers(0, 9))
def test_a_fixed_split_is_by_patient(rows, seed):
    cases = cases_of(rows)
    split = splits.by_ratio(cases, [None] * len(cases), (7, 1, 2), seed=seed)
    assert split.train and split.validation and split.test
    assert_no_patient_is_shared(split, cases)


def test_the_papers_cohort_gets_the_papers_folds():
    cases = cases_of(enumerate("1" * 188 + "2" * 48 + "3" * 144))
    for fold in splits.k_fold(cases, [case.label for case in cases], 8):
        counts = Counter(cases[index].label for index in fold.test)
        assert (counts["1"] in (23, 24), counts["2"], counts["3"]) == (True, 6, 18)


def test_a_patient_seen_at_two_sites_never_trains_the_fold_that_tests_them():
    cases = cases_of([(1, "a"), (2, "a")], site="north") + cases_of([(2, "a"), (3, "a")], site="south")
    north, south = splits.by_site(cases, [None] * 4)
    assert (north.test, north.train, south.test, south.train) == ([0, 1], [3], [2, 3], [0])


def test_cases_that_the_starting_model_saw_are_trained_on_and_never_tested():
    cases = cases_of((patient, "a") for patient in range(12))
    folds = splits.never_testing({0, 5}, splits.k_fold(cases, [None] * 12, 3))
    assert all({0, 5} <= set(fold.train) for fold in folds)
    assert sorted(index for fold in folds for index in fold.test) == sorted(set(range(12)) - {0, 5})
    with pytest.raises(InputError, match="too few to score as unseen"):
        splits.never_testing(set(range(11)), folds)
