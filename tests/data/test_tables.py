import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasmed.data import tables
from kerasmed.data.tables import Role, read_table, write_table
from kerasmed.errors import InputError

ROLES = {"patient": Role(["patient_id", "subject"], required=True), "label": Role(["age"], required=True)}
ROWS = [["007", "61,5"], ["1e3", "70"], ["NA", "8"], ["환자01", "9"], ['a;b, "c"', "1"]]


def read(tmp_path, text, roles=ROLES):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", roles)


def cells(table):
    return [[row["patient"], row["label"]] for row in table.rows]


@given(
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(["", "\ufeff"]),
    above=st.lists(st.sampled_from([[], ["", ""], ["Cohort, 2024; final"], ["Age"], ["Made by", "Kim", "today"]])),
    header=st.sampled_from([["patient_id", "age"], ["Patient ID", "Age (years)"], [" SUBJECT ", "AGE"]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    padding=st.sampled_from([[], [""]]),
)
def test_every_dialect_gives_the_clean_result(
    tmp_path_factory, separator, ending, mark, above, header, quoting, padding
):
    text = io.StringIO()
    rows = [*above, header, [], *ROWS, ["", ""]]
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(r + padding for r in rows)
    table = read(tmp_path_factory.mktemp("table"), mark + text.getvalue())
    assert (cells(table), table.problems) == (ROWS, [])
    assert table.rows[0].number == len(above) + 3


def test_a_workbook_gives_text_and_the_sheets_own_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Cohort")
    for row in [[], [None, "Subject", "Age"], [None, "007", 61.5], [None, 12345678901, 70]]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", ROLES)
    assert cells(table) == [["007", "61.5"], ["12345678901", "70"]]
    assert table.where(table.rows[0], "label") == 't.xlsx, row 3, column "Age"'
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match='"Cohort" and "Cohort Copy"'):
        read_table(tmp_path / "t.xlsx", ROLES)


@pytest.mark.parametrize("encoding", ["cp949", "utf-16"])
def test_another_encoding_is_named_not_guessed(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("subject,age\n환자,1\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_table(tmp_path / "t.csv", ROLES)
    assert cells(read_table(tmp_path / "t.csv", ROLES, encoding=encoding)) == [["환자", "1"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,Patient ID,age\na,b,1", '"subject" and "Patient ID".*--columns.patient'),
        ("subject,age,age\na,1,2", "Rename"),
        ("subject,years\na,1", 'no label column.*"years".*--columns.label'),
        ('subject,age,note\na,1,"oh; no\nb,2,', "row 2: a quote"),
        ("subject,age\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_an_unusable_table_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_named_column_settles_a_tie_and_serves_no_other_role(tmp_path):
    roles = ROLES | {"label": Role(["age"], "Subject")}
    assert cells(read(tmp_path, "subject,patient_id,age\n1,b,2", roles)) == [["b", "1"]]


@pytest.mark.parametrize(
    "text",
    ["subject,age\nb,61,5\na,1", "subject,age,note\nb,61,5,\na,1,", "subject,age,\nb,61,5,\nc,7,5,\nd,7,5,\na,1,"],
)
def test_an_unquoted_decimal_comma_is_not_read_as_a_whole_number(tmp_path, text):
    table = read(tmp_path, text)
    assert cells(table) == [["a", "1"]]
    assert "row 2" in table.problems[0]


@pytest.mark.parametrize("name", ["absent.csv", "broken.xlsx", "."])
def test_an_unreadable_table_is_named(tmp_path, name):
    (tmp_path / "broken.xlsx").write_text("not a workbook")
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / name, ROLES)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, "subject,age\na,1")


def test_written_text_cannot_act_as_a_formula_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame(
        {"id": ["=1+1", "@x", "-2+3", "007", "환자", None], "=age": np.float32([-1.1, 2, 3, 4, 5, np.nan])}
    )
    write_table(tmp_path / "out.csv", frame)
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines == ["id,'=age", "'=1+1,-1.1", "'@x,2.0", "'-2+3,3.0", "007,4.0", "환자,5.0", ","]
    assert frame["id"][0] == "=1+1"
