"""Answering for a file or a folder of them, where one bad case does not stop the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from kerasmed.data.cases import Case
from kerasmed.data.tables import write_table
from kerasmed.errors import InputError
from kerasmed.progress import say, track
from kerasmed.serving.outputs import Outputs
from kerasmed.serving.predictor import Model, Predictor

Answer = Callable[[Case, Mapping[str, Any], Outputs], Mapping[str, Any]]

_WORTH_WORKERS = 8
_AHEAD = 32  # cases prepared at a time, so that memory does not grow with the folder


def write_answers(predictor: Predictor, model: Model, path: Path) -> pd.DataFrame:
    if predictor.card.simulated:
        say("This model was trained on simulated data.")
    return _write_table(predictor, path, "predictions.csv", answering(predictor, model))


def write_inputs(predictor: Predictor, path: Path) -> pd.DataFrame:
    """Write each case's model inputs as `<id>.npz`."""

    def write(case: Case, prepared: Mapping[str, Any], outputs: Outputs) -> Mapping[str, Any]:
        with outputs.file(f"{case.id}.npz") as draft:
            np.savez(draft, allow_pickle=False, **predictor.card.typed(predictor.inputs(prepared)))
        return {"file": f"{case.id}.npz"}

    return _write_table(predictor, path, "prepared.csv", write)


def answering(predictor: Predictor, model: Model) -> Answer:
    def checked(inputs: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        outputs = model(inputs)
        if not outputs["valid"].any():
            raise InputError(f"the model finds it unlike its training input. {predictor.card.about['valid']}")
        return outputs

    return lambda case, prepared, outputs: predictor.answer(case, prepared, checked, outputs)


def answer_cases(predictor: Predictor, cases: Sequence[Case], outputs: Outputs, answer: Answer) -> pd.DataFrame:
    rows = []
    for case, prepared in track(_prepared(predictor, cases), "Cases", len(cases)):
        try:
            if problem := str(prepared.get("problem", "")):
                raise InputError(problem)
            rows.append({"id": case.id, **answer(case, prepared, outputs), "problem": ""})
        except InputError as error:
            rows.append({"id": case.id, "problem": str(error)})
    table = pd.DataFrame(rows)
    table["problem"] = table.pop("problem")
    return table


def _write_table(predictor: Predictor, path: Path, name: str, answer: Answer) -> pd.DataFrame:
    found = predictor.find(path)
    outputs = Outputs(predictor.settings.out)
    outputs.require_free(name)
    cases = [case for case in found if not (path.is_dir() and outputs.wrote(case.source.files[0]))]
    if not cases:
        raise InputError(f"{path} holds nothing that a {predictor.card.task} model reads.")
    for note in sorted({case.source.note for case in cases} - {""}):
        say(note)
    table = answer_cases(predictor, cases, outputs, answer)
    with outputs.file(name) as draft:
        write_table(draft, table)
    return table


def _prepared(predictor: Predictor, cases: Sequence[Case]) -> Iterator[tuple[Case, Mapping[str, Any]]]:
    """The workers go on while the model loads and answers."""
    jobs = -1 if len(cases) > _WORTH_WORKERS else 1
    with Parallel(n_jobs=jobs, return_as="generator", idle_worker_timeout=30) as workers:
        for start in range(0, len(cases), _AHEAD):
            some = cases[start : start + _AHEAD]
            yield from zip(some, workers(delayed(_prepare)(predictor, case) for case in some), strict=True)


def _prepare(predictor: Predictor, case: Case) -> Mapping[str, Any]:
    try:
        return predictor.prepare(case)
    except InputError as error:
        return {"problem": str(error)}
