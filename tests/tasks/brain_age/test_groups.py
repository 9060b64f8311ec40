"""Fitting on controls, and comparing patients with them."""

from pathlib import Path

import numpy as np
import pytest

from kerasmed.data.cases import Case, Cohort, Source
from kerasmed.errors import InputError
from kerasmed.evaluation.adjustment import adjusted_difference
from kerasmed.evaluation.intervals import Bootstrap
from kerasmed.tasks.brain_age.groups import group_of, with_groups
from kerasmed.tasks.brain_age.settings import BrainAgeSettings
from kerasmed.tasks.brain_age.task import BrainAgeTask


def cases_of(diagnoses, patients=None, sites=None):
    return [
        Case(
            f"scan{index}",
            str(patients[index] if patients is not None else index),
            (Source.of_file(Path(f"{index}.nii")),),
            label=20.0 + index,
            traits={"site": sites[index]} if sites is not None else {},
            cells={"Diagnosis": diagnosis},
        )
        for index, diagnosis in enumerate(diagnoses)
    ]


@pytest.mark.parametrize(
    ("cells", "controls", "groups"),
    [(["CN", "cn", "AD", "MCI", "AD"], None, ["", "", "AD", "MCI", "AD"]), (["0", "1", "0"], "0", ["", "1", ""])],
)
def test_the_controls_are_found_however_they_are_spelt(cells, controls, groups):
    assert [group_of(case) for case in with_groups(cases_of(cells), "diagnosis", controls)] == groups


@pytest.mark.parametrize(
    ("cells", "column", "message"),
    [
        (["0", "1", "0"], "diagnosis", "--controls"),
        (["CN", "CN", "CN"], "diagnosis", "controls and others"),
        (["CN", "", "AD", "AD"], "diagnosis", "empty for scan1"),
        (["CN", "AD", "AD"], "dx", '--group: there is no column "dx"'),
    ],
)
def test_a_column_that_leaves_the_controls_open_is_an_error(cells, column, message):
    with pytest.raises(InputError, match=message):
        with_groups(cases_of(cells), column, None)


@pytest.mark.parametrize("seed", range(6))
def test_only_controls_are_learnt_from_and_everyone_is_tested_once_by_a_model_that_has_not_seen_them(seed):
    rng = np.random.default_rng(seed)
    patients = rng.integers(50, size=80)  # some are a control at one visit and a patient at another
    cases = cases_of(rng.choice(["CN", "CN", "AD", "MCI"], 80), patients, np.take(["a", "b", "c"], patients % 3))
    cases = with_groups(cases, "diagnosis", None)
    task = BrainAgeTask(BrainAgeSettings(seed=seed, leave_site_out=seed > 3))
    folds = task.split(Cohort(cases), cases)

    assert sorted(index for fold in folds for index in fold.test) == list(range(80))
    assert task.final_split(cases).train == [index for index, case in enumerate(cases) if not group_of(case)]
    for fold in folds:
        assert not any(group_of(cases[index]) for index in fold.train)
        assert not set(patients[fold.train]) & set(patients[fold.test])
        assert seed <= 3 or len(set(patients[fold.test] % 3)) == 1


def test_the_difference_is_what_remains_at_equal_age_and_site():
    rng = np.random.default_rng(0)
    ill = np.arange(200) >= 140
    ages, site = rng.normal(50 + 20 * ill, 8), rng.random(200) < 0.2 + 0.6 * ill
    deltas = 3 * ill - 0.3 * ages + 5 * site + rng.normal(size=200)
    bootstrap = Bootstrap(np.arange(200).astype(str))

    found = adjusted_difference(bootstrap, deltas, ill, np.c_[ages, site])
    assert found.value == pytest.approx(np.linalg.lstsq(np.c_[ill, ages, site, np.ones(200)], deltas)[0][0])
    assert 1 < found.low < 3 < found.high < 5
    assert np.isnan(adjusted_difference(bootstrap, deltas, ill, np.c_[ages, ill]).value)
