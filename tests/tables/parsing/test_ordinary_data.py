"""Ordinary columns that resemble something else, and values that first come in a later file."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reading import cells, contents, read

import widemargin as wm
from widemargin.tables.dataset import read_chunks, read_for_training
from widemargin.tables.grids.options import ReadOptions
from widemargin.tasks.table.task_guess import has_classes

X = np.random.default_rng(0).normal(size=400)
AMOUNTS = [f"{value:.1f}" for value in np.linspace(6, 80, 60)]


def column_of(values, name="c"):
    return read({name: values, "z": X[: len(values)], "y": X[-len(values) :]}).inputs[name]


@pytest.mark.parametrize(
    "values",
    [
        ["1W", "2W", "1M", "3M"],
        [f"{n}{unit}" for n in range(1, 9) for unit in "dwm"],
        [f"{years}y {months}m" for years in range(1, 5) for months in range(6)],
        [f"{floor}{door}" for floor in range(1, 9) for door in "DHW"],
        ["50:50", "60:40", "80:20"],
        ["3 days", "1 week", "2 weeks", "1 quarter"],
    ],
    ids=lambda values: values[-1],
)
def test_months_ratios_and_choices_are_not_read_as_seconds(values):
    assert not column_of(values * 8).type.is_duration


def test_years_and_months_are_lengths_of_time():
    days = np.array(cells(column_of(["2 years", "6 months", "3 weeks"]))) / 86_400
    assert days.tolist() == [730.5, 182.625, 21]


@pytest.mark.parametrize(
    ("other", "number", "qualifier"),
    [
        ("less than 5", 5, "<"),
        ("Over 90", 90, ">"),
        ("approx. 30", 30, "~"),
        ("12.5*", 12.5, "~"),
        ("5-10", None, "5-10"),
    ],
)
def test_worded_signs_and_ranges_are_qualifiers(other, number, qualifier):
    column = column_of([other, other, *AMOUNTS])
    assert (cells(column)[0], column.qualifiers[0]) == (number, qualifier)


def test_a_sign_in_the_target_is_dropped():
    table = {"x": X[:63], "y": ["<5", "<5", ">100", *AMOUNTS]}
    dataset, wanted = read(table), [5, 5, 100, *map(float, AMOUNTS)]
    assert not has_classes(dataset)
    assert dataset.target.numbers().tolist() == wanted
    assert any("<5 is read as 5" in note for note in dataset.notes)
    [later] = read_chunks(table, dataset.schema, needs_target=True)
    assert later.target.numbers().tolist() == wanted
    assert has_classes(read({"x": X[:60], "y": ["1", "2", "3+"] * 20}))


@pytest.mark.parametrize("code", [-999.25, -9990, -1111])
def test_rarer_codes_are_gaps(code):
    assert column_of([code, code, *X[:50]]).gaps[0]


def test_a_choice_that_resembles_a_code_is_a_number():
    assert cells(column_of([12, 24, 96] * 20)) == [12, 24, 96] * 20


def test_a_code_may_first_come_in_a_later_file():
    table = {"age": np.arange(20, 80), "price": np.arange(20, 80), "mass": 15 * np.arange(60)}
    table["y"] = X[:60]
    new = {name: [-999, 999, 150] for name in table}

    def later(schema, **options):
        return contents(next(read_chunks(new, schema, options=ReadOptions(**options))))

    schema, kept = read(table).schema, new["age"]
    wanted = {"age": [None, None, 150], "price": [None, 999, 150], "mass": [None, 999, 150]}
    assert later(schema) == wanted
    assert later(schema, gap_codes=False)["age"] == kept
    assert later(read(table, gap_codes=False).schema)["age"] == kept
    outliers = read_for_training(table, needs_target=False, seeks_outliers=True)
    assert later(outliers.schema)["age"] == kept
    with pytest.warns(UserWarning, match="left out 2 of 3 rows"):
        list(read_chunks(new, schema, needs_target=True))


@pytest.mark.parametrize("seed", range(5))
def test_small_counts_are_amounts_and_unequal_classes_are_not(seed):
    random = np.random.default_rng(seed)
    counts = random.poisson(np.exp(0.4 + 0.35 * X)).clip(0, 9)
    assert not has_classes(read({"x": X, "y": counts}))
    centres = 3 * random.normal(size=(10, 3))[counts] + random.normal(size=(400, 3))
    assert has_classes(read({**dict(zip("abc", centres.T, strict=True)), "y": counts}))


def test_an_amount_for_each_class_is_no_class():
    assert not has_classes(read({"x": X, "pupils_per_class": np.round(25 + 3 * X)}))


def test_a_spreadsheets_count_under_the_name_day_is_a_date():
    assert cells(column_of([45292, 45293], "Day"))[0] == "2024-01-01T00:00:00"
    assert column_of([45292, 45293], "steps_per_day").kind == "number"


def test_a_first_row_that_resembles_years_is_data_if_its_words_recur(write):
    rows = [f"{300 + 7 * k},{4000 - k},{'ab'[k % 2]}\n" for k in range(30)]
    assert len(read(write("".join(["2001,2005,a\n", *rows])))) == 31


def test_recurring_names_are_left_out_if_they_are_shown_to_be_peoples():
    def used(**more):
        columns = read({**more, "z": X[:60], "y": X[60:120]}).inputs.columns
        return [column.name for column in columns if not column.type.left_out]

    assert used(Name=["Ann Lee", "Bo Chan"] * 30, mail=["a@b.org", "c@d.org"] * 30) == ["z"]
    assert used(seen_by=["Dr Lee", "Mrs. Chan"] * 30) == ["z"]
    assert used(Name=["Golden Delicious", "Granny Smith"] * 30) == ["Name", "z"]


def prices(ticker):
    columns = pd.MultiIndex.from_product([["Close", "Volume"], [ticker]], names=["Price", "Ticker"])
    days = pd.date_range("2023-01-02", periods=60, name="Date")
    return pd.DataFrame(50 + X[:120].reshape(60, 2).round(2), days, columns)


@pytest.mark.parametrize("ticker", ["7203.T", "600519"])
def test_a_ticker_of_digits_is_part_of_the_header(write, ticker):
    found = contents(read(write(prices(ticker).to_csv()), needs_target=False))
    assert list(found) == ["Date", "Close", "Volume"]
    assert found["Close"] == pytest.approx(prices(ticker).iloc[:, 0].tolist())


@pytest.mark.filterwarnings("ignore:The SVR does not beat")
def test_a_series_is_found_by_one_level_of_its_name():
    frame = prices("ABC")
    wanted = wm.forecast(frame.droplevel(1, axis=1), target="Close", horizon=2)
    for name in "Close", ("Close", "ABC"):
        assert wm.forecast(frame, target=name, horizon=2).values.tolist() == wanted.values.tolist()


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    rows = [["zone", "day", "y"], ["Hill", dt.date(2024, 5, 1), 1], [None, None, 2]]
    for row in [[], *rows, [None, None, 3], ["Port", dt.date(2024, 5, 2), 4], [None, None, 5]]:
        book.active.append([None, *row])
    for span in "B3:B5", "C3:C4":
        book.active.merge_cells(span)
    book.save(tmp_path / "a.xlsx")
    found = contents(read(tmp_path / "a.xlsx"))
    assert found["zone"] == ["Hill", "Hill", "Hill", "Port", None]
    assert [day and day[8:10] for day in found["day"]] == ["01", "01", None, "02", None]


def test_thousands_of_subtotals_are_told_from_a_common_category():
    parts = np.random.default_rng(1).uniform(1, 99, (1500, 3)).round(2)
    table = {"kind": ["a", "b", "c", "All"] * 1500, "y": np.c_[parts, parts.sum(axis=1)].ravel()}
    with pytest.warns(UserWarning, match="left out 1,500 rows"):
        assert len(read(table)) == 4500
    assert len(read(table | {"y": np.c_[parts, parts[::-1, 0]].ravel()})) == 6000
