"""Finding labels that follow where a scan was made, which a network can learn instead of the disease."""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

from kerasmed.data.cases import Case

SIGNIFICANCE = 0.01


def confounds(cases: Sequence[Case]) -> list[str]:
    warnings = []
    for trait in ("site", "scanner"):
        rows = {
            case.patient: (case.traits[trait], case.label)
            for case in cases
            if case.traits.get(trait) and case.label is not None
        }
        table = pd.DataFrame(rows.values(), columns=["group", "label"])
        if table.nunique().min() < 2:
            continue
        if pd.api.types.is_numeric_dtype(table["label"]):
            chance = stats.kruskal(*(labels for _, labels in table.groupby("group")["label"])).pvalue
        else:
            chance = stats.chi2_contingency(pd.crosstab(table["group"], table["label"])).pvalue
        if chance < SIGNIFICANCE:
            warnings.append(
                f"The labels follow the {trait} (p = {chance:.1g}), so a model can score well by recognising the "
                f"{trait}. With a site column, --leave-site-out measures how much that matters."
            )
    return warnings
