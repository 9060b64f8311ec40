"""Brain age with SFCN (Peng et al. 2021) on the road."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from kerasmed.data.cases import Case, Cohort
from kerasmed.errors import InputError
from kerasmed.imaging import template
from kerasmed.reports.results import Results
from kerasmed.serving import layout
from kerasmed.tasks.brain_age import groups
from kerasmed.tasks.brain_age.maps import MAPS, PROCESSED
from kerasmed.tasks.brain_age.preparation import T1Preparation, check_t1, is_same_kind, usual_mix
from kerasmed.tasks.brain_age.settings import LEAST_TRAINING, BrainAgeSettings
from kerasmed.tasks.brain_age.targets import SEXES, read_labelled
from kerasmed.training import splits
from kerasmed.training.cache import Prepared
from kerasmed.training.run_folder import Outcome
from kerasmed.training.task import Experiment, Task, Trainer

Rows = dict[str, dict[str, Any]]  # of a study: each label, and the settings that it changes


class BrainAgeTask(Task[BrainAgeSettings, Cohort]):
    name = "brain-age"
    title = "Brain age"
    headline = "mae"
    simulated_patients = 40

    def __init__(self, settings: BrainAgeSettings) -> None:
        super().__init__(settings)
        if settings.target == "sex":
            self.title = "Sex from T1 MRI"  # type: ignore[misc]
            self.headline = "auc"  # type: ignore[misc]

    def simulate(self, folder: Path, patients: int) -> None:
        from kerasmed.simulation.ageing import write_cohort

        write_cohort(folder, patients)

    def read(self, data: Path, labels: Path | None) -> Cohort:
        settings = self.settings
        if settings.processed and not settings.data:
            raise InputError("--processed needs --data: the simulated scans are raw.")
        if labels is None:
            raise InputError(f"--data needs --labels, a table with a patient and their {settings.target} in each row.")
        cohort = read_labelled(data, labels, settings.target, settings.columns, settings.encoding)
        if settings.group and not cohort.problems:
            cohort.cases = groups.with_groups(cohort.cases, settings.group, settings.controls)
        return cohort

    def check(self, cohort: Cohort, case: Case) -> None:
        check_t1(case.source)

    def preparation(self, cohort: Cohort) -> T1Preparation:
        return T1Preparation(self.settings.prepared_spacing, self.settings.processed)

    def check_prepared(self, cohort: Cohort, cases: Sequence[Prepared]) -> list[str]:
        if not self.settings.processed:
            return []
        usual = usual_mix(cases)
        odd = [case.case.source.path for case in cases if not is_same_kind(case["tissue_mix"], usual)]
        return [f"{path}: shows other tissues than most of the maps. Give one kind of map." for path in odd]

    def stratum(self, case: Case) -> Hashable:
        """The sex, or the decade of age."""
        return case.label if isinstance(case.label, str) else float(case.label or 0) // 10

    def split(self, cohort: Cohort, cases: Sequence[Case]) -> list[splits.Split]:
        controls = groups.controls_among(cases)
        folds = self._split_controls(cohort, [cases[index] for index in controls])
        folds = [groups.in_cohort(fold, controls) for fold in folds]
        return groups.with_patients_tested(folds, cases, by_site=self.settings.leave_site_out)

    def final_split(self, cases: Sequence[Case]) -> splits.Split:
        controls = groups.controls_among(cases)
        return groups.in_cohort(super().final_split([cases[index] for index in controls]), controls)

    def _split_controls(self, cohort: Cohort, cases: Sequence[Case]) -> list[splits.Split]:
        settings = self.settings
        if settings.target == "sex":
            least = 2 if settings.leave_site_out else settings.folds
            splits.require_patients_of_each_class(cases, SEXES, least, "sex")
        elif len({case.label for case in cases}) < 2:
            raise InputError("Training needs scans of different ages.")
        folds = super().split(cohort, cases)
        patients = [{cases[index].patient for index in fold.train} for fold in folds]
        if (fewest := min(map(len, patients))) < LEAST_TRAINING:
            raise InputError(f"Each fold needs {LEAST_TRAINING} patients to train on, but one has only {fewest}.")
        return folds

    def starting_files(self) -> Sequence[Path]:
        path = self.settings.weights
        if path is None:
            return ()
        recipe = self.settings.resolved
        if path.is_file() and path.suffix != ".keras":
            reads_single_maps = set(recipe.inputs) <= {*MAPS, PROCESSED}
            if not (recipe.scaling == "own_mean" and recipe.spacing == 1 and reads_single_maps):
                raise InputError("The authors' checkpoint needs --recipe paper, at 1 mm, with one map a network.")
            return [path]

        version = layout.newest(path.parent if path.is_file() else path)
        card = layout.read_card(version)
        # Widths may differ, as the authors' do from one checkpoint to another.
        blocks = len(card.details.get("widths") or ())
        if card.task != self.name or card.settings["recipe"] != self.settings.recipe or blocks != len(recipe.widths):
            raise InputError(f"{path} is not a brain-age SFCN of this --recipe and --spacing.")
        known = set(card.details["networks"].values())
        if missing := set(recipe.inputs) - known:
            raise InputError(f"{path} has no network for {min(missing)}. Pass --inputs {' '.join(sorted(known))}.")
        return [version / "model.keras"]

    def contract(self, cohort: Cohort, cases: Sequence[Prepared]) -> dict[str, Any]:
        spacing = self.settings.prepared_spacing
        shape = template.mni_grid(spacing).shape
        return {"target": self.settings.target, "maps": self.settings.maps, "spacing": spacing, "shape": shape}

    def trainer(self, cohort: Cohort, cases: Sequence[Prepared]) -> Trainer:
        from kerasmed.tasks.brain_age.trainer import BrainAgeTrainer

        return BrainAgeTrainer(self.settings, cases, next(iter(self.starting_files()), None), self.version)

    def evaluate(self, cohort: Cohort, cases: Sequence[Prepared], outcomes: Sequence[Outcome]) -> Results:
        from kerasmed.tasks.brain_age.evaluation import evaluate

        return evaluate(outcomes, self.settings)

    def experiments(self, cohort: Cohort) -> Sequence[Experiment]:
        settings = self.settings
        recipe = settings.resolved

        ensembles: Rows = {"as set": {}, "three seeds": {"seeds": 3}}
        if not settings.processed:
            ensembles["a network for each map"] = {"inputs": MAPS, "weights": None}

        networks: Rows = {settings.network: {}}
        for name in ("resnet18", "resnet50"):
            networks[name] = {"network": name, "weights": None}

        learning_curve: Rows = {}
        for share in (1, 0.5, 0.25):
            learning_curve[f"{share:.0%} of the training patients"] = {"train_share": share * settings.train_share}

        other_optimizer = "sgd" if recipe.optimizer == "adam" else "adam"
        optimizers: Rows = {recipe.optimizer: {}, other_optimizer: {"optimizer": other_optimizer}}

        ablations: Rows = {
            "no dropout": {"dropout": 0.0},
            "no shifts": {"shift": 0},
            "no mirroring": {"no_mirror": True},
        }
        if recipe.mix_up:
            ablations["no mix-up"] = {"mix_up": 0.0}
        all_ablations = {name: value for changes in ablations.values() for name, value in changes.items()}

        groups = {
            "Ensembles": ensembles,
            "Networks": networks,
            "Learning curve": learning_curve,
            "Optimisers": optimizers,
            "Regularisation": {"all": {}, **ablations, "none": all_ablations},
        }
        shown = [f"{self.headline}_networks", f"{self.headline}_less_elastic_net"]
        return [
            Experiment(group, label, changes, shown, "Members" if group == "Ensembles" else "")
            for group, rows in groups.items()
            for label, changes in rows.items()
        ]
