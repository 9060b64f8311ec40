"""A simulated cohort of amyloid PET scans with BAPL grades."""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from kerasmed.data.volume import Volume
from kerasmed.imaging import template
from kerasmed.imaging.geometry import blur
from kerasmed.imaging.regions import READ_REGIONS, territories
from kerasmed.progress import track
from kerasmed.simulation import heads

GRADE_SHARES = np.array([188, 48, 144]) / 380  # the paper's cohort

# For each grade: how many read regions take up tracer, and how much more than healthy cortex.
# The ranges overlap, as they do for readers.
_REGION_COUNTS = {1: (0, 1), 2: (1, 3), 3: (4, 4)}
_EXCESS = {1: (0.0, 0.3), 2: (0.35, 1.0), 3: (0.65, 1.7)}
_SPACINGS = ((2.0, 2.0, 2.0), (2.04, 2.04, 3.0), (2.6, 2.6, 2.4), (2.34, 2.34, 3.27))


def write_cohort(folder: Path, patients: int, *, seed: int = 0) -> None:
    """Write `scans/*.nii.gz` in native space, and `labels.csv`."""
    rng = np.random.default_rng(seed)
    grades = rng.permutation(1 + np.searchsorted(GRADE_SHARES.cumsum(), (np.arange(patients) + 0.5) / patients))
    names = [f"simulated-{number:03d}" for number in range(1, patients + 1)]
    (folder / "scans").mkdir(parents=True)
    jobs = map(
        delayed(_write_scan), [folder / "scans" / f"{name}.nii.gz" for name in names], grades, rng.spawn(patients)
    )
    affected = list(track(Parallel(n_jobs=-1, return_as="generator")(jobs), "Simulating", patients))
    pd.DataFrame({"patient": names, "grade": grades, "regions": affected}).to_csv(folder / "labels.csv", index=False)


def simulate_scan(grade: int, affected: Sequence[str], rng: np.random.Generator) -> Volume:
    atrophy = np.clip(rng.normal(0.3 + 0.08 * grade, 0.25), 0, 1)
    spacing = np.array(_SPACINGS[rng.integers(len(_SPACINGS))])
    head = heads.in_scanner(_activity(grade, affected, atrophy, rng), spacing, rng, ventricles=atrophy)
    # The template is an average, and so already blurred; the upper end stands for smoothed images.
    signal = blur(head, rng.triangular(3, 5, 11)).data + rng.uniform(0, 0.08) * blur(head, 30).data
    noise = blur(Volume(rng.standard_normal(signal.shape, np.float32), head.affine), rng.uniform(3, 6)).data
    counts = signal + noise / noise.std() * rng.uniform(0.02, 0.13) * np.sqrt(signal)
    return Volume(counts.clip(0), head.affine)


def _activity(grade: int, affected: Sequence[str], atrophy: float, rng: np.random.Generator) -> np.ndarray:
    """Uptake on the template, relative to the cerebellar cortex."""
    parts, grey, white = territories(), template.tissue("gm"), template.tissue("wm")
    healthy, excess, in_white = rng.uniform(0.9, 1.25), rng.uniform(*_EXCESS[grade]), rng.uniform(1.8, 2.7)
    spread = excess * len(affected) / len(READ_REGIONS) * rng.uniform(0.3, 0.8)
    levels = {name: healthy + (excess * rng.uniform(0.8, 1.2) if name in affected else 0) for name in READ_REGIONS}
    levels |= {"other": healthy + spread, "deep": rng.uniform(1.2, 1.6) + spread, "cerebellum": 1.0}
    levels["brainstem"] = in_white * rng.uniform(0.9, 1.1)
    in_grey = sum(level * parts[name] for name, level in levels.items())
    in_grey = in_grey * (1 + 0.05 * heads.smooth_field(grey.shape, 9, rng))
    thinned = grey * np.where(parts["cerebellum"] | parts["brainstem"], 1, 1 - 0.15 * atrophy)
    fluid = rng.uniform(0.1, 0.4)
    brain = in_grey * thinned + in_white * white + fluid * (1 - thinned - white).clip(0) * template.brain()
    soft = rng.uniform(0.4, 1.1)
    outer = {"fluid": fluid, "skull": rng.uniform(0.1, 0.9), "scalp": soft, "neck": soft * rng.uniform(0.7, 1.1)}
    head = heads.padded(brain) + sum(outer[name] * mask for name, mask in heads.outer_tissues().items())
    return head * (1 + 0.03 * heads.smooth_field(head.shape, 4, rng))  # attenuation correction is never perfect


def _write_scan(path: Path, grade: int, rng: np.random.Generator) -> str:
    count = rng.integers(*_REGION_COUNTS[grade], endpoint=True)
    affected = sorted(map(str, rng.choice(READ_REGIONS, count, replace=False)))
    scan = simulate_scan(grade, affected, rng)
    image = nib.Nifti1Image((scan.data * rng.uniform(1500, 6000)).astype(np.int16), scan.affine)
    nib.save(image.as_reoriented(np.c_[range(3), rng.choice([-1, 1], 3)]), path)
    return "+".join(affected)


def example_uptake() -> np.ndarray:
    """A negative scan of no one, on the MNI grid."""
    uptake = template.tissue("gm") + 2.3 * template.tissue("wm")
    return blur(Volume(uptake, template.mni_grid().affine), 6).data
