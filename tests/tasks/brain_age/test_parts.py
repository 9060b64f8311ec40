import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kerasmed.data.cases import Cohort
from kerasmed.errors import InputError
from kerasmed.losses.age_bin_loss import divergence, soft_labels
from kerasmed.tasks.brain_age.calibration import Calibration, cross_calibrated
from kerasmed.tasks.brain_age.linear import fit_linear
from kerasmed.tasks.brain_age.networks import texture
from kerasmed.tasks.brain_age.pipeline import age_bins
from kerasmed.tasks.brain_age.recipe import RECIPES
from kerasmed.tasks.brain_age.settings import BrainAgeSettings
from kerasmed.tasks.brain_age.targets import parse_age
from kerasmed.tasks.brain_age.task import BrainAgeTask


def test_the_papers_cohort_gets_the_papers_bins_labels_and_loss():
    bins = age_bins(np.array([44.0, 80.0]), RECIPES["paper"])
    np.testing.assert_array_equal(bins, np.arange(42.5, 82))
    labels = soft_labels(np.float32([61.3]), bins, 1).numpy()
    np.testing.assert_allclose(labels[0], np.diff(stats.norm.cdf(np.arange(42, 83), 61.3)), atol=1e-6)
    assert float(divergence(labels, 0 * labels)[0]) == pytest.approx(
        stats.entropy(labels[0].clip(0), np.ones(40)), abs=1e-4
    )


def test_the_paper_recipe_is_one_network_on_one_map():
    settings = BrainAgeSettings(recipe="paper")
    assert settings.resolved == RECIPES["paper"] and settings.maps == ("linear",)


def test_the_papers_learning_rate_falls_to_three_tenths_every_30_epochs():
    schedule = RECIPES["paper"].schedule()
    assert [schedule(epoch, []) for epoch in (0, 29.9, 30, 129)] == pytest.approx([0.01, 0.01, 0.003, 0.01 * 0.3**4])


def test_a_folds_correction_and_spread_never_see_its_own_ages():
    rng = np.random.default_rng(0)
    ages = rng.uniform(20, 80, 100)
    predicted = 20 + 0.6 * ages + rng.normal(0, 3, 100)
    folds = np.arange(100) % 5
    controls = np.arange(100) < 90

    def answers(true_ages, predicted):
        return pd.DataFrame(cross_calibrated(true_ages, predicted, np.ones(100), folds, controls))

    plain = answers(ages, predicted)
    assert abs(stats.spearmanr(plain["corrected_delta"], ages)[0]) < 0.1
    assert plain["corrected_delta"].std() == pytest.approx(3, abs=0.4)  # dividing by the slope would give 5

    shifted = answers(ages, predicted + 9 * (folds == 0))
    np.testing.assert_array_equal(plain["spread"] == shifted["spread"], folds == 0)
    np.testing.assert_allclose((shifted["corrected_delta"] - plain["corrected_delta"])[folds == 0], 9)
    assert answers(ages, predicted + 9 * ~controls)[controls].equals(plain[controls])


@pytest.mark.parametrize(
    ("age", "true_age", "corrected"),
    [(50, None, 50), (56, None, 60), (26, None, 20), (18, None, 18), (79, None, 85), (26, 22, 20), (26, 19, 19)],
)
def test_a_correction_stays_within_the_training_ages(age, true_age, corrected):
    calibration = Calibration(slope=0.6, intercept=20, has_correction=1, youngest=20, oldest=85)
    assert calibration.answer(age, 1, true_age)["corrected_age"] == pytest.approx(corrected)


def test_the_texture_of_a_ramp_is_its_slope_and_its_bands_sum_to_one():
    ramp = np.broadcast_to(np.linspace(0.2, 1, 9, dtype="f4")[:, None, None, None], (1, 9, 3, 3, 1))
    inner = np.asarray(texture(ramp))[0, 1:-1, 1, 1]
    np.testing.assert_allclose(np.c_[inner[:, :2], inner[:, 2:].sum(axis=1)], [[0.1, 0, 1]] * 7, atol=1e-5)


def test_the_linear_models_predict_unseen_scans_and_ignore_left_and_right():
    rng = np.random.default_rng(0)
    ages, scans = rng.uniform(20, 80, 80), rng.normal(5, 1, (80, 6, 5, 4, 2))
    scans[:, :2, 1:4, :, 0] += ages[:, None, None, None] / 10
    for model in fit_linear(scans[:60], ages[:60]).values():
        assert np.abs([model(scan) for scan in scans[60:]] - ages[60:]).mean() < 4
        assert model(scans[-1]) == pytest.approx(model(scans[-1, ::-1]), abs=1e-3)


@pytest.mark.parametrize("cell", ["0", "-3", "540", "90+"])
def test_an_impossible_age_is_refused(cell):
    with pytest.raises(ValueError, match="is not a"):
        parse_age(cell)


@pytest.mark.parametrize("flags", [{"inputs": ("gray",)}, {"seeds": 0}, {"processed": True, "inputs": ("grey",)}])
def test_bad_settings_name_their_flag(flags):
    with pytest.raises(InputError, match=f"--{next(iter(flags))}"):
        BrainAgeSettings(**flags)


def test_every_experiment_of_the_study_has_valid_settings():
    experiments = BrainAgeTask(BrainAgeSettings()).experiments(Cohort([]))
    assert len({repr(BrainAgeSettings(**each.changes).method()) for each in experiments}) == 13
