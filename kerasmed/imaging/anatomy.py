"""All that a head MRI yields once it is on an MNI grid: bias correction, warp, tissues and brain mask, in turn."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from kerasmed.imaging import template
from kerasmed.imaging.bias_field import bias_field
from kerasmed.imaging.tissues import template_tissues, tissue_maps
from kerasmed.imaging.warps import Warp, fit_warp

_RIM = 2  # mm


@dataclass(frozen=True)
class Anatomy:
    """The arrays lie on the scan's own MNI grid, where it is only linearly registered."""

    corrected: np.ndarray  # free of bias, with white matter near 1; it still has its skull
    brain: np.ndarray  # the template's, warped to the scan, with a rim of the fluid around it
    tissues: np.ndarray  # the probabilities of fluid, grey and white matter, as (3, x, y, z); 0 outside the brain
    to_template: Warp  # call it on any of these


def find_anatomy(volume: np.ndarray) -> Anatomy:
    """Takes a registered scan of any contrast, with or without its skull, on `mni_grid` at any spacing."""
    spacing = template.FIELD[0] / volume.shape[0]
    priors = template_tissues(spacing)
    warp = fit_warp(volume / bias_field(volume, priors, template.brain(spacing)))
    priors = warp.inverse().each(priors)
    brain = _with_fluid_around(priors.sum(axis=0) > 0.5, spacing)
    priors[0] = (1 - priors[1] - priors[2]).clip(0)
    corrected = volume / bias_field(volume, priors, brain)
    tissues = tissue_maps(corrected, priors, brain)
    return Anatomy(corrected / np.average(corrected, weights=tissues[2] ** 2), brain, tissues, warp)


def _with_fluid_around(brain: np.ndarray, spacing: float) -> np.ndarray:
    return ndimage.binary_dilation(brain, iterations=max(1, round(_RIM / spacing)))
