"""The figures of docs/bapl.md that no single command gives. Parts: cohorts, recipes, poses, localisation."""

import os
import subprocess
import sys
import time
from itertools import permutations, product
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import from_matvec
from nibabel.processing import resample_to_output
from scipy.spatial.transform import Rotation

import kerasmed
from benchmarks.harness import REAL_DATA
from kerasmed.imaging.regions import READ_REGIONS, territories
from kerasmed.serving.layout import read_card
from kerasmed.simulation.amyloid import simulate_scan
from kerasmed.tasks.bapl.predictor import evidence_in_mni
from kerasmed.tasks.bapl.preparation import prepare_pet
from kerasmed.tasks.bapl.settings import BaplSettings
from kerasmed.tasks.bapl.task import BaplTask
from kerasmed.training.road import Road

WORK = Path("runs/amyloid")
SEEDS = (0, 1, 2)


def painted_cohort(seed: int) -> dict[str, Path]:
    """Simulated uptake on 121 real heads, by a simulator that is not ours."""
    folder = WORK / f"painted-{seed}"
    if not (folder / "labels.csv").exists():
        simulator = REAL_DATA.parent / "tools" / "simulate_pet.py"
        subprocess.run([sys.executable, simulator, REAL_DATA / "ixi", folder, "--seed", str(seed)], check=True)
    return {"data": folder / "scans", "labels": folder / "labels.csv"}


def cohorts() -> None:
    rows = []
    for whole_brain, seed in product((False, True), SEEDS):
        cohort = painted_cohort(seed if whole_brain else 0)
        run = kerasmed.train(
            "bapl", **cohort, seed=seed, whole_brain=whole_brain, simulated=True, models=WORK, name="x"
        )
        found, table = (
            run.metrics,
            pd.read_csv(run.folder / "predictions.csv").merge(pd.read_csv(cohort["labels"]), on="patient"),
        )
        rows.append(
            {"network": "whole brain" if whole_brain else "slices", "seed": seed, "failed": found["left_out"]}
            | {name: found["metrics"][name]["value"] for name in ("accuracy", "recall_2", "positive_auc")}
            | {f"suvr_{name}": found["baselines"]["suvr"][name]["value"] for name in ("accuracy", "recall_2")}
            | {"suvr_r": table["suvr"].corr(table["true_suvr"])}
        )
    print(
        f"Simulated:\n{pd.DataFrame(rows).round(3).to_string()}\n{pd.DataFrame(rows).groupby('network').mean().round(3).to_string()}"
    )


def recipes(patients: int = 48) -> None:
    """Cross-validation by each recipe, from prepared scans, on the same two folds of a reduced cohort."""
    cohort = painted_cohort(0)
    pd.read_csv(cohort["labels"], dtype=str).head(patients).to_csv(WORK / "reduced.csv", index=False)
    os.environ["KERASMED_CACHE"] = str(WORK / "cache")  # so that the default has encoded nothing yet
    for recipe in ("default", "paper"):
        settings = BaplSettings(
            data=cohort["data"], labels=WORK / "reduced.csv", folds=2, recipe=recipe, simulated=True
        )
        road = Road(BaplTask(settings), deploy=False)
        road.claim()
        wall, processor = time.monotonic(), time.process_time()
        road.cross_validate()
        spent = f"{time.monotonic() - wall:.0f} s, {time.process_time() - processor:.0f} s of processor time"
        print(f"Simulated, {recipe}: accuracy {road.evaluate().metrics['accuracy']} in {spent}", flush=True)


def poses() -> None:
    """A real positive scan in every axis order; it and a real negative average, turned by 20° and moved by 40 mm."""
    model, rng = kerasmed.train("bapl", models=WORK).model, np.random.default_rng(0)
    for path in (REAL_DATA / "amyloid/scans/florbetapir-a.nii.gz", REAL_DATA / "amyloid/averages/fbb-neg.nii.gz"):
        scan, folder = nib.squeeze_image(nib.load(path)), WORK / "poses" / path.name
        scan = nib.Nifti1Image(scan.get_fdata(dtype=np.float32), scan.affine)
        folder.mkdir(parents=True, exist_ok=True)
        orders = list(product(permutations(range(3)), product((1, -1), repeat=3)))
        for number, order in enumerate(orders if "scans" in path.parts else orders[:1]):
            nib.save(scan.as_reoriented(np.transpose(order)), folder / f"order-{number}.nii")
        for number in range(10):
            axis, direction = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
            move = from_matvec(Rotation.from_rotvec(20 * axis, degrees=True).as_matrix(), 40 * direction)
            moved = nib.Nifti1Image(scan.dataobj, move @ scan.affine)
            nib.save(resample_to_output(moved, 2, order=1) if number % 2 else moved, folder / f"moved-{number}.nii")
        table = kerasmed.predict(model, folder, out=folder / "answers", table_only=True).set_index("id")
        table["change"] = (table["suvr"] / table["suvr"]["order-0"] - 1).abs()
        summary = {"grade": set, "change": "max", "problem": set, "suvr": "size"}
        print(path.name, table.groupby(table.index.str[:5]).agg(summary), sep="\n")


def localisation(scans: int = 80) -> None:
    """Where the evidence peaks in new simulated BAPL 2 scans with one affected region."""
    import keras

    rng = np.random.default_rng(1)
    regions = np.resize(READ_REGIONS, scans)
    volumes = np.array([prepare_pet(simulate_scan(2, [region], rng))["volume"] for region in regions], np.float32)
    for whole_brain in (False, True):
        folder = kerasmed.train("bapl", whole_brain=whole_brain, models=WORK).model
        model, card = keras.models.load_model(folder / "model.keras"), read_card(folder)

        def hits(answer: dict[str, np.ndarray], card: object = card) -> np.ndarray:
            peaks = (evidence_in_mni(each, card).argmax() for each in answer["evidence"])
            return np.array([territories()[region].flat[peak] for region, peak in zip(regions, peaks, strict=True)])

        answer = model.predict({"volume": volumes}, batch_size=4, verbose=0)
        right, found, by_chance = answer["grade"] == b"2", hits(answer), []
        for _ in range(10):
            for weight in model.get_layer("grader").trainable_weights:
                weight.assign(rng.normal(0, weight.numpy().std() or 1, weight.shape))
            by_chance.append(hits(model.predict({"volume": volumes}, batch_size=4, verbose=0))[right].mean())
        by_region = {
            name: f"{found[right & (regions == name)].sum()}/{sum(right & (regions == name))}" for name in READ_REGIONS
        }
        print(
            f"Simulated, {whole_brain=}: {right.sum()} of {scans} graded 2; the peak is in "
            f"the region in {found[right].mean():.2f} {by_region}, and with random weights in "
            f"{np.mean(by_chance):.2f} (10 draws, from {min(by_chance):.2f} to {max(by_chance):.2f})"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cohorts", "recipes", "poses", "localisation"):
        globals()[part]()
