"""The model card: what a model is, what it takes, and how well it did."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from kerasmed.errors import InputError

FORMAT = 2


@dataclass(frozen=True)
class Card:
    """It travels with the model, so it holds no identifier and no path."""

    task: str
    title: str
    run: str  # the digest of the settings and the data
    simulated: bool
    contract: dict[str, Any]  # classes and inputs: the same in every version under one name
    details: dict[str, Any]  # whatever else prediction needs
    about: dict[str, str]  # the meaning of each input and output; under "preparation", what comes before the model
    settings: dict[str, Any]
    versions: dict[str, str]
    patients: int
    metrics: dict[str, Any]
    baselines: dict[str, Any]
    inputs: dict[str, Any] = field(default_factory=dict)  # each name's "shape" and "dtype"
    outputs: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    @classmethod
    def parse(cls, text: str | bytes) -> "Card":
        try:
            content = json.loads(text)
            if content["format"] > FORMAT:
                raise InputError("This model was exported by a newer kerasmed. Upgrade kerasmed to use it.")
            return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError("The model's card.json is damaged, or was not written by kerasmed.") from error

    def typed(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: np.asarray(inputs[name], spec["dtype"]) for name, spec in self.inputs.items()}

    def as_text(self) -> str:
        return json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n"
