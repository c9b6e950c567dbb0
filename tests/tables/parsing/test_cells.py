"""What a column is taken for, and what its cells mean."""

import pyarrow as pa
import pytest
from reading import cells, contents, read

from widemargin.tables.cells.numbers import read_numbers


@pytest.fixture
def column(write):
    def column(values, name="c", kind=None, **options):
        rows = "".join(f"{row % 2}\t{value}\n" for row, value in enumerate(values))
        kinds = kind and {name: kind}
        return read(write(f"y\t{name}\n{rows}"), "y", kinds, **options).inputs[name]

    return column


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        (["+1", "1e3", ".5", " 2 "], [1, 1000, 0.5, 2]),
        (["1.234", "2"], [1.234, 2]),
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1\N{NO-BREAK SPACE}234,5", "1'000"], [1234.5, 1000]),
        (["(2.5)", "3-", "\N{MINUS SIGN}4", "\N{FULLWIDTH DIGIT FIVE}"], [-2.5, -3, -4, 5]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["12 kg", "0.5kg"], [12, 0.5]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["01", "02", "12"], [1, 2, 12]),
        (["1", "?", "", "N/A", "-", "#DIV/0!", "nan"], [1] + [None] * 6),
    ],
    ids=ascii,
)
def test_numbers(column, typed, values):
    assert cells(column(typed)) == values


@pytest.mark.parametrize(
    "typed",
    [
        "2024-01-31T15:04:00",
        "2024-01-31T16:04:00+01:00",
        "2024-01-31 15:04:00.000Z",
        "2024/1/31 15:04",
        "31/01/2024 15:04",
        "1/31/24 3:04 PM",
        "31.01.2024 15:04:00",
        "31-Jan-24 15:04",
        "Wednesday, January 31st, 2024 3:04pm",
        "45322.627777778",
        "1706713440",
    ],
)
def test_dates(column, typed):
    assert cells(column([typed, "?"], name="date")) == ["2024-01-31T15:04:00", None]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["1,234", "5,678"], "line 2, .*'1,234' could have .* --decimal"),
        (["1.5", "5,6"], "line 3, .*'5,6' has a decimal comma, but '1.5' on line 2"),
        (["01/02/2024", "03/04/2024"], "line 2, .* --day-first or --month-first"),
        (["13/02/2024", "02/13/2024"], "line 2, .* day first, but '02/13/2024' on line 3"),
        (["2024-02-01", "2024-02-02", "2024-02-30"], "line 4, .* is not a date"),
        (["1", "2", "red"], "line 4, column 'c': 'red' .* --missing 'red' .* --category 'c'"),
        (["1", "2", "1e999"], "line 4, .* not a finite number"),
        (["500", "600", "2k"], "line 4, .*'2k'"),
        (["$5", "$6", "€7"], "line 4, .*'€7' is not a finite number in '\\$'"),
    ],
    ids=ascii,
)
def test_a_doubtful_cell_is_named_with_its_cure(column, typed, message):
    with pytest.raises(ValueError, match=message):
        column(typed)


def test_flags_settle_doubtful_cells(column):
    assert cells(column(["1,234"], decimal=".")) == [1234]
    assert cells(column(["1,234"], decimal=",")) == [1.234]
    assert cells(column(["01/02/2024"], day_first=True)) == ["2024-02-01T00:00:00"]
    assert cells(column(["01/02/2024"], day_first=False)) == ["2024-01-02T00:00:00"]
    assert cells(column(["1", "Red", "-9.0"], missing=["red", "-9"])) == [1, None, None]
    assert cells(column(["1", "2", "red"], kind="category")) == ["1", "2", "red"]
    with pytest.raises(ValueError, match="but the flag asks for a decimal comma"):
        column(["1.5"], decimal=",")


def test_other_columns_settle_a_doubtful_one(write):
    assert contents(read(write("a;b;y\n1.234;0,5;0\n")))["a"] == [1234]
    assert contents(read(write("a;b;y\n1.234;0.5;0\n")))["a"] == [1.234]
    with pytest.raises(ValueError, match="--decimal"):
        read(write("a;b;y\n1.234;5;0\n"))


@pytest.mark.parametrize(
    ("name", "typed", "kind", "left_out"),
    [
        ("c", ["red", "green"] * 15, "category", ""),
        ("c", ["0", "1", "2", "3+"] * 8, "category", ""),
        ("c", ["1st", "2nd", "3rd"] * 8, "category", ""),
        ("zip", ["02134", "90210"] * 15, "category", ""),
        ("store_id", [7, 8, 9] * 10, "category", ""),
        ("c", ["New York City", "Rio de Janeiro"] * 15, "category", ""),
        ("c", [f"this is remark {i}" for i in range(30)], "text", ""),
        ("c", [f"今日はとても良い天気です{i}" for i in range(30)], "text", ""),
        ("c", ["09:30", "17:45"], "date", ""),
        ("c", [f"AB{i}" for i in range(30)], "category", "an identifier"),
        ("CustomerID", range(500, 800, 10), "category", "an identifier"),
        ("paid", range(50_000, 53_000, 100), "number", ""),
        ("c", [""] * 3, "category", "empty"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_kinds(column, name, typed, kind, left_out):
    found = column(typed, name)
    assert (found.kind, found.type.left_out) == (kind, left_out)


def test_a_row_number_is_left_out_unless_it_is_claimed():
    table = {"case": range(1, 31), "b": [1, 5, 2] * 10, "y": [0, 1] * 15}
    assert read(table).inputs["case"].type.left_out == "the row number"
    assert not read(table, kinds={"CASE": "number"}).inputs["case"].type.left_out
    assert not read({"case": range(1, 31), "y": [0, 1] * 15}).inputs["case"].type.left_out


@pytest.mark.parametrize("others", [[], ["Zürich", "A12"], ["7 kg"], ["7 µm"]])
@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("red", None, None),
        ("B-12", None, None),
        ("(US$ .5)", -0.5, "US$"),
        ("\N{MINUS SIGN}3 km/h", -3, "km/h"),
        ("4 кг", 4, "кг"),
        ("21°C", 21, "°C"),
    ],
)
def test_an_amount_is_read_alike_whatever_stands_beside_it(cell, value, unit, others):
    readings, units = read_numbers(pa.array([cell, None, *others]))
    assert pa.array(readings.usual, from_pandas=True).to_pylist()[:2] == [value, None]
    assert (units and units[0].as_py()) == unit
