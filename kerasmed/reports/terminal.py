"""A table of results as a terminal can show it."""

import pandas as pd

# Sentences, which go under the table.
_REMARKS = ("problem", "dicom_problem", "review_reason", "centiloid_note", "notes")
_HIDDEN = ("source", "model")


def as_lines(table: pd.DataFrame, width: int) -> list[str]:
    """The leading columns that fit in `width`, and then what is said of each case."""
    answered = table[table["problem"] == ""].drop(columns=[*_REMARKS, *_HIDDEN], errors="ignore")
    answered = answered.dropna(axis="columns", how="all").loc[:, lambda cells: (cells != "").any()]
    lines: list[str] = []
    for count in range(1, len(answered.columns) + 1):
        wider = answered.iloc[:, :count].to_string(index=False, na_rep="", float_format="{:.3f}".format).splitlines()
        if lines and len(wider[0]) > width:
            break
        lines = wider
    for row in table.to_dict("records"):
        remarks = [row[name] for name in _REMARKS if isinstance(row.get(name), str) and row[name]]
        remarks = [remark for index, remark in enumerate(remarks) if remark not in "; ".join(remarks[:index])]
        if remarks:
            lines.append(f"{row['id']}: {'; '.join(remarks)}")
    return lines
