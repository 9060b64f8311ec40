"""The report's opening sentences: what was tested, on whom, the result, and whether it beat the best baseline."""

from collections.abc import Mapping, Sequence

import numpy as np

from kerasmed.data.cases import Case
from kerasmed.evaluation.intervals import Estimate
from kerasmed.reports.cohort import portrait
from kerasmed.reports.names import LOWER_IS_BETTER, in_words, name_of, printed, without_unit
from kerasmed.reports.results import Metrics, Results


def strongest(values: Mapping[str, float | None], metric: str) -> str | None:
    """The name of the best defined value."""
    defined = {
        name: _sign(metric) * value for name, value in values.items() if value is not None and np.isfinite(value)
    }
    return max(defined, key=defined.__getitem__, default=None)


def strongest_baseline(results: Results, headline: str) -> str | None:
    """The one with the best headline on the scored patients, which is the hardest test of the model."""
    return strongest(
        {name: row[headline].value for name, row in results.baselines.items() if headline in row}, headline
    )


def summary(results: Results, headline: str, cases: Sequence[Case], design: str, *, simulated: bool) -> str:
    """`design` says in a sentence how the scored patients were kept from training."""
    wording = results.wording
    name, unit = without_unit(name_of(headline, wording))
    model = f"A model that {wording.aim}" if wording.aim else "The model"
    sentences = [
        f"{model} was tested on {portrait(cases, wording, simulated=simulated)}.",
        design,
        f"The model's {name} was {in_words(results.metrics[headline], unit)}.",
        _verdict(results, headline, unit),
        wording.finding if results.learnt else "These results do not show that it has learnt its task.",
    ]
    return " ".join(filter(None, sentences))


def detection_finding(metrics: Metrics, sought: str) -> str:
    sensitivity, specificity = (printed(metrics[name])[0] for name in ("sensitivity", "specificity"))
    return f"For {sought}, its sensitivity was {sensitivity} and its specificity {specificity}."


def _verdict(results: Results, headline: str, unit: str) -> str:
    best = strongest_baseline(results, headline)
    if best is None:
        return "No baseline could be scored on these patients."
    rival = results.baselines[best][headline]
    difference = results.metrics[headline] - rival
    which = "strongest baseline" if len(results.baselines) > 1 else "baseline"
    return (
        f"The {which} ({name_of(best, results.wording)}) had {printed(rival)[0]}{unit}. "
        f"{_judgement(difference, _sign(headline))}: the difference was {in_words(difference, unit)}."
    )


def _judgement(difference: Estimate, sign: int) -> str:
    worst, best = sorted([sign * difference.low, sign * difference.high])
    if worst > 0:
        return "The model beat it"
    if best < 0:
        return "The model did worse than that"
    if sign * difference.value > 0:
        return "The model was ahead, but was not shown to be better"
    return "The model did not beat it"


def _sign(metric: str) -> int:
    return -1 if metric in LOWER_IS_BETTER else 1
