"""External validation: an exported model on a new, labelled cohort."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kerasmed.data.cases import Case
from kerasmed.data.tables import write_table
from kerasmed.errors import InputError, raise_problems
from kerasmed.files import write_json
from kerasmed.progress import say
from kerasmed.reports import page
from kerasmed.reports.results import Section
from kerasmed.reports.run_report import metrics_record, metrics_table, summary_lines
from kerasmed.serving import layout
from kerasmed.serving.outputs import Outputs
from kerasmed.serving.predict import answer_cases, answering
from kerasmed.serving.predictor import Model, Predictor
from kerasmed.training import intake
from kerasmed.training.task import Task

SEEN = "the model, or the one that it started from, was trained on this patient."
FILES = ("predictions.csv", "report.html", "metrics.json")


def validate(task: Task, predictor: Predictor, model: Model, folder: Path) -> dict[str, Any]:
    version = layout.newest(folder)
    if layout.read_card(version).run != predictor.card.run:
        raise InputError(
            f"The server has another version than {version}, which lists the scans that it was trained on."
        )
    cohort = intake.read_headers(task)
    unknown = [case for case in cohort.cases if predictor.labels and case.label not in predictor.labels]
    known = ", ".join(predictor.labels)
    raise_problems(
        [*cohort.problems, *(f'{case.id}: the model knows {known}, not "{case.label}".' for case in unknown)]
    )
    for note in cohort.notes:
        say(note)
    outputs = Outputs(predictor.settings.out)
    for name in FILES:
        outputs.require_free(name)
    marks, answer = layout.read_seen(version), answering(predictor, model)
    owners: dict[str, Case] = {}

    def answer_unseen(case: Case, prepared: Mapping[str, Any], outputs: Outputs) -> Mapping[str, Any]:
        if layout.fingerprint(content := str(prepared["content"])) in marks:
            raise InputError(SEEN)
        if owners.setdefault(content, case).patient != case.patient:
            raise InputError(f"it is the same scan as {owners[content].id}.")
        row = answer(case, prepared, outputs)
        return {**row, "measured": predictor.measure(case, prepared, row)}

    table = answer_cases(predictor, cohort.cases, outputs, answer_unseen)
    table.insert(1, "patient", [case.patient for case in cohort.cases])
    seen = table["patient"].isin(table["patient"][table["problem"] == SEEN])
    table.loc[seen, "problem"] = SEEN
    scored = table["problem"] == ""
    with outputs.file("predictions.csv") as draft:
        write_table(draft, table.drop(columns="measured", errors="ignore"))
    if not scored.any():
        raise InputError(f"No case could be scored. {table['id'][0]}: {table['problem'][0]}")

    cases = [case for case, kept in zip(cohort.cases, scored, strict=True) if kept]
    results = predictor.score(cases, table[scored].reset_index(drop=True))
    left_out = {"are of patients that the model was trained on": seen.sum(), "were refused": (~scored & ~seen).sum()}
    warnings = [
        f"{count} of {len(table)} cases {why}, and were not scored." for why, count in left_out.items() if count
    ]
    results = replace(results, warnings=[*results.warnings, *warnings])
    simulated = predictor.card.simulated or task.settings.simulated
    record = metrics_record(results, cases, headline=task.headline, simulated=simulated, left_out=int((~scored).sum()))
    scope = (
        f"{record['cases']} cases of {record['patients']} patients, with nothing fitted to them. Brackets hold 95% "
        "intervals from resampling patients. predictions.csv gives the reason for each case that was left out."
    )
    sections = [Section("Results", scope, metrics_table(results)), *results.sections]
    html = page.render(f"{task.title}: external validation", sections, simulated=simulated, warnings=results.warnings)
    with outputs.file("report.html") as draft:
        draft.write_text(html, encoding="utf-8")
    with outputs.file("metrics.json") as draft:
        write_json(draft, record)
    say("\n".join([*summary_lines(record), f"Report: {outputs.folder / 'report.html'}"]))
    return record
