"""From a PET scan as it left the scanner to uptake ratios in MNI space."""

from dataclasses import dataclass

import numpy as np

from kerasmed.data.cases import Case
from kerasmed.data.pet import read_pet, tracer_of
from kerasmed.data.volume import Volume
from kerasmed.digests import identify
from kerasmed.imaging import regions, template
from kerasmed.imaging.geometry import canonical, coarsen, resample
from kerasmed.imaging.plausibility import is_too_sharp_for_pet
from kerasmed.imaging.quality import near_brain, orientation_problem, registration_picture, registration_problem
from kerasmed.imaging.registration import register
from kerasmed.training.store import Arrays

LEAST_CEREBELLUM = 0.8  # the share that must be in the scan, since everything is divided by it
LEAST_BRAIN = 0.93


@dataclass(frozen=True)
class PetPreparation:
    version: int = 1

    def __call__(self, case: Case) -> Arrays:
        scan = read_pet(case.source)
        return prepare_pet(scan) | identify(scan.data) | {"tracer": tracer_of(case.source) or ""}


def prepare_pet(scan: Volume) -> dict[str, np.ndarray | float | str]:
    """Register the scan, and divide it by its mean in the whole cerebellum."""
    small = coarsen(canonical(scan), 2)
    found = register(small)
    uptake = resample(small, template.mni_grid(), found.transform) * near_brain()
    # Whatever lies outside the scanner's field of view, or was cut away, is (almost) exactly zero.
    present = uptake > 0.02 * np.percentile(uptake[template.brain()], 90)
    cerebellum = regions.masks()["cerebellum"]
    problem = registration_problem(found) or orientation_problem(small, found)
    if not problem and present[cerebellum].mean() < LEAST_CEREBELLUM:
        problem = "the cerebellum, which is the reference region, is not wholly in the scan."
    if not problem and present[template.brain()].mean() < LEAST_BRAIN:
        problem = "part of the brain is cut off."
    if not problem:
        uptake /= uptake[cerebellum & present].mean()
        if is_too_sharp_for_pet(uptake[None], np)[0]:
            problem = "it has edges finer than PET resolves, so it looks like an MRI."
    return {
        "volume": (0 * uptake if problem else uptake.clip(0, 100)).astype(np.float16),
        "transform": found.transform,
        "quality": found.quality,
        "picture": registration_picture(uptake),
        "problem": problem,
    }
