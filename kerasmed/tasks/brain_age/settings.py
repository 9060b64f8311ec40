"""The settings of brain age."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from kerasmed.errors import InputError
from kerasmed.serving.settings import FOR_ONE_PATH, PredictSettings
from kerasmed.tasks.brain_age.maps import FULL_STACK, MAPS, PROCESSED, TEXTURE, maps_needed, names_in
from kerasmed.tasks.brain_age.recipe import RECIPES, Optimizer, Recipe
from kerasmed.training.settings import Settings

LEAST_TRAINING = 4  # patients in a fold


@dataclass(frozen=True, kw_only=True)
class BrainAgeSettings(Settings):
    target: Literal["age", "sex"] = "age"
    """What to predict."""
    group: str | None = None
    """A column of diagnoses. Only the controls are learnt from, and each other group's delta is set beside theirs."""
    controls: str | None = None
    """The controls' value in that column, if it is not a usual word such as control, healthy, HC or CN."""
    processed: bool = False
    """The files are maps of the brain alone, already in MNI space: use them as they are."""
    inputs: tuple[str, ...] | None = None
    """One network for each of linear, nonlinear, grey, white or texture. A + stacks several, as in grey+white."""
    seeds: int = 1
    """Networks for each input, which differ in their seed."""
    no_ridge: bool = False
    """Leave ridge regression out of the ensemble."""
    network: Literal["sfcn", "resnet18", "resnet50", "resnet101", "resnet152"] = "sfcn"
    """SFCN, or a 3D ResNet as a baseline."""
    weights: Path | None = None
    """Start from an exported model's folder, or from the authors' PyTorch checkpoint."""
    spacing: Literal[1, 2, 4, 8] | None = None
    """The voxel size that the networks read, in millimetres. By default, the recipe's."""
    optimizer: Optimizer | None = None
    """The optimiser, which brings its own learning rate. By default, the recipe's."""
    dropout: float | None = None
    """The share of features that are dropped before the last layer. By default, the recipe's."""
    shift: int | None = None
    """The largest random shift, in voxels. By default, the recipe's."""
    no_mirror: bool = False
    """Do not swap left and right at random."""
    mix_up: float | None = None
    """The β of mix-up, or 0 for none. By default, the recipe's."""
    train_share: float = 1
    """Learn from only this share of each fold's training patients, for a learning curve."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within(seeds=(1, 100), batch=(2, 4096), train_share=(0.01, 1))
        self.require_within(dropout=(0, 0.95), shift=(0, 8), mix_up=(0, 10))
        if self.controls and not self.group:
            raise InputError("--controls needs --group, the column that holds it.")
        if self.group and self.target != "age":
            raise InputError("--group compares the deltas of age, so it cannot go with --target sex.")
        if self.inputs is not None:
            names = names_in(self.inputs)
            if self.processed:
                raise InputError("--processed gives one map, so it cannot go with --inputs.")
            if not names or names - {*MAPS, TEXTURE} or len(set(self.inputs)) < len(self.inputs):
                raise InputError(f"--inputs takes {', '.join(MAPS)} or {TEXTURE}, each once; received {self.inputs}.")
        if self.weights and (self.network != "sfcn" or self.builder):
            raise InputError("--weights are SFCN's, so they cannot go with another network.")
        if self.target == "sex" and self.name is None:
            object.__setattr__(self, "name", "brain-sex-simulated" if self.is_simulated else "brain-sex")

    @classmethod
    def replayed(cls, recorded: dict[str, Any], given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        if recorded.get("target") == "sex" and recorded.get("name") in ("brain-sex", "brain-sex-simulated"):
            recorded = recorded | {"name": None}  # it was not chosen, and follows the target and the data
        return super().replayed(recorded, given, folder)

    @property
    def resolved(self) -> Recipe:
        """The recipe, with the flags that override it."""
        recipe = self.overriding(RECIPES[self.recipe])
        return replace(
            recipe,
            widths=_widths_at(recipe.spacing, recipe.widths),
            inputs=(PROCESSED,) if self.processed else tuple(recipe.inputs),
            ridge=recipe.ridge and not self.no_ridge,
            mirror=recipe.mirror and not self.no_mirror,
        )

    @property
    def prepared_spacing(self) -> int:
        return min(2, self.resolved.spacing)

    @property
    def regional_inputs(self) -> str:
        """What the linear models read."""
        return PROCESSED if self.processed else FULL_STACK

    @property
    def members(self) -> dict[str, str]:
        """Each network's name, and its input."""
        kind = "network" if self.builder else self.network
        members = {}
        for stack in self.resolved.inputs:
            reads = "all" if stack == self.regional_inputs else stack.replace("+", "_")
            for seed in range(1, self.seeds + 1):
                name = f"{kind}_{reads}_{seed}" if self.seeds > 1 else f"{kind}_{reads}"
                members[name] = stack
        return members

    @property
    def maps(self) -> tuple[str, ...]:
        """The exported model's inputs. The linear map is always one, since validity is judged on it."""
        if self.processed:
            return (PROCESSED,)
        if self.resolved.ridge:
            return MAPS
        needed = maps_needed(["linear", *self.resolved.inputs])
        return tuple(name for name in MAPS if name in needed)


@dataclass(frozen=True, kw_only=True)
class BrainAgePredictSettings(PredictSettings):
    age: float | None = field(default=None, metadata=FOR_ONE_PATH)
    """Brain age: the true age of the one scan, to report the delta."""
    ages: Path | None = field(default=None, metadata=FOR_ONE_PATH)
    """Brain age: a table of true ages. The scans that it lists are predicted, with their deltas."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.age is not None and self.ages:
            raise InputError("--age cannot go with --ages, whose table gives each scan's age.")


def _widths_at(spacing: int, widths: tuple[int, ...]) -> tuple[int, ...]:
    """Each halving of the voxels takes one more pooling block, so that the last map stays 5 × 6 × 5."""
    *pooling, last = widths
    count = round(math.log2(32 / spacing))
    while len(pooling) < count:
        pooling.append(pooling[-1])
    return (*pooling[:count], last)
