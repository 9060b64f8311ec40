import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasmed.data.cases import Case
from kerasmed.data.labels import date_readings, grade_parser, order_grades, parse_number, parse_sex
from kerasmed.errors import InputError


def graded(*labels):
    return [Case(label, label, (), label=label) for label in labels]


@pytest.mark.parametrize("stated", [None, ["1", "2"], ["BAPL1", "BAPL2"]])
def test_spellings_of_a_grade_are_one_grade(stated):
    assert set(map(grade_parser(stated), ["2", "2.0", "2,0", "02", "BAPL2", "bapl 2", "Grade-2", "２"])) == {"2"}


@pytest.mark.parametrize("cell", ["2.5", "2?", "1/2", "mild", "n/a", "1 2"])
def test_anything_but_a_whole_number_needs_a_stated_order(cell):
    with pytest.raises(ValueError, match="--grades"):
        grade_parser(None)(cell)


def test_words_keep_the_stated_order_and_spelling():
    stated = ["Negative", "mild", "very high"]
    assert [grade_parser(stated)(cell) for cell in ("NEGATIVE", "Very  High")] == ["Negative", "very high"]
    assert order_grades(graded("mild"), stated) == tuple(stated)


def test_an_unlisted_grade_says_how_to_add_it():
    with pytest.raises(ValueError, match=r'grade "4" is not one of 1, 2, 3. .* --grades 1 2 3 4\.'):
        grade_parser(["1", "2", "3"])("4")


def test_numbers_are_ordered_by_value():
    assert order_grades(graded("10", "9", "0", "9"), None) == ("0", "9", "10")


@pytest.mark.parametrize("stated", [None, ["1,2,3"], ["1", "BAPL1"], ["a", "A", "b"]])
def test_grades_must_be_two_or_more_and_differ(stated):
    with pytest.raises(InputError, match="two or more"):
        order_grades(graded("1"), stated)


@given(st.floats(-1e6, 1e6, width=32), st.sampled_from(".,"))
def test_a_number_reads_the_same_with_a_point_or_a_comma(number, point):
    assert parse_number(repr(number).replace(".", point)) == number


@pytest.mark.parametrize("cell", ["nan", "inf", "1e999", "1_0", "89+", "1.234,5", "60-65", ""])
def test_what_is_not_plainly_a_number_is_refused(cell):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(cell)


def test_sex_is_read_from_words_but_not_from_codes():
    assert [parse_sex(cell) for cell in ("f", "Female", "MALE", "남")] == ["F", "F", "M", "M"]
    with pytest.raises(ValueError, match="F or M"):
        parse_sex("1")


@given(st.dates().filter(lambda day: day.year > 1000), st.sampled_from(["%Y%m%d", "%Y. %m. %d.", "%Y-%m-%dT09:30"]))
def test_a_date_has_one_reading_unless_its_year_comes_last(day, form):
    assert date_readings(day.strftime(form)) == {day.strftime("%Y%m%d")}
    assert date_readings(day.strftime("%d/%m/%Y")) == {day.strftime("%Y%m%d"), day.strftime("%Y%d%m")}
