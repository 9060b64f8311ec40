"""The difference between two groups that remains at equal covariates."""

import numpy as np

from kerasmed.evaluation.intervals import Bootstrap, Estimate

_LEAST_OWN_SHARE = 1e-6  # of the group's variance that the covariates leave unexplained


def adjusted_difference(
    bootstrap: Bootstrap, values: np.ndarray, in_group: np.ndarray, covariates: np.ndarray
) -> Estimate:
    """The group's coefficient in a linear regression. It is undefined where the covariates give the group away."""
    design = np.c_[np.ones(len(values)), covariates - covariates.mean(axis=0)]

    def coefficient(weights: np.ndarray) -> float:
        root = np.sqrt(weights)
        weighted = design * root[:, None]
        own = in_group * root - weighted @ np.linalg.lstsq(weighted, in_group * root)[0]
        if own @ own <= _LEAST_OWN_SHARE * (weights @ in_group):
            return np.nan
        return own @ (values * root) / (own @ own)

    smaller = min(bootstrap.patients(in_group), bootstrap.patients(~in_group))
    return bootstrap.estimate(lambda draws: np.array([coefficient(each) for each in draws]), patients=smaller)
